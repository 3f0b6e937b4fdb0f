//! Sets the dumps side by side, and finds in each process group the first collective that is amiss.

use std::collections::{BTreeMap, BTreeSet};

use rankle_model::{Rank, RankSet};

use crate::dump::{Dump, Entry, GroupName, Outcome};

pub type Dumps = BTreeMap<Rank, Dump>;

/// A collective that some rank is not known to have completed.
pub struct Open<'a> {
    pub group: &'a GroupName,
    pub number: u64,
    /// Those that began it.
    pub present: Vec<(Rank, &'a Entry)>,
    /// Members whose dump shows that they had not begun it.
    pub absent: RankSet,
    /// Members that left no dump.
    pub unseen: RankSet,
}

impl Open<'_> {
    pub fn is_pending(&self) -> bool {
        self.present.iter().any(|(_, entry)| entry.outcome == Outcome::Pending)
    }

    /// The ranks by what they called, the most numerous first.
    pub fn variants(&self) -> Vec<(RankSet, &Entry)> {
        let mut variants: BTreeMap<_, (Vec<Rank>, &Entry)> = BTreeMap::new();
        for &(rank, entry) in &self.present {
            variants.entry((&entry.operation, &entry.data)).or_insert((Vec::new(), entry)).0.push(rank);
        }
        let mut variants =
            Vec::from_iter(variants.into_values().map(|(ranks, entry)| (RankSet::from_iter(ranks), entry)));
        variants.sort_by_key(|(ranks, _)| (std::cmp::Reverse(ranks.len()), ranks.first()));
        variants
    }
}

pub fn open_collectives(dumps: &Dumps) -> Vec<Open<'_>> {
    // Groups that were split from one parent may share a name, and then differ in their members.
    let mut groups: BTreeMap<(&GroupName, Option<&RankSet>), Vec<Rank>> = BTreeMap::new();
    for (&rank, dump) in dumps {
        for group in BTreeSet::from_iter(dump.entries.iter().map(|entry| &entry.group)) {
            let listed = dump.members.get(&group.name).filter(|members| members.contains(rank));
            groups.entry((group, listed)).or_default().push(rank);
        }
    }
    let open = |((group, listed), users): ((_, Option<&RankSet>), Vec<Rank>)| {
        first_open(dumps, group, &listed.cloned().unwrap_or_else(|| likely_members(dumps, group, users)))
    };
    groups.into_iter().filter_map(open).collect()
}

/// For a group whose members no dump lists: those that used it, or every rank that is known of.
fn likely_members(dumps: &Dumps, group: &GroupName, users: Vec<Rank>) -> RankSet {
    if group.description != "default_pg" {
        return users.into_iter().collect();
    }
    let listed = BTreeSet::from_iter(dumps.values().flat_map(|dump| dump.members.values()));
    listed.into_iter().flat_map(RankSet::iter).chain(dumps.keys().copied()).collect()
}

fn first_open<'a>(dumps: &'a Dumps, group: &'a GroupName, members: &RankSet) -> Option<Open<'a>> {
    let seen = || members.iter().filter_map(|rank| Some((rank, dumps.get(&rank)?)));
    let unsettled =
        seen().flat_map(|(_, dump)| dump.collectives(group)).filter(|e| e.outcome != Outcome::Completed);
    let all = seen().flat_map(|(_, dump)| dump.collectives(group));
    // The root of a broadcast completes it alone.
    let joint = |entry: &&Entry| entry.operation.starts_with("all") || entry.operation == "barrier";
    let completed =
        all.filter(joint).filter(|e| e.outcome == Outcome::Completed).filter_map(|e| e.number).max();
    let open = |number: u64| {
        let entry = |dump: &'a Dump| dump.collectives(group).rfind(|entry| entry.number == Some(number));
        // If the others completed the one before and this rank lacks it, its dump is only older.
        let is_absent = |dump: &Dump| match dump.collectives(group).next_back() {
            Some(last) => last.number < Some(number) && last.number >= completed,
            None => !dump.wrapped && completed.is_none(),
        };
        Open {
            group,
            number,
            present: seen().filter_map(|(rank, dump)| Some((rank, entry(dump)?))).collect(),
            absent: seen().filter(|(_, dump)| is_absent(dump)).map(|(rank, _)| rank).collect(),
            unseen: members.iter().filter(|rank| !dumps.contains_key(rank)).collect(),
        }
    };
    let numbers = BTreeSet::from_iter(unsettled.filter_map(|entry| entry.number));
    let mut all: Vec<Open> = numbers.into_iter().map(open).collect();
    let amiss = all.iter().position(|open| open.variants().len() > 1 || !open.absent.is_empty());
    let first = amiss.or_else(|| all.iter().position(Open::is_pending))?;
    Some(all.swap_remove(first))
}
