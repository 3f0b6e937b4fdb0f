//! What a flaky failure depends on, and which trial would say most about that. There is no I/O, and the
//! same trials always lead to the same choice.
//!
//! This crate is internal to rankle and has no stable interface.

pub mod ordered;
pub mod rate;
pub mod settings;

// The tests share their simulated jobs with the benchmark, which names this crate.
#[cfg(test)]
extern crate self as rankle_hunt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// With its signature's number. They count from zero, in the order in which they first showed.
    Failed(usize),
    /// The build or the launch failed, so it says nothing of the failure.
    SetAside,
}

/// How often a trial that can fail does, with the bounds of a 90% credible interval.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate {
    pub likely: f64,
    pub low: f64,
    pub high: f64,
}

pub trait Hunt {
    /// What one trial tries.
    type Point: Clone + PartialEq;
    type Answer;

    /// `seconds` is how long the trial ran.
    fn observe(&mut self, point: &Self::Point, outcome: Outcome, seconds: f64);

    /// The trial that gives the most information for its cost, beside those that still run. `None` once the
    /// answer has the confidence that was asked for, or no trial can improve it.
    fn next(&mut self, running: &[Self::Point]) -> Option<Self::Point>;

    fn answer(&self) -> Self::Answer;

    /// Roughly how many more trials it will take.
    fn trials_left(&self) -> usize;
}
