//! Capturing a crash leaves the program's own handlers, its core and its runtime as they were.

use std::fs;

use crate::crashes::{crash, verdict};
use crate::expect::{Report, assert_healthy, assert_mentions, entries, headlines};
use crate::support::{Lab, Mpi, have, installed, on_path, source};

on_mpis!([any]: sigterm_ends_a_rank_in_sigsuspend, script_that_goes_on_to_launch_has_got_over_a_crash);

fn sigterm_ends_a_rank_in_sigsuspend(lab: &Lab, mpi: &Mpi) {
    let run = lab.run(&format!("rankle run -- {}", mpi.job(lab, 1, "suspended.c", "")));
    assert!(!run.status.success() && !run.stdout.contains("survived"), "{}", run.transcript);
}

fn script_that_goes_on_to_launch_has_got_over_a_crash(lab: &Lab, mpi: &Mpi) {
    let (tool, job) = (lab.build("last_words.c", &[]), mpi.job(lab, 2, "healthy/solver.c", "20"));
    fs::write(lab.path("job.sh"), format!("{tool} </dev/null\n{job}\nexit 1\n")).unwrap();
    lab.run("rankle run --out record -- sh job.sh").expect_code(1);
    Report::of_record(lab).finds_nothing();
    fs::write(lab.path("job.sh"), format!("set -e\n{job}\n{tool} </dev/null\necho done\n")).unwrap();
    lab.run("rankle run --out second -- sh job.sh").expect_code(128 + libc::SIGABRT);
    Report::parse(lab.run("rankle explain --json second")).finds("application-abort", "0").at(
        "last_words.c",
        "",
        "main",
    );
}

#[test]
fn error_exit_after_a_survived_signal_is_no_crash() {
    let lab = Lab::new();
    lab.run(&format!("rankle run --out record -- {} error", lab.build("own_faults.c", &[]))).expect_code(2);
    Report::of_record(&lab).finds_nothing();
}

#[test]
fn program_that_lives_with_faults_is_healthy() {
    let lab = Lab::new();
    assert_healthy(&lab, lab.run(&format!("rankle run --out record -- {}", lab.build("own_faults.c", &[]))));
}

#[test]
fn its_real_crash_is_the_finding_and_not_the_first_fault() {
    let lab = Lab::new();
    let program = lab.build("own_faults.c", &[]);
    crash(&lab, &format!("{program} crash")).finds("invalid-memory-access", "0").at(
        "own_faults.c",
        "",
        "crash",
    );
}

#[test]
fn jvm_runs_undisturbed() {
    if have(on_path("javac"), "a JDK") {
        let lab = Lab::new();
        let job = format!("java -XX:-UsePerfData -Xcheck:jni '{}'", source("NullChecks.java").display());
        let run = assert_healthy(&lab, lab.run(&format!("rankle run --out record -- {job}")));
        // -Xcheck:jni complains of a handler that is not the JVM's own.
        assert_eq!(run.stdout, "done\n");
    }
}

#[test]
fn julia_runs_undisturbed() {
    let julia = if on_path("julia") { "julia".into() } else { installed("julia/bin/julia") };
    if have(on_path("julia") || julia.exists(), "Julia; `make test` installs it") {
        let lab = Lab::new();
        let job =
            format!("'{}' --startup-file=no -t 2 '{}'", julia.display(), source("safepoints.jl").display());
        assert_healthy(&lab, lab.run(&format!("rankle run --out record -- {job}")));
    }
}

#[test]
fn core_is_still_written_and_shows_no_probe() {
    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
    if !have(pattern.starts_with("core") && on_path("eu-stack"), "eu-stack, and cores in the working folder")
    {
        return;
    }
    let lab = Lab::new();
    let program = lab.build("last_words.c", &[]);
    lab.run(&format!("prlimit --core=unlimited rankle run --out record -- {program}"))
        .expect_code(128 + libc::SIGABRT);
    let stacks = lab.run(&format!("sh -c 'eu-stack -m --core core* -e {program}'")).stdout;
    assert!(
        stacks.contains("abort") && stacks.contains("main") && !stacks.contains("rankle-probe"),
        "{stacks}"
    );
}

#[test]
fn last_words_are_quoted_without_secrets() {
    let lab = Lab::new();
    let program = lab.build("last_words.c", &[]);
    let run = lab.run(&format!("env DB_PASSWORD=hunter22 rankle run --out record -- {program}"));
    assert!(
        run.stderr.starts_with("logged in with hunter22\nin two pieces\ngiving up\n"),
        "{}",
        run.transcript
    );
    let report = verdict(&lab, &run);
    report.finds("application-abort", "0").at("last_words.c", "", "main");
    report.cites("giving up").cites("in two pieces").cites("logged in with [hidden]");
}

/// `make bench` measures for how long.
#[test]
fn crash_goes_on_when_the_agent_is_stopped_or_dead() {
    let lab = Lab::new();
    let program = lab.build("last_words.c", &[]);
    for signal in [libc::SIGSTOP, libc::SIGKILL] {
        let mut job = lab.start(&format!("rankle run -- {program}"));
        job.until_printed("ready");
        job.process().signal(signal);
        job.feed(Vec::new());
        job.until("the crash to end", || lab.running("last_words").is_empty().then_some(()));
        assert_mentions(&job.stderr(), &["giving up"]);
    }
}

#[test]
fn crash_that_a_script_gets_over_is_a_warning() {
    let lab = Lab::new();
    let script = format!("sh -c '{}; grep -q x /dev/null; echo done'", lab.build("last_words.c", &[]));
    let run = lab.run(&format!("rankle run --out record -- {script}")).expect_code(0);
    assert_eq!(headlines(&run.stderr), [""; 0], "{}", run.transcript);
    let report = Report::of_record(&lab);
    assert_eq!(report.finds_nothing().0["warnings"][0]["kind"], "application-abort");
    assert_eq!(entries(&lab.path("record")).len(), 1);
}

#[test]
fn crash_of_a_static_program_is_named_without_a_stack() {
    let lab = Lab::new();
    let report = crash(&lab, &lab.build("last_words.c", &["-static"]));
    report.finds("application-abort", "0").has("frame", serde_json::Value::Null);
}
