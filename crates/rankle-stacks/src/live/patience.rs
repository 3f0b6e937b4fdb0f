//! Decides how long to wait for a running thread to block by itself, before it is stopped.
//!
//! A thread in a long write to a pipe or socket runs whenever there is room, and a stop would cut
//! the write short. The kernel does not say which call a running thread is in, but such a thread
//! gives itself away by sleeping all the time.

use std::io;
use std::time::{Duration, Instant};

use rankle_model::State;

use super::procfs::{Entry, Stat, Status, Task};

/// For a thread that often sleeps.
const WAIT_TO_BLOCK: Duration = Duration::from_micros(500);
/// For one that also lives mostly in the kernel, and may first need a core.
const WAIT_FOR_IO: Duration = Duration::from_millis(20);
/// A thread that sleeps more often than this for each tick of CPU time does little else.
const SLEEPS_IN_A_TICK: u64 = 100;
/// Such a thread is stopped only once it has run for this many ticks without sleeping much. Until then,
/// it may only have lacked a core.
const AWAKE: u64 = 2;
const WAIT_FOR_A_CORE: Duration = Duration::from_millis(500);
/// One that has slept this often during the wait is most likely within one long call.
const RESTLESS: u64 = 10;

/// How often a thread had left its core by some moment.
#[derive(Clone, Copy)]
pub struct Switches {
    at: Instant,
    slept: u64,
    /// Preempted, or by `sched_yield`.
    displaced: u64,
}

impl Switches {
    pub fn of(status: &Status) -> Option<Self> {
        let slept = status.number("voluntary_ctxt_switches")?;
        Some(Self { at: Instant::now(), slept, displaced: status.number("nonvoluntary_ctxt_switches")? })
    }
}

pub enum Found {
    Blocked(Entry),
    Running,
    /// It sleeps all the time, but too briefly to be seen there. It must not be stopped.
    Restless,
}

/// Where the thread is blocked, if it is or soon will be. If it has not slept since `earlier`, that
/// time counts as waited, so the waits for many ranks overlap.
pub fn await_block(task: Task, stat: &Stat, earlier: Option<Switches>) -> io::Result<Found> {
    if stat.state != State::Running
        && let Some(entry) = task.entry()?
    {
        return Ok(Found::Blocked(entry));
    }
    let count = || Switches::of(&task.status()?);
    let Some(first) = count().filter(|now| 4 * now.slept > now.displaced) else {
        return Ok(task.entry()?.map_or(Found::Running, Found::Blocked));
    };
    let since = earlier.filter(|earlier| earlier.slept == first.slept).unwrap_or(first);
    // Ticks are too coarse to tell where a young thread lives.
    let ticks = |stat: &Stat| stat.kernel_ticks + stat.user_ticks;
    let mostly_sleeps = first.slept > SLEEPS_IN_A_TICK * (ticks(stat) + 1);
    let does_io = mostly_sleeps || stat.kernel_ticks >= stat.user_ticks && first.slept > stat.kernel_ticks;
    let lacks_a_core = || task.stat().is_some_and(|now| ticks(&now) < ticks(stat) + AWAKE);
    loop {
        if let Some(entry) = task.entry()? {
            return Ok(Found::Blocked(entry));
        }
        let now = count().unwrap_or(first);
        let slept = now.slept.saturating_sub(since.slept);
        // A rank that slept through its start-up and now spins is displaced again and again.
        let spins = slept == 0 && now.displaced > since.displaced + 3;
        let waited = since.at.elapsed();
        if spins || waited >= if does_io || slept > 1 { WAIT_FOR_IO } else { WAIT_TO_BLOCK } {
            let is_in_doubt = !spins && mostly_sleeps && lacks_a_core();
            if slept >= RESTLESS || is_in_doubt && waited >= WAIT_FOR_A_CORE {
                return Ok(Found::Restless);
            } else if !is_in_doubt {
                return Ok(Found::Running);
            }
        }
        std::thread::sleep(Duration::from_micros(50));
    }
}
