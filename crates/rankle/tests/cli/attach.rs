//! `attach` on a job that was started without rankle.

mod job;

use crate::expect::{Report, assert_mentions, release};
use crate::support::{Lab, Mpi};

on_mpis!([openmpi, openmpi5, mpich]: finds_the_looping_rank, finds_the_early_finalize);
on_mpis!([any]: leaves_the_job_running);

fn finds_the_looping_rank(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&mpi.job(lab, 4, "hangs/solver.c", "limiter"));
    job.until_hung(lab, "solver");
    let report =
        Report::parse(lab.run(&format!("rankle attach --pid {} --json --out record", job.process().0)));
    report.blames("2").at("hangs/solver.c", "limiter", "limit_slopes");
    let pause = |which: &str| report.0["pause_us"][which].as_f64().expect("a pause");
    assert!(pause("median") <= pause("max"));
    assert_eq!(Report::of_record(lab).0["findings"], report.0["findings"]);
}

fn finds_the_early_finalize(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&mpi.job(lab, 4, "hangs/collectives.c", "finalize"));
    job.until_hung(lab, "collectives");
    let report = Report::parse(lab.run(&format!("rankle attach --pid {} --json", job.process().0)));
    report.blames("2").at("hangs/collectives.c", "finalize", "give_up");
    assert_mentions(report.summary(), &["MPI_Finalize"]);
}

fn leaves_the_job_running(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&mpi.job(lab, 4, "hangs/blocked.c", "file"));
    job.until_hung(lab, "blocked");
    let text = lab.run(&format!("rankle attach --pid {} --samples 3", job.process().0)).expect_code(0).stdout;
    for expected in ["hang: ", "read_restart", "restart.fifo", "no probe data"] {
        assert_mentions(&text, &[expected]);
    }
    for (options, has_libraries) in [("", false), ("--out record", true)] {
        let line = format!("rankle attach --pid {} --samples 1 --json {options}", job.process().0);
        let print = Report::parse(lab.run(&line)).0["fingerprint"].to_string();
        assert_eq!(print.contains("libc.so"), has_libraries, "{print}");
    }
    release(lab, &job);
    assert_eq!(job.wait().expect_code(0).stdout, "ready\ndone\n");
}

#[test]
fn missing_process_is_an_error() {
    // Above the kernel's highest limit for pids.
    let run = Lab::new().run("rankle attach --pid 4194999").expect_code(2);
    assert_mentions(&run.stderr, &["4194999"]);
}
