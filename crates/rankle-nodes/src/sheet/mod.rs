//! Reads a hand-kept table of sweeps, as spreadsheets save it.
//!
//! `layout` finds the header and turns the table into marks, and `words` knows what people write in
//! the cells.

mod layout;
#[cfg(test)]
mod tests;
mod words;

pub use rankle_sheet::dates::Order;

use crate::{Entry, Standing, Sweep, hosts};
use anyhow::{Context, Result, bail, ensure};
use rankle_sheet::{cells, dates};
use std::collections::{BTreeMap, HashMap};

/// Cells, after lists of hosts are unfolded.
const MOST: usize = 2_000_000;

/// What the user has said of a table that is ambiguous.
#[derive(Default)]
pub struct Hints {
    pub statuses: Vec<(String, Standing)>,
    pub dates: Option<Order>,
}

#[derive(Debug, Default)]
pub struct Sheet {
    /// Oldest first.
    pub sweeps: Vec<Sweep>,
    /// What was left out.
    pub notes: Vec<String>,
}

pub fn read(text: &str, hints: &Hints) -> Result<Sheet> {
    let standing = |word: &str| words::standing(word, &hints.statuses);
    let table = rankle_sheet::splits(text)?
        .find_map(|(_, rows)| {
            let table = layout::find(&rows, &|word| standing(word).is_some())?;
            Some(rankle_sheet::refuse_open_quote(&rows).and(table))
        })
        .context(
            "found no table of nodes; it needs a header such as `sweep,node,status`, \
             or `node` and then a column for each sweep",
        )??;
    let statuses = table.marks.iter().map(|mark| (mark.line, &*mark.status));
    rankle_sheet::refuse_unknown(statuses.filter(|(_, word)| standing(word).is_none()), "bad")?;
    let dates = dates::read(table.marks.iter().map(|mark| (mark.line, &*mark.date)), hints.dates)?;

    let mut sweeps: Vec<(Sweep, BTreeMap<String, Entry>)> = Vec::new();
    let (mut places, mut results) = (HashMap::new(), 0);
    for mark in &table.marks {
        let at = dates.get(&*mark.date).copied();
        let name = match at {
            Some(at) if mark.sweep.is_empty() || mark.sweep == mark.date => crate::date(at)[..10].to_owned(),
            None if !mark.date.is_empty() && !mark.sweep.is_empty() && mark.sweep != mark.date => {
                bail!("line {}: {:?} is no date; write it like 2026-03-01", mark.line, mark.date)
            }
            _ => cells::label(if mark.sweep.is_empty() { &mark.date } else { &mark.sweep }),
        };
        let place = *places.entry((name.to_lowercase(), mark.column)).or_insert(sweeps.len());
        if place == sweeps.len() {
            sweeps.push((Sweep { name, ..Sweep::default() }, BTreeMap::new()));
        }
        let (sweep, entries) = &mut sweeps[place];
        sweep.at = sweep.at.into_iter().chain(at).reduce(f64::min);
        let hosts = words::hosts(&mark.node).with_context(|| format!("line {}", mark.line))?;
        results += hosts.len();
        ensure!(results <= MOST, "it has more than {MOST} results; split it");
        let standing = standing(&mark.status).unwrap_or_default();
        for host in hosts {
            let entry = entries.entry(host.clone()).or_insert(Entry { host, ..Entry::default() });
            entry.standing = merged(entry.standing, standing);
            entry.job = entry.job.take().or(cells::job(&mark.job));
        }
    }
    ensure!(!sweeps.is_empty(), "its table has a header, but no results");

    let mut sweeps = Vec::from_iter(sweeps.into_iter().map(|(mut sweep, entries)| {
        sweep.nodes = entries.into_values().collect();
        sweep.nodes.sort_by_cached_key(|entry| hosts::order(&entry.host));
        sweep
    }));
    // The rows may have been sorted by any column.
    let stem = |sweep: &Sweep| sweep.name.trim_end_matches(|c: char| c.is_ascii_digit()).to_lowercase();
    if sweeps.iter().all(|sweep| stem(sweep) == stem(&sweeps[0])) {
        sweeps.sort_by_cached_key(|sweep| hosts::order(&sweep.name.to_lowercase()));
    }
    Ok(Sheet { sweeps, notes: table.notes })
}

/// A node that is in one sweep twice was tried twice.
fn merged(a: Standing, b: Standing) -> Standing {
    match (a, b) {
        (Standing::Unknown, known) | (known, Standing::Unknown) => known,
        _ if a == b => a,
        _ => Standing::Flaky,
    }
}
