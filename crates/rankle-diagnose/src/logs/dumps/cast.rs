//! Who the dumped processes are. A rank that no dump gives is never made up.

use rankle_model::log::{Dumped, Speaker};
use rankle_model::{RankSet, Report};
use std::collections::BTreeSet;

/// Processes that a summary names one by one.
const SHOWN: usize = 2;

fn speakers<'a>(processes: &'a [Dumped], positions: &'a RankSet) -> impl Iterator<Item = &'a Speaker> {
    positions.iter().filter_map(|at| Some(&processes.get(at as usize)?.speaker))
}

/// The ranks at these positions, and how many of them have none.
fn ranks(processes: &[Dumped], positions: &RankSet) -> (RankSet, usize) {
    let unranked = speakers(processes, positions).filter(|speaker| speaker.rank.is_none()).count();
    (speakers(processes, positions).filter_map(|speaker| speaker.rank).collect(), unranked)
}

fn by_pid(speaker: &Speaker) -> Option<String> {
    match (speaker.pid, &speaker.host) {
        (Some(pid), Some(host)) => Some(format!("pid {pid} on {host}")),
        (Some(pid), None) => Some(format!("pid {pid}")),
        (None, host) => host.as_ref().map(|host| format!("a process on {host}")),
    }
}

/// `ranks 3-5`, `pid 41 on n2` or `12 processes`.
pub fn named(processes: &[Dumped], positions: &RankSet) -> String {
    let (ranks, unranked) = ranks(processes, positions);
    let others = speakers(processes, positions).filter(|speaker| speaker.rank.is_none());
    let names: Option<Vec<String>> = (unranked <= SHOWN).then(|| others.map(by_pid).collect()).flatten();
    let others = names.map_or_else(
        || format!("{unranked} {}", if unranked == 1 { "process" } else { "processes" }),
        |names| names.join(" and "),
    );
    match (ranks.is_empty(), unranked) {
        (true, _) => others,
        (false, 0) => ranks.named(),
        (false, _) => format!("{} and {others}", ranks.named()),
    }
}

/// `rank 3 is`.
pub fn are(ranks: &RankSet) -> String {
    format!("{} {}", ranks.named(), ranks.verb("is", "are"))
}

/// `rank 17, host n2, pid 40211`, as far as that is known.
pub fn describe(speaker: &Speaker) -> Option<String> {
    let parts = [
        speaker.rank.map(|rank| format!("rank {rank}")),
        speaker.host.as_ref().map(|host| format!("host {host}")),
        speaker.pid.map(|pid| format!("pid {pid}")),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", ")).filter(|text| !text.is_empty())
}

/// The ranks below the highest that have no dump, unless only a few processes were picked out.
pub fn missing(processes: &[Dumped]) -> RankSet {
    let ranks: Option<RankSet> = processes.iter().map(|process| process.speaker.rank).collect();
    let (Some(ranks), Some(highest)) = (ranks, processes.last().and_then(|last| last.speaker.rank)) else {
        return RankSet::default();
    };
    let listed = if processes.len() > 1 { highest.min(1 << 24) } else { 0 };
    (0..listed).filter(|&rank| !ranks.contains(rank)).collect()
}

/// Replaces positions with ranks.
pub fn rename(processes: &[Dumped], report: &mut Report) {
    for finding in &mut report.findings {
        let hosts = speakers(processes, &finding.ranks).filter_map(|speaker| speaker.host.as_deref());
        finding.hosts = BTreeSet::from_iter(hosts).into_iter().map(str::to_owned).collect();
        finding.ranks = ranks(processes, &finding.ranks).0;
    }
    let placed =
        processes.iter().filter_map(|dumped| dumped.speaker.host.as_deref().zip(dumped.speaker.rank));
    report.hosts = crate::overview::hosts(placed);
    for group in &mut report.groups {
        (group.ranks, group.unranked) = ranks(processes, &group.ranks);
    }
    for path in &mut report.paths {
        let only =
            path.ranks.first().filter(|_| path.ranks.len() == 1).map(|at| &processes[at as usize].speaker);
        if let Some(name) = only.filter(|speaker| speaker.rank.is_none()).and_then(by_pid) {
            path.note = if path.note.is_empty() { name } else { format!("{name}, {}", path.note) };
        }
        (path.ranks, path.unranked) = ranks(processes, &path.ranks);
    }
}
