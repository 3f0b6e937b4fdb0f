//! Where a failure begins among sizes or versions. Each is known by its place in their list.

mod choose;
mod conclude;
mod model;
mod places;
mod segments;
#[cfg(test)]
mod tests;

use crate::{Hunt, Outcome, Rate};
use conclude::Conclusion;
use model::Prior;
use places::Places;
use segments::Posterior;
use std::ops::RangeInclusive;

/// The most sizes that one hunt takes. The number of versions does not affect its speed.
pub const MOST_SIZES: usize = 256;

/// A place at which the outcome changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Boundary {
    /// The likeliest first place with the new outcome, and the probability of that.
    pub at: usize,
    pub confidence: f64,
    /// Where it lies with the confidence that was asked for. Places that were set aside widen it.
    pub within: RangeInclusive<usize>,
    /// Signatures; `None` is passing.
    pub before: Option<usize>,
    pub after: Option<usize>,
}

/// What was seen at one place.
#[derive(Clone, Debug, PartialEq)]
pub struct Tried {
    pub at: usize,
    pub passed: usize,
    pub failed: usize,
    pub set_aside: usize,
    pub rate: Rate,
}

/// Passes at a place that the failures at an earlier one make very unlikely.
#[derive(Clone, Debug, PartialEq)]
pub struct Contradiction {
    pub fails_at: usize,
    pub passes_at: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// The likeliest; `None` while no trial has failed.
    pub first_failing: Option<usize>,
    /// The probability of that.
    pub confidence: f64,
    /// Whether that, and each boundary's, is what was asked for.
    pub decided: bool,
    /// In order. The first is that of `first_failing`.
    pub boundaries: Vec<Boundary>,
    pub tried: Vec<Tried>,
    /// If no trial has failed, `high` is the highest rate that this leaves plausible.
    pub rate: Rate,
    pub contradiction: Option<Contradiction>,
}

pub struct Ordered {
    places: Places,
    /// `None` among versions.
    sizes: Option<Vec<u64>>,
    prior: Prior,
    confidence: f64,
}

impl Ordered {
    /// The sizes ascend, and a trial costs its size times its time.
    pub fn sizes(sizes: &[u64], confidence: f64) -> Ordered {
        let (places, prior) = (Places::new(sizes.len()), Prior::sizes(sizes.len()));
        Ordered { places, sizes: Some(sizes.to_vec()), prior, confidence }
    }

    /// The oldest comes first. It may turn out to fail too, and the newest to pass.
    pub fn versions(count: usize, confidence: f64) -> Ordered {
        Ordered { places: Places::new(count), sizes: None, prior: Prior::versions(count), confidence }
    }

    /// `None` if the list is empty.
    fn conclude(&self) -> Option<(Posterior, Conclusion)> {
        let posterior = (self.places.count > 0).then(|| Posterior::new(&self.prior, &self.places))?;
        let conclusion = Conclusion::new(self, &posterior);
        Some((posterior, conclusion))
    }
}

impl Hunt for Ordered {
    type Point = usize;
    type Answer = Answer;

    fn observe(&mut self, &at: &usize, outcome: Outcome, seconds: f64) {
        self.places.add(at, outcome, seconds);
    }

    fn next(&mut self, running: &[usize]) -> Option<usize> {
        let (posterior, conclusion) = self.conclude()?;
        match conclusion.step {
            conclude::Step::Stop => None,
            conclude::Step::Check(at) => Some(at),
            conclude::Step::Search => choose::best(self, &posterior, running),
        }
    }

    fn answer(&self) -> Answer {
        let tried = self.places.seen.iter().map(|(&at, seen)| Tried {
            at,
            passed: seen.passed,
            failed: seen.failed(),
            set_aside: seen.set_aside,
            rate: Rate::of(seen.passed, seen.failed()),
        });
        let Some((_, conclusion)) = self.conclude() else { return Answer::default() };
        let (passed, failed) = conclusion.counts;
        Answer { tried: tried.collect(), rate: Rate::of(passed, failed), ..conclusion.answer }
    }

    fn trials_left(&self) -> usize {
        self.conclude().map_or(0, |(posterior, conclusion)| conclusion.trials_left(self, &posterior))
    }
}
