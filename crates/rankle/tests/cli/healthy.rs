//! No false alarm and no kill for jobs that only look hung, and the same results as without rankle.

use std::fs;

use crate::expect::{RUN_AND_KILL, RUN_AND_REPORT, Report, assert_healthy, release};
use crate::support::{Lab, Mpi};

on_mpis!([openmpi, mpich]:
    slow_start_up, master_and_workers, one_sided_only, slow_start_after_init, spinning_on_the_clock,
);
on_mpis!([any]: all_computing, checkpoint);
on_mpis!([mpich]: silent_communication, computing_between_tests);
on_mpis!(alone [openmpi]: yielding_ranks);
on_mpis!([openmpi, openmpi5, mpich, mpich4, standard_abi]: api_results_are_unchanged);
on_mpis!([openmpi, openmpi5, mpich]: solver_result_is_unchanged);
on_mpis!([any]: stall_that_ends_is_a_warning);

/// The quiet phase lasts more than twice the stall threshold.
#[track_caller]
fn quiet(lab: &Lab, mpi: &Mpi, mode: &str) {
    let job = mpi.job(lab, 4, "healthy/quiet.c", &format!("{mode} 5"));
    assert_healthy(lab, lab.run(&format!("{RUN_AND_KILL} -- {job}")));
}

fn silent_communication(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "communicate");
}

fn all_computing(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "compute");
}

fn checkpoint(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "checkpoint");
}

fn slow_start_up(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "start-up");
}

fn slow_start_after_init(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "late-input");
}

fn spinning_on_the_clock(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "clock");
}

fn master_and_workers(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "master");
}

fn computing_between_tests(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "overlap");
}

/// Beside another job's busy ranks they would get next to no CPU time, which is a true slowdown.
fn yielding_ranks(lab: &Lab, mpi: &Mpi) {
    silent_communication(lab, mpi);
    fs::remove_dir_all(lab.path("record")).unwrap();
    computing_between_tests(lab, mpi);
}

fn one_sided_only(lab: &Lab, mpi: &Mpi) {
    quiet(lab, mpi, "one-sided");
}

fn api_results_are_unchanged(lab: &Lab, mpi: &Mpi) {
    assert_healthy(lab, lab.run(&format!("{RUN_AND_KILL} -- {}", mpi.job(lab, 4, "healthy/api.c", ""))));
}

fn solver_result_is_unchanged(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "healthy/solver.c", "20");
    let watched = assert_healthy(lab, lab.run(&format!("{RUN_AND_KILL} -- {job}")));
    assert_eq!(watched.stdout, lab.run(&job).expect_code(0).stdout);
}

fn stall_that_ends_is_a_warning(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&format!("{RUN_AND_REPORT} -- {}", mpi.job(lab, 4, "hangs/blocked.c", "file")));
    job.until_reported();
    release(lab, &job);
    job.wait().expect_code(0);
    let report = Report::of_record(lab);
    assert_eq!(report.finds_nothing().0["warnings"][0]["ranks"], "2", "{:#}", report.0);
}
