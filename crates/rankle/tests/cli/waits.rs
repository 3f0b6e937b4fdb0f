//! Waits of single threads, in MPI and for each other.

use crate::expect::{Report, assert_mentions, diagnose, marked_line};
use crate::support::{Lab, Mpi};

on_mpis!([openmpi, mpich]: each_thread_has_its_own_partner);
on_mpis!([any]: mutexes_in_opposite_orders, worker_in_a_lock, worker_in_a_critical_section, worker_at_a_barrier);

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
