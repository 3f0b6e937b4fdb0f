//! Ranks that wait for each other: a cycle of receives or sends, a lost send, or collectives
//! on different communicators.

mod windows;

use crate::draft::{Draft, awaited, others_wait, wait_sentence};
use crate::graph::{Graph, Need, Root};
use crate::job::Job;
use crate::matching::{self, Match};
use crate::thread::commonest;
use rankle_model::{Certainty, Channel, Finding, Op};
use std::collections::{BTreeMap, BTreeSet};

/// Lines of evidence for the members of one cycle.
const SHOWN: usize = 4;
const SKIPPED: &str =
    "every rank of a window or a file must make each collective call on it, even one that has no data";

/// One finding for all the cycles that run through the same lines of code.
pub fn findings(job: &Job, graph: &Graph, cycles: &[Root], certainty: Certainty) -> Vec<Finding> {
    let mut alike: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for cycle in cycles {
        let key = cycle.ranks.iter().map(|&at| job.ranks[at].at()).min().unwrap_or_default();
        alike.entry(key).or_default().extend(&cycle.ranks);
    }
    alike.into_values().map(|members| finding(job, graph, members, certainty)).collect()
}

fn finding(job: &Job, graph: &Graph, mut members: Vec<usize>, mut certainty: Certainty) -> Finding {
    members.sort_unstable();
    if let Some(finding) = windows::finding(job, graph, &members, certainty) {
        return finding;
    }
    let inside = |node: usize| members.binary_search(&node).is_ok();
    let is_message = |need: &&Need| matches!(need.op, Op::Send(_) | Op::Receive(_));
    let message_of =
        |at: usize| graph.needs[at].iter().filter(is_message).min_by_key(|need| !inside(need.on));
    let mut waiters: Vec<(usize, &Need)> =
        members.iter().filter_map(|&at| Some((at, message_of(at)?))).collect();
    // Whoever names its partner knows better what it waits for than a wildcard does.
    if waiters.iter().any(|(_, need)| inside(need.on)) {
        waiters.retain(|(_, need)| inside(need.on));
    }
    if waiters.is_empty() {
        return collectives(job, graph, &members, certainty);
    }
    if waiters.iter().any(|(_, need)| need.state != Match::Unmatched) {
        certainty = certainty.min(Certainty::Likely);
    }

    if let Some(finding) = out_of_step(job, graph, &waiters, certainty) {
        return finding;
    }

    // Ranks that are in the cycle only through a collective merely wait, unless they are named.
    let mut blamed: Vec<usize> =
        waiters.iter().flat_map(|&(at, need)| [at, need.on]).filter(|&at| inside(at)).collect();
    blamed.sort_unstable();
    blamed.dedup();
    let ranks = job.set(blamed.iter().copied());
    let one_sided = waiters.iter().find(|(_, need)| !inside(need.on) || message_of(need.on).is_none());
    // A member that sends into a cycle of other calls has most likely left the common path.
    let sends = |waiter: &&(usize, &Need)| matches!(waiter.1.op, Op::Send(_));
    let sender = waiters.iter().find(sends).filter(|_| waiters.iter().filter(sends).count() == 1);
    let &(first, need) = one_sided.or(sender).unwrap_or(&waiters[0]);
    let view = &job.ranks[first];
    let verb = if view.polls() { "polls" } else { "waits" };
    let what = awaited(job, graph, need);
    let mut summary = match one_sided {
        Some(_) if inside(need.on) => {
            let (peer, deed) =
                (&job.ranks[need.on], if matches!(need.op, Op::Send(_)) { "receiving" } else { "sending" });
            let deed =
                if need.state == Match::Unmatched { format!(" without {deed} it") } else { String::new() };
            format!(
                "rank {} {verb} for {what}, but rank {} went on to {}{deed}",
                view.rank(),
                peer.rank(),
                peer.routine()
            )
        }
        Some(_) => format!("rank {} {verb} for {what}, but no rank is left to send one", view.rank()),
        None if blamed.len() == 1 => {
            format!("rank {} is deadlocked: it waits for itself in {}", view.rank(), view.routine())
        }
        None => {
            let routines =
                Vec::from_iter(BTreeSet::from_iter(blamed.iter().map(|&at| job.ranks[at].routine())));
            format!(
                "{} wait for each other in {}, in a deadlock cycle",
                ranks.named(),
                routines.join(" and ")
            )
        }
    };
    if let Some(others) = others_wait(job, &ranks) {
        summary += &format!("; {others} behind {}", ranks.verb("it", "them"));
    }

    let mut draft = Draft::new(job, certainty, &blamed, summary).show(first);
    let rest = blamed.iter().copied().filter(|&at| at != first);
    for at in std::iter::once(first).chain(rest).take(SHOWN) {
        draft.evidence("probe", wait_sentence(job, graph, at, message_of(at)));
    }
    if blamed.len() > SHOWN {
        draft.evidence("probe", format!("and so on, through {} ranks", blamed.len()));
    }
    if blamed.iter().all(|&at| job.ranks[at].polls()) && !job.case.reason.is_users_measure() {
        draft.finding.spare =
            Some("ranks that work between polls look the same; give --stall-after to end such jobs");
    }
    if !wrong_tag(&mut draft, job, first, need) {
        draft.next(match (one_sided, need.op) {
            (None, Op::Send(_)) => {
                "a send may block until its receive is posted: use MPI_Sendrecv, or post MPI_Irecv first"
            }
            (None, _) if waiters.iter().all(|&(at, _)| job.ranks[at].routine() == "MPI_Recv") => {
                "each receives before it sends: use MPI_Sendrecv, or post MPI_Irecv and wait after the send"
            }
            (_, Op::Send(_)) => {
                "find why the receiver skips this receive, or why the sender makes one send too many"
            }
            _ => "find why the sender skips this send, or why the receiver expects one message too many",
        });
    }
    draft.finish()
}

