//! Cycles that run through a window: a lock that is kept, or an epoch that one side leaves out.

use super::SHOWN;
use crate::draft::{Draft, awaited, others_wait, wait_sentence};
use crate::graph::{Graph, Need, UNLOCK};
use crate::job::Job;
use rankle_model::{Certainty, Finding};

/// `None` unless a member waits on a window for another. `members` ascend.
pub fn finding(job: &Job, graph: &Graph, members: &[usize], certainty: Certainty) -> Option<Finding> {
    let inside = |at: &usize| members.binary_search(at).is_ok();
    let named = |need: &Need| graph.ranks_behind(need.on).into_iter().filter(inside);
    let need_of =
        |at: usize| graph.needs[at].iter().find(|need| need.deed.is_some() && named(need).next().is_some());
    let waiters: Vec<(usize, &Need)> = members.iter().filter_map(|&at| Some((at, need_of(at)?))).collect();
    let went_on = |need| named(need).filter(|&at| need_of(at).is_none());
    let &(waiter, need) =
        waiters.iter().find(|waiter| went_on(waiter.1).next().is_some()).or(waiters.first())?;
    let lock = need.deed == Some(UNLOCK);
    let mut blamed: Vec<usize> = waiters.iter().flat_map(|waiter| went_on(waiter.1)).collect();

    let (routine, other) = (job.ranks[waiter].routine(), went_on(need).next());
    let (shown, mut summary, advice) = match other {
        Some(other) => {
            let (peer, there) = (job.ranks[other].rank(), job.ranks[other].routine());
            let (rank, what) = (job.ranks[waiter].rank(), awaited(job, graph, need));
            let summary =
                format!("rank {rank} waits in {routine} for {what}, but rank {peer} went on to {there}");
            if lock {
                (
                    other,
                    summary,
                    "release the lock before waiting for other ranks; look for a path that skips MPI_Win_unlock",
                )
            } else {
                // With one word against another, either may have an epoch too many or too few.
                let alone = waiters.iter().filter(|waiter| waiter.1.on == need.on).count() == 1;
                blamed.extend(alone.then_some(waiter));
                let advice = "each MPI_Win_post needs a start and a complete from every rank in its group, and the reverse";
                (if alone { waiter } else { other }, summary, advice)
            }
        }
        None => {
            blamed.extend(waiters.iter().map(|waiter| waiter.0));
            let ranks = job.set(blamed.iter().copied()).named();
            let advice = if lock {
                "take the locks in one order on every rank"
            } else {
                "call MPI_Win_post before MPI_Win_start"
            };
            (waiter, format!("{ranks} wait for each other in {routine}, in a deadlock cycle"), advice)
        }
    };
    blamed.sort_unstable();
    blamed.dedup();
    let ranks = job.set(blamed.iter().copied());
    if let Some(others) = others_wait(job, &ranks) {
        summary += &format!("; {others} behind {}", ranks.verb("it", "them"));
    }

    let mut draft = Draft::new(job, certainty, &blamed, summary).show(shown);
    for at in std::iter::once(waiter).chain(blamed.iter().copied().filter(|&at| at != waiter)).take(SHOWN) {
        draft.evidence("probe", wait_sentence(job, graph, at, need_of(at)));
    }
    draft.next(advice);
    if job.ranks[waiter].polls() && !job.case.reason.is_users_measure() {
        draft.finding.spare =
            Some("ranks that work between polls look the same; give --stall-after to end such jobs");
    }
    Some(draft.finish())
}
