//! All runs in the order of time, with the columns that vary and the failures that came again.

use crate::{Facts, Imported, Pool, Row, Signature, Source, imported};
use rankle_model::fingerprint::{Key, Section, UNSET};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

#[derive(Debug)]
pub struct Column {
    pub key: Key,
    /// In the order in which the rows first have them. One may be [`UNSET`].
    pub values: Vec<String>,
    /// For each row, a place in `values` counted from one, or zero for unknown.
    pub(crate) cells: Vec<u32>,
    /// The first column that changes whenever this one does, and only then. It may be itself.
    pub leader: usize,
}

impl Column {
    /// A place in `values`.
    pub fn place(&self, row: usize) -> Option<usize> {
        (self.cells[row] as usize).checked_sub(1)
    }

    pub fn value(&self, row: usize) -> Option<&str> {
        Some(&self.values[self.place(row)?])
    }

    /// How likely it is to matter, from 0 to 100. People tag what they mean to try.
    pub fn weight(&self) -> u8 {
        match self.key.section {
            Section::Tag => 100,
            // Whether a library is loaded at all follows from the program, and from how far it got.
            Section::Binary if self.values.iter().filter(|value| *value != UNSET).count() < 2 => 20,
            _ => rankle_diff::suspicion(&self.key).weight,
        }
    }

    /// Whether hardly two runs share a value, in more runs than that happens to by chance.
    pub fn is_restless(&self) -> bool {
        let known = self.cells.iter().filter(|&&cell| cell > 0).count();
        known >= 5 && 10 * self.values.len() > 9 * known
    }
}

/// One failure, and the rows that have it.
pub struct Recurrence<'a> {
    pub signature: &'a Signature,
    pub rows: Vec<usize>,
    /// The jobs that had it again after they were requeued.
    pub restarted: Vec<&'a str>,
}

#[derive(Default)]
pub struct Table {
    /// Oldest first, after those without a date.
    pub rows: Vec<Row>,
    /// The most suspicious first.
    pub columns: Vec<Column>,
    /// What all runs have alike, as far as is known.
    pub constants: BTreeMap<Key, String>,
}

/// A record lists all that it has of these, so what is not listed is not there. This is the section
/// by which to tell that it has the list.
fn witness(section: Section) -> Option<Section> {
    match section {
        Section::Variable | Section::Module => Some(Section::Variable),
        Section::Tag => Some(Section::Launch),
        Section::Binary | Section::Changed => Some(section),
        _ => None,
    }
}

/// How many runs have each fact.
fn uses<'a>(pool: &Pool, runs: impl Iterator<Item = &'a Facts>) -> Vec<usize> {
    let mut uses = vec![0; pool.facts.len()];
    runs.flat_map(Facts::iter).for_each(|at| uses[at as usize] += 1);
    uses
}

