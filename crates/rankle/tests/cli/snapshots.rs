//! Snapshots of ranks in awkward states disturb nothing, wait for nothing, and say what they met.

use std::fs;

use crate::expect::{RUN_AND_REPORT, Report, assert_mentions, release};
use crate::support::{Job, Lab, Mpi, have, on_path};

on_mpis!([any]:
    epoll_wait_is_not_interrupted, rank_in_uninterruptible_sleep, rank_under_a_debugger, threads_come_and_go,
    ranks_exit_during_attach, rank_that_has_exited,
);

fn attach(lab: &Lab, job: &Job, flags: &str) -> Job {
    lab.start(&format!("rankle attach --pid {} {flags}", job.process().0))
}

fn epoll_wait_is_not_interrupted(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&format!("{RUN_AND_REPORT} -- {}", mpi.job(lab, 4, "awkward.c", "epoll")));
    job.until_reported();
    Report::parse(attach(lab, &job, "--json").wait()).blames("2").at("awkward.c", "epoll", "wait_in_epoll");
    release(lab, &job);
    assert_mentions(&job.wait().expect_code(0).stdout, &["interrupted 0 times"]);
}

/// A thread that was seized in this state would freeze on waking, so the job must also finish.
fn rank_in_uninterruptible_sleep(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&format!("{RUN_AND_REPORT} -- {}", mpi.job(lab, 4, "awkward.c", "vfork")));
    job.until_reported();
    assert!(lab.running("awkward").iter().any(|process| process.status("State") == "D"));
    release(lab, &job);
    let run = job.wait().expect_code(0);
    assert_mentions(&run.stderr, &["rank 2", "state D"]);
}

fn rank_under_a_debugger(lab: &Lab, mpi: &Mpi) {
    if !have(on_path("gdb"), "gdb") {
        return;
    }
    let job = lab.start(&mpi.job(lab, 4, "hangs/blocked.c", "file"));
    let rank = job.until_hung(lab, "blocked")[2];
    let gdb = lab.start(&format!("gdb -q -nx --readnever -p {}", rank.0));
    gdb.until_printed("(gdb)");
    assert!(rank.is_traced(), "{}", gdb.stderr());
    assert_mentions(&attach(lab, &job, "").wait().expect_code(0).stdout, &["debugger"]);
    assert!(rank.is_traced(), "gdb lost the rank");
    gdb.wait();
    release(lab, &job);
    assert_mentions(&job.wait().expect_code(0).stdout, &["done"]);
}

fn threads_come_and_go(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&mpi.job(lab, 4, "awkward.c", "threads"));
    job.until_hung(lab, "awkward");
    Report::parse(attach(lab, &job, "--samples 30 --json").wait()).blames("2");
    release(lab, &job);
    assert_mentions(&job.wait().expect_code(0).stdout, &["done"]);
}

fn ranks_exit_during_attach(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&mpi.job(lab, 4, "hangs/blocked.c", "file"));
    let rank = job.until_hung(lab, "blocked")[0];
    let switches = || rank.status("voluntary_ctxt_switches");
    let before = switches();
    let attach = attach(lab, &job, "--samples 50 --json");
    // A spinning rank gives up the core of its own accord only when a snapshot stops it.
    attach.until("the first snapshot", || (switches() != before).then_some(()));
    release(lab, &job);
    assert_mentions(&job.wait().expect_code(0).stdout, &["done"]);
    Report::parse(attach.wait());
}

/// The launcher is stopped, so it neither reaps the rank nor ends the others.
fn rank_that_has_exited(lab: &Lab, mpi: &Mpi) {
    let launch = mpi.job(lab, 4, "healthy/quiet.c", "communicate 1000");
    fs::write(lab.path("job.sh"), format!("{launch} &\nwait\n")).unwrap();
    let job = lab.start(&format!("{RUN_AND_REPORT} -- sh job.sh"));
    let rank = job.until_hung(lab, "quiet")[2];
    let launcher = lab.processes().into_iter().find(|process| process.0.to_string() == rank.status("PPid"));
    launcher.expect("the rank's parent").signal(libc::SIGSTOP);
    rank.signal(libc::SIGKILL);
    job.until("a report", || job.stderr().contains("for rank 2, which has exited").then_some(()));
    assert_mentions(&job.stderr(), &["killed: rank 2 got SIGKILL"]);
}
