//! The kinds of line that only one of two logs has, or has far more often.

mod counts;
mod mask;
mod settings;

use crate::facts::{Facts, Origin};
use crate::suspicion::topic;
use crate::{Comparison, Difference, Noise, SIDES};
use rankle_model::fingerprint::{Key, Section};
use rankle_model::log::{Log, Place, Role};
use rankle_model::{Fingerprint, grouped};
use regex::Regex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use settings::{Name, Settings};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::LazyLock;

/// The kinds that are kept of a log, and how many more if they are errors.
const KINDS: usize = 50_000;
const SPARE: usize = 5_000;
/// Of the rest, only a bit in a table of this size is kept.
const BITS: usize = 1 << 27;
const QUOTED: usize = 400;
/// What is this many times as frequent, and at least this many lines more, is far more frequent.
const FACTOR: f64 = 4.0;
const MORE: u64 = 10;
/// The value of a variable that a log prints with several.
const SEVERAL: &str = "(several)";

static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let words = "error|fatal|fail|abort|cannot|could not|unable to|exception|traceback|segmentation|killed|denied|\
                 refused|timed out|out of memory|assert";
    Regex::new(&format!(r"(?i-u){words}|\b(?:nan|inf|err)\b")).expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tone {
    Plain,
    Warning,
    Error,
    /// A signature says that it ends a process.
    Fatal,
}

/// One line of a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sight {
    /// The file's name.
    pub source: String,
    pub line: u64,
    /// Both in words; only the line where the log is one file.
    pub at: String,
    pub text: String,
}

/// Where a log leaves what it shares with the other.
#[derive(Clone, Debug, PartialEq)]
pub struct Parting {
    pub line: Sight,
    /// That is its last line, and not the first of its own.
    pub ends: bool,
}

struct Kind {
    count: u64,
    /// How many lines came before the first.
    after: u64,
    first: (Place, String),
    tone: Tone,
    setting: Option<Name>,
    /// What to call it, if its own name has a secret.
    name: Option<String>,
}

/// What is kept of a log of any length.
#[derive(Default)]
pub struct Digest {
    kinds: FxHashMap<String, Kind>,
    dropped: Vec<u64>,
    lines: u64,
    last: (Place, String),
    settings: Settings,
    fingerprint: Fingerprint,
    parameters: BTreeMap<String, String>,
    sources: Vec<String>,
    buffer: String,
}

fn quoted(line: &str) -> &str {
    &line[..(0..=QUOTED.min(line.len())).rfind(|&end| line.is_char_boundary(end)).unwrap_or(0)]
}

/// A word of the table of dropped kinds, and a bit in it.
fn slot(kind: &str) -> (usize, u64) {
    let bit = FxBuildHasher.hash_one(kind) as usize % BITS;
    (bit / 64, 1 << (bit % 64))
}

impl Digest {
    /// `body` is the line without its prefixes, which have named `host`.
    pub fn add(&mut self, place: Place, whole: &str, body: &str, host: Option<&str>) {
        let setting = self.settings.read(whole, body);
        mask::mask(body, host, &mut self.buffer);
        if !self.buffer.contains(|c: char| c.is_alphabetic() || c == '#') {
            return;
        }
        self.lines += 1;
        self.last.0 = place;
        quoted(whole).clone_into(&mut self.last.1);
        if let Some(kind) = self.kinds.get_mut(&self.buffer) {
            kind.count += 1;
            self.settings.has_progress = true;
            return;
        }
        let tone = match ERROR.is_match(body) {
            true => Tone::Error,
            false if ["warn", "Warn", "WARN"].iter().any(|word| body.contains(word)) => Tone::Warning,
            false => Tone::Plain,
        };
        if self.kinds.len() < KINDS + if tone == Tone::Error { SPARE } else { 0 } {
            let kind =
                Kind { count: 1, after: self.lines - 1, first: self.last.clone(), tone, setting, name: None };
            self.kinds.insert(self.buffer.clone(), kind);
        } else {
            let (word, bit) = slot(&self.buffer);
            self.dropped.resize(BITS / 64, 0);
            self.dropped[word] |= bit;
        }
    }

