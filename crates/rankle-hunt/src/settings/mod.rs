//! Which settings a job needs in order to pass.

use crate::{Hunt, Outcome, Rate};

/// The most settings that one hunt takes.
pub const MOST: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// No trial has failed.
    #[default]
    NeverFailed,
    /// It fails whatever is set.
    NothingHelps,
    /// Some settings decide whether it can fail.
    Depends,
}

/// Settings are known by their place in the list that the hunt was given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub shape: Shape,
    /// It is in every sufficient set.
    pub necessary: Vec<usize>,
    pub harmful: Vec<usize>,
    pub irrelevant: Vec<usize>,
    pub undecided: Vec<usize>,
    /// The minimal sets with which it passes. An empty one says that it passes with no setting.
    pub sufficient: Vec<Vec<usize>>,
    /// The probability that all of this is right.
    pub confidence: f64,
    /// Whether that is what was asked for.
    pub decided: bool,
    /// If no trial has failed, `high` is the highest rate that this leaves plausible.
    pub rate: Rate,
    /// Where the trials do not fit any answer well, in words for the user.
    pub doubts: Vec<String>,
}

pub struct Settings;

impl Settings {
    /// Each setting comes as the number of its name. Those of one name are alternatives.
    pub fn new(_names: &[usize], _confidence: f64) -> Settings {
        Settings
    }
}

impl Hunt for Settings {
    /// The settings that are made, ascending.
    type Point = Vec<usize>;
    type Answer = Answer;

    fn observe(&mut self, _: &Vec<usize>, _: Outcome, _: f64) {}
    fn next(&mut self, _: &[Vec<usize>]) -> Option<Vec<usize>> {
        None
    }
    fn answer(&self) -> Answer {
        Answer::default()
    }
    fn trials_left(&self) -> usize {
        0
    }
}
