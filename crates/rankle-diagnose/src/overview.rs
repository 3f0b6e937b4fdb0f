//! What a picture of a job needs beside its stacks: where the ranks are, and a wait-for graph that is
//! small enough to draw.

use crate::graph::Graph;
use crate::job::{Job, Status};
use crate::matching::Match;
use rankle_model::{Party, Rank, RankSet, Report, Run, Waits};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Those beyond this many are lumped into one more. Each has a bit of a `u32`.
const PARTIES: usize = 9;
/// Up to this many ranks in cycles are a party each.
const CYCLE: usize = 6;

/// Each host with its ranks, by their first.
pub fn hosts<'a>(placed: impl Iterator<Item = (&'a str, Rank)>) -> Vec<(String, RankSet)> {
    let mut ranks: FxHashMap<&str, Vec<Rank>> = FxHashMap::default();
    placed
        .filter(|(host, _)| !host.is_empty())
        .for_each(|(host, rank)| ranks.entry(host).or_default().push(rank));
    let mut hosts =
        Vec::from_iter(ranks.into_iter().map(|(host, all)| (host.to_owned(), RankSet::from_iter(all))));
    hosts.sort_by(|a, b| (&a.1, &a.0).cmp(&(&b.1, &b.0)));
    hosts
}

/// Adds the hosts that gave no stacks, if the portrait is of the launch that did.
pub fn complete_hosts(report: &mut Report, run: &Run) {
    let all = FxHashMap::from_iter(run.portrait.hosts.iter().map(|(host, ranks)| (host, ranks)));
    let agrees = |(host, seen): &(String, RankSet)| {
        all.get(host).is_some_and(|ranks| seen.iter().all(|rank| ranks.contains(rank)))
    };
    if report.hosts.iter().all(agrees) {
        report.hosts.clone_from(&run.portrait.hosts);
        report.hosts.sort_by(|a, b| a.1.cmp(&b.1));
    }
}

/// By position, whether a rank is in a cycle that a finding blames.
fn cycles(job: &Job, graph: &Graph, is_blamed: &[bool]) -> Vec<bool> {
    let mut in_cycle = vec![false; job.ranks.len()];
    if job.with_status(Status::Waiting).any(|at| is_blamed[at]) {
        let roots = graph.roots(job, graph.doomed.contains(&true));
        let blamed = roots.iter().filter(|root| root.cycle && root.ranks.iter().any(|&at| is_blamed[at]));
        blamed.flat_map(|root| &root.ranks).for_each(|&at| in_cycle[at] = true);
    }
    in_cycle
}

/// The ranks of a group are one party, except that those to blame stand apart.
pub fn waits(job: &Job, graph: &Graph, report: &Report) -> Waits {
    let open = |at: usize| graph.needs[at].iter().filter(|need| need.state != Match::Matched);
    if (0..job.ranks.len()).all(|at| open(at).next().is_none()) {
        return Waits::default();
    }
    let blames = |rank| report.findings.iter().any(|finding| finding.ranks.contains(rank));
    let is_blamed = Vec::from_iter(job.ranks.iter().map(|view| blames(view.rank())));
    let in_cycle = cycles(job, graph, &is_blamed);
    let are_few = in_cycle.iter().filter(|&&is| is).count() <= CYCLE;

    let mut members: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for (number, group) in report.groups.iter().enumerate() {
        for at in
            group.ranks.iter().flat_map(|rank| job.ranks.binary_search_by_key(&rank, |view| view.rank()))
        {
            let key = (number, is_blamed[at], in_cycle[at], (are_few && in_cycle[at]).then_some(at));
            members.entry(key).or_default().push(at);
        }
    }
    let mut members = Vec::from_iter(members.into_values());
    members.sort_by_key(|ranks| (!is_blamed[ranks[0]], Reverse(ranks.len()), ranks[0]));
    if members.len() > PARTIES + 1 {
        let rest = members.split_off(PARTIES).concat();
        members.push(rest);
    }
    let mut bits = vec![0u32; job.ranks.len()];
    for (party, ranks) in members.iter().enumerate() {
        ranks.iter().for_each(|&at| bits[at] = 1 << party);
    }

    // A collective's absentees are gone through once, however many wait for them.
    let mut behind = FxHashMap::default();
    let mut bits_behind = |node| {
        let join = || graph.ranks_behind(node).into_iter().fold(0, |all, at| all | bits[at]);
        bits.get(node).copied().unwrap_or_else(|| *behind.entry(node).or_insert_with(join))
    };
    let count = members.len();
    let party = |ranks: Vec<usize>| {
        let awaited = ranks.iter().flat_map(|&at| open(at)).fold(0, |all, need| all | bits_behind(need.on));
        Party {
            awaits: (0..count).filter(|party| awaited >> party & 1 == 1).collect(),
            in_cycle: ranks.iter().all(|&at| in_cycle[at]),
            ranks: job.set(ranks),
        }
    };
    members.into_iter().map(party).collect()
}
