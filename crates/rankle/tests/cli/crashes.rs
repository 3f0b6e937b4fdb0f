//! Ranks that crash, abort, exit or are killed.

use std::fs;

use crate::expect::{RUN_AND_KILL, Report, assert_all_processes_end, assert_mentions, headlines};
use crate::forms::cluster;
use crate::python::{mpi4py_on_mpich, mpi4py_on_openmpi};
use crate::support::{Job, Lab, Mpi, Outcome, Process, have, installed, source};

on_mpis!([openmpi, openmpi5, mpich, mpich4, standard_abi]: segfault, abort, usage_error);
on_mpis!([openmpi, mpich]:
    other_signals, early_exits, stack_overflows, phases, all_alike, cpp_exception, fortran, killed_from_outside,
    inside_the_launcher, whole_job_is_cancelled,
);
on_mpis!([openmpi]: deadlock_in_the_handler, attach_sees_a_crash_in_a_handler, frozen_handler, two_nodes_inside);
on_mpis!([any]: hang_outranks_the_abort_that_ends_it, stripped_program_is_warned_of_once);
on_mpis!([mpich]: two_nodes_around);
on_mpis!([openmpi]: killed_launcher_is_no_fault_of_the_ranks);

const FAULTS: &str = "crashes/faults.c";

/// Checks that `run` has printed one verdict, and that `explain` repeats it.
#[track_caller]
pub fn verdict(lab: &Lab, run: &Outcome) -> Report {
    let explained = lab.run("rankle explain record").expect_code(0);
    assert_eq!(headlines(&run.stderr), headlines(&explained.stdout), "{}", run.transcript);
    let report = Report::of_record(lab);
    assert_eq!(report.0["findings"].as_array().map(Vec::len), Some(1), "{}", run.transcript);
    fs::remove_dir_all(lab.path("record")).unwrap();
    report
}

#[track_caller]
pub fn crash(lab: &Lab, job: &str) -> Report {
    let run = lab.run(&format!("rankle run --out record -- {job}"));
    assert!(!run.status.success(), "{}", run.transcript);
    verdict(lab, &run)
}

/// Builds the example once, for crashes in several ways.
fn faults<'a>(lab: &'a Lab, mpi: &Mpi) -> impl Fn(&str) -> Report + 'a {
    let job = mpi.job(lab, 4, FAULTS, "");
    move |how| crash(lab, &format!("{job} {how}"))
}

/// The ranks whose stack has a function.
fn ranks_in(report: &Report, function: &str) -> u64 {
    let groups = report.0["groups"].as_array().unwrap().iter();
    groups
        .filter(|group| group["frames"].to_string().contains(function))
        .map(|group| group["count"].as_u64().unwrap())
        .sum()
}

fn segfault(lab: &Lab, mpi: &Mpi) {
    let report = faults(lab, mpi)("segfault");
    report
        .finds("invalid-memory-access", "2")
        .at(FAULTS, "segfault", "store_flux")
        .has("certainty", "proven");
    report.cites("SIGSEGV at address 0x0").cites("MPI_Waitall, MPI_Allreduce");
    assert_eq!((ranks_in(&report, "\"main\""), ranks_in(&report, "store_flux")), (4, 1), "{:#}", report.0);
}

fn abort(lab: &Lab, mpi: &Mpi) {
    let report = faults(lab, mpi)("abort");
    report
        .finds("application-abort", "2")
        .at(FAULTS, "abort", "give_up")
        .cites("rank 2: negative density in cell 7");
}

fn usage_error(lab: &Lab, mpi: &Mpi) {
    faults(lab, mpi)("usage")
        .finds("mpi-usage-error", "2")
        .at(FAULTS, "usage", "send_to_nobody")
        .cites("MPI_Send (peer 9)");
}

fn other_signals(lab: &Lab, mpi: &Mpi) {
    let fail = faults(lab, mpi);
    fail("assert").finds("assertion", "2").at(FAULTS, "assert", "check_density").cites("density > 0");
    // Other CPUs give zero for that.
    if cfg!(target_arch = "x86_64") {
        fail("divide").finds("arithmetic-error", "2").at(FAULTS, "divide", "cells_per_block");
    }
    let run = lab.run(&format!("rankle run --out record -- {} ./faults handled", mpi.launcher(4)));
    assert_mentions(&run.stdout, &["the program's handler ran"]);
    verdict(lab, &run).finds("invalid-memory-access", "2").at(FAULTS, "segfault", "store_flux");
}

