//! The grid of nodes and sweeps, what changed, and the nodes that failures follow.

use super::hosts;
use crate::Length;
use crate::text::joined;
use rankle_model::counted;
use rankle_nodes::{Cell, Change, History, Row, Sign, Standing, Suspect, Sweep, Tally, date};
use std::collections::BTreeMap;

/// What a screen has room for. With more nodes than rows, those with one history share a row.
const ROWS: usize = 32;
const SWEEPS: usize = 10;
const CHANGES: usize = 8;
const NAME: usize = 24;

pub fn history_text(history: &History, length: Length) -> String {
    if history.rows.is_empty() {
        return "no sweeps or recorded runs yet; run `rankle nodes check`, add --import FILE, or set RANKLE_DIR\n".into();
    }
    let room = |most: usize| if length == Length::Whole { usize::MAX } else { most };
    let (sweeps, runs) = (history.sweeps.len(), history.trials.len());
    let first = sweeps.saturating_sub(room(SWEEPS));
    let failed = history.trials.iter().filter(|trial| trial.failed).count();
    let mut heading = format!("{} in {}", counted(history.rows.len(), "node"), counted(sweeps, "sweep"));
    if runs > 0 {
        heading += &format!(" and {}, of which {failed} failed", counted(runs, "recorded run"));
    }
    let mut lines = vec![heading, String::new()];
    lines.extend(grid(history, first, length));
    lines.push(String::new());
    lines.extend((first > 0).then(|| format!("  {}; see --verbose", counted(first, "earlier sweep"))));
    lines.extend(history.sweeps.iter().enumerate().skip(first).map(legend));

    lines.push(String::new());
    let skipped = history.changes.len().saturating_sub(room(CHANGES));
    lines.extend((skipped > 0).then(|| format!("{}; see --verbose", counted(skipped, "earlier change"))));
    let changes = history.changes.iter().skip(skipped);
    lines.extend(changes.map(|(change, names)| change_line(change, &hosts(names, 60, length))));
    lines.extend(history.suspects.iter().take(room(CHANGES)).map(|suspect| suspect_line(suspect, length)));
    if failed > 0 && history.suspects.is_empty() {
        lines.push("the failures of recorded runs follow no node more than chance allows".to_owned());
    }
    let exclude = history.exclude();
    lines.extend((!exclude.is_empty()).then(|| format!("bad or flaky when last seen: --exclude={exclude}")));
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    lines.pop_if(|last| last.is_empty());
    joined(lines)
}

fn cell(cell: &Option<Cell>) -> String {
    cell.map_or("·".to_owned(), |cell| {
        let word = ["BAD", "flaky", "?", "ok"][cell.entry.standing as usize];
        format!("{}{word}", if cell.rebooted == Some(true) { "^" } else { "" })
    })
}

