//! Jobs that wait by other means than MPI: Charm++, Realm, libfabric and OpenCL, and a user's own rows.

use std::fs;

use crate::expect::{
    RUN_AND_KILL, RUN_AND_REPORT, Report, assert_mentions, diagnose, headlines, marked_line, until_found,
};
use crate::support::{Job, Lab, Mpi, have, installed, source};

on_mpis!([openmpi]: charm_with_a_lost_message, charm_with_a_loop, charm_at_work);
on_mpis!([openmpi5]: realm_with_a_lost_event, realm_with_a_loop, realm_at_work);
on_mpis!([any]: a_send_retried_for_ever, a_wait_for_the_device);

/// The ranks are started through MPI's launcher, which Charm++ then makes no use of.
fn charm(mpi: &Mpi, mode: &str) -> Option<String> {
    have(installed("charm4py/bin/charmrun").exists(), "charm4py; `make test` installs it").then(|| {
        let (python, script) = (installed("charm4py/bin/python"), source("runtimes/chares.py"));
        let launch = format!("++mpiexec ++remote-shell '{}'", mpi.mpirun);
        format!("'{}' -m charmrun.start +p3 '{}' {mode} {launch}", python.display(), script.display())
    })
}

/// These jobs may stall while they start, so rankle must not end them.
fn start(lab: &Lab, job: &str) -> Job {
    lab.start(&format!("{RUN_AND_REPORT} -- {job}")).allow(150)
}

fn diagnose_slow_starter(lab: &Lab, job: &str, verdict: &str) -> (Report, String) {
    let running = start(lab, job);
    running.until_printed("ready");
    (until_found(lab, &running, verdict), running.stderr())
}

fn assert_works(lab: &Lab, job: &str) {
    let run = start(lab, &format!("{job} 2>&1")).wait().expect_code(0);
    let (_, at_work) = run.stdout.split_once("ready\n").expect(&run.transcript);
    assert!(at_work.contains("done") && headlines(at_work).is_empty(), "{}", run.transcript);
    Report::of_record(lab).finds_nothing();
}

fn charm_with_a_lost_message(lab: &Lab, mpi: &Mpi) {
    let Some(job) = charm(mpi, "lost") else { return };
    diagnose_slow_starter(lab, &job, "every rank is idle in Charm++").0.blames("");
}

fn charm_with_a_loop(lab: &Lab, mpi: &Mpi) {
    let Some(job) = charm(mpi, "loop") else { return };
    let (report, text) = diagnose_slow_starter(lab, &job, "which loops");
    report.blames("2");
    assert_mentions(&text, &["idles in Charm++"]);
}

fn charm_at_work(lab: &Lab, mpi: &Mpi) {
    let Some(job) = charm(mpi, "healthy") else { return };
    assert_works(lab, &job);
}

const TASKS: &str = "runtimes/tasks.cpp";

fn realm(lab: &Lab, mpi: &Mpi, arguments: &str) -> Option<String> {
    let root = installed("legate/legate");
    have(root.exists(), "Realm; `make test` installs it").then_some(())?;
    let root = root.display();
    let flags = [
        format!("-I{root}/include/legate/deps"),
        format!("-L{root}/lib64"),
        format!("-Wl,--allow-shlib-undefined,-rpath,{root}/lib64"),
        "-lrealm-legate".to_owned(),
    ];
    let program = lab.build_with(lab.command("c++"), TASKS, &flags.each_ref().map(String::as_str));
    Some(format!(
        "env LD_LIBRARY_PATH='{}' UCX_TLS=sm,self \
         REALM_UCP_BOOTSTRAP_PLUGIN='{root}/lib64/legate/wrapper/librealm_ucp_bootstrap_mpi_ompi.so' \
         {} --mca pml ob1 --mca coll ^ucc --mca osc ^ucx {program} {arguments} -ll:networks ucx",
        installed("openmpi5/lib").display(),
        mpi.launcher(2),
    ))
}

