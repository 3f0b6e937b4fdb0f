//! What was seen of a job: snapshots of its nodes, and why they were taken.

use crate::{Mpi, Process, Rank, RankSet, Scene, Seconds, Shared, StackTable, State};
use serde::{Deserialize, Serialize};

/// One node's ranks at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub host: String,
    /// The request that it answers.
    pub round: u32,
    /// How long this node had made no progress.
    pub quiet: Seconds,
    /// Its ranks go on with small reads, which have long been their only sign of life.
    pub trickle: bool,
    pub ranks: Vec<RankState>,
    pub table: StackTable,
    pub crawl: Option<Crawl>,
    /// The rows that the user has added, on this node, to the table of known frames.
    pub frame_rows: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It shows no sign of MPI, or has no probe.
    #[default]
    Unknown,
    /// It shows no sign of MPI yet, and is a command of a script that may go on to start it.
    Script,
    /// It has an MPI library, and has not called `MPI_Init`.
    Loaded,
    Initializing,
    Running,
    Finalizing,
    Finalized,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankState {
    pub rank: Rank,
    pub pid: u32,
    /// Its main thread's state, which is known even when no stacks were taken.
    pub state: Option<State>,
    pub phase: Phase,
    pub mpi: Option<Shared<Mpi>>,
    /// Why `mpi` is missing, where that is more than the probe's absence.
    pub unprobed: Option<String>,

    /// For a PyTorch rank, how long its main thread has neither gone to sleep nor woken.
    pub parked: Option<Seconds>,
    /// The rank's own process and then its descendants, if stacks were taken.
    pub processes: Vec<Process>,
}

/// A lasting fall in the rate at which a node's ranks complete MPI operations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Crawl {
    /// How long the ranks had been running when it began.
    pub began_after: Seconds,
    pub lasted: Seconds,
    /// Operations a second.
    pub rate_before: f64,
    pub rate: f64,
    pub loads: Vec<Load>,
}

/// The share of its time that a rank spent outside MPI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub rank: Rank,
    pub before: f64,
    pub now: f64,
}

/// Where a stall threshold comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The job has no rhythm yet.
    Default,
    Learned,
    /// `--stall-after`.
    Explicit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Some ranks seem deadlocked. Nothing short of proof is a finding.
    Deadlock,
    /// No progress for `threshold`. With `pattern`, only output that matches counts as progress.
    Stall {
        threshold: Seconds,
        basis: Basis,
        pattern: bool,
    },
    Crawl,
    /// The time limit is near. Nothing short of proof is a finding.
    Limit,
    /// The user asked, and nothing is known of the job's past.
    #[default]
    Attach,
}

impl Reason {
    /// Whether the user has said what counts as a stall, with `--stall-after` or `--progress`.
    pub fn is_users_measure(self) -> bool {
        matches!(self, Reason::Stall { basis: Basis::Explicit, .. } | Reason::Stall { pattern: true, .. })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastOutput {
    pub text: String,
    pub ago: Seconds,
}

/// Why and how a job was examined: everything but the snapshots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Case {
    pub reason: Reason,
    /// The launch, in a run that may have several.
    pub step: Option<u32>,
    /// The second of its two rounds.
    pub round: u32,
    /// The time between the rounds.
    pub gap: Seconds,
    /// How long there had been no progress.
    pub quiet: Seconds,
    /// How many ranks the job has, as far as that is known.
    pub size: u32,
    /// The nodes that did not answer, with their ranks.
    pub silent: Vec<(String, RankSet)>,
    /// How long each node took to answer the second round.
    pub delays: Vec<(String, Seconds)>,
    pub last_output: Option<LastOutput>,
    /// A crawl in the lines that match `--progress`, which are then its operations.
    pub fewer_lines: Option<Crawl>,
    /// Small I/O went on during `quiet`, and was taken for heartbeats since a rank was parked.
    pub heartbeats: bool,
    /// A main thread did some of that I/O, so it may have been reporting progress.
    pub main_thread_writes: bool,
    /// No line of this step has matched `--progress`, but there are other signs of progress.
    pub unmatched: bool,
    /// The threshold was shortened, to come before PyTorch's watchdog.
    pub watchdog: bool,
    pub slurm_job: Option<String>,
    /// Which launch this is, where several were examined at once.
    pub label: Option<String>,
    /// When the job was examined.
    pub at: Option<Seconds>,
    /// By the clock of this host, which is this far [ahead](crate::Clock::ahead).
    pub clock: (String, Seconds),
    /// The user's rows of the table of known frames, with which it was diagnosed.
    pub frame_rows: String,
}

/// Two rounds of snapshots of one job. Only the second has stacks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Examination {
    pub case: Case,
    pub first: Vec<Snapshot>,
    pub second: Vec<Snapshot>,
    /// The job went on after all, and had been stalled or slow for this long.
    pub ended_after: Option<Seconds>,
}

impl Examination {
    pub fn crawls(&self) -> impl Iterator<Item = &Crawl> {
        self.second.iter().filter_map(|node| node.crawl.as_ref()).chain(&self.case.fewer_lines)
    }
}

/// All that is known of one run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub program: String,
    /// Oldest first.
    pub examinations: Vec<Examination>,
    pub scenes: Vec<Scene>,
    /// Each node's are in the order of time. Of a record, only a node that had a peak is sure to have
    /// the gauges that it wrote in routine and at its end.
    pub usage: Vec<crate::Usage>,
    /// What kept rankle from seeing all of the job.
    pub notes: Vec<String>,
    /// The exit code of `rankle run`.
    pub exit_code: Option<i32>,
    /// The job was looked at once, by `rankle attach`.
    pub attached: bool,
    /// `rankle run` has seen the job end.
    pub ended: bool,
    pub batch: Option<crate::Batch>,
    /// The nodes that had ranks.
    pub hosts: Vec<String>,
    pub cutoff: Option<crate::Cutoff>,
    /// Those that were not heard of again.
    pub silences: Vec<crate::Silence>,
    pub fingerprint: crate::Fingerprint,
    /// The launch that it was made of, which also says where each rank ran.
    pub portrait: crate::fingerprint::Portrait,
    /// Of that launch, or else of the last.
    pub progress: crate::Progress,
    /// When `rankle run` started, and when it saw the job end, in seconds since 1970.
    pub began: Option<Seconds>,
    pub finished: Option<Seconds>,
}