/// A message and a collective wait for each other, and the counts show which side left the path.
fn out_of_step(
    job: &Job,
    graph: &Graph,
    waiters: &[(usize, &Need)],
    certainty: Certainty,
) -> Option<Finding> {
    let &(waiter, need) = waiters.first()?;
    let (Op::Send(envelope) | Op::Receive(envelope)) = need.op else { return None };
    let Op::Collective { name, .. } = graph.needs.get(need.on)?.first()?.op else { return None };
    let (rank, peer) = (job.ranks[waiter].rank(), job.ranks[need.on].rank());
    let (blamed, summary, advice) = if waiters.len() > 1 {
        waiters.iter().all(|(_, other)| other.on == need.on).then_some(())?;
        let ranks = job.set(waiters.iter().map(|waiter| waiter.0));
        let summary = format!(
            "rank {peer} went on to {name} while {} still wait to exchange messages with it",
            ranks.named()
        );
        (need.on, summary, "find why that rank skips the exchange")
    } else {
        // It has begun its usual sends to a third rank, which is still in the collective.
        let me = job.comms.view(envelope.comm, waiter)?;
        let is_ahead = |channel: &Channel| {
            let to = job
                .comms
                .peer(me, channel.peer)
                .filter(|to| to.at != need.on && to.at != waiter && !to.comm.lossy);
            to.is_some_and(|to| {
                (1..channel.sent).contains(&job.comms.channel(to, me.comm.rank, channel.class).received)
            })
        };
        me.comm.channels.iter().any(is_ahead).then_some(())?;
        let summary = format!(
            "rank {rank} has gone on to its next exchange without entering {name}, where the others wait for it"
        );
        (waiter, summary, "look for a collective under a condition that differs between ranks")
    };
    let mut draft = Draft::new(job, certainty, &[blamed], summary);
    draft.evidence("probe", wait_sentence(job, graph, waiter, Some(need)));
    draft.evidence("probe", wait_sentence(job, graph, need.on, None)).next(advice);
    Some(draft.finish())
}

/// Points out a message that was sent and never received, if a receive waits on its sender.
pub fn wrong_tag(draft: &mut Draft, job: &Job, at: usize, need: &Need) -> bool {
    let Op::Receive(envelope) = need.op else { return false };
    let me = job.comms.view(envelope.comm, at);
    let Some((me, from)) = me.and_then(|me| Some((me, job.comms.peer(me, envelope.peer?)?))) else {
        return false;
    };
    let Some(tag) =
        matching::unreceived_tags(&job.comms, from, me).into_iter().find(|&tag| Some(tag) != envelope.tag)
    else {
        return false;
    };
    let (sender, receiver) = (job.ranks[from.at].rank(), job.ranks[at].rank());
    draft.evidence(
        "probe",
        format!("rank {sender} did send rank {receiver} a message with tag {tag}, which nothing receives"),
    );
    draft.next(format!("if that is the message meant, make the tags agree: it was sent with {tag}"));
    true
}

/// Every member is in a collective, and so they are not all in the same one.
fn collectives(job: &Job, graph: &Graph, members: &[usize], certainty: Certainty) -> Finding {
    let collective = |at: &usize| graph.needs[*at].first().map(|need| need.on);
    let usual = commonest(members, collective).copied().unwrap_or(members[0]);
    let minority: Vec<usize> =
        members.iter().copied().filter(|at| collective(at) != collective(&usual)).collect();
    let blamed = if minority.is_empty() || 2 * minority.len() >= members.len() { members } else { &minority };
    let odd = minority.first().copied().unwrap_or(usual);
    let ranks = job.set(blamed.iter().copied());
    let on_object = |at: usize| {
        graph.needs[at].iter().any(|need| {
            matches!(need.op, Op::Collective { comm, .. } if job.comms.is_file(*comm) || job.comms.is_window(*comm))
        })
    };
    let (here, there) = (job.ranks[odd].routine(), job.ranks[usual].routine());
    let (summary, advice) = match (on_object(odd) || on_object(usual), blamed.len() < members.len()) {
        (true, true) => (
            format!("{} went on to {here} without entering {there}, where the others wait", ranks.named()),
            SKIPPED,
        ),
        (true, false) => {
            (format!("{} wait for each other, in {here} and in {there}", ranks.named()), SKIPPED)
        }
        (false, _) => (
            format!(
                "{} {} collectives on different communicators in another order than the rest, which is a deadlock",
                ranks.named(),
                ranks.verb("enters", "enter")
            ),
            "make every rank call the collectives of overlapping communicators in the same order",
        ),
    };
    let mut draft = Draft::new(job, certainty, blamed, summary).show(odd);
    for at in [odd, usual] {
        draft.evidence("probe", wait_sentence(job, graph, at, None));
    }
    draft.next(advice);
    draft.finish()
}
