//! Waits of single threads, on windows, and in collective I/O.

use crate::expect::{RUN_AND_KILL, Report, assert_healthy, assert_mentions, diagnose, marked_line};
use crate::support::{Lab, Mpi};

on_mpis!([any]:
    each_thread_has_its_own_partner, mutexes_in_opposite_orders, worker_in_a_lock, worker_in_a_critical_section,
    worker_at_a_barrier, looping_lock_holder, file_closed_early, slow_collective_write,
);
// Fortran covers fences and files in the other two interfaces.
on_mpis!([standard_abi]: skipped_fence, skipped_write, skipped_post);
on_mpis!([openmpi, mpich]: skipped_in_fortran);
on_mpis!([openmpi5]: skipped_completion);
on_mpis!([mpich, standard_abi]: kept_lock);
on_mpis!([openmpi, mpich, standard_abi]: windows_and_files_at_work);

const WINDOWS: &str = "hangs/windows.c";
const CHECKPOINT: &str = "hangs/checkpoint.c";
const THREADS: &str = "hangs/threads.c";

fn threads(lab: &Lab, mpi: &Mpi, mode: &str) -> (Report, String) {
    diagnose(lab, &format!("{} {} {mode}", mpi.launcher(3), mpi.build(lab, THREADS, &["-fopenmp"])))
}

fn each_thread_has_its_own_partner(lab: &Lab, mpi: &Mpi) {
    let (_, text) = threads(lab, mpi, "receives");
    assert_mentions(&text, &["waits for 1 (tag 11)"]);
    assert_mentions(&text, &["waits for 2 (tag 12)"]);
}

fn mutexes_in_opposite_orders(lab: &Lab, mpi: &Mpi) {
    let (report, text) = threads(lab, mpi, "mutexes");
    report.blames("1");
    assert_mentions(report.summary(), &["each hold a mutex that the other waits for"]);
    for (function, mark) in [("deposit", "mutexes"), ("interpolate", "other_mutex")] {
        let place = format!("in {function} at threads.c:{}", marked_line(THREADS, mark));
        assert!(text.lines().any(|line| line.contains(" holds ") && line.ends_with(&place)), "{text}");
    }
}

fn worker_in_a_lock(lab: &Lab, mpi: &Mpi) {
    threads(lab, mpi, "lock").0.blames("1").at(THREADS, "lock", "update_table");
}

fn worker_in_a_critical_section(lab: &Lab, mpi: &Mpi) {
    threads(lab, mpi, "critical").0.blames("1").at(THREADS, "critical", "count_update");
}

fn worker_at_a_barrier(lab: &Lab, mpi: &Mpi) {
    threads(lab, mpi, "barrier").0.blames("1").at(THREADS, "barrier", "extra_sweep");
}

fn skipped_fence(lab: &Lab, mpi: &Mpi) {
    let (report, _) = diagnose(lab, &mpi.job(lab, 4, WINDOWS, "fence"));
    report.blames("2").at(WINDOWS, "end_step", "end_step").has("certainty", "proven");
    assert_mentions(report.summary(), &["without entering MPI_Win_fence"]);
}

fn skipped_post(lab: &Lab, mpi: &Mpi) {
    let (report, _) = diagnose(lab, &mpi.job(lab, 4, WINDOWS, "post"));
    assert_mentions(
        report.blames("0").has("certainty", "proven").summary(),
        &["rank 0 to call MPI_Win_post"],
    );
}

fn skipped_completion(lab: &Lab, mpi: &Mpi) {
    let (report, _) = diagnose(lab, &mpi.job(lab, 4, WINDOWS, "wait"));
    report.blames("0,2").at(WINDOWS, "wait", "gather").has("certainty", "proven");
    assert_mentions(report.summary(), &["rank 2 to call MPI_Win_complete"]);
}

fn kept_lock(lab: &Lab, mpi: &Mpi) {
    let (report, _) = diagnose(lab, &mpi.job(lab, 4, WINDOWS, "lock"));
    assert_mentions(report.blames("2").has("certainty", "likely").summary(), &["rank 2 to release a lock"]);
}

fn looping_lock_holder(lab: &Lab, mpi: &Mpi) {
    let (report, text) = diagnose(lab, &mpi.job(lab, 4, WINDOWS, "holder"));
    report.blames("2").at(WINDOWS, "holder", "refine");
    assert!(text.lines().any(|line| line.contains("→ MPI_Win_") && line.ends_with("waits for 2")), "{text}");
}

fn skipped_write(lab: &Lab, mpi: &Mpi) {
    let (report, _) = diagnose(lab, &mpi.job(lab, 4, CHECKPOINT, "barrier"));
    report.blames("2").at(CHECKPOINT, "barrier", "main").has("certainty", "likely");
    assert_mentions(report.summary(), &["without entering MPI_File_write_all"]);
}

fn file_closed_early(lab: &Lab, mpi: &Mpi) {
    let (report, _) = diagnose(lab, &mpi.job(lab, 4, CHECKPOINT, "close"));
    report.blames("2").at(CHECKPOINT, "close", "main").has("certainty", "likely");
}

fn skipped_in_fortran(lab: &Lab, mpi: &Mpi) {
    for (flags, mode, routine) in
        [(&[][..], "fence", "MPI_Win_fence"), (&["-DUSE_MPI"], "file", "MPI_File_write_")]
    {
        let program = mpi.build(lab, "hangs/skipped_sync.F90", flags);
        let (report, _) = diagnose(lab, &format!("{} {program} {mode}", mpi.launcher(4)));
        assert_mentions(report.blames("2").summary(), &[&format!("without entering {routine}")]);
        std::fs::remove_dir_all(lab.path("record")).unwrap();
    }
}

fn windows_and_files_at_work(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 3, "healthy/windows_and_files.c", "2.5");
    assert_healthy(lab, lab.run(&format!("{RUN_AND_KILL} -- {job}")));
}

fn slow_collective_write(lab: &Lab, mpi: &Mpi) {
    let storage = lab.build("healthy/slow_storage.c", &["-shared"]);
    let program = mpi.build(lab, "healthy/slow_write.c", &[&storage]);
    let run = assert_healthy(lab, lab.run(&format!("{RUN_AND_KILL} -- {} {program}", mpi.launcher(4))));
    assert_mentions(&run.stdout, &["late"]);
}

#[test]
fn sleeping_task_that_will_send_is_no_deadlock() {
    let Some(mpi) = Mpi::any() else { return };
    let lab = Lab::new();
    let job = format!("{} {}", mpi.launcher(2), mpi.build(&lab, "late_sender.c", &["-fopenmp"]));
    assert_healthy(&lab, lab.run(&format!("rankle run --out record --on-hang kill -- {job}")));
}