    /// Takes in what the signatures have made of the same lines.
    pub fn finish(&mut self, log: &Log) {
        let roles = FxHashMap::from_iter(
            log.events.iter().filter_map(|event| Some((event.quotes.first()?.place, event.role))),
        );
        for kind in self.kinds.values_mut() {
            kind.tone = match roles.get(&kind.first.0) {
                Some(Role::Fatal | Role::Abort | Role::Ruling) => Tone::Fatal,
                Some(Role::Error | Role::Report) => Tone::Error,
                Some(Role::Warning | Role::Victim | Role::Teardown) => Tone::Warning,
                Some(Role::Harmless | Role::Ignore) => Tone::Plain,
                _ => kind.tone,
            };
            // A complaint about a version is more than that version.
            let complains = |name: &Name| name.0 == Some(Section::System) && kind.tone > Tone::Plain;
            kind.setting.take_if(|name| !self.settings.is_setting(name) || complains(name));
        }
        (self.fingerprint, self.parameters) = self.settings.settle();
        self.sources = log.sources.iter().map(|source| source.name.clone()).collect();
    }

    /// The variables, modules and versions that the log prints.
    pub fn into_fingerprint(self) -> Fingerprint {
        self.fingerprint
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fingerprint.section(Section::Variable)
    }

    /// The first line of each kind.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.kinds.values().map(|kind| &*kind.first.1)
    }

    /// Passes all that may be shown through `hide`, which gets a setting's name with its value.
    pub fn hide(&mut self, hide: impl Fn(Option<&str>, &str) -> String) {
        let facts = self.fingerprint.facts.iter_mut().map(|(key, value)| (&key.name, value));
        facts.chain(&mut self.parameters).for_each(|(name, value)| *value = hide(Some(name), value));
        for (name, kind) in &mut self.kinds {
            let hidden = hide(None, &kind.first.1);
            kind.name = (hidden != kind.first.1).then(|| hide(None, name));
            kind.first.1 = hidden;
        }
        self.last.1 = hide(None, &self.last.1);
    }

    /// Whether it prints all variables, so that one which it lacks was not set.
    pub fn has_environment(&self) -> bool {
        ["PATH", "HOME"].iter().all(|name| self.fingerprint.get(Section::Variable, name).is_some())
    }

    pub(crate) fn facts(&self) -> Facts<'_> {
        Facts::new(&self.fingerprint, if self.has_environment() { Origin::Environment } else { Origin::Log })
    }

    /// What may be compared among many runs, without its noise. Outside an environment, a `NAME=VALUE` that
    /// rankle does not know is as likely a result as a setting.
    pub fn factors(&self, job: Option<&str>) -> Vec<(Key, String)> {
        let (mut noise, is_whole) = (Noise::of(&self.fingerprint), self.has_environment());
        job.iter().for_each(|job| noise.add_job(job));
        let steady =
            self.fingerprint.facts.iter().map(|(key, value)| (key.clone(), noise.steady(key, value)));
        let several = self.settings.changed_variables().filter(|_| is_whole);
        let several = several.map(|name| (Key::new(Section::Variable, name), SEVERAL.to_owned()));
        let is_setting = |key: &Key| is_whole || key.section != Section::Variable || topic(key).is_some();
        steady.chain(several).filter(|(key, _)| !key.is_noise() && is_setting(key)).collect()
    }

    /// `None` if that is unknown.
    fn count(&self, kind: &str) -> Option<u64> {
        let (word, bit) = slot(kind);
        let is_dropped = self.dropped.get(word).is_some_and(|word| word & bit != 0);
        self.kinds.get(kind).map(|kind| kind.count).or((!is_dropped).then_some(0))
    }

    fn sight(&self, (place, text): &(Place, String)) -> Sight {
        let source = self.sources.get(place.source as usize).cloned().unwrap_or_default();
        let file = if self.sources.len() > 1 { format!("{source}:") } else { "line ".to_owned() };
        Sight { at: format!("{file}{}", place.line), line: place.line, source, text: text.clone() }
    }

    /// In their order, those that are not compared as settings. A parameter is one only if both print it.
    fn beside(&self, other: &Digest) -> Vec<(&String, &Kind)> {
        let is_setting = |name: &Name| name.0.is_some() || other.parameters.contains_key(&name.1);
        let lines = self.kinds.iter().filter(|(_, kind)| !kind.setting.as_ref().is_some_and(is_setting));
        let mut kinds = Vec::from_iter(lines);
        kinds.sort_by_key(|(_, kind)| kind.after);
        kinds
    }

    /// The line of its own that ends the longest stretch without one, up to its first error; or its end.
    fn parting(&self, other: &Digest) -> Parting {
        let (mut from, mut best) = (0, (0, None));
        for (_, kind) in self.beside(other).into_iter().filter(|(name, _)| other.count(name) == Some(0)) {
            if best.1.is_none() || kind.after - from > best.0 {
                best = (kind.after - from, Some(&kind.first));
            }
            from = if kind.tone >= Tone::Error { self.lines } else { kind.after + 1 };
            if from == self.lines {
                break;
            }
        }
        let first = best.1.filter(|_| best.0 >= self.lines - from);
        Parting { line: self.sight(first.unwrap_or(&self.last)), ends: first.is_none() }
    }
}

