//! Rows from logs and sheets: which records they belong to, and which facts their columns stand for.

use crate::{Facts, Pool, Row, Source};
use rankle_model::Seconds;
use rankle_model::fingerprint::{Key, Section};
use rankle_sheet::cells;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

/// What a heading may start with, before a colon.
const SECTIONS: [Section; 10] = [
    Section::Tag,
    Section::Launch,
    Section::Shape,
    Section::Git,
    Section::Variable,
    Section::Changed,
    Section::Limit,
    Section::Module,
    Section::Binary,
    Section::System,
];
/// Ids recur on another cluster. One job is submitted, run and written down within this time.
const ONE_JOB: Seconds = 30.0 * 86_400.0;
const SHAPES: [&str; 4] = ["nodes", "ranks", "ranks-per-node", "hosts"];

/// Imports are stored so: a field may be added, but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    #[serde(flatten)]
    pub row: Row,
    /// By heading. What a heading means depends on the records, of which more may come.
    #[serde(default)]
    pub factors: BTreeMap<String, String>,
    /// They have all of its variables, so one that they lack was not set.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_environment: bool,
}

/// Whether it is spelled as environment variables are: `FI_CXI_RX_MATCH_MODE`, `OMPI_MCA_pml`.
pub(crate) fn is_variable(name: &str) -> bool {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let first = name.split_once('_').map_or("", |(first, _)| first);
    is_plain && first.starts_with(|c: char| c.is_ascii_uppercase()) && first == first.to_ascii_uppercase()
}

/// The key that a heading gives by itself.
fn spelled(heading: &str) -> Option<Key> {
    let (section, name) = heading.split_once(':')?;
    Some(Key::new(SECTIONS.into_iter().find(|known| known.name() == section)?, name))
}

fn guessed(heading: &str) -> Key {
    let section = match heading {
        _ if SHAPES.contains(&heading) => Section::Shape,
        _ if is_variable(heading) => Section::Variable,
        _ => Section::Tag,
    };
    Key::new(section, heading)
}

/// A column's heading: its bare name where that leaves no doubt, and else `system:kernel`.
pub fn label(key: &Key) -> String {
    let is_plain = spelled(&key.name).is_none() && crate::sheet::is_factor(&key.name);
    match is_plain && guessed(&key.name) == *key {
        true => key.name.clone(),
        false => format!("{}:{}", key.section.name(), key.name),
    }
}

/// Gives each heading and value the spelling that the records, or earlier rows, have for it.
struct Spelling {
    names: HashMap<(Section, String), String>,
    values: HashMap<(Key, String), String>,
}

fn folded(value: &str) -> String {
    match value.to_lowercase() {
        short if short == "y" => "yes".to_owned(),
        short if short == "n" => "no".to_owned(),
        list if list.contains(',') => list,
        other => cells::label(&other),
    }
}

/// `Fi Cxi Mode` is `FI_CXI_MODE`.
fn folded_name(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

impl Spelling {
    fn new(pool: &Pool, uses: &[usize]) -> Spelling {
        let mut spelling = Spelling { names: HashMap::new(), values: HashMap::new() };
        for ((key, value), _) in pool.facts.iter().zip(uses).filter(|(_, uses)| **uses > 0) {
            spelling.names.insert((key.section, folded_name(&key.name)), key.name.clone());
            spelling.values.insert((key.clone(), folded(value)), value.clone());
            spelling.values.insert((key.clone(), value.clone()), value.clone());
        }
        spelling
    }

    fn key(&mut self, heading: &str) -> Key {
        let lower = folded_name(heading);
        let known = |section| Some(Key::new(section, self.names.get(&(section, lower.clone()))?));
        // A column `user` or `path` is not about the variable.
        let may_be_variable = lower.contains('_') || heading == heading.to_uppercase();
        let variable = || known(Section::Variable).filter(|_| may_be_variable);
        let key = spelled(heading).or_else(|| known(Section::Tag)).or_else(variable);
        let key = key.unwrap_or_else(|| guessed(heading));
        self.names.entry((key.section, folded_name(&key.name))).or_insert_with(|| key.name.clone());
        key
    }

    fn value(&mut self, key: &Key, value: &str) -> String {
        let exact = self.values.get(&(key.clone(), value.to_owned())).cloned();
        exact.unwrap_or_else(|| {
            self.values.entry((key.clone(), folded(value))).or_insert(value.into()).clone()
        })
    }
}

/// Adds the imported rows to the recorded ones. A row of a run that is there already only adds to that.
/// Returns the places of the new runs that have a whole environment.
pub(crate) fn merge(
    pool: &mut Pool,
    uses: &[usize],
    runs: &mut Vec<(Row, Facts)>,
    mut imported: Vec<Imported>,
) -> Vec<usize> {
    let mut environments = Vec::new();
    if imported.is_empty() {
        return environments;
    }
    imported.sort_by_key(|run| run.row.source);
    let mut spelling = Spelling::new(pool, uses);
    // A job may have had several runs, and then nothing says which is meant.
    let mut in_job: HashMap<(Source, String), usize> = HashMap::new();
    for row in runs.iter().map(|run| &run.0).chain(imported.iter().map(|run| &run.row)) {
        row.job.iter().for_each(|job| *in_job.entry((row.source, job.clone())).or_default() += 1);
    }
    let count = |source: Source, job: &String| in_job.get(&(source, job.clone())).copied().unwrap_or(0);
    let (mut by_job, mut by_name, mut indexed) = (HashMap::new(), HashMap::new(), 0);
    for Imported { row, mut factors, has_environment } in imported {
        let identity = |row: &Row| (row.name.clone(), row.at.map(|at| at as i64));
        for (at, (row, _)) in runs.iter().enumerate().skip(indexed) {
            by_job.extend(row.job.clone().map(|job| (job, at)));
            by_name.insert(identity(row), at);
        }
        indexed = runs.len();
        let of_job = row.job.as_ref().and_then(|job| {
            let at = *by_job.get(job)?;
            let is_only = count(row.source, job) == 1 && count(runs[at].0.source, job) == 1;
            let is_near = row.at.zip(runs[at].0.at).is_none_or(|(one, other)| (one - other).abs() < ONE_JOB);
            // A job's log holds all of its recorded runs.
            let is_its_log = row.source == Source::Log && runs[at].0.source == Source::Record;
            (is_near && (is_only || is_its_log)).then_some(at)
        });
        let same = of_job.or(by_name.get(&identity(&row)).copied().filter(|_| row.source == Source::Export));
        let at = same.unwrap_or(runs.len());
        environments.extend((has_environment && same.is_none()).then_some(at));
        if row.source == Source::Log && same.is_some() {
            // The script's settings need not have been those of its ranks.
            factors.clear();
        }
        match runs.get_mut(at) {
            Some((known, _)) => known.add(row),
            None => runs.push((row, Facts::default())),
        }
        let mut numbers = Vec::from_iter(runs[at].1.iter());
        for (heading, value) in factors {
            let key = spelling.key(&heading);
            if same.is_none() || numbers.iter().all(|&number| pool.facts[number as usize].0 != key) {
                let value = spelling.value(&key, &value);
                numbers.extend(pool.number(&key, &value, || value.clone()));
            }
        }
        runs[at].1 = numbers.into_iter().collect();
    }
    environments
}
