//! The slots that hold guarded blocks.
//!
//! A slot's body is writable while its block lives, and closed to everything once that is freed.
//! The guards can be read but not written, since tuned kernels read a little past their arrays on
//! purpose. A body changes as a whole, so a slot never costs more than two mappings.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{CLASSES, Caller, Class, Directory, History, MAGIC, Slot, Word, complaint, state};
use crate::{origin, sys};

/// The slots of each class under the usual `vm.max_map_count`, of which they take 4.4%. Bodies go
/// from 4 KiB to 256 MiB by factors of four.
const COUNTS: [usize; CLASSES] = [704, 256, 160, 112, 80, 64, 32, 16, 4];
const USUAL_MAP_COUNT: usize = 65_530;
/// The pages of a larger body go back to the kernel when its block is freed.
pub const LARGEST_KEPT: usize = 64 << 10;
/// How much padding is filled and checked before a block.
const LEAD: usize = 32;
const PADDING: u8 = 0xa5;

static DIRECTORY: Directory = Directory {
    magic: MAGIC,
    start: Word::zero(),
    length: Word::zero(),
    slots: Word::zero(),
    histories: Word::zero(),
    classes: [const {
        Class {
            start: Word::zero(),
            body: Word::zero(),
            guard: Word::zero(),
            first: Word::zero(),
            count: Word::zero(),
            live: Word::zero(),
            cursor: Word::zero(),
        }
    }; CLASSES],
    complaint: Word::zero(),
    complaint_at: Word::zero(),
};

/// Reserves the addresses, which take no memory until they are used. If that fails, nothing is guarded.
pub fn create() {
    let page = sys::getpagesize() as usize;
    let maps = sys::number_in(c"/proc/sys/vm/max_map_count").unwrap_or(USUAL_MAP_COUNT).min(USUAL_MAP_COUNT);
    let mut limit = [u64::MAX; 2];
    sys::getrlimit(sys::RLIMIT_AS, &mut limit);
    // Under `ulimit -v` the addresses come out of the program's allowance.
    let room = limit[0] as usize / 64 / CLASSES;
    let (mut length, mut slots) = (0, 0);
    for ((class, count), power) in DIRECTORY.classes.iter().zip(COUNTS).zip(0..) {
        class.body.set((4096usize << (2 * power)).max(page));
        class.guard.set((class.body.get() / 4).max(page));
        class.count.set((count * maps / USUAL_MAP_COUNT).min(room / class.stride().max(1)));
        class.start.set(length);
        class.first.set(slots);
        length += class.length();
        slots += class.count.get();
    }
    let reserve = |length, protection| {
        // SAFETY: this makes a new mapping, wherever there is room.
        let at = unsafe { sys::mmap(0, length, protection, sys::MAP_PRIVATE_ANONYMOUS_NORESERVE, -1, 0) };
        usize::try_from(at).ok()
    };
    let records = reserve(slots * (size_of::<History>() + size_of::<Slot>()), sys::PROT_READ_WRITE);
    let Some((records, start)) = records.zip(reserve(length, sys::PROT_NONE)) else { return };
    // SAFETY: the advice changes no contents. It keeps gigabytes of unused slots out of core files.
    unsafe { sys::madvise(start, length, sys::MADV_DONTDUMP) };
    DIRECTORY.classes.iter().for_each(|class| class.start.set(start + class.start.get()));
    DIRECTORY.histories.set(records);
    DIRECTORY.slots.set(records + slots * size_of::<History>());
    DIRECTORY.start.set(start);
    DIRECTORY.length.0.store(length as u64, Release);
    // Only the agent reads some of the fields, so the compiler must not think them unused.
    core::hint::black_box(&DIRECTORY);
}

#[inline(always)]
pub fn is_ready() -> bool {
    DIRECTORY.length.0.load(Acquire) != 0
}

#[inline(always)]
pub fn holds(address: usize) -> bool {
    let length = DIRECTORY.length.0.load(Acquire) as usize;
    address.wrapping_sub(DIRECTORY.start.get()) < length
}

/// The class that fits a size best, and the one after it.
pub fn classes_for(size: usize) -> impl Iterator<Item = &'static Class> {
    DIRECTORY.classes.iter().filter(move |class| size <= class.body.get()).take(2)
}

fn slot(class: &Class, index: usize) -> &'static Slot {
    // SAFETY: every slot of a class has an entry, which is never unmapped and holds only atomics.
    unsafe { &*(DIRECTORY.slots.get() as *const Slot).add(class.first.get() + index) }
}

fn history(class: &Class, index: usize) -> *mut History {
    (DIRECTORY.histories.get() as *mut History).wrapping_add(class.first.get() + index)
}

/// The slot of the block that starts at an address.
fn slot_of(block: usize) -> Option<(&'static Class, usize, &'static Slot)> {
    let class = DIRECTORY.class_of(block)?;
    let index = class.index_of(block);
    Some((class, index, slot(class, index))).filter(|(.., slot)| slot.address.get() == block)
}

pub fn size_of_block(block: usize) -> Option<usize> {
    let (.., slot) = slot_of(block)?;
    (slot.state.load(Acquire) == state::LIVE).then(|| slot.size.get())
}

