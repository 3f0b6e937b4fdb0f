//! Verdicts without a wait-for graph: the ranks whose stacks differ from the rest.

use crate::draft::Draft;
use crate::job::{Job, Status};
use crate::layers::is_point_to_point;
use crate::thread::commonest;
use rankle_model::{Certainty, Finding, counted, span};

pub const NO_PROBE: &str =
    "no probe data, so this rests on the stacks alone and who waits for whom is inferred";

/// When every rank is in MPI, the few that are not where the rest are.
pub fn finding(job: &Job) -> Option<Finding> {
    let in_mpi: Vec<usize> =
        job.with_status(Status::Waiting).chain(job.with_status(Status::Finalized)).collect();
    let routine = |at: &usize| {
        if job.ranks[*at].status == Status::Finalized { "MPI_Finalize" } else { job.ranks[*at].routine() }
    };
    let (messaging, collective): (Vec<usize>, Vec<usize>) =
        in_mpi.iter().partition(|at| is_point_to_point(routine(at)));
    let finalized: Vec<usize> = job.with_status(Status::Finalized).collect();
    let usual = *commonest(if collective.is_empty() { &messaging } else { &collective }, routine)?;
    let mut blamed: Vec<usize> = if !finalized.is_empty() && 2 * finalized.len() <= in_mpi.len() {
        finalized
    } else if !messaging.is_empty() && !collective.is_empty() {
        // A collective waits for everyone, so it waits for these.
        messaging
    } else {
        in_mpi.iter().copied().filter(|at| routine(at) != routine(&usual)).collect()
    };
    blamed.sort_unstable();
    let first = *blamed.first()?;
    let rest: Vec<usize> = in_mpi.iter().copied().filter(|at| blamed.binary_search(at).is_err()).collect();
    let other = *commonest(&rest, routine)?;

    let ranks = job.set(blamed.iter().copied());
    let summary = format!(
        "{} {} in {} while {} {} in {}",
        job.named(&ranks),
        ranks.verb("is", "are"),
        routine(&first),
        counted(rest.len(), "other rank"),
        if rest.len() == 1 { "is" } else { "are" },
        routine(&other)
    );
    let steady = job.ranks[first].lead().is_some_and(|lead| lead.seen > 1);
    let certainty =
        if steady && 2 * blamed.len() <= in_mpi.len() { Certainty::Likely } else { Certainty::Possible };
    let mut draft = Draft::new(job, certainty, &blamed, summary);
    for at in [first, other] {
        let view = &job.ranks[at];
        let share = view.lead().map_or(String::new(), |lead| format!(", {}", lead.share()));
        draft.evidence("stacks", format!("rank {} is in {}{}{share}", view.rank(), routine(&at), view.at()));
    }
    draft.next("find which call on another rank should match this one, and why it was not made");
    if !job.is_probed() {
        draft.evidence("stacks", NO_PROBE.to_owned());
        draft.next("run the job under `rankle run`, whose probe names each message's peer and tag");
    }
    Some(draft.finish())
}

/// The ranks communicate, but by the user's own measure the job gets nowhere.
pub fn livelock(job: &Job) -> Finding {
    let summary = format!(
        "no output has matched --progress for {}, though the ranks still communicate",
        span(job.case.quiet)
    );
    let mut draft = Draft::new(job, Certainty::Likely, &[], summary);
    let ranks = job.set(job.with_status(Status::Communicating));
    if job.ranks.iter().any(|view| view.is_intermittent()) {
        draft.evidence("stacks", format!("{} worked and waited by turns", ranks.named()));
    } else {
        draft
            .evidence("probe", format!("{} made new MPI calls within {}", ranks.named(), span(job.case.gap)));
    }
    draft.next("look for a loop that all ranks run together and that never ends, such as a solver that does not converge");
    if !job.case.unmatched {
        draft.next("check that the pattern matches the output, and that the program flushes it");
    }
    draft.finish()
}
