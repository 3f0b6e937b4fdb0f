//! The CPU time and memory of rankle's own processes while 64 healthy ranks run.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::figures::{Bar, judge};
use crate::support::{Lab, Mpi, Process};

const SETTLE: Duration = Duration::from_secs(5);
const WINDOW: Duration = Duration::from_secs(40);

pub fn footprint() {
    let Some(mpi) = Mpi::any() else { return };
    let lab = Lab::new();
    let job = mpi.job(&lab, 64, "healthy/quiet.c", "communicate 1000");
    let job = lab.start(&format!("rankle run -- {job}")).allow(300);
    job.until_printed("ready");
    sleep(SETTLE);

    // Ticks include ended threads and short-lived children. At 100 a second, the window resolves 0.03%.
    let ticks = || lab.running("rankle").into_iter().map(Process::ticks).sum::<u64>() as f64;
    let (before, began) = (ticks(), Instant::now());
    sleep(WINDOW);
    // SAFETY: sysconf has no preconditions.
    let ticks_per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64;
    let share = 100.0 * (ticks() - before) / ticks_per_second / began.elapsed().as_secs_f64();
    let peak = |process: Process| process.status("VmHWM").parse::<f64>().unwrap_or_default() * 1024.0 / 1e6;
    let megabytes: f64 = lab.running("rankle").into_iter().map(peak).sum();

    assert!(
        lab.running("quiet").len() == 64 && megabytes > 0.0,
        "the job or rankle ended:\n{}",
        job.stderr()
    );
    judge(&format!("share of a core over {WINDOW:?}, 64 ranks"), share, "%", Bar::Under(0.5));
    judge("peak resident memory", megabytes, "MB", Bar::Under(40.0));
}