fn early_exits(lab: &Lab, mpi: &Mpi) {
    let fail = faults(lab, mpi);
    fail("exit")
        .finds("application-abort", "2")
        .at(FAULTS, "exit", "leave")
        .cites("cannot open the restart file");
    // Hydra's own exit code may be 0 for this.
    let run = lab.run(&format!("rankle run --out record -- {} ./faults leave", mpi.launcher(4)));
    let report = verdict(lab, &run);
    report.finds("application-abort", "2").at(FAULTS, "exit", "leave");
    assert_mentions(report.summary(), &["exited early with code 0"]);
}

fn stack_overflows(lab: &Lab, mpi: &Mpi) {
    let job = format!("prlimit --stack=8388608 {}", mpi.job(lab, 4, FAULTS, ""));
    for (how, remedy) in [("recursion", "ulimit -s"), ("thread", "OMP_STACKSIZE")] {
        let report = crash(lab, &format!("{job} {how}"));
        report.finds("invalid-memory-access", "2").at(FAULTS, "recursion", "refine");
        assert_mentions(&report.0["findings"][0]["next_steps"].to_string(), &[remedy]);
    }
}

fn phases(lab: &Lab, mpi: &Mpi) {
    let fail = faults(lab, mpi);
    for (how, phase) in [
        ("before", "before MPI_Init"),
        ("start-up", "at start-up"),
        ("segfault", "in the main loop"),
        ("shutdown", "at shutdown"),
    ] {
        let report = fail(how);
        assert!(
            report.at(FAULTS, "segfault", "store_flux").summary().ends_with(phase),
            "{}",
            report.summary()
        );
    }
}

fn all_alike(lab: &Lab, mpi: &Mpi) {
    let report = crash(lab, &mpi.job(lab, 8, FAULTS, "assert all"));
    report.finds("assertion", "0-7").at(FAULTS, "assert", "check_density");
}

fn cpp_exception(lab: &Lab, mpi: &Mpi) {
    let report = crash(lab, &mpi.job(lab, 4, "crashes/throws.cpp", ""));
    report
        .finds("uncaught-exception", "2")
        .at("crashes/throws.cpp", "", "mesh::owner_weight")
        .cites("map::at");
    assert_mentions(report.summary(), &["std::out_of_range"]);
}

fn fortran(lab: &Lab, mpi: &Mpi) {
    for (flags, kind) in [(&[][..], "invalid-memory-access"), (&["-fcheck=bounds"], "assertion")] {
        let program = mpi.build(lab, "crashes/bounds.F90", flags);
        crash(lab, &format!("{} {program}", mpi.launcher(4))).finds(kind, "2").at(
            "crashes/bounds.F90",
            "",
            "set_depth",
        );
    }
}

fn endless(lab: &Lab, launch: &str) -> Job {
    let job = lab.start(&format!("rankle run --out record -- {launch}"));
    job.until_printed("ready");
    job
}

fn rank(lab: &Lab, number: u32) -> Process {
    lab.running("faults").into_iter().find(|process| process.rank() == Some(number)).expect("the rank runs")
}

fn killed_from_outside(lab: &Lab, mpi: &Mpi) {
    let launch = mpi.job(lab, 4, FAULTS, "endless");
    let job = endless(lab, &launch);
    rank(lab, 1).signal(libc::SIGTERM);
    verdict(lab, &job.wait()).finds("killed", "1").cites(&format!("pid {}", std::process::id()));

    // Hydra would kill the rest within a millisecond, and a busy machine can swap the order.
    let launcher = || lab.running("hydra_pmi_proxy");
    let job = endless(lab, &launch);
    launcher().iter().for_each(|proxy| proxy.signal(libc::SIGSTOP));
    let victim = rank(lab, 3);
    victim.signal(libc::SIGKILL);
    job.until("its death", || victim.program().is_empty().then_some(()));
    job.until("its last thread's", || (victim.threads().len() <= 1).then_some(()));
    launcher().iter().for_each(|proxy| proxy.signal(libc::SIGCONT));
    verdict(lab, &job.wait()).finds("killed", "3").cites("its last MPI calls");
}

