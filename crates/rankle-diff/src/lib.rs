//! What differs between two runs, without I/O.
//!
//! `facts` compares fingerprints, `usage` what the runs have used, `lines` their logs, and `stacks` two
//! snapshots. `noise` knows what only tells one job from another, and `suspicion` orders the rest.
//!
//! This crate is internal to rankle and has no stable interface.

mod binaries;
mod facts;
mod lines;
mod lists;
mod noise;
mod stacks;
mod suspicion;
#[cfg(test)]
mod tests;
mod usage;

pub use facts::{Change, changes};
pub use lines::{Digest, Parting, Sight};
pub use noise::Noise;
pub use stacks::{Crowd, Motion, Stacks};
pub use suspicion::{Suspicion, is_software, suspicion};

use facts::{Facts, Origin};
use rankle_diagnose::positions::Position;
use rankle_model::{Finding, Report, Run};

/// Of two things, the first is always A's.
pub const SIDES: [&str; 2] = ["A", "B"];

/// All that is known of one of the two.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub report: &'a Report,
    pub record: Option<&'a Run>,
    pub log: Option<&'a Digest>,
    pub positions: &'a [Position],
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Difference {
    /// A fingerprint's section, or `printed`, `peak`, `growth`, `site`, `errors`, `line` or `stack`.
    pub section: &'static str,
    pub name: String,
    /// `None` is a side that lacks it.
    pub values: [Option<String>; 2],
    /// The same as numbers, for what is measured or counted.
    pub amounts: [Option<f64>; 2],
    /// As [`Suspicion::weight`].
    pub weight: u8,
    pub why: String,
    /// What says more than the values do, such as the entries that a list has gained.
    pub gist: Vec<String>,
    pub details: Vec<String>,
    /// What it has in common with others, to follow their count: `libraries have moved from /a to /b`.
    pub family: Option<String>,
}

#[derive(Debug, Default)]
pub struct Comparison {
    /// Most suspicious first.
    pub differences: Vec<Difference>,
    /// Job ids and the like.
    pub noise: Vec<Difference>,
    pub stacks: Option<Stacks>,
    pub parting: Option<[Parting; 2]>,
    /// What both sides have: `settings`, `resources`, `lines`, `stacks`.
    pub compared: Vec<&'static str>,
    /// What could not be compared.
    pub notes: Vec<String>,
}

impl Comparison {
    /// Returns both where both are known, and says so where one is.
    fn both<T>(&mut self, what: &'static str, known: [Option<T>; 2]) -> Option<[T; 2]> {
        match known {
            [Some(a), Some(b)] => {
                self.compared.push(what);
                return Some([a, b]);
            }
            [None, None] => {}
            [a, _] => {
                let side = SIDES[usize::from(a.is_none())];
                self.notes.push(format!("only {side} has {what}, so they are not compared"));
            }
        }
        None
    }
}

impl<'a> Side<'a> {
    fn facts(self) -> Option<Facts<'a>> {
        let Some(run) = self.record.filter(|run| !run.fingerprint.facts.is_empty()) else {
            return self.log.map(Digest::facts);
        };
        let mut facts = Facts::new(&run.fingerprint, Origin::Record);
        facts.noise.add_hosts(run.hosts.iter().map(String::as_str));
        run.batch.iter().for_each(|batch| facts.noise.add_job(&batch.id));
        Some(facts)
    }
}

pub fn compare(sides: [Side; 2]) -> Comparison {
    let mut comparison = Comparison::default();
    let failures: [Option<&Finding>; 2] = sides.map(|side| side.report.findings.first());
    let mut facts = sides.map(Side::facts);
    // Against a log that prints settings, one that prints none differs.
    if facts.iter().any(Option::is_none) || facts.iter().flatten().all(Facts::is_empty) {
        facts = facts.map(|facts| facts.filter(|facts| !facts.is_empty()));
    }
    if let Some(facts) = comparison.both("settings", facts) {
        facts::compare(&facts, failures, &mut comparison);
    }
    if let Some(used) = comparison.both("resources", sides.map(usage::Used::of)) {
        comparison.differences.extend(usage::compare(&used, failures));
    }
    if let Some(logs) = comparison.both("lines", sides.map(|side| side.log)) {
        lines::compare(logs, &mut comparison);
    }
    let positions = sides.map(|side| Some(side.positions).filter(|positions| !positions.is_empty()));
    if let Some(positions) = comparison.both("stacks", positions) {
        let starts = sides.map(|side| side.record.filter(|run| !run.attached)?.began);
        stacks::compare(positions, matches!(starts, [Some(a), Some(b)] if a != b), &mut comparison);
    }
    comparison.differences.sort_by_key(|difference| std::cmp::Reverse(difference.weight));
    comparison
}
