//! A fingerprint as nodes write it: the facts of some ranks of one launch, in a form that can be merged.

use super::{Exception, Fingerprint, Key, Section};
use crate::{Rank, RankSet, Seconds, Shared, host_list};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

pub type Fact = (Key, String);

/// Facts in the order of their keys, in small bundles. Ranks that differ in a few share the other bundles.
pub type Bundles = Vec<Shared<Vec<Fact>>>;

pub fn bundled(facts: BTreeMap<Key, String>) -> Bundles {
    let heading = |fact: &Fact| (fact.0.section, fact.0.name.bytes().next());
    let mut facts = facts.into_iter().peekable();
    let bundle = || {
        let own = heading(facts.peek()?);
        Some(std::iter::from_fn(|| facts.next_if(|fact| heading(fact) == own)).collect())
    };
    std::iter::from_fn(bundle).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deviation {
    pub key: Key,
    /// `None` when they lack it.
    pub value: Option<String>,
    pub ranks: RankSet,
}

/// The worst that a launch has had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trouble {
    #[default]
    None,
    Stall,
    Failure,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Portrait {
    pub step: u32,
    /// When its first rank was seen.
    pub at: Seconds,
    /// The ranks of the whole launch. Zero if none was seen, and the facts are those of the user's shell.
    pub size: u32,
    /// Whose facts these are.
    pub hosts: Vec<(String, RankSet)>,
    pub common: Bundles,
    /// In the order of their keys.
    pub deviations: Vec<Deviation>,
    /// What is kept of the first rank alone: the variables that name it, and its libraries' versions.
    pub first: Vec<Fact>,
    pub trouble: Trouble,
}

type Groups<'a> = BTreeMap<Option<&'a String>, Vec<Rank>>;

impl Portrait {
    pub fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.hosts.iter().flat_map(|host| host.1.iter())
    }

    pub fn facts(&self) -> impl Iterator<Item = (&Key, &String)> {
        self.common.iter().flatten().map(|(key, value)| (key, value))
    }

    /// Takes its bundles from those that are `known`, and adds the others to them.
    pub fn share(&mut self, known: &mut HashSet<Shared<Vec<Fact>>>) {
        for bundle in &mut self.common {
            match known.get(bundle) {
                Some(same) => bundle.clone_from(same),
                None => drop(known.insert(bundle.clone())),
            }
        }
    }

    /// Keeps those of the launches that say most of a run: one in trouble, or else the largest, and then the
    /// last. A script is a rank only if it has launched none.
    pub fn keep_launches(all: &mut Vec<Portrait>, count: usize) {
        let mut weights = BTreeMap::new();
        for Portrait { step, trouble, size, at, .. } in all.iter() {
            let weight = weights.entry(*step).or_insert((*step != 0, *trouble, *size, 0));
            *weight =
                (weight.0, weight.1.max(*trouble), weight.2.max(*size), weight.3.max((at * 1e3) as u64));
        }
        let mut steps = Vec::from_iter(weights.keys().copied());
        steps.sort_by_key(|step| Reverse(weights[step]));
        steps.truncate(count);
        all.retain(|portrait| steps.contains(&portrait.step));
    }

    /// The whole of the launch that says most. A later portrait of a rank replaces an earlier one.
    pub fn of_run(mut all: Vec<Portrait>) -> Option<Portrait> {
        Portrait::keep_launches(&mut all, 1);
        if all.len() > 1 {
            let trouble = all.iter().map(|portrait| portrait.trouble).max()?;
            all.sort_by_key(|portrait| portrait.hosts.len());
            all.reverse();
            all[0].trouble = trouble;
            let mut covered = HashSet::new();
            all.retain(|portrait| {
                let is_new = !portrait.ranks().any(|rank| covered.contains(&rank));
                covered.extend(portrait.ranks().filter(|_| is_new));
                is_new
            });
        }
        Portrait::merge(all)
    }

    /// Of portraits that have no rank in common. In a tie, the lowest rank's value is the common one.
    pub fn merge(mut parts: Vec<Portrait>) -> Option<Portrait> {
        if parts.len() < 2 {
            return parts.pop();
        }
        parts.sort_by_key(|part| part.ranks().min());
        let all = Vec::from_iter(parts.iter().flat_map(Portrait::ranks));
        let mut departures: BTreeMap<&Key, Groups> = BTreeMap::new();
        for part in &parts {
            for Deviation { key, value, ranks } in &part.deviations {
                departures.entry(key).or_default().entry(value.as_ref()).or_default().extend(ranks.iter());
            }
            for (key, value) in part.unlike(&parts[0]) {
                let from = part.deviations.partition_point(|deviation| deviation.key < *key);
                let own = part.deviations[from..].iter().take_while(|deviation| deviation.key == *key);
                let ranks = without(part.ranks(), own.flat_map(|deviation| deviation.ranks.iter()));
                departures.entry(key).or_default().entry(value).or_default().extend(ranks);
            }
        }
        let mut common = BTreeMap::from_iter(parts[0].facts().map(|fact| (fact.0.clone(), fact.1.clone())));
        let mut deviations = Vec::new();
        for (key, mut groups) in departures {
            let usual = common.remove(key);
            groups.remove(&usual.as_ref());
            groups.insert(usual.as_ref(), without(all.iter().copied(), groups.values().flatten().copied()));
            let weight = |ranks: &Vec<Rank>| (ranks.len(), Reverse(ranks.iter().min().copied()));
            let most = groups.iter().max_by_key(|group| weight(group.1)).and_then(|group| *group.0);
            common.extend(most.map(|value| (key.clone(), value.clone())));
            let others = groups.into_iter().filter(|(value, ranks)| *value != most && !ranks.is_empty());
            deviations.extend(others.map(|(value, ranks)| Deviation {
                key: key.clone(),
                value: value.cloned(),
                ranks: ranks.into_iter().collect(),
            }));
        }
        let mut hosts = Vec::from_iter(parts.iter().flat_map(|part| &part.hosts));
        hosts.sort();
        let join = |same: &[&(String, RankSet)]| {
            (same[0].0.clone(), same.iter().flat_map(|host| host.1.iter()).collect())
        };
        Some(Portrait {
            step: parts[0].step,
            at: parts.iter().map(|part| part.at).fold(f64::INFINITY, f64::min),
            size: parts.iter().map(|part| part.size).max()?,
            hosts: hosts.chunk_by(|a, b| a.0 == b.0).map(join).collect(),
            common: bundled(common),
            deviations,
            first: parts[0].first.clone(),
            trouble: parts.iter().map(|part| part.trouble).max()?,
        })
    }

    /// Its common facts that the other has not, and those that it lacks.
    fn unlike<'a>(&'a self, other: &'a Portrait) -> BTreeMap<&'a Key, Option<&'a String>> {
        let apart = |these: &'a Bundles, those: &Bundles| {
            let bundles = these.iter().filter(|bundle| !those.contains(bundle));
            BTreeMap::from_iter(bundles.flatten().map(|(key, value)| (key, value)))
        };
        let (own, theirs) = (apart(&self.common, &other.common), apart(&other.common, &self.common));
        let keys = own.keys().chain(theirs.keys()).filter(|&key| own.get(key) != theirs.get(key));
        keys.map(|&key| (key, own.get(key).copied())).collect()
    }

    /// A function that gives the hosts of some ranks, in order.
    pub fn locator(&self) -> impl Fn(&RankSet) -> Vec<String> {
        let places = self.hosts.iter().flat_map(|(host, ranks)| ranks.iter().map(move |rank| (rank, host)));
        let places = BTreeMap::from_iter(places);
        move |ranks| {
            let hosts = BTreeSet::from_iter(ranks.iter().filter_map(|rank| places.get(&rank).copied()));
            hosts.into_iter().cloned().collect()
        }
    }

    /// Of nodes that were not heard, nothing is known, not even their number.
    fn shape(&self) -> Vec<Fact> {
        let counts = self.hosts.iter().map(|host| host.1.len());
        let mut shape = Vec::from_iter((self.size > 0).then(|| ("ranks", self.size.to_string())));
        if self.size > 0 && counts.clone().sum::<usize>() >= self.size as usize {
            let (least, most) = (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0));
            shape.extend([
                ("nodes", self.hosts.len().to_string()),
                ("ranks-per-node", if least == most { most.to_string() } else { format!("{least}-{most}") }),
                ("hosts", host_list(self.hosts.iter().map(|host| &host.0))),
            ]);
        }
        shape.into_iter().map(|(name, value)| (Key::new(Section::Shape, name), value)).collect()
    }

    /// `launch` has what is known of the run as a whole.
    pub fn fingerprint(&self, launch: Vec<Fact>) -> Fingerprint {
        let own = self.common.iter().flatten().chain(&self.first).cloned();
        let hosts_of = std::cell::LazyCell::new(|| self.locator());
        let exception = |Deviation { key, value, ranks }: &Deviation| Exception {
            key: key.clone(),
            value: value.clone(),
            ranks: ranks.clone(),
            hosts: hosts_of(ranks),
        };
        Fingerprint {
            facts: launch.into_iter().chain(self.shape()).chain(own).collect(),
            exceptions: self.deviations.iter().map(exception).collect(),
        }
    }
}