fn whole_job_is_cancelled(lab: &Lab, mpi: &Mpi) {
    let launch = mpi.job(lab, 4, FAULTS, "endless");
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let job = endless(lab, &launch);
        job.process().signal(signal);
        let run = job.wait();
        assert_eq!(headlines(&run.stderr), [""; 0], "{}", run.transcript);
        Report::of_record(lab).finds_nothing();
    }
}

fn inside_the_launcher(lab: &Lab, mpi: &Mpi) {
    let program = mpi.build(lab, FAULTS, &[]);
    let run = lab.run(&format!("{} rankle run --out record -- {program} segfault", mpi.launcher(4)));
    assert_all_processes_end(lab);
    verdict(lab, &run).finds("invalid-memory-access", "2").at(FAULTS, "segfault", "store_flux");
}

/// Open MPI 4's handler needs the allocator's lock, which the rank holds.
fn deadlock_in_the_handler(lab: &Lab, mpi: &Mpi) {
    let run = lab.run(&format!("{RUN_AND_KILL} -- {}", mpi.job(lab, 4, FAULTS, "heap")));
    verdict(lab, &run).finds("heap-corruption", "2").at(FAULTS, "heap", "resize_buffers").cites("corruption");
}

fn attach_sees_a_crash_in_a_handler(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&mpi.job(lab, 4, FAULTS, "heap"));
    job.until("the abort", || job.stderr().contains("Signal: Aborted").then_some(()));
    job.until("the deadlock", || (rank(lab, 2).status("State") == "S").then_some(()));
    let report =
        Report::parse(lab.run(&format!("rankle attach --json --samples 3 --pid {}", job.process().0)));
    report.finds("heap-corruption", "2").at(FAULTS, "heap", "resize_buffers");
}

/// With no flags, and long before any threshold.
fn frozen_handler(lab: &Lab, mpi: &Mpi) {
    let job = endless(lab, &mpi.job(lab, 4, FAULTS, "frozen"));
    job.until("a report", || (!headlines(&job.stderr()).is_empty()).then_some(()));
    job.process().signal(libc::SIGTERM);
    let report = verdict(lab, &job.wait());
    report.finds("invalid-memory-access", "2").at(FAULTS, "segfault", "store_flux").cites("freeze");
}

fn hang_outranks_the_abort_that_ends_it(lab: &Lab, mpi: &Mpi) {
    let job = endless(lab, &mpi.job(lab, 4, "hangs/cycle.c", "receive"));
    job.until_reported();
    let waiter = lab.running("cycle").into_iter().find(|process| process.rank() == Some(0)).unwrap();
    waiter.signal(libc::SIGABRT);
    let run = job.wait();
    let explained = lab.run("rankle explain record");
    assert_eq!(headlines(&run.stderr), headlines(&explained.stdout), "{}", run.transcript);
    let report = Report::of_record(lab);
    assert_mentions(
        report.blames("1-3").0["findings"][1]["summary"].as_str().unwrap(),
        &["after the hang, rank 0"],
    );
}

fn stripped_program_is_warned_of_once(lab: &Lab, mpi: &Mpi) {
    let job = endless(lab, &format!("{} {} endless", mpi.launcher(3), mpi.build(lab, FAULTS, &["-s"])));
    job.until("a warning", || job.stderr().contains("is stripped").then_some(()));
    job.process().signal(libc::SIGTERM);
    assert_eq!(job.wait().stderr.matches("is stripped").count(), 1);
}

/// The stacks of the other node come from its ranks' SIGTERM, if not earlier.
fn two_nodes_inside(lab: &Lab, mpi: &Mpi) {
    let Some([cluster, shell]) = cluster(lab) else { return };
    let (program, rankle) = (mpi.build(lab, FAULTS, &[]), lab.path("bin/rankle"));
    let options = format!("--mca plm_rsh_agent '{shell}' --bind-to none -H n1:2,n2:2 -x XDG_CACHE_HOME");
    let line = format!(
        "'{cluster}' {} {options} {} run --out record -- {program} assert",
        mpi.launcher(4),
        rankle.display()
    );
    lab.start(&line).allow(150).wait();
    assert_all_processes_end(lab);
    let report = Report::of_record(lab);
    report.finds("assertion", "2").has("hosts", vec!["n2"]);
    assert_eq!(ranks_in(&report, "\"main\""), 4, "{:#}", report.0);
}

