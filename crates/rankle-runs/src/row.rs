//! One run, without its factors.

use crate::{Outcome, Signature, failure, log_outcome, outcome, time_to_failure};
use rankle_model::fingerprint::Section;
use rankle_model::log::{Log, Time, TimeForm};
use rankle_model::{Batch, Report, Run, Scheduler, Seconds};
use serde::{Deserialize, Serialize};

/// From the one that knows the most of a run to the one that knows the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Record,
    Log,
    Sheet,
    /// A table that rankle wrote, which names each run as the table of runs does.
    Export,
}

impl Source {
    pub fn word(self) -> &'static str {
        match self {
            Source::Record => "record",
            Source::Log => "log",
            Source::Sheet | Source::Export => "sheet",
        }
    }
}

/// Imports are stored so: a field may be added, but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    pub name: String,
    /// What `explain` can be given.
    pub path: Option<String>,
    pub source: Source,
    pub at: Option<Seconds>,
    /// `41`, or `41_3` for a task of an array.
    pub job: Option<String>,
    pub restart: u32,
    pub outcome: Outcome,
    /// The time to failure, or else the length.
    pub seconds: Option<Seconds>,
    pub note: String,
}

fn job(batch: &Batch) -> String {
    match (&batch.array, batch.scheduler) {
        (Some((array, task)), Scheduler::Slurm) => format!("{array}_{task}"),
        // The rest is the server's name.
        (_, Scheduler::Pbs) => batch.id.split('.').next().unwrap_or_default().to_owned(),
        _ => batch.id.clone(),
    }
}

/// Nothing but their offsets tells two functions of a stripped binary apart.
pub fn located(mut outcome: Outcome, report: &Report) -> Outcome {
    if let (Outcome::Failed(signature), Some(offset)) =
        (&mut outcome, failure(report).and_then(Signature::offset))
    {
        signature.text += &format!(" (at +{offset:#x})");
    }
    outcome
}

/// `9f3c2a` for `20260301-142205-9f3c2a-slurm41`. Two runs may have the same, though seldom.
pub fn short_name(name: &str) -> Option<&str> {
    let mut parts = name.split('-');
    let mut next = |length| {
        parts.next().filter(|part| part.len() == length && part.bytes().all(|c| c.is_ascii_hexdigit()))
    };
    next(8).and(next(6)).and(next(6))
}

impl Row {
    /// Takes in another row of the same run. Whoever watched a job and cancelled it knows more than its log.
    pub(crate) fn add(&mut self, other: Row) {
        let is_open = matches!(self.outcome, Outcome::Unfinished | Outcome::Stopped);
        if is_open && other.outcome != Outcome::Unfinished {
            self.outcome = other.outcome;
        }
        (self.at, self.seconds) = (self.at.or(other.at), self.seconds.or(other.seconds));
        if self.note.is_empty() {
            self.note = other.note;
        }
    }

    /// It has no name yet.
    pub fn of_run(run: &Run, report: &Report) -> Row {
        let outcome = located(outcome(run, report), report);
        Row {
            at: run.began,
            job: run.batch.as_ref().map(job),
            restart: run.batch.as_ref().map_or(0, |batch| batch.restarts),
            seconds: time_to_failure(run, &outcome),
            outcome,
            note: run.fingerprint.get(Section::Launch, "note").unwrap_or_default().to_owned(),
            ..Row::default()
        }
    }

    /// It has no name yet, and a time only if the log's last lines or messages have dates.
    pub fn of_log(log: &Log, report: &Report) -> Row {
        let remarks = log.sources.iter().flat_map(|source| &source.tail).map(|remark| remark.time);
        let times = log.events.iter().map(|event| event.time).chain(remarks).flatten();
        let is_dated = |time: &Time| matches!(time.form, TimeForm::Universal | TimeForm::Local);
        Row {
            source: Source::Log,
            at: times.filter(is_dated).map(|time| time.seconds.floor()).reduce(f64::max),
            outcome: located(log_outcome(log, report), report),
            ..Row::default()
        }
    }
}
