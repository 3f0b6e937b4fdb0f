//! A scheduler's job.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheduler {
    #[default]
    Slurm,
    Pbs,
    Flux,
}

impl Scheduler {
    pub fn name(self) -> &'static str {
        match self {
            Scheduler::Slurm => "Slurm",
            Scheduler::Pbs => "PBS",
            Scheduler::Flux => "Flux",
        }
    }
}

/// The allocation that a run was in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    pub scheduler: Scheduler,
    /// As the scheduler's commands take it.
    pub id: String,
    /// The array's id, and this task's index.
    pub array: Option<(String, u32)>,
    /// How often it has been requeued.
    pub restarts: u32,
    /// Zero when that is unknown.
    pub nodes: u32,
}

impl Batch {
    /// `Slurm job 41_3, restart 1`.
    pub fn name(&self) -> String {
        let id = match &self.array {
            Some((array, task)) if self.scheduler == Scheduler::Slurm => format!("{array}_{task}"),
            _ => self.id.clone(),
        };
        let restart = if self.restarts > 0 { format!(", restart {}", self.restarts) } else { String::new() };
        format!("{} job {id}{restart}", self.scheduler.name())
    }

    /// Whether the number in a log's name, such as `41` or `41_3`, may be this job's.
    pub fn is_called(&self, number: &str) -> bool {
        let first = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next().map(str::to_owned);
        std::iter::once(&self.id)
            .chain(self.array.iter().map(|array| &array.0))
            .any(|id| first(id) == first(number))
    }

    /// `slurm41`: a word for file names, which an array's tasks and a job's requeues share.
    pub fn family(&self) -> String {
        let id = self.array.as_ref().map_or(&self.id, |array| &array.0);
        let plain = id.chars().take_while(|&c| c != '.').filter(char::is_ascii_alphanumeric).take(24);
        self.scheduler.name().to_ascii_lowercase().chars().chain(plain).collect()
    }
}
