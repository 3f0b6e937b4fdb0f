//! Ranks that others wait for, and that have finalized or exited.

use crate::draft::{Draft, others_wait, wait_sentence};
use crate::graph::{Graph, Need};
use crate::job::{Job, Status};
use rankle_model::{Certainty, Finding, Op};
use std::collections::HashMap;

pub fn findings(job: &Job, graph: &Graph, roots: &[usize], certainty: Certainty) -> Option<Finding> {
    // A rank that exited without MPI_Finalize is the cause, whoever else has finished since.
    let vanished = |at: &usize| job.ranks[*at].has_vanished();
    let any_vanished = roots.iter().any(vanished);
    let mut gone: Vec<usize> = roots.iter().copied().filter(|at| !any_vanished || vanished(at)).collect();
    gone.sort_unstable();
    let first = *gone.first()?;

    let mut hits: HashMap<usize, bool> = HashMap::new();
    let mut on_gone = |need: &&Need| {
        *hits
            .entry(need.on)
            .or_insert_with(|| graph.ranks_behind(need.on).iter().any(|at| gone.binary_search(at).is_ok()))
    };
    let waiters: Vec<(usize, &Need)> = job
        .with_status(Status::Waiting)
        .filter_map(|at| Some((at, graph.needs[at].iter().find(&mut on_gone)?)))
        .collect();
    let names_one = |need: &Need| need.on < job.ranks.len();
    let &(waiter, need) = waiters.iter().min_by_key(|(_, need)| !names_one(need))?;
    let sentence = wait_sentence(job, graph, waiter, Some(need));

    // When most ranks have finished without it, those that wait for them all are the odd ones out.
    let finished = job.with_status(Status::Finalized).count() + job.with_status(Status::Exited).count();
    let (absent, members) = match need.op {
        Op::Collective { comm, .. } => (graph.ranks_behind(need.on).len(), job.comms.members(*comm).count()),
        _ => (finished, job.ranks.len()),
    };
    if !any_vanished && !names_one(need) && 2 * absent > members {
        let blamed: Vec<usize> = waiters.iter().map(|waiter| waiter.0).collect();
        let ranks = job.set(blamed.iter().copied());
        let routine = job.ranks[waiter].routine();
        let summary = format!(
            "{} still {} in {routine}, but the others have called MPI_Finalize",
            ranks.named(),
            ranks.verb("waits", "wait")
        );
        let mut draft = Draft::new(job, certainty, &blamed, summary).show(waiter);
        draft.evidence("probe", sentence).next(match need.op {
            Op::Collective { .. } => "look for a collective that only some ranks call, or a loop that they run once more",
            _ => "look for a message that is expected and never sent, such as the one that tells a worker to stop",
        });
        return Some(draft.finish());
    }

    let ranks = job.set(gone.iter().copied());
    let deed =
        if any_vanished { "exited without calling MPI_Finalize" } else { "already called MPI_Finalize" };
    let others = others_wait(job, &ranks).unwrap_or_else(|| "others wait".to_owned());
    let summary = format!("{others} for {}, which {} {deed}", ranks.named(), ranks.verb("has", "have"));
    let mut draft = Draft::new(job, certainty, &gone, summary);
    draft.evidence("probe", format!("rank {} has {deed}{}", job.ranks[first].rank(), job.ranks[first].at()));
    draft.evidence("probe", sentence);
    if any_vanished {
        draft.next("see that rank's last output for why it exited; MPI_Abort would end the whole job");
    } else if !super::cycle::wrong_tag(&mut draft, job, waiter, need) {
        draft.next("find why it skips that operation: all ranks must agree on when to stop, and an error path needs MPI_Abort");
    }
    Some(draft.finish())
}
