//! Chooses the columns that a screen has room for, and makes their values short.

use super::{cut, heading, some};
use crate::Length;
use rankle_model::fingerprint::{Section, UNSET};
use rankle_runs::{Column, Table};
use std::collections::HashSet;
use std::ops::Range;

/// A longer value is cut to where it differs from the others, or else stands under the table.
const VALUE: usize = 16;
/// Of columns that change together, no more than this many are worth a place each.
const TOGETHER: usize = 4;
/// What is no more suspicious than a variable that rankle does not know.
const ORDINARY: u8 = 34;
const LEGEND: usize = 3;

#[derive(Default)]
pub struct Chosen {
    /// Each is its heading and then its cells.
    pub columns: Vec<Vec<String>>,
    pub remarks: Vec<String>,
}

fn words(value: &str) -> Vec<&str> {
    value.split_inclusive([' ', '/', ':', ',', '=']).collect()
}

/// Without the words that all have at their start and at their end: `…1.14.0…` of two paths.
pub fn differing(values: &[&str]) -> Vec<String> {
    let all = Vec::from_iter(values.iter().filter(|value| **value != UNSET).map(|value| words(value)));
    let shortest = all.iter().map(Vec::len).min().filter(|_| all.len() > 1).unwrap_or(0);
    let start = (0..shortest).take_while(|&at| all.iter().all(|words| words[at] == all[0][at])).count();
    let start = if start == 1 && all[0][0] == "/" { 0 } else { start.min(shortest.saturating_sub(1)) };
    let from_end = |words: &[&str], back: usize| words[words.len() - 1 - back].to_owned();
    let is_shared = |&back: &usize| all.iter().all(|words| from_end(words, back) == from_end(&all[0], back));
    let end = (0..shortest.saturating_sub(start + 1)).take_while(is_shared).count();
    let dots = |count: usize| if count > 0 { "…" } else { "" };
    let middle = |value: &&str| {
        if *value == UNSET {
            return "unset".to_owned();
        }
        let words = words(value);
        format!("{}{}{}", dots(start), words[start..words.len() - end].concat().trim_end(), dots(end))
    };
    values.iter().map(middle).collect()
}

/// The heading and cells, and a line for values that are too long for those.
fn shown(column: &Column, rows: Range<usize>, length: Length) -> (Vec<String>, Option<String>) {
    let mut places = Vec::from_iter(rows.clone().filter_map(|row| column.place(row)));
    places.sort_unstable();
    places.dedup();
    let values = Vec::from_iter(places.iter().map(|&place| &*column.values[place]));
    let is_fit = |texts: &Vec<String>| {
        let are_short = length == Length::Whole || texts.iter().all(|text| text.chars().count() <= VALUE);
        are_short && HashSet::<&String>::from_iter(texts).len() == texts.len()
    };
    let (heading, mut legend, parts) = (heading(&column.key), None, differing(&values));
    let plain = Vec::from_iter(values.iter().map(|value| value.replace(UNSET, "unset")));
    let file = |value: &String| {
        Some(value.split(' ').next()?.rsplit_once('/')?.1.to_owned()).filter(|file| !file.is_empty())
    };
    let files = plain.iter().map(|value| file(value).unwrap_or(value.clone())).collect();
    let starts = parts.iter().map(|part| cut(part, VALUE, length)).collect();
    let texts = [plain, parts.clone(), files, starts].into_iter().find(is_fit).unwrap_or_else(|| {
        let meanings =
            parts.iter().enumerate().map(|(at, text)| format!("#{} {}", at + 1, cut(text, 32, length)));
        legend = Some(format!("{heading}: {}", some(meanings, LEGEND, length)));
        (1..=parts.len()).map(|number| format!("#{number}")).collect()
    });
    let cell = |row| {
        column.place(row).and_then(|place| places.binary_search(&place).ok()).map_or("?", |at| &texts[at])
    };
    ([heading].into_iter().chain(rows.map(|row| cell(row).to_owned())).collect(), legend)
}

pub fn choose(table: &Table, rows: Range<usize>, mut room: usize, length: Length) -> Chosen {
    let all = &table.columns;
    let mut followers = vec![Vec::new(); all.len()];
    (0..all.len()).filter(|&at| all[at].leader != at).for_each(|at| followers[all[at].leader].push(at));
    let is_restless = |column: &Column| column.weight() <= ORDINARY && column.is_restless();
    let leaders = (0..all.len()).filter(|&at| all[at].leader == at && !is_restless(&all[at]));
    // What a user has set is worth its place even if it tells nothing more.
    let is_set = |&at: &usize| {
        matches!(all[at].key.section, Section::Tag | Section::Variable) && !is_restless(&all[at])
    };
    let seconds = followers.iter().flat_map(|group| group.iter().copied().filter(is_set).take(TOGETHER - 1));
    let wanted = if length == Length::Whole {
        (0..all.len()).collect()
    } else {
        Vec::from_iter(leaders.chain(seconds))
    };

    let mut taken = Vec::new();
    for at in wanted {
        let (cells, legend) = shown(&all[at], rows.clone(), length);
        let width = 2 + cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        // The most suspicious is shown whatever it takes, and none before one that is more so.
        if length == Length::Screen && width > room && !taken.is_empty() {
            break;
        }
        room = room.saturating_sub(width);
        taken.push((at, cells, legend));
    }
    taken.sort_by_key(|column| column.0);
    let mut is_told = vec![false; all.len()];
    taken.iter().for_each(|column| is_told[column.0] = true);
    let list = |columns: &[usize]| some(columns.iter().map(|&at| heading(&all[at].key)), 4, length);
    let mut chosen = Chosen::default();
    for (at, cells, legend) in taken {
        let hidden = Vec::from_iter(
            followers[at].iter().copied().filter(|&at| !std::mem::replace(&mut is_told[at], true)),
        );
        chosen.remarks.extend(legend);
        chosen
            .remarks
            .extend((!hidden.is_empty()).then(|| format!("changing with {}: {}", cells[0], list(&hidden))));
        chosen.columns.push(cells);
    }
    let (restless, others): (Vec<_>, Vec<_>) =
        (0..all.len()).filter(|&at| !is_told[at]).partition(|&at| is_restless(&all[at]));
    chosen.remarks.extend(
        (!others.is_empty()).then(|| format!("also varying: {}; see --verbose or --csv", list(&others))),
    );
    chosen.remarks.extend(
        (!restless.is_empty()).then(|| format!("different in nearly every run: {}", list(&restless))),
    );
    chosen
}

#[cfg(test)]
mod tests {
    #[test]
    fn long_values_are_cut_to_where_they_differ() {
        let paths = ["/opt/ucx/1.14/lib:/usr/lib", "(unset)", "/opt/ucx/1.15/lib:/usr/lib"];
        assert_eq!(super::differing(&paths), ["…1.14/…", "unset", "…1.15/…"]);
        assert_eq!(super::differing(&["a b", "a b c", ""]), ["a b", "a b c", ""]);
    }
}
