//! `--progress` decides what counts as progress, wherever the job's output goes.

use crate::expect::{RUN_AND_KILL, Report, assert_healthy};
use crate::support::{Job, Lab, Mpi, Stdout};

on_mpis!([any]: through_a_file, through_a_pipe, through_a_terminal, heartbeat_counts_without_the_flag);

/// For five seconds, matching lines are the only sign of life. After them comes a heartbeat that never ends.
fn pattern_overrules_heartbeat(lab: &Lab, mpi: &Mpi, stdout: Stdout) {
    let line =
        format!("{RUN_AND_KILL} --progress '^step [0-9]+' -- {}", mpi.job(lab, 4, "heartbeat.c", "5 1000"));
    let run = Job::start(lab, lab.shell(&line), stdout).wait().expect_code(124);
    assert!(run.stdout.contains("still alive"), "ended while lines still matched\n{}", run.transcript);
    Report::of_record(lab).has("kind", "hang");
}

fn through_a_file(lab: &Lab, mpi: &Mpi) {
    pattern_overrules_heartbeat(lab, mpi, Stdout::File);
}

fn through_a_pipe(lab: &Lab, mpi: &Mpi) {
    pattern_overrules_heartbeat(lab, mpi, Stdout::Pipe);
}

fn through_a_terminal(lab: &Lab, mpi: &Mpi) {
    pattern_overrules_heartbeat(lab, mpi, Stdout::Terminal);
}

fn heartbeat_counts_without_the_flag(lab: &Lab, mpi: &Mpi) {
    assert_healthy(lab, lab.run(&format!("{RUN_AND_KILL} -- {}", mpi.job(lab, 4, "heartbeat.c", "0 5"))));
}
