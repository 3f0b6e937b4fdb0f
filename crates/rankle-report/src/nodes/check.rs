//! The result of a check, for a person. It ends with the list to exclude.

use super::{Kept, hosts};
use crate::Length;
use crate::text::joined;
use rankle_model::counted;
use rankle_nodes::{Check, Judged, Name, Standing, Status, Verdict};
use std::collections::BTreeMap;

/// The groups of nodes, and the notes, that a screen has room for.
const GROUPS: usize = 6;
const NOTES: usize = 5;
/// Only the first groups have room for their diagnosis.
const DETAILED: usize = 2;

pub fn check_text(judged: &Judged, kept: &Kept, length: Length) -> String {
    let room = |most: usize| if length == Length::Whole { usize::MAX } else { most };
    let counts = Standing::ALL.map(|standing| (judged.hosts(standing).len(), standing.word()));
    let counts =
        Vec::from_iter(counts.iter().filter(|count| count.0 > 0).map(|(n, word)| format!("{n} {word}")));
    let mut lines =
        vec![format!("{}: {}", counted(judged.verdicts.len(), "node"), counts.join(", ")), String::new()];
    if length == Length::Whole || judged.verdicts.len() == 1 {
        lines.extend(judged.verdicts.iter().flat_map(every_check));
    } else {
        lines.extend(totals(judged));
    }
    let groups = judged.groups();
    for (index, group) in groups.iter().take(room(GROUPS)).enumerate() {
        lines.push(String::new());
        lines.extend(group_lines(group, kept, index < room(DETAILED), length));
    }
    lines.push(String::new());
    let rest = Vec::from_iter(groups.iter().skip(room(GROUPS)).flatten());
    for standing in [Standing::Bad, Standing::Flaky, Standing::Unknown] {
        let rest =
            Vec::from_iter(rest.iter().filter(|verdict| verdict.standing == standing).map(|v| &v.node.host));
        lines.extend(
            (!rest.is_empty())
                .then(|| format!("also {}: {}; see --verbose", standing.word(), hosts(&rest, 80, length))),
        );
    }
    let good = judged.hosts(Standing::Good);
    lines.extend((!good.is_empty()).then(|| format!("good: {}", hosts(&good, 100, length))));
    lines.extend(judged.notes.iter().take(room(NOTES)).map(|note| format!("note: {note}")));
    let is_single = |verdict: &Verdict| verdict.standing == Standing::Bad && verdict.node.rounds.len() == 1;
    if judged.verdicts.iter().any(is_single) {
        lines.push("next: add --repeat 3 to tell bad nodes from flaky ones".to_owned());
    }
    let exclude = judged.exclude();
    lines.push(if exclude.is_empty() {
        "no node to exclude".to_owned()
    } else {
        format!("--exclude={exclude}")
    });
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    joined(lines)
}

fn every_check(verdict: &Verdict) -> Vec<String> {
    let rounds = &verdict.node.rounds;
    let mut lines = Vec::new();
    for (index, round) in rounds.iter().enumerate() {
        let number = if rounds.len() > 1 { format!(", round {}", index + 1) } else { String::new() };
        lines.push(format!("  {}{number}", verdict.node.host));
        let line = |check: &Check| {
            format!("    {:<13} {:<10} {}", check.name.word(), check.status.word(), check.seen)
        };
        lines.extend(round.iter().map(line));
    }
    lines
}

/// How often each check had each result.
fn totals(judged: &Judged) -> Vec<String> {
    let words = [Status::Pass, Status::Fail, Status::Skipped, Status::TimedOut].map(Status::word);
    let mut totals: BTreeMap<Name, [usize; 4]> = BTreeMap::new();
    for check in judged.verdicts.iter().flat_map(|verdict| verdict.node.rounds.iter().flatten()) {
        let column = words.iter().position(|&word| word == check.status.word()).unwrap_or(0);
        totals.entry(check.name).or_default()[column] += 1;
    }
    let row = |name: &str, cells: [String; 4]| {
        format!("  {name:<12}{}", cells.map(|cell| format!("{cell:>11}")).concat())
    };
    let header = (!totals.is_empty()).then(|| row("", words.map(str::to_owned)));
    let cell = |count: usize| if count == 0 { "·".to_owned() } else { count.to_string() };
    header
        .into_iter()
        .chain(totals.into_iter().map(|(name, counts)| row(name.word(), counts.map(cell))))
        .collect()
}

fn group_lines(group: &[&Verdict], kept: &Kept, is_detailed: bool, length: Length) -> Vec<String> {
    let first = group[0];
    let (failed, rounds) =
        group.iter().fold((0, 0), |sum, v| (sum.0 + v.failed_rounds, sum.1 + v.node.rounds.len()));
    let names = Vec::from_iter(group.iter().map(|verdict| &verdict.node.host));
    let mut heading = format!("{}: {}", first.standing.word(), hosts(&names, 80, length));
    if failed > 0 && rounds > group.len() {
        heading += &format!(", failed {failed} of {rounds} rounds");
    }
    if group.len() > 1 && !first.faults.is_empty() {
        heading += &format!(", alike; on {}:", first.node.host);
    }
    let mut lines = vec![heading];
    for check in &first.faults {
        lines.push(format!("  {}: {}", check.name.word(), check.seen));
        lines.extend(check.details.iter().filter(|_| is_detailed).map(|line| format!("    {line}")));
    }
    let rest = first.node.trouble.as_ref().or(first.faults.is_empty().then_some(&first.reason));
    lines.extend(rest.map(|reason| format!("  {reason}")));
    let scripts =
        std::collections::BTreeSet::from_iter(names.iter().filter_map(|&host| kept.reproducers.get(host)));
    lines.extend(scripts.iter().map(|script| format!("  reproducer for the admins: {}", script.display())));
    lines
}