fn without(ranks: impl Iterator<Item = Rank>, others: impl Iterator<Item = Rank>) -> Vec<Rank> {
    let others: RankSet = others.collect();
    ranks.filter(|&rank| !others.contains(rank)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two ranks to a node, each with variables such as `A=1 B=2`.
    fn ranks(all: &[&str]) -> Vec<Portrait> {
        let fact = |pair: &str| {
            pair.split_once('=').map(|(name, value)| (Key::new(Section::Variable, name), value.to_owned()))
        };
        let portrait = |(rank, variables): (Rank, &&str)| Portrait {
            step: 7,
            size: all.len() as u32,
            hosts: vec![(format!("n{}", rank / 2), rank.into())],
            common: bundled(variables.split(' ').filter_map(fact).collect()),
            ..Portrait::default()
        };
        (0..).zip(all).map(portrait).collect()
    }

    #[test]
    fn merging_in_any_grouping_gives_what_most_ranks_have() {
        let all = ranks(&["A=0 B=1 AC=1", "A=0 AC=2", "A=1 AC=3", "A=1 AC=4", "A=1 AC=5 D=1", "A=2 AC=6"]);
        let whole = Portrait::merge(all.clone()).unwrap();
        for length in 2..6 {
            let nodes = all.chunks(length).rev().filter_map(|node| Portrait::merge(node.to_vec()));
            assert_eq!(Portrait::merge(nodes.collect()).unwrap(), whole, "in groups of {length}");
        }
        let fingerprint = whole.fingerprint(Vec::new());
        assert_eq!(Vec::from_iter(fingerprint.section(Section::Variable)), [("A", "1"), ("AC", "1")]);
        assert_eq!(fingerprint.get(Section::Shape, "hosts"), Some("n[0-2]"));
        let others = fingerprint.exceptions.iter().filter(|exception| exception.key.name != "AC");
        let others =
            others.map(|e| format!("{} {:?} {} {}", e.key.name, e.value, e.ranks, e.hosts.join("+")));
        assert_eq!(
            Vec::from_iter(others),
            [r#"A Some("0") 0-1 n0"#, r#"A Some("2") 5 n2"#, r#"B Some("1") 0 n0"#, r#"D Some("1") 4 n2"#]
        );
    }

    #[test]
    fn the_latest_portrait_of_the_failed_or_else_the_largest_launch_counts() {
        let value = |trouble| {
            let small = Portrait { step: 9, at: 5.0, trouble, ..ranks(&["A=small"]).remove(0) };
            let all = [ranks(&["A=old", "A=old"]), ranks(&["A=new", "A=new"]), vec![small]].concat();
            let chosen = Portrait::of_run(all).unwrap();
            (chosen.facts().next().unwrap().1.clone(), chosen.deviations.len())
        };
        assert_eq!(value(Trouble::None), ("new".to_owned(), 0));
        assert_eq!(value(Trouble::Failure), ("small".to_owned(), 0));
    }

    #[test]
    fn nodes_are_not_counted_when_some_were_not_heard() {
        let fingerprint = ranks(&["A=1", "A=1", "A=1"])[0].fingerprint(Vec::new());
        assert_eq!(Vec::from_iter(fingerprint.section(Section::Shape)), [("ranks", "3")]);
    }
}
