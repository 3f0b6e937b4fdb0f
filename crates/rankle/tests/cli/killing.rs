//! `--on-hang kill`: the report comes first, then the chosen signal, and after the grace the end of the job.

use crate::expect::{RUN_AND_REPORT, assert_all_processes_end};
use crate::support::{Lab, Mpi};

on_mpis!([openmpi, mpich]: chosen_signal_allows_a_checkpoint);
on_mpis!([any]: default_signal_is_term);

/// The fixture's ranks announce each signal on stderr and carry on, so they have to be ended by force.
fn ranks_are_warned(lab: &Lab, mpi: &Mpi, flags: &str, announcement: &str) -> usize {
    let job = mpi.job(lab, 4, "stubborn.c", "");
    let run =
        lab.run(&format!("{RUN_AND_REPORT} --on-hang kill --grace 2s {flags} -- {job}")).expect_code(124);
    let places = (run.stderr.find("hang: "), run.stderr.find("caught "), run.stderr.find(announcement));
    let in_order =
        matches!(places, (Some(report), Some(first), Some(wanted)) if report < first && first == wanted);
    assert!(in_order, "{}", run.transcript);
    assert_all_processes_end(lab);
    run.stderr.matches(announcement).count()
}

fn chosen_signal_allows_a_checkpoint(lab: &Lab, mpi: &Mpi) {
    assert_eq!(ranks_are_warned(lab, mpi, "--kill-signal USR1", "caught USR1"), 4, "once in each rank");
}

/// A launcher sends a TERM of its own when it is ended, so a rank may see more than one.
fn default_signal_is_term(lab: &Lab, mpi: &Mpi) {
    assert!(ranks_are_warned(lab, mpi, "", "caught TERM") >= 4);
}
