//! Where a failure begins among sizes or versions. Each is known by its place in their list.

use crate::{Hunt, Outcome, Rate};
use std::ops::RangeInclusive;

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

pub struct Ordered;

impl Ordered {
    /// The sizes ascend, and a trial costs its size times its time.
    pub fn sizes(_sizes: &[u64], _confidence: f64) -> Ordered {
        Ordered
    }

    /// The oldest comes first. It may turn out to fail too, and the newest to pass.
    pub fn versions(_count: usize, _confidence: f64) -> Ordered {
        Ordered
    }
}

impl Hunt for Ordered {
    type Point = usize;
    type Answer = Answer;

    fn observe(&mut self, _: &usize, _: Outcome, _: f64) {}
    fn next(&mut self, _: &[usize]) -> Option<usize> {
        None
    }
    fn answer(&self) -> Answer {
        Answer::default()
    }
    fn trials_left(&self) -> usize {
        0
    }
}