fn grid(history: &History, first: usize, length: Length) -> Vec<String> {
    let cells = |row: &Row| Vec::from_iter(row.cells[first..].iter().map(cell));
    let mut groups = Vec::from_iter(history.rows.iter().map(|row| vec![row]));
    if length == Length::Screen && groups.len() > ROWS {
        let mut alike: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
        for row in &history.rows {
            let is_suspect =
                history.suspects.iter().any(|suspect| suspect.hosts.iter().any(|host| host == row.host));
            let blamed = std::cmp::Reverse(row.tally.blamed);
            let has_failed = row.cells.iter().flatten().any(|cell| cell.entry.standing <= Standing::Flaky);
            let rank = (!is_suspect, row.standing().min(Standing::Unknown), !has_failed, blamed);
            alike.entry((rank, cells(row))).or_default().push(row);
        }
        groups = alike.into_values().collect();
    }
    let shown = if length == Length::Whole { groups.len() } else { groups.len().min(ROWS) };
    let tallies: [fn(&Tally) -> usize; 3] = [|tally| tally.runs, |tally| tally.failed, |tally| tally.blamed];
    let tallies = &tallies[..if history.trials.is_empty() { 0 } else { 3 }];
    let numbers = (first..history.sweeps.len()).map(|index| (index + 1).to_string());
    let headings = ["runs", "failed", "blamed"].into_iter().take(tallies.len()).map(str::to_owned);
    let mut table = vec![Vec::from_iter(["node".to_owned()].into_iter().chain(numbers).chain(headings))];
    for group in &groups[..shown] {
        let name = hosts(&Vec::from_iter(group.iter().map(|row| row.host)), NAME, length);
        let range = |of: &fn(&Tally) -> usize| {
            let counts = || group.iter().map(|row| of(&row.tally));
            let (least, most) = (counts().min().unwrap_or(0), counts().max().unwrap_or(0));
            if least == most { least.to_string() } else { format!("{least}-{most}") }
        };
        table.push([name].into_iter().chain(cells(group[0])).chain(tallies.iter().map(range)).collect());
    }
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..table[0].len()).map(width));
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, &width)| format!("  {cell:<width$}")).collect()
    };
    let mut lines = Vec::from_iter(table.iter().map(line));
    let rest: usize = groups[shown..].iter().map(Vec::len).sum();
    lines.extend((rest > 0).then(|| format!("  and {}; see --verbose", counted(rest, "more node"))));
    let marks = [('^', "^ rebooted since its sweep before"), ('?', "? unknown"), ('·', "· not in the sweep")];
    let is_used = |mark: char| table.iter().flatten().any(|cell| cell.starts_with(mark));
    let key = Vec::from_iter(marks.iter().filter(|(mark, _)| is_used(*mark)).map(|(_, words)| *words));
    lines.extend((!key.is_empty()).then(|| format!("  ({})", key.join(", "))));
    lines
}

fn legend((index, sweep): (usize, &Sweep)) -> String {
    let when = sweep.at.map_or("undated".to_owned(), |at| date(at)[..16].replace('T', " "));
    let what = match (&sweep.imported_from, &sweep.program) {
        (Some(file), _) if sweep.name.is_empty() => file.clone(),
        (Some(file), _) => format!("{} in {file}", sweep.name.chars().take(40).collect::<String>()),
        (_, Some(program)) => program.clone(),
        _ => "built-in checks".to_owned(),
    };
    let counts = Standing::ALL.into_iter().filter(|&standing| sweep.count(standing) > 0);
    let counts =
        Vec::from_iter(counts.map(|standing| format!("{} {}", sweep.count(standing), standing.word())));
    format!("  {:>2}  {when:<16}  {what}: {}", index + 1, counts.join(", "))
}

fn change_line(change: &Change, hosts: &str) -> String {
    let (from, to) = (change.from.word(), change.to.word());
    let mut parts =
        vec![if from == to { format!("stayed {to}") } else { format!("went from {from} to {to}") }];
    parts.push(match change.rebooted {
        Some(true) => "rebooted in between".to_owned(),
        Some(false) => "no reboot in between".to_owned(),
        None => "reboots unknown".to_owned(),
    });
    parts.extend(change.versions.iter().cloned());
    parts.extend(change.other_check.then(|| "the check was another".to_owned()));
    format!("sweep {}: {hosts} {}", change.sweep + 1, parts.join("; "))
}

fn suspect_line(suspect: &Suspect, length: Length) -> String {
    let Suspect { seen, of, expected, p, .. } = suspect;
    let evidence = match suspect.sign {
        Sign::Presence => {
            format!("{seen} of {of} runs there failed, where their sizes predict {expected:.1}")
        }
        Sign::Blame => {
            format!("it is blamed in {seen} of {of} failures, where chance predicts {expected:.1}")
        }
    };
    let caveat = suspect.same_ranks.as_ref().map_or(String::new(), |ranks| {
        format!("; but it always had the blamed rank, {ranks}, so the code may be at fault")
    });
    let odds = if *p < 0.001 { "p < 0.001".to_owned() } else { format!("p = {p:.3}") };
    let hosts = hosts(&suspect.hosts, 60, length);
    format!("failures follow {hosts} more than chance allows: {evidence} ({odds}){caveat}")
}
