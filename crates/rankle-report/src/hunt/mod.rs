//! What `rankle hunt` prints.

mod forecast;
mod json;
mod ordered;
mod settings;
mod text;

pub use forecast::{Basis, Forecast, forecast_json, forecast_text};
pub use json::{json, list_json};
pub use text::{list_text, text};

use rankle_model::Seconds;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Why a hunt has stopped. Its journal has these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    /// It has its answer, or no trial can improve that.
    Finished,
    MaxTrials,
    Budget,
    Interrupted,
    /// Its trials do not run.
    Stuck,
}

pub enum Answer {
    Settings(rankle_hunt::settings::Answer),
    Ordered(rankle_hunt::ordered::Answer),
}

impl Answer {
    pub fn confidence(&self) -> f64 {
        match self {
            Answer::Settings(answer) => answer.confidence,
            Answer::Ordered(answer) => answer.confidence,
        }
    }

    pub fn is_decided(&self) -> bool {
        match self {
            Answer::Settings(answer) => answer.decided,
            Answer::Ordered(answer) => answer.decided,
        }
    }

    fn rate(&self) -> rankle_hunt::Rate {
        match self {
            Answer::Settings(answer) => answer.rate,
            Answer::Ordered(answer) => answer.rate,
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Outcome {
    /// It is being built, waits or runs.
    Open,
    Passed,
    Failed(String),
    SetAside(String),
    Lost(String),
}

pub struct Trial {
    pub number: usize,
    /// Places among the labels.
    pub point: Vec<usize>,
    pub outcome: Outcome,
    pub seconds: Option<Seconds>,
    pub nodes: u32,
    /// Quoted for a shell, as is the folder.
    pub record: Option<String>,
    pub folder: String,
}

pub struct Account {
    pub name: String,
    /// `setting`, `size`, `version` or `commit`.
    pub noun: &'static str,
    pub labels: Vec<String>,
    pub command: String,
    /// The subject of each commit at a boundary, and whether it is a merge.
    pub commits: BTreeMap<usize, (String, bool)>,
    pub answer: Answer,
    /// The confidence that was asked for.
    pub asked: f64,
    /// `None` if it runs, or was killed.
    pub stop: Option<Stop>,
    pub is_running: bool,
    /// They are not stored, so only its own command resumes it.
    pub has_secrets: bool,
    pub signatures: Vec<String>,
    pub trials: Vec<Trial>,
    /// The differences between two runs that no trial can make.
    pub untried: Vec<String>,
    /// The variables that some rank did not have as its trial set them.
    pub undelivered: Vec<String>,
    /// Reasons to think that the trials were not what they were meant to be.
    pub doubts: Vec<String>,
}

impl Account {
    fn count(&self, is_wanted: impl Fn(&Outcome) -> bool) -> usize {
        self.trials.iter().filter(|trial| is_wanted(&trial.outcome)).count()
    }

    /// Without the trials that are open or were lost.
    fn done(&self) -> usize {
        self.count(|outcome| !matches!(outcome, Outcome::Open | Outcome::Lost(_)))
    }

    fn node_hours(&self) -> f64 {
        self.trials
            .iter()
            .fold(0.0, |sum, trial| sum + trial.seconds.unwrap_or(0.0) * trial.nodes as f64 / 3600.0)
    }

    /// As people write it.
    fn label(&self, at: usize) -> String {
        if self.noun == "commit" { format!("{:.10}", self.labels[at]) } else { self.labels[at].clone() }
    }

    fn state(&self) -> &'static str {
        match self.stop {
            _ if self.is_running => "running",
            None => "killed",
            Some(Stop::Finished) => "finished",
            Some(Stop::MaxTrials) => "max-trials",
            Some(Stop::Budget) => "budget",
            Some(Stop::Interrupted) => "interrupted",
            Some(Stop::Stuck) => "stuck",
        }
    }
}

/// A confidence is never rounded up.
pub fn percent(confidence: f64) -> String {
    let tenths = (1000.0 * confidence + 1e-9).floor().min(999.0);
    if tenths > 990.0 { format!("{:.1}%", tenths / 10.0) } else { format!("{}%", (tenths / 10.0).floor()) }
}

/// `0.0042`, `3.1` or `1,250`.
fn amount(value: f64) -> String {
    match value {
        10.0.. => rankle_model::grouped(value.round() as u64),
        ..=0.0 => "0".to_owned(),
        _ => format!("{value:.*}", (1.0 - value.log10().floor()) as usize),
    }
}
