//! Unwinds a copy of a stack that a process took of itself earlier, during a call.

use rankle_model::Frame;

use crate::Sampler;
use crate::arch::{self, Registers};
use crate::live::Space;
use crate::unwind::{Unwinder, Words};

/// A caller's registers, as they were to be when its call returned, and its stack from `sp` upwards.
pub struct PastStack<'a> {
    pub returns_to: u64,
    pub sp: u64,
    pub fp: u64,
    pub bytes: &'a [u8],
}

/// The process's memory has moved on, so nothing but the copy is read.
impl Words for &PastStack<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let bytes = self.bytes.get(usize::try_from(address.checked_sub(self.sp)?).ok()?..)?;
        Some(u64::from_ne_bytes(*bytes.first_chunk()?))
    }
}

impl Sampler {
    /// The frames that the copy reaches, outermost first. The process must still be there, for its
    /// libraries.
    pub fn unwind_past(&mut self, pid: u32, mut stack: &PastStack) -> Vec<Frame> {
        let Ok(space) = Space::read(pid, &self.modules) else { return Vec::new() };
        let mut registers = Registers::at(0, stack.sp).returning_to(stack.returns_to);
        registers.set(arch::FP, Some(stack.fp));
        let walk = Unwinder::new(&space, &mut stack).walk_from(registers, false);
        walk.frames.iter().rev().flat_map(|activation| self.symbols.frames(activation)).collect()
    }
}
