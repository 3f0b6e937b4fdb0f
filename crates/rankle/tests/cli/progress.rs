//! `--progress` decides what counts as progress, wherever the job's output goes.

use crate::expect::{RUN_AND_KILL, Report, assert_healthy, assert_mentions};
use crate::support::{Job, Lab, Mpi, Stdout};

on_mpis!([any]: through_a_file, through_a_pipe, through_a_terminal, heartbeat_counts_without_the_flag);
on_mpis!([any]: killed_relay_costs_a_warning, lines_that_go_elsewhere_end_no_job);
on_mpis!([any]: one_steps_pattern_ends_no_other);

const SPARED: &str = "not ending the job: no line of this program has matched";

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

/// The job prints for longer than the threshold after that, and nothing is left to match it.
fn killed_relay_costs_a_warning(lab: &Lab, mpi: &Mpi) {
    let line = format!("{RUN_AND_KILL} --progress '^step' -- {}", mpi.job(lab, 4, "heartbeat.c", "7 0"));
    let job = Job::start(lab, lab.shell(&line), Stdout::Pipe);
    job.until_printed("step");
    let relays = lab
        .running("rankle")
        .into_iter()
        .filter(|process| process.arguments().get(1).is_some_and(|word| word == "relay"));
    relays.for_each(|relay| relay.signal(libc::SIGKILL));
    let run = job.wait().expect_code(0);
    assert!(run.stdout.ends_with("done\n") && run.stderr.contains("lost sight"), "{}", run.transcript);
}

fn heartbeat_counts_without_the_flag(lab: &Lab, mpi: &Mpi) {
    assert_healthy(lab, lab.run(&format!("{RUN_AND_KILL} -- {}", mpi.job(lab, 4, "heartbeat.c", "0 5"))));
}

/// The pattern matches words of the report. The job stalls twice, and outlasts the second report by some seconds.
#[test]
fn a_report_in_the_jobs_file_is_no_output() {
    let lab = Lab::idle();
    lab.run("mkfifo gate1 gate2").expect_code(0);
    let script = "echo step 1; read line <gate1; echo step 2; read line <gate2; sleep 5; echo step 3";
    let job =
        lab.start(&format!("rankle run --stall-after 1s --progress 'step|hang' -- sh -c '{script}' 2>&1"));
    for reports in 1..=2 {
        job.until("a report", || {
            (job.stdout().matches("to see this again").count() == reports).then_some(())
        });
        lab.run(&format!("sh -c 'echo >gate{reports}'")).expect_code(0);
    }
    let output = job.wait().expect_code(0).stdout;
    let (second, _) = output.rsplit_once("\nhang: ").unwrap().1.split_once("\nstep 3\n").unwrap();
    assert!(!second.contains("went on"), "{output}");
    assert_mentions(second, &["ago: \"step 2\""]);
    assert_mentions(second, &["learned from the job's rhythm"]);
}

fn lines_that_go_elsewhere_end_no_job(lab: &Lab, mpi: &Mpi) {
    let script = format!("{} >own.log", mpi.job(lab, 2, "heartbeat.c", "1000 0"));
    let job = lab.start(&format!("{RUN_AND_KILL} --progress ^step -- sh -c '{script}'"));
    assert_mentions(&decision(&job), &[SPARED]);
}

fn one_steps_pattern_ends_no_other(lab: &Lab, mpi: &Mpi) {
    let launch = mpi.job(lab, 2, "heartbeat.c", "");
    let plot = r#"awk 'BEGIN { for (;;) if (++n % 1000000 == 0) { print "plotting"; fflush() } }'"#;
    let (steps, beats) = (format!("{launch} 1 0"), format!("{launch} 0 1000"));
    for (script, expected) in [
        (format!("{steps}; {plot}"), SPARED),
        (format!("echo step; sleep 1; {beats}"), SPARED),
        (format!("{beats} & {launch} 3 0; wait"), SPARED),
        (format!("{steps}; {launch} 5 1000"), "rankle: ending the job"),
    ] {
        std::fs::write(lab.path("job"), script).unwrap();
        let job = lab.start(&format!("{RUN_AND_KILL} --progress ^step -- sh job"));
        assert_mentions(&decision(&job), &[expected]);
        job.process().signal_group(libc::SIGTERM);
        job.wait();
    }
}

/// Waits until `--on-hang kill` has ended or spared the job, and returns stderr.
fn decision(job: &Job) -> String {
    job.until("a decision", || Some(job.stderr()).filter(|text| text.contains("ending the job")))
}
