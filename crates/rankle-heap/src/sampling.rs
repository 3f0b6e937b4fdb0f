//! Chooses the blocks to guard: all of them while time and slots allow, and otherwise a random
//! sample that favours the program's own calls, rare call sites and short-lived blocks.
//!
//! Threads update the counts without locking. A lost update only changes the odds.

use crate::budget::{self, Budget};
use crate::layout::{Caller, Class, Word};
use crate::{origin, pool, sys};

const SITES: usize = 4096;
/// How many entries a site may be in.
const WAYS: usize = 4;
/// So many of a site's first blocks are guarded ahead of others, and against the guard at their end.
const FIRST_FEW: usize = 8;
/// The most that one step is charged, in nanoseconds: the rest was spent waiting for a core.
const LONGEST_STEP: usize = 100_000;
/// What it costs to touch a page afresh, which the allocator behind might have kept. A virtual machine
/// can take many times longer than a real one, so it is measured.
static PAGE_FAULT: Word = Word::zero();

/// A call site, told by its return address, the depth of its stack and the magnitude of its size.
/// The last two tell the callers of a wrapper apart, and give each thread its own cache line.
#[repr(align(64))]
struct Site {
    key: Word,
    /// How many more calls to pass on.
    skip: Word,
    /// One call in about 2 to this power is considered.
    level: Word,
    considered_at: Word,
    guarded: Word,
    live: Word,
    is_program: Word,
}

static TABLE: [Site; SITES] = [const {
    Site {
        key: Word::zero(),
        skip: Word::zero(),
        level: Word::zero(),
        considered_at: Word::zero(),
        guarded: Word::zero(),
        live: Word::zero(),
        is_program: Word::zero(),
    }
}; SITES];

static BEGAN: Word = Word::zero();
static RANDOM: Word = Word::zero();

pub fn begin() {
    BEGAN.set(sys::now());
    RANDOM.set(BEGAN.get() ^ (sys::getpid() as usize) << 40);
}

const GOLDEN: usize = 0x9e37_79b9_7f4a_7c15;

fn random() -> usize {
    RANDOM.set(RANDOM.get().wrapping_add(GOLDEN));
    let product = RANDOM.get() as u128 * (RANDOM.get() ^ GOLDEN.rotate_left(32)) as u128;
    (product >> 64) as usize ^ product as usize
}

/// True once in 2 to this power.
fn by_chance(power: usize) -> bool {
    random().trailing_zeros() as usize >= power
}

#[inline(always)]
fn ways(key: usize) -> impl Iterator<Item = &'static Site> {
    (0..WAYS).map(move |way| &TABLE[((key >> 52) + way) % SITES])
}

#[inline(always)]
fn find(key: usize) -> Option<&'static Site> {
    ways(key).find(|site| site.key.get() == key)
}

/// A guarded block of zeros, if this call is chosen.
#[inline(always)]
pub fn guard(size: usize, alignment: usize, caller: Caller) -> Option<usize> {
    if !pool::is_ready() || size == 0 {
        return None;
    }
    let key =
        (caller.pc ^ caller.sp.rotate_left(20) ^ (size.ilog2() as usize) << 16).wrapping_mul(GOLDEN) | 1;
    if let Some(site) = find(key).filter(|site| site.skip.get() > 0) {
        site.skip.set(site.skip.get().saturating_sub(1));
        return None;
    }
    consider(key, size, alignment, caller.pc, caller.sp, caller.fp)
}

/// The caller comes in registers, so that the common path needs no memory for it.
#[cold]
#[inline(never)]
fn consider(key: usize, size: usize, alignment: usize, pc: usize, sp: usize, fp: usize) -> Option<usize> {
    let (_errno, now, caller) = (sys::KeepErrno::new(), sys::now(), Caller { pc, sp, fp });
    let site = find(key).or_else(|| enter(key, caller))?;
    let (budget, is_new) = (site.budget(), site.guarded.get() < FIRST_FEW);
    site.pace(now, budget.gap(now));
    let classes = pool::classes_for(size.saturating_add(alignment - 1) & !(alignment - 1));
    let block = classes.filter(|_| budget.allows(now, is_new)).find(|class| site.may_use(class, now));
    // One in four lies against the guard at its start instead, for an index that is too low.
    let block = block.and_then(|class| {
        let place = pool::Place { size, alignment, at_start: !is_new && by_chance(2) };
        pool::allocate(class, place, key, caller)
    });
    if block.is_some() {
        site.live.set(site.live.get() + 1);
        site.guarded.set(site.guarded.get() + 1);
        if is_new {
            site.skip.set(0);
        }
    }
    budget.charge(now, sys::now().saturating_sub(now).min(LONGEST_STEP));
    block.inspect(|&block| time_page_faults(block, size))
}

