//! What two fingerprints do not share.

use crate::suspicion::{bearing, suspicion};
use crate::{Comparison, Difference, Noise, SIDES, binaries, lists};
use rankle_model::fingerprint::{Exception, HIDDEN, Key, Section};
use rankle_model::{Finding, Fingerprint, counted, host_list};
use std::collections::{BTreeMap, BTreeSet};

/// The values of single ranks that are spelled out.
const EXCEPTIONS: usize = 3;
/// The weight of what cannot have had an effect.
pub const MOOT: u8 = 5;

/// A fact that two runs do not share. `None` is a run that lacks it.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub key: Key,
    pub a: Option<String>,
    pub b: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Record,
    /// What a log happens to print.
    Log,
    /// A log that has a whole environment.
    Environment,
}

pub struct Facts<'a> {
    fingerprint: &'a Fingerprint,
    pub noise: Noise,
    origin: Origin,
    exceptions: BTreeMap<&'a Key, Vec<&'a Exception>>,
}

impl<'a> Facts<'a> {
    pub fn new(fingerprint: &'a Fingerprint, origin: Origin) -> Self {
        let mut exceptions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        fingerprint.exceptions.iter().for_each(|odd| exceptions.entry(&odd.key).or_default().push(odd));
        Facts { fingerprint, noise: Noise::of(fingerprint), origin, exceptions }
    }

    pub fn is_empty(&self) -> bool {
        self.fingerprint.facts.is_empty()
    }

    fn has(&self, section: Section) -> bool {
        self.fingerprint.section(section).next().is_some()
    }

    /// Whether a fact that it lacks was really absent.
    fn knows(&self, section: Section) -> bool {
        match (self.origin, section) {
            (Origin::Record, Section::Tag) => self.has(Section::Launch),
            (Origin::Record, Section::Module | Section::Changed) => self.has(Section::Variable),
            (Origin::Record, _) | (Origin::Environment, Section::Variable) | (_, Section::Module) => {
                self.has(section)
            }
            _ => false,
        }
    }

    fn value(&self, key: &Key) -> Option<&'a str> {
        self.fingerprint.facts.get(key).map(String::as_str)
    }

    fn steady(&self, key: &Key, value: Option<&str>) -> Option<String> {
        value.map(|value| self.noise.steady(key, value))
    }

    fn odd(&self, key: &Key) -> &[&'a Exception] {
        self.exceptions.get(key).map_or(&[], Vec::as_slice)
    }

    /// The first value that some of its ranks have, and none of the other's.
    fn own_exception(&self, other: &Facts, key: &Key) -> Option<&'a Exception> {
        let values = other.odd(key).iter().map(|odd| odd.value.as_deref()).chain([other.value(key)]);
        let known =
            BTreeSet::from_iter(values.flat_map(|value| [other.steady(key, value), value.map(Into::into)]));
        let is_own = |odd: &&Exception| {
            !known.contains(&odd.value) && !known.contains(&self.steady(key, odd.value.as_deref()))
        };
        self.odd(key).iter().copied().find(is_own)
    }
}

enum Likeness<'a> {
    Same,
    Unknown,
    Secret,
    Noise,
    Differs,
    /// Most ranks agree, and these values are what the rest have.
    DiffersOnSome([Option<&'a str>; 2]),
}

fn keys<'a>(sides: &[Facts<'a>; 2]) -> BTreeSet<&'a Key> {
    let of = |side: &Facts<'a>| {
        Vec::from_iter(side.fingerprint.facts.keys().chain(side.exceptions.keys().copied()))
    };
    sides.iter().flat_map(of).collect()
}

fn likeness<'a>([a, b]: &[Facts<'a>; 2], key: &Key) -> Likeness<'a> {
    let values = [a.value(key), b.value(key)];
    let are_logs = a.origin != Origin::Record && b.origin != Origin::Record;
    let is_blind = |side: &Facts| side.value(key).is_none() && !side.knows(key.section);
    match values {
        _ if !are_logs && (is_blind(a) || is_blind(b)) => Likeness::Unknown,
        [Some(a), Some(b)] if a == HIDDEN || b == HIDDEN => Likeness::Secret,
        // A log gives a bare version, and a record the product's name with it.
        [Some(one), Some(two)]
            if key.section == Section::System
                && a.origin != b.origin
                && (one.split(' ').any(|word| word == two) || two.split(' ').any(|word| word == one)) =>
        {
            Likeness::Same
        }
        [one, two] if key.is_noise() => {
            if one == two {
                Likeness::Same
            } else {
                Likeness::Noise
            }
        }
        [one, two] if one != two && a.steady(key, one) != b.steady(key, two) => Likeness::Differs,
        [one, two] => match [a.own_exception(b, key), b.own_exception(a, key)] {
            [None, None] if one == two => Likeness::Same,
            [None, None] => Likeness::Noise,
            odd => Likeness::DiffersOnSome(
                [0, 1].map(|at| odd[at].map_or(values[at], |odd| odd.value.as_deref())),
            ),
        },
    }
}