impl Table {
    pub fn new(mut pool: Pool, mut runs: Vec<(Row, Facts)>, imported: Vec<Imported>) -> Table {
        // What an import adds to a record does not make that record's list whole.
        let bit = |section: Section| 1_u32 << section as u32;
        let sections = |facts: &Facts| {
            let all = facts.iter().fold(0, |all, at| all | bit(pool.facts[at as usize].0.section));
            if all & bit(Section::Variable) == 0 { all } else { all | bit(Section::Changed) }
        };
        let mut listed: Vec<u32> = runs.iter().map(|(_, facts)| sections(facts)).collect();
        let recorded = uses(&pool, runs.iter().map(|run| &run.1));
        let environments = imported::merge(&mut pool, &recorded, &mut runs, imported);
        listed.resize(runs.len(), 0);
        environments.into_iter().for_each(|at| listed[at] = bit(Section::Variable));
        let mut runs = Vec::from_iter(runs.into_iter().zip(listed));
        let order = |row: &Row| {
            (row.at.map(|at| (at * 1e3) as i64), (row.source == Source::Record).then(|| row.name.clone()))
        };
        runs.sort_by_cached_key(|((row, _), _)| order(row));

        let uses = uses(&pool, runs.iter().map(|((_, facts), _)| facts));
        let mut by_key: BTreeMap<&Key, Vec<usize>> = BTreeMap::new();
        (0..uses.len())
            .filter(|&at| uses[at] > 0)
            .for_each(|at| by_key.entry(&pool.facts[at].0).or_default().push(at));

        // Each cell first holds the number of its fact, from one.
        let (mut table, mut column_of) = (Table::default(), vec![None; uses.len()]);
        let mut witnesses = Vec::new();
        for (key, facts) in by_key {
            if uses[facts[0]] == runs.len() {
                table.constants.insert(key.clone(), pool.facts[facts[0]].1.clone());
                continue;
            }
            // A sheet's column that is no record's tag says nothing of the records.
            let is_recorded = facts.iter().any(|&at| recorded.get(at).is_some_and(|&uses| uses > 0));
            witnesses.push(witness(key.section).filter(|_| is_recorded || key.section != Section::Tag));
            facts.iter().for_each(|&at| column_of[at] = Some(table.columns.len()));
            table.columns.push(Column {
                key: key.clone(),
                values: Vec::new(),
                cells: vec![0; runs.len()],
                leader: 0,
            });
        }
        for (row, ((_, facts), _)) in runs.iter().enumerate() {
            for at in facts.iter() {
                column_of[at as usize].iter().for_each(|&column| table.columns[column].cells[row] = at + 1);
            }
        }
        for (column, witness) in table.columns.iter_mut().zip(witnesses) {
            let mut places = FxHashMap::default();
            for (cell, (_, listed)) in column.cells.iter_mut().zip(&runs) {
                let value = match *cell {
                    0 if witness.is_some_and(|section| listed & bit(section) != 0) => UNSET,
                    0 => continue,
                    number => &pool.facts[number as usize - 1].1,
                };
                *cell = *places.entry(value).or_insert_with(|| {
                    column.values.push(value.to_owned());
                    column.values.len() as u32
                });
            }
        }
        table.rows = runs.into_iter().map(|((row, _), _)| row).collect();
        table.arrange();
        table
    }

    fn arrange(&mut self) {
        let is_constant = |column: &mut Column| column.values.len() < 2;
        let constants = self.columns.extract_if(.., is_constant);
        self.constants.extend(constants.filter_map(|mut column| Some((column.key, column.values.pop()?))));
        self.columns.sort_by_cached_key(|column| Reverse(column.weight()));
        let mut first: FxHashMap<&[u32], usize> = FxHashMap::default();
        let leader = |at: usize| *first.entry(&self.columns[at].cells).or_insert(at);
        let leaders = Vec::from_iter((0..self.columns.len()).map(leader));
        self.columns.iter_mut().zip(leaders).for_each(|(column, leader)| column.leader = leader);
    }

    /// A fact of one run, whether or not it varies.
    pub fn value(&self, row: usize, key: &Key) -> Option<&str> {
        match self.columns.iter().find(|column| column.key == *key) {
            Some(column) => column.value(row),
            None => self.constants.get(key).map(String::as_str),
        }
    }

    /// The commonest failure first.
    pub fn recurrences(&self) -> Vec<Recurrence<'_>> {
        let mut rows: BTreeMap<&str, (&Signature, Vec<usize>)> = BTreeMap::new();
        for (at, signature) in
            self.rows.iter().enumerate().filter_map(|(at, row)| Some((at, row.outcome.signature()?)))
        {
            rows.entry(&signature.text).or_insert((signature, Vec::new())).1.push(at);
        }
        let mut all = Vec::from_iter(rows.into_values().map(|(signature, rows)| {
            let (mut first, mut restarted) = (HashMap::new(), Vec::new());
            for row in rows.iter().map(|&at| &self.rows[at]) {
                let Some(job) = row.job.as_deref() else { continue };
                if *first.entry(job).or_insert(row.restart) != row.restart {
                    restarted.push(job);
                }
            }
            restarted.sort_unstable();
            restarted.dedup();
            Recurrence { signature, rows, restarted }
        }));
        all.sort_by_key(|failure| Reverse((failure.rows.len(), failure.rows.last().copied())));
        all
    }
}
