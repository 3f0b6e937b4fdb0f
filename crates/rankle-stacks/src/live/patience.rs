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

/// Where the thread is blocked, if it is or soon will be. If it has not slept since `earlier`, that
/// time counts as waited, so the waits for many ranks overlap.
pub fn blocked_entry(task: Task, stat: &Stat, earlier: Option<Switches>) -> io::Result<Option<Entry>> {
    if stat.state != State::Running
        && let Some(entry) = task.entry()?
    {
        return Ok(Some(entry));
    }
    let count = || Switches::of(&task.status()?);
    let Some(mut now) = count().filter(|now| 4 * now.slept > now.displaced) else { return task.entry() };
    let since = earlier.filter(|earlier| earlier.slept == now.slept).unwrap_or(now);
    let does_io = stat.kernel_ticks >= stat.user_ticks && now.slept > stat.kernel_ticks;
    let deadline = since.at + if does_io { WAIT_FOR_IO } else { WAIT_TO_BLOCK };
    loop {
        let entry = task.entry()?;
        // A rank that slept through its start-up and now spins is displaced again and again.
        let spins = now.slept == since.slept && now.displaced > since.displaced + 3;
        if entry.is_some() || spins || Instant::now() >= deadline {
            return Ok(entry);
        }
        std::thread::sleep(Duration::from_micros(50));
        now = count().unwrap_or(now);
    }
}