/// Touches a few pages of a new block that is large enough to have only fresh ones.
fn time_page_faults(block: usize, size: usize) {
    const PAGES: usize = 16;
    if size > pool::LARGEST_KEPT {
        let began = sys::now();
        // SAFETY: the bytes are in the block, which is all zeros and not yet the program's.
        (0..PAGES).for_each(|page| unsafe { ((block + page * 4096) as *mut u8).write_volatile(0) });
        let cost = (sys::now().saturating_sub(began) / PAGES).clamp(1000, 20_000);
        PAGE_FAULT.set(cost.max(PAGE_FAULT.get() * 7 / 8));
    }
}

/// Takes the entry that has been idle for longest.
fn enter(key: usize, caller: Caller) -> Option<&'static Site> {
    let site = ways(key).min_by_key(|site| site.considered_at.get())?;
    [&site.skip, &site.level, &site.considered_at, &site.guarded, &site.live]
        .iter()
        .for_each(|word| word.set(0));
    site.is_program.set(origin::is_program(caller).into());
    site.key.set(key);
    Some(site)
}

/// Frees a block of the pool.
#[cold]
#[inline(never)]
pub fn release(block: usize, caller: Caller) {
    let (_errno, now) = (sys::KeepErrno::new(), sys::now());
    let freed = pool::free(block, caller, now);
    let site = find(freed.site);
    site.inspect(|site| site.live.set(site.live.get().saturating_sub(1)));
    let cost = sys::now().saturating_sub(now).min(LONGEST_STEP) + freed.pages_returned * PAGE_FAULT.get();
    site.map_or(&budget::LIBRARIES, Site::budget).charge(now, cost);
}

impl Site {
    fn budget(&self) -> &'static Budget {
        if self.is_program.get() != 0 { &budget::PROGRAM } else { &budget::LIBRARIES }
    }

    /// Sets how many calls to pass on, so that about `gap` goes by until the next is considered.
    fn pace(&self, now: usize, gap: usize) {
        const HIGHEST: usize = 18;
        let (elapsed, level) = (now.saturating_sub(self.considered_at.get()), self.level.get());
        let level = match elapsed.checked_div(gap) {
            None => 0,
            Some(0) => (level + 1).min(HIGHEST),
            Some(times) => level.saturating_sub(times.ilog2() as usize),
        };
        self.level.set(level);
        self.considered_at.set(now);
        self.skip.set(random() % ((2 << level) - 1));
    }

    /// A block can never be moved out of the pool, so the last slots are kept from sites whose blocks
    /// may stay for good, and are opened to them only slowly.
    fn may_use(&self, class: &Class, now: usize) -> bool {
        let (live, is_program) = (self.live.get(), self.is_program.get() != 0);
        let fills_under = |thirty_seconds: usize| 32 * class.live.get() < thirty_seconds * class.count.get();
        // Another 32nd each time the process's age doubles, from a quarter of a second on.
        let opened = (now.saturating_sub(BEGAN.get()) / 250_000_000 + 1).ilog2() as usize;
        // The odds halve as a site gathers blocks, so that they are spread over all that it makes.
        let thinned = || by_chance(live / (class.count.get() / 32).max(FIRST_FEW));
        let has_freed = self.guarded.get() > live;
        match (is_program, live) {
            (_, 0..2) if has_freed && fills_under(if is_program { 28 } else { 24 }) => true,
            (true, 0..FIRST_FEW) => fills_under((22 + opened / 2).min(27)),
            (true, _) => fills_under(20) && thinned(),
            (false, _) if fills_under(4) => thinned(),
            (false, 0) => fills_under((8 + opened).min(20)) && by_chance(1),
            (false, _) => false,
        }
    }
}
