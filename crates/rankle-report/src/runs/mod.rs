//! The table of runs and what goes with failure, for the terminal and as JSON.

mod columns;
mod json;
mod table;
mod why;

pub use json::{table_json, why_json};
pub use table::table_text;
pub use why::why_text;

use crate::Length;
use rankle_model::Seconds;
use rankle_model::fingerprint::{Key, Section};
use rankle_runs::why::Why;
use rankle_runs::{Recurrence, Source, Table, label, short_name};
use std::collections::HashMap;

pub struct Answer<'a> {
    pub table: &'a Table,
    pub why: &'a Why<'a>,
    /// Those that were asked about.
    pub failures: &'a [Recurrence<'a>],
}

/// For each row, the shortest name that `explain` and `diff` can be given. Only in the `usual` folder
/// can they find a record without its path.
fn names(table: &Table, is_usual: bool) -> Vec<&str> {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for row in table.rows.iter().filter(|row| row.source == Source::Record) {
        short_name(&row.name)
            .into_iter()
            .chain([&*row.name])
            .for_each(|name| *uses.entry(name).or_default() += 1);
    }
    let names =
        table.rows.iter().map(|row| match row.path.as_deref().filter(|_| row.source == Source::Record) {
            Some(path) => {
                let mut names = short_name(&row.name).into_iter().chain([&*row.name]);
                names.find(|name| is_usual && uses[name] == 1).unwrap_or(path)
            }
            None => &row.name,
        });
    names.collect()
}

/// `2026-03-01 14:22` in UTC, or the day alone where a table gave no more.
fn when(at: Seconds) -> String {
    rankle_sheet::dates::date(at)
        .replace("T00:00:00Z", "")
        .chars()
        .take(16)
        .collect::<String>()
        .replace('T', " ")
}

/// On a screen, a name needs its section only where it could be taken for something else.
fn heading(key: &Key) -> String {
    match key.section {
        Section::Launch | Section::Binary | Section::Variable | Section::System | Section::Git => {
            key.name.clone()
        }
        _ => label(key),
    }
}

fn cut(text: &str, most: usize, length: Length) -> String {
    match length == Length::Screen && text.chars().count() > most {
        true => text.chars().take(most - 1).chain(['…']).collect(),
        false => text.to_owned(),
    }
}

/// `a, b, c and 37 more`.
fn some(items: impl ExactSizeIterator<Item = String>, most: usize, length: Length) -> String {
    let (count, most) = (items.len(), if length == Length::Whole { usize::MAX } else { most });
    let mut shown = Vec::from_iter(items.take(most));
    let last = if count > most { Some(format!("{} more", count - most)) } else { shown.pop() };
    match shown.is_empty() {
        true => last.unwrap_or_default(),
        false => format!("{} and {}", shown.join(", "), last.unwrap_or_default()),
    }
}
