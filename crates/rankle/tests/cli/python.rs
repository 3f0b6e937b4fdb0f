//! Python jobs: mpi4py, threads and the GIL, worker processes and PyOpenCL.

use std::path::Path;

use crate::expect::{RUN_AND_KILL, Report, assert_healthy, assert_mentions, diagnose};
use crate::support::{Lab, Mpi, have, installed, source};

const DEBIAN_PYTHON: &str = "/usr/bin/python3";
const RING: &str = "python/ring.py";

/// Makes a test of each scenario on each MPI family.
macro_rules! on_families {
    ($($scenario:ident),+) => { $(mod $scenario {
        #[test]
        fn openmpi() {
            super::mpi4py_on_openmpi().into_iter().for_each(super::$scenario);
        }

        #[test]
        fn mpich() {
            super::mpi4py_on_mpich().into_iter().for_each(super::$scenario);
        }
    })+ };
}

on_families!(looping_rank, receive_cycle, thread_that_keeps_the_gil, stuck_worker, healthy_job_with_workers);

/// Debian's Python, if it has a package.
fn debian_python(package: &str) -> Option<String> {
    let present = Path::new("/usr/lib/python3/dist-packages").join(package).exists();
    have(present, &format!("Debian's python3-{package}")).then(|| DEBIAN_PYTHON.to_owned())
}

/// Open MPI, and an interpreter whose mpi4py is built for it.
pub fn mpi4py_on_openmpi() -> Option<(Mpi, String)> {
    Some((Mpi::openmpi()?, debian_python("mpi4py")?))
}

/// MPICH, and an interpreter whose mpi4py is built for it. The interpreter loads the MPI library of
/// its own environment, which is the same package as the launcher's.
pub fn mpi4py_on_mpich() -> Option<(Mpi, String)> {
    let python = installed("mpi4py-mpich/bin/python");
    let present = have(python.exists(), "conda-forge's mpi4py on MPICH; `make test` installs it");
    Some((Mpi::mpich4()?, present.then(|| python.display().to_string())?))
}

fn ring((mpi, python): (Mpi, String), mode: &str) -> String {
    format!("{} '{python}' '{}' {mode}", mpi.launcher(4), source(RING).display())
}

#[track_caller]
fn blame(family: (Mpi, String), mode: &str, ranks: &str, function: &str) -> (Report, String) {
    let (report, text) = diagnose(&Lab::new(), &ring(family, mode));
    report.blames(ranks).at(RING, mode, function);
    (report, text)
}

fn looping_rank(family: (Mpi, String)) {
    let (report, text) = blame(family, "loop", "2", "converge");
    assert_mentions(report.summary(), &["loops"]);
    assert!(!text.contains("PyEval") && !text.contains("pyx"), "{text}");
}

fn receive_cycle(family: (Mpi, String)) {
    blame(family, "receive", "2-3", "swap_edges").0.has("certainty", "proven");
}

fn thread_that_keeps_the_gil(family: (Mpi, String)) {
    let (report, _) = blame(family, "gil", "2", "flush_log");
    assert_mentions(report.summary(), &["in log_in_background for the GIL, held by thread"]);
}

fn stuck_worker(family: (Mpi, String)) {
    let (report, text) = blame(family, "worker", "2", "load_tile");
    assert_mentions(report.summary(), &["in load_tiles for its worker"]);
    assert_mentions(&text, &["(child process)"]);
}

fn healthy_job_with_workers(family: (Mpi, String)) {
    let lab = Lab::new();
    assert_healthy(&lab, lab.run(&format!("{RUN_AND_KILL} -- {}", ring(family, "healthy"))));
}

#[test]
fn kernel_that_never_ends() {
    let Some(python) = debian_python("pyopencl") else { return };
    let lab = Lab::new();
    let program = source("python/kernel.py");
    // A device at work is a stall only by the user's own measure, which the slow start may break too.
    let watch = "rankle run --out record --stall-after 2s --progress ready --";
    let job = lab.start(&format!("{watch} {python} '{}'", program.display())).allow(150);
    job.until_printed("ready");
    let report = job.until("a report of the wait", || {
        let explained = Some(lab.run("rankle explain --json record")).filter(|run| run.status.success())?;
        let waits = |summary: &str| summary.contains("waits for its OpenCL device");
        Some(Report::parse(explained))
            .filter(|report| report.0["findings"][0]["summary"].as_str().is_some_and(waits))
    });
    report.blames("0").at("python/kernel.py", "", "relax");
}