/// What most ranks have differently: most suspicious first, and without noise.
pub fn changes(a: &Fingerprint, b: &Fingerprint) -> Vec<Change> {
    let sides = [a, b].map(|fingerprint| Facts::new(fingerprint, Origin::Record));
    let differing = keys(&sides).into_iter().filter(|key| matches!(likeness(&sides, key), Likeness::Differs));
    let change =
        |key: &Key| Change { key: key.clone(), a: a.facts.get(key).cloned(), b: b.facts.get(key).cloned() };
    let mut changes = Vec::from_iter(differing.map(change));
    changes.sort_by_key(|change| std::cmp::Reverse(suspicion(&change.key).weight));
    changes
}

pub fn compare(sides: &[Facts; 2], failures: [Option<&Finding>; 2], comparison: &mut Comparison) {
    let (mut unknown, mut secrets) = (BTreeSet::new(), 0);
    for key in keys(sides) {
        let values = [0, 1].map(|at| sides[at].value(key));
        let plain = |values: [Option<&str>; 2]| Difference {
            section: key.section.name(),
            name: key.name.clone(),
            values: values.map(|value| value.map(str::to_owned)),
            ..Difference::default()
        };
        let mut difference = match likeness(sides, key) {
            Likeness::Same => continue,
            Likeness::Unknown => {
                unknown.insert((usize::from(values[0].is_some()), key.section));
                continue;
            }
            Likeness::Secret => {
                secrets += 1;
                continue;
            }
            Likeness::Noise => {
                comparison.noise.push(plain(values));
                continue;
            }
            Likeness::Differs => plain(values),
            Likeness::DiffersOnSome(values) => {
                Difference { why: "only on some ranks".to_owned(), ..plain(values) }
            }
        };
        let matters = weigh(&mut difference, key, sides, failures);
        if matters { &mut comparison.differences } else { &mut comparison.noise }.push(difference);
    }
    for (at, side) in SIDES.iter().enumerate().filter(|&(at, _)| unknown.iter().any(|gap| gap.0 == at)) {
        let sections = Vec::from_iter(unknown.iter().filter(|gap| gap.0 == at).map(|gap| gap.1.name()));
        comparison.notes.push(match sides[at].origin {
            Origin::Record => format!("unknown in {side}, and so not compared: {}", sections.join(", ")),
            _ => format!("{side} is a log, so only the settings that it prints are compared"),
        });
    }
    comparison
        .notes
        .extend((secrets > 0).then(|| format!("{} not compared", counted(secrets, "hidden secret"))));
}

/// Adds the weight, the reason and the details. Returns false for what turns out to be noise.
fn weigh(
    difference: &mut Difference,
    key: &Key,
    sides: &[Facts; 2],
    failures: [Option<&Finding>; 2],
) -> bool {
    let bearings = failures.iter().flatten().filter_map(|failure| bearing(key, failure));
    let suspicion = bearings.max().unwrap_or(suspicion(key));
    difference.weight = suspicion.weight;
    if difference.why.is_empty() {
        difference.why = suspicion.why.to_owned();
    } else {
        difference.weight = difference.weight.max(48);
    }
    for (side, name) in sides.iter().zip(SIDES) {
        let odd = side.odd(key);
        difference.details.extend(odd.iter().take(EXCEPTIONS).map(|odd| {
            let hosts =
                if odd.hosts.is_empty() { String::new() } else { format!(" on {}", host_list(&odd.hosts)) };
            format!("in {name}, {}{hosts}: {}", odd.ranks.named(), odd.value.as_deref().unwrap_or("none"))
        }));
        let more = odd.len().saturating_sub(EXCEPTIONS);
        difference.details.extend((more > 0).then(|| format!("in {name}, {}", counted(more, "more value"))));
    }
    let of = |section| [0, 1].map(|at| sides[at].fingerprint.get(section, &key.name));
    match key.section {
        Section::Variable | Section::Changed => {
            let (started, later) = (of(Section::Variable), of(Section::Changed));
            if later != [None, None] && later[0].or(started[0]) == later[1].or(started[1]) {
                let value = later[0].or(later[1]).unwrap_or_default();
                (difference.weight, difference.why) = (20, format!("in the end both runs had {value}"));
            } else if key.section == Section::Changed {
                difference.weight += 2;
                difference.why = "a library or the program changed it after the start".to_owned();
            }
            let [Some(a), Some(b)] = &difference.values else { return true };
            let Some(gist) = lists::gist(key, [a, b], [&sides[0].noise, &sides[1].noise]) else {
                return true;
            };
            difference.gist = gist;
            return !difference.gist.is_empty();
        }
        Section::Binary => binaries::weigh(difference),
        // A scheduler seldom gives the same nodes twice, which matters only once a run has failed.
        Section::Shape if key.name == "hosts" => {
            let lists = of(Section::Shape).map(|list| rankle_model::hosts::expand(list.unwrap_or_default()));
            let is_elsewhere = |at: usize| {
                let others = std::collections::HashSet::<&String>::from_iter(lists[1 - at].iter().flatten());
                failures[at].is_some_and(|failure| failure.hosts.iter().any(|host| !others.contains(host)))
            };
            if let Some(at) = (0..2).find(|&at| is_elsewhere(at) && failures[1 - at].is_none()) {
                difference.weight = 52;
                difference.why =
                    format!("{} failed on a node that {} did not have", SIDES[at], SIDES[1 - at]);
            }
            return failures != [None, None];
        }
        _ => {}
    }
    true
}