fn kinds(logs: [&Digest; 2], at: usize) -> impl Iterator<Item = Difference> {
    let (log, other) = (logs[at], logs[1 - at]);
    log.beside(other).into_iter().filter_map(move |(name, kind)| {
        let rival = other.count(name)?;
        let times = kind.count as f64 / rival as f64;
        // A longer or larger run has more of every routine line.
        let scale = if kind.tone == Tone::Plain {
            (log.lines - kind.count + 1) as f64 / (other.lines - rival + 1) as f64
        } else {
            1.0
        };
        if rival > 0 && (times < FACTOR * scale.max(1.0) || kind.count < rival + MORE) {
            return None;
        }
        let first = log.sight(&kind.first);
        let how_often = match (kind.count, rival) {
            (1, 0) => format!("only in {}", SIDES[at]),
            (count, 0) => format!("only in {}, {} times", SIDES[at], grouped(count)),
            (count, _) => {
                format!("{} times in {}, {} in {}", grouped(count), SIDES[at], grouped(rival), SIDES[1 - at])
            }
        };
        let found = logs.map(|log| log.kinds.get(name));
        Some(Difference {
            section: "line",
            name: kind.name.as_ref().unwrap_or(name).clone(),
            values: found.map(|kind| kind.map(|kind| kind.first.1.clone())),
            amounts: found.map(|kind| Some(kind.map_or(0.0, |kind| kind.count as f64))),
            weight: [24, 45, 90, 97][kind.tone as usize] - u8::from(rival > 0),
            why: format!("{how_often}, at {}", first.at),
            gist: vec![first.text],
            ..Difference::default()
        })
    })
}

pub fn compare(logs: [&Digest; 2], comparison: &mut Comparison) {
    let printed = logs[0].parameters.iter().filter_map(|(name, a)| {
        let values = [a, logs[1].parameters.get(name).filter(|&b| b != a)?].map(|value| Some(value.clone()));
        Some(Difference {
            section: "printed",
            name: name.clone(),
            values,
            weight: 47,
            ..Difference::default()
        })
    });
    comparison.differences.extend(printed);
    // A line that comes again and again is the job's progress.
    let pairs =
        logs[0].beside(logs[1]).into_iter().filter_map(|(name, a)| Some([a, logs[1].kinds.get(name)?]));
    let unlike = Vec::from_iter(pairs.filter(|[a, b]| a.first.1 != b.first.1));
    for pair in unlike.iter().filter(|pair| pair.iter().all(|kind| kind.count == 1)) {
        comparison.differences.extend(counts::differences(pair.map(|kind| &*kind.first.1)));
    }
    // What takes several values in one log is not missing from it.
    let varying = BTreeSet::from_iter(logs.iter().flat_map(|log| log.settings.varying()));
    comparison.differences.retain(|known| !known.values.contains(&None) || !varying.contains(&known.name));
    let before = comparison.differences.len();
    comparison.differences.extend(kinds(logs, 0).chain(kinds(logs, 1)));
    let parting = [0, 1].map(|at| logs[at].parting(logs[1 - at]));
    if comparison.differences.len() > before
        && parting.iter().any(|parting| !parting.ends)
        && logs.iter().all(|log| log.lines > 0)
    {
        comparison.parting = Some(parting);
    }
    if comparison.differences.is_empty() && (!unlike.is_empty() || logs[0].last.1 != logs[1].last.1) {
        comparison
            .notes
            .push("lines that differ only in their numbers, such as results, count as alike".to_owned());
    }
    let empty = logs.iter().zip(SIDES).filter(|(log, _)| log.lines == 0);
    comparison.notes.extend(empty.map(|(_, side)| format!("{side} is empty")));
    for (_, side) in logs.iter().zip(SIDES).filter(|(log, _)| !log.dropped.is_empty()) {
        let most = grouped(KINDS as u64);
        comparison.notes.push(format!(
            "{side} has more than {most} kinds of line; of the later ones, only errors are shown"
        ));
    }
}
