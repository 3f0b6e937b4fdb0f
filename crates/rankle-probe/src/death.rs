//! Tells the agent that this process is about to end badly, and holds still while it looks.

use crate::next::Next;
use crate::rank::Rank;
use crate::{agent, stderr, sys};
use core::ffi::c_int;
use rankle_shm::{Notice, U32, U64, event, phase};

/// The most that one failure may be delayed, over all its notices, in nanoseconds.
const PATIENCE: u64 = 4_400_000_000;
/// A notice this long after the last belongs to another failure.
const EPISODE: u64 = 60_000_000_000;

/// The process that has the MPI library. A child that it forks is no rank.
static RANK_PID: U32 = U32::zero();
/// The socket to a launcher that speaks PMI, plus one.
static LAUNCHER: U32 = U32::zero();
/// This process has said that it ends.
static ENDING: U32 = U32::zero();
/// This process has had a signal captured.
static SIGNALLED: U32 = U32::zero();
static WAITED: U64 = U64::zero();
static LAST_NOTICE: U64 = U64::zero();

static EXIT: Next = Next::new("_exit");

pub fn watch(linked: bool) {
    EXIT.address();
    if linked {
        become_rank();
    }
    extern "C" fn at_exit(code: c_int, _: usize) {
        exits(code)
    }
    sys::on_exit(at_exit, 0);
}

pub fn is_rank() -> bool {
    RANK_PID.get() == sys::getpid() as u32
}

pub fn become_rank() {
    RANK_PID.set(sys::getpid() as u32);
    let socket = agent::variable(c"PMI_FD").and_then(|text| text.to_str().ok()?.parse::<u16>().ok());
    LAUNCHER.set(socket.map_or(0, |socket| socket as u32 + 1));
}

/// Sends the notice. If it says so, waits until the agent has what it needs, or patience is at an end.
pub fn tell(mut notice: Notice) {
    let _errno = sys::KeepErrno::new();
    // SAFETY: gettid takes no argument.
    notice.tid = unsafe { sys::syscall(sys::GETTID) } as u32;
    (notice.parent, notice.at) = (sys::getppid() as u32, sys::now(sys::CLOCK_REALTIME));
    (notice.summons, notice.summoned_at) = crate::summons::last();
    if notice.event == event::SIGNAL {
        SIGNALLED.set(sys::getpid() as u32);
    }
    let began = sys::now(sys::CLOCK_MONOTONIC);
    if began.saturating_sub(LAST_NOTICE.get()) > EPISODE {
        WAITED.set(0);
    }
    LAST_NOTICE.set(began);
    let before = WAITED.get();
    let waited = || before + (sys::now(sys::CLOCK_MONOTONIC) - began);
    if before >= PATIENCE {
        notice.waits = 0;
    }
    let patience = if notice.waits == 0 { 0 } else { PATIENCE - before };
    agent::send(&[agent::piece(&notice), agent::piece(&stderr::RING)], before < PATIENCE, patience);
    WAITED.set(waited());
}

/// A process says once that it ends, however many layers it leaves through.
fn ends(event: u8, code: i32, waits: bool) {
    let pid = sys::getpid() as u32;
    if crate::signals::is_owner() && ENDING.0.swap(pid, core::sync::atomic::Ordering::Relaxed) != pid {
        let strained = code != 0 && !waits && !crate::hooks::is_sandboxed() && is_strained();
        tell(Notice {
            event,
            number: code,
            waits: (waits || strained) as u8,
            strained: strained as u8,
            ..Notice::default()
        });
    }
}

/// Whether the gauges of a process that is about to go are worth waiting for.
fn is_strained() -> bool {
    let (_errno, _uncancelled) = (sys::KeepErrno::new(), sys::Uncancelled::new());
    // A new descriptor is the lowest that is free.
    let has_descriptors =
        agent::socket().is_some_and(|lowest| lowest.0 as u64 + 8 < sys::limit(sys::RLIMIT_NOFILE));
    let page = sys::getpagesize() as usize;
    let length = Some(sys::limit(sys::RLIMIT_AS))
        .filter(|&limit| limit != u64::MAX)
        .map_or(0, |limit| limit / 8) as usize
        + 3 * page;
    // SAFETY: both calls concern only the new mapping. The first makes three of it.
    let can_map = sys::map(length, 0, sys::MAP_SPARSE, -1).is_some_and(|start| unsafe {
        (sys::mprotect(start + page, page, sys::PROT_READ) == 0) & (sys::munmap(start, length) == 0)
    });
    // An interpreter closes its files between its traceback and its exit.
    let complained = [&b"Too many open files"[..], b"No space left on device", b"Cannot allocate memory"]
        .into_iter()
        .any(stderr::has_said);
    !has_descriptors || !can_map || complained || crate::ledger::has_had_incident()
}

pub fn aborts(code: i32) {
    ends(event::ABORT, code, true);
}

/// Any program may exit with an error, and often does. Only an MPI rank is held for it, or a
/// process that has run out of something.
fn exits(code: c_int) {
    let code = code & 0xff;
    crate::ledger::leave();
    let is_rank = is_rank();
    let phase = Rank::get().filter(|_| is_rank).map(|rank| rank.shared.head.phase.get());
    let early = phase.map_or(is_rank && code != 0, |phase| phase != phase::FINALIZED);
    if early || code != 0 {
        // Only the stack tells an exit from a signal's handler from one long after it.
        ends(event::EXIT, code, early || SIGNALLED.get() == sys::getpid() as u32);
    }
    crate::sitting::sit();
}

/// On a fatal error, MPICH has the launcher kill every rank before it exits itself.
#[inline(always)]
pub fn before_write(descriptor: c_int, bytes: *const u8, count: usize) {
    #[inline(never)]
    fn to_launcher(bytes: *const u8, count: usize) {
        // SAFETY: the MPI library passes that many bytes.
        let start = unsafe { core::slice::from_raw_parts(bytes, count.min(16)) };
        // The second version of the protocol puts a length in front.
        if start.windows(9).any(|word| word == b"cmd=abort") {
            aborts(1);
        }
    }
    if descriptor > 2 && descriptor as u32 + 1 == LAUNCHER.get() && !bytes.is_null() {
        to_launcher(bytes, count);
    }
}

#[unsafe(no_mangle)]
extern "C" fn _exit(code: c_int) -> ! {
    exits(code);
    // SAFETY: that is its type.
    unsafe { EXIT.get::<extern "C" fn(c_int) -> !>()(code) }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(code: c_int) -> ! {
    _exit(code)
}