fn realm_with_a_lost_event(lab: &Lab, mpi: &Mpi) {
    let Some(job) = realm(lab, mpi, "lost -ll:cpu 2 -ll:force_kthreads") else { return };
    let (report, text) = diagnose_slow_starter(lab, &job, "every rank is idle in Realm");
    report.blames("");
    let waiting = format!("step  tasks.cpp:{} → Realm::Event::wait", marked_line(TASKS, "lost"));
    assert!(text.lines().any(|line| line.contains(&waiting) && line.ends_with("2 threads")), "{text}");
    assert!(!text.contains("add -ll:force_kthreads"), "{text}");
}

fn realm_with_a_loop(lab: &Lab, mpi: &Mpi) {
    let Some(job) = realm(lab, mpi, "loop") else { return };
    diagnose_slow_starter(lab, &job, "which loops").0.blames("1").at(TASKS, "loop", "converge");
}

fn realm_at_work(lab: &Lab, mpi: &Mpi) {
    let Some(job) = realm(lab, mpi, "healthy -ll:force_kthreads") else { return };
    assert_works(lab, &job);
}

fn a_send_retried_for_ever(lab: &Lab, mpi: &Mpi) {
    if !have(fs::exists("/usr/include/rdma/fabric.h").unwrap_or(false), "libfabric's headers") {
        return;
    }
    let program = lab.build("runtimes/fabric.c", &["-lfabric"]);
    let (report, _) =
        diagnose_slow_starter(lab, &format!("{} {program}", mpi.launcher(3)), "retries a send in libfabric");
    // Nothing but the user's own measure of progress tells this from sends that succeed.
    report.blames("1").has("certainty", "possible").at("runtimes/fabric.c", "", "push_updates");
}

fn a_wait_for_the_device(lab: &Lab, mpi: &Mpi) {
    let present = |path| fs::exists(path).unwrap_or(false);
    if have(present("/usr/include/CL/cl.h") && present("/etc/OpenCL/vendors/pocl.icd"), "OpenCL and PoCL") {
        let program = mpi.build(lab, "runtimes/device.c", &["-lOpenCL"]);
        let (report, _) = diagnose(lab, &format!("{} {program}", mpi.launcher(3)));
        report.blames("1").at("runtimes/device.c", "", "fetch_forces");
        assert_mentions(report.summary(), &["waits for its OpenCL device"]);
    }
}

#[test]
fn a_users_rows_are_used_and_travel_in_the_record() {
    let lab = Lab::new();
    let program = lab.build("runtimes/own_scheduler.c", &[]);
    fs::write(lab.path("rows"), "\r\nInbox spins function f\r\nInbox, Idle, Function, poll_*\r\n").unwrap();
    let run = lab.run(&format!("env RANKLE_FRAMES=rows {RUN_AND_KILL} -- {program}")).expect_code(124);
    assert_mentions(&run.stderr, &["rows:2 is ignored"]);
    let report = Report::of_record(&lab);
    assert_mentions(report.blames("").summary(), &["idle in Inbox"]);
    assert_mentions(&run.stderr, &[report.summary()]);
}

#[test]
fn a_table_that_cannot_be_read_does_not_harm_the_job() {
    let lab = Lab::new();
    lab.run("mkfifo pipe").expect_code(0);
    for path in ["pipe", "absent", "tmp"] {
        let run = lab.run(&format!("env RANKLE_FRAMES={path} rankle run -- sh -c 'exit 3'")).expect_code(3);
        assert_mentions(&run.stderr, &[&format!("cannot read the known frames in {path}")]);
    }
    fs::create_dir(lab.path("rankle")).unwrap();
    fs::write(lab.path("rankle/frames"), b"\xff\0junk\n").unwrap();
    let run = lab.run("env XDG_CONFIG_HOME=. rankle run -- sh -c 'exit 3'").expect_code(3);
    assert_mentions(&run.stderr, &["rankle/frames:1 is ignored"]);
}