/// Of the next few slots that are free, takes the one that has been so for longest, since a use after
/// free is caught only until its slot is used again. Returns its index and its former state.
fn claim(class: &Class) -> Option<(usize, u32)> {
    let (count, cursor) = (class.count.get(), class.cursor.get());
    let states =
        (cursor..count).chain(0..cursor).map(|index| (index, slot(class, index).state.load(Relaxed)));
    let free = states.filter(|(_, was)| matches!(*was, state::UNUSED | state::FREED));
    let (index, was) = free.take(4).min_by_key(|(index, _)| slot(class, *index).freed_at.get())?;
    class.cursor.set(index + 1);
    slot(class, index).state.compare_exchange(was, state::BUSY, Acquire, Relaxed).ok()?;
    Some((index, was))
}

pub struct Place {
    pub size: usize,
    pub alignment: usize,
    /// Against the guard before it, not the one after.
    pub at_start: bool,
}

/// The padding after and before a slot's block.
fn padding(class: &Class, index: usize) -> [core::ops::Range<usize>; 2] {
    let slot = slot(class, index);
    let block = slot.address.get();
    [block + slot.size.get()..slot.padded_to.get(), class.body_of(index).max(block - LEAD)..block]
}

/// A block of zeros. Its size, rounded up to its alignment, must fit the class.
pub fn allocate(class: &Class, place: Place, site: usize, caller: Caller) -> Option<usize> {
    let (index, was) = claim(class)?;
    let (slot, start, body, guard) =
        (slot(class, index), class.body_of(index), class.body.get(), class.guard.get());
    // SAFETY: the slot is this thread's, and the guards that it shares are only ever made readable.
    let opened = unsafe {
        if was == state::UNUSED {
            sys::mprotect(start - guard, guard + body + guard, sys::PROT_READ);
            sys::madvise(start, body, sys::MADV_DODUMP);
        }
        sys::mprotect(start, body, sys::PROT_READ_WRITE) == 0
    };
    if !opened {
        slot.state.store(was, Release);
        return None;
    }
    let block = if place.at_start { start } else { (start + body - place.size) & !(place.alignment - 1) };
    slot.address.set(block);
    slot.size.set(place.size);
    // A block at the start has no padding, so that an overflow is left for another to catch at the write.
    slot.padded_to.set(if place.at_start { block + place.size } else { start + body });
    // SAFETY: the block and its padding are in the body, and that and the history are this thread's.
    unsafe {
        if body <= LARGEST_KEPT {
            core::ptr::write_bytes(block as *mut u8, 0, place.size);
        }
        for range in padding(class, index) {
            core::ptr::write_bytes(range.start as *mut u8, PADDING, range.len());
        }
        origin::record(&mut (*history(class, index)).allocated, caller);
    }
    slot.site.set(site);
    class.live.0.fetch_add(1, Relaxed);
    slot.state.store(state::LIVE, Release);
    Some(block)
}

pub struct Freed {
    pub site: usize,
    pub pages_returned: usize,
}

/// Aborts if the address is not that of a live block, or if the block's padding was written to.
pub fn free(block: usize, caller: Caller, now: usize) -> Freed {
    let take = |slot: &Slot| slot.state.compare_exchange(state::LIVE, state::BUSY, Acquire, Relaxed).is_ok();
    let Some((class, index, slot)) = slot_of(block).filter(|(.., slot)| take(slot)) else {
        abort(complaint::BAD_FREE, block, "rankle: --check-heap: double free, or free of a bad pointer\n")
    };
    let (start, body, size) = (class.body_of(index), class.body.get(), slot.size.get());
    // SAFETY: the padding is in the body, which is open.
    let is_damaged = |at: &usize| unsafe { *(*at as *const u8) } != PADDING;
    if let Some(at) = padding(class, index).into_iter().flatten().find(is_damaged) {
        abort(
            complaint::DAMAGED_PADDING,
            at,
            "rankle: --check-heap: a write outside a block, found as it is freed\n",
        )
    }
    let returns = body > LARGEST_KEPT;
    // SAFETY: the slot and its history are this thread's.
    unsafe {
        origin::record(&mut (*history(class, index)).freed, caller);
        // Through the C library, where UCX and Open MPI watch for pages that they have registered.
        // It fails on locked memory, and the next block must still be zeros.
        if returns && sys::madvise(start, body, sys::MADV_DONTNEED) != 0 {
            let low = start.max(block - LEAD);
            core::ptr::write_bytes(low as *mut u8, 0, start + body - low);
        }
        sys::mprotect(start, body, sys::PROT_NONE);
    }
    let freed = Freed { site: slot.site.get(), pages_returned: if returns { size / 4096 } else { 0 } };
    slot.freed_at.set(now);
    class.live.0.fetch_sub(1, Relaxed);
    slot.state.store(state::FREED, Release);
    freed
}

#[cold]
fn abort(complaint: usize, at: usize, line: &str) -> ! {
    DIRECTORY.complaint_at.set(at);
    DIRECTORY.complaint.set(complaint);
    sys::say(line);
    sys::abort()
}
