//! How long a user waits: for a job to start, and to hear of a deadlock.

use std::time::Instant;

use crate::figures::{Bar, judge, median, show, time};
use crate::support::{Lab, Mpi, RANKLE};

pub fn start_up() {
    let lab = Lab::new();
    let watched = || time(lab.command(RANKLE).args(["run", "--", "true"])).0;
    let first = watched();
    let (plain, watched): (Vec<_>, Vec<_>) =
        (0..31).map(|_| (time(&mut lab.command("true")).0, watched())).unzip();
    show("true (median of 31)", median(&plain), "ms");
    judge("rankle run -- true", median(&watched), "ms", Bar::Under(100.0));
    judge("the first time, which unpacks the probe", first, "ms", Bar::Under(100.0));
}

pub fn deadlock_to_report() {
    for mpi in [Mpi::openmpi(), Mpi::mpich()].into_iter().flatten() {
        let lab = Lab::new();
        let job = lab.start(&format!("rankle run -- {}", mpi.job(&lab, 4, "hangs/cycle.c", "receive")));
        job.until_printed("ready");
        let began = Instant::now();
        job.until_reported();
        let what = format!("{}: from a deadlock to its report, with no flags", mpi.name);
        judge(&what, began.elapsed().as_secs_f64(), "s", Bar::AtMost(15.0));
    }
}