/// Hydra's teardown is SIGKILL, so the other node has to hear of the failure first.
fn two_nodes_around(lab: &Lab, mpi: &Mpi) {
    let Some([cluster, shell]) = cluster(lab) else { return };
    let program = mpi.build(lab, FAULTS, &[]);
    let options = format!("-launcher rsh -launcher-exec '{shell}' -hosts n1:2,n2:2");
    let line = format!(
        "'{cluster}' env UCX_TLS=tcp,self rankle run --out record -- {} {options} {program}",
        mpi.launcher(4)
    );
    let run = lab.start(&line).allow(150).wait();
    assert_all_processes_end(lab);
    let report = verdict(lab, &run);
    report.finds("invalid-memory-access", "2").at(FAULTS, "segfault", "store_flux").has("hosts", vec!["n2"]);
    assert_eq!(ranks_in(&report, "\"main\""), 4, "{:#}", report.0);
}

/// Plain Python goes on to `MPI_Finalize` and hangs there; with `-m mpi4py` it aborts.
fn python_exception(setup: Option<(Mpi, String)>) {
    let Some((mpi, python)) = setup else { return };
    let lab = Lab::new();
    for flags in ["", "-m mpi4py"] {
        let job =
            format!("{} '{python}' {flags} '{}'", mpi.launcher(4), source("crashes/raises.py").display());
        let run = lab.run(&format!("{RUN_AND_KILL} -- {job}"));
        let report = verdict(&lab, &run);
        report
            .finds("uncaught-exception", "2")
            .at("crashes/raises.py", "", "read_boundary")
            .cites("KeyError: 2");
    }
}

#[test]
fn python_exception_on_openmpi() {
    python_exception(mpi4py_on_openmpi());
}

#[test]
fn python_exception_on_mpich() {
    python_exception(mpi4py_on_mpich());
}

#[test]
fn exception_outranks_the_crash_of_the_shutdown_that_it_begins() {
    let lab = Lab::new();
    let script = "import ctypes, sys, traceback
libc = ctypes.CDLL(None)
libc.on_exit(libc.abort, None)
def load():
    raise KeyError(2)
def step():
    try:
        load()
    except KeyError:
        if sys.argv[1] == 'raise':
            raise
        traceback.print_exc()
step()
";
    fs::write(lab.path("job.py"), script).unwrap();
    let report = crash(&lab, "python3 job.py raise");
    report.finds("uncaught-exception", "0").cites("KeyError: 2").cites("as it shut down, it died of SIGABRT");
    assert_eq!(report.0["findings"][0]["frame"]["line"], 5);
    crash(&lab, "python3 job.py log").finds("application-abort", "0");
}

#[test]
fn torch_blames_the_rank_that_raised_first() {
    let torchrun = installed("torch/bin/torchrun");
    if !have(torchrun.exists(), "PyTorch; `make test` installs it") {
        return;
    }
    let lab = Lab::new();
    let job = format!(
        "'{}' --standalone --local-addr 127.0.0.1 --nproc-per-node 3 '{}'",
        torchrun.display(),
        source("crashes/training.py").display()
    );
    let run = lab.start(&format!("rankle run --out record -- {job}")).allow(150).wait();
    verdict(&lab, &run).finds("uncaught-exception", "1").at("crashes/training.py", "", "load_batch");
}

fn killed_launcher_is_no_fault_of_the_ranks(lab: &Lab, mpi: &Mpi) {
    let program = mpi.build(lab, crate::slurm::PACED, &[]);
    let script = format!("{} {program} steady & echo $! >launcher; cat", mpi.launcher(2));
    let job = lab.start(&format!("rankle run --out record -- sh -c '{script}'"));
    job.until_printed("ready");
    Process(fs::read_to_string(lab.path("launcher")).unwrap().trim().parse().unwrap()).signal(libc::SIGKILL);
    job.until("the ranks to end", || lab.running("paced").is_empty().then_some(()));
    job.wait();
    Report::of_record(lab).finds("killed", "").has("certainty", "possible");
}
