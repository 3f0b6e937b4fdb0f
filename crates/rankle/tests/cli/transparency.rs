//! The probe changes nothing for programs without MPI or for other tools, and still reaches a late MPI.

use std::fs;

use crate::expect::{RUN_AND_KILL, Report, assert_healthy, assert_mentions, diagnose};
use crate::support::{Lab, Mpi, source};

on_mpis!([openmpi, mpich]: users_pmpi_tool_sees_each_call_once, late_local_mpi_is_probed);
on_mpis!([any]: tools_that_a_rank_starts_behave_as_before, ranks_have_no_extra_descriptors);

/// Runs a shell, a compiler and serial tools, and one program that looks for MPI.
fn write_script(lab: &Lab) {
    let script = format!(
        "set -e\ncc -O2 '{}' -o detect -ldl\n./detect\nseq 1000 | sort -r | gzip | gunzip | cksum\n",
        source("detect_mpi.c").display()
    );
    fs::write(lab.path("tools.sh"), script).unwrap();
}

#[test]
fn serial_programs_behave_as_before_and_see_no_mpi() {
    let lab = Lab::new();
    write_script(&lab);
    let plain = lab.run("sh tools.sh").expect_code(0);
    assert_mentions(&plain.stdout, &["weak symbol: no MPI\ndlsym: no MPI\n"]);
    let watched = lab.run("rankle run -- sh tools.sh").expect_code(0);
    assert_eq!(watched.stdout, plain.stdout);
    assert!(watched.stderr.lines().all(|line| line.starts_with("rankle: ")), "{}", watched.transcript);
}

/// They inherit the rank's variables, but are not ranks.
fn tools_that_a_rank_starts_behave_as_before(lab: &Lab, mpi: &Mpi) {
    write_script(lab);
    let job = mpi.job(lab, 4, "run_command.c", "'sh tools.sh'");
    let watched = assert_healthy(lab, lab.run(&format!("rankle run --out record -- {job}")));
    assert_eq!(watched.stdout, lab.run(&job).expect_code(0).stdout);
}

fn ranks_have_no_extra_descriptors(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 1, "run_command.c", "'ls /proc/$PPID/fd | wc -l'");
    let count = |run: &str| lab.run(&format!("{run} {job}")).expect_code(0).stdout;
    assert_eq!(count("rankle run --"), count(""));
}

/// The job hangs after its calls, so the verdict shows that the probe saw them too.
fn users_pmpi_tool_sees_each_call_once(lab: &Lab, mpi: &Mpi) {
    let tool = lab.path(&mpi.build(lab, "pmpi_tool.c", &["-shared"]));
    let job = mpi.job(lab, 4, "hangs/cycle.c", "receive");
    let line = format!("env LD_PRELOAD='{}' {RUN_AND_KILL} -- {job}", tool.display());
    let run = lab.run(&line).expect_code(124);
    assert_eq!(
        run.stderr.lines().filter(|&line| line == "tool saw 10 reductions").count(),
        3,
        "{}",
        run.transcript
    );
    Report::of_record(lab).blames("1-3").has("certainty", "proven");
}

/// As Python does with mpi4py. Only the probe can prove a deadlock.
fn late_local_mpi_is_probed(lab: &Lab, mpi: &Mpi) {
    let plugin = mpi.build(lab, "hangs/cycle.c", &["-shared", "-Dmain=plugin_main"]);
    let host = lab.build("plugin_host.c", &[]);
    let (report, _) = diagnose(lab, &format!("{} {host} {plugin} receive", mpi.launcher(4)));
    report.blames("1-3").at("hangs/cycle.c", "receive", "receive_first").has("certainty", "proven");
}

#[test]
fn mpi_of_unknown_abi_is_passed_through() {
    let lab = Lab::new();
    let library = lab.build("stub_mpi.c", &["-shared", "-Wl,-soname,libmpi.so.0"]);
    fs::rename(lab.path(&library), lab.path("libmpi.so.0")).unwrap();
    let program = lab.build("stub_mpi_user.c", &["./libmpi.so.0", "-Wl,-rpath,$ORIGIN"]);
    let plain = lab.run(&program).expect_code(0).stdout;
    assert_eq!(plain.lines().count(), 5);
    assert_eq!(lab.run(&format!("rankle run -- {program}")).expect_code(0).stdout, plain);
}
