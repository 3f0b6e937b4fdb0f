//! The guarded pool as it lies in memory. The agent compiles this file too, to read it from outside.
//!
//! The pool is a row of classes. A class is a guard, and then a body and a guard for each slot.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// With this value, only a process that has a rank variable guards anything.
pub const SCOPE_VARIABLE: &core::ffi::CStr = c"RANKLE_HEAP";
pub const RANKS_ONLY: &core::ffi::CStr = c"ranks";

/// How the agent finds the [`Directory`] among the library's data.
pub const MAGIC: [u8; 16] = *b"rankle heap pool";
pub const CLASSES: usize = 9;

#[derive(Default)]
#[repr(transparent)]
pub struct Word(pub AtomicU64);

impl Word {
    pub const fn zero() -> Word {
        Word(AtomicU64::new(0))
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed) as usize
    }

    pub fn set(&self, value: usize) {
        self.0.store(value as u64, Relaxed)
    }
}

#[repr(C, align(16))]
pub struct Directory {
    pub magic: [u8; 16],
    pub start: Word,
    /// Zero until the pool is ready.
    pub length: Word,
    /// The address of every class's [`Slot`]s, and that of their [`History`]s.
    pub slots: Word,
    pub histories: Word,
    pub classes: [Class; CLASSES],
    /// Why the allocator is about to abort, and at which address.
    pub complaint: Word,
    pub complaint_at: Word,
}

pub mod complaint {
    pub const BAD_FREE: usize = 1;
    pub const DAMAGED_PADDING: usize = 2;
}

/// The slots of one size.
#[repr(C)]
pub struct Class {
    pub start: Word,
    pub body: Word,
    pub guard: Word,
    /// The number of its first slot in the whole pool.
    pub first: Word,
    pub count: Word,
    pub live: Word,
    pub cursor: Word,
}

impl Class {
    pub fn stride(&self) -> usize {
        self.body.get() + self.guard.get()
    }

    pub fn body_of(&self, index: usize) -> usize {
        self.start.get() + self.guard.get() + index * self.stride()
    }

    pub fn length(&self) -> usize {
        if self.count.get() == 0 { 0 } else { self.guard.get() + self.count.get() * self.stride() }
    }

    /// The slot whose body, or the guard after it, holds an address. The first has both its guards.
    pub fn index_of(&self, address: usize) -> usize {
        address.saturating_sub(self.body_of(0)) / self.stride().max(1)
    }
}

impl Directory {
    pub fn class_of(&self, address: usize) -> Option<&Class> {
        self.classes.iter().find(|class| address.wrapping_sub(class.start.get()) < class.length())
    }
}

pub mod state {
    pub const UNUSED: u32 = 0;
    /// A thread is handing it out or taking it back.
    pub const BUSY: u32 = 1;
    pub const LIVE: u32 = 2;
    pub const FREED: u32 = 3;
}

#[repr(C)]
pub struct Slot {
    pub state: AtomicU32,
    pub address: Word,
    pub size: Word,
    /// Where the padding after the block ends.
    pub padded_to: Word,
    /// The call site that it counts against.
    pub site: Word,
    /// When it was freed, in nanoseconds.
    pub freed_at: Word,
}

/// The registers of a caller, as they will be when its call returns.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

/// What is needed to unwind a call later.
#[repr(C)]
pub struct Trace {
    pub caller: Caller,
    /// How much of `stack` was copied, from the stack pointer upwards.
    pub length: usize,
    pub stack: [u8; 4096 - 32],
}

#[repr(C)]
pub struct History {
    pub allocated: Trace,
    pub freed: Trace,
}
