//! The entries of a record. They are also all that a run's nodes say to each other.

use rankle_model::fingerprint::{Fact, Portrait};
use rankle_model::{Batch, Case, Course, Cutoff, RankSet, Scene, Seconds, Silence, Snapshot, Usage};
use serde::{Deserialize, Serialize};

/// One launch within a run. A script that calls `mpirun` twice has two.
pub type Step = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The coordinator's first entry.
    Start {
        program: String,
        host: String,
        at: Seconds,
        rankle: String,
        attached: bool,
        #[serde(default)]
        batch: Option<Batch>,
    },
    /// Facts of the run as a whole: its launch line, its tags, and what git says.
    Launch(Vec<Fact>),
    /// A node's later one replaces it. A joined record has one for all nodes.
    Portrait(Portrait),
    Pulse(Pulse),
    /// A node's count of output lines that matched `--progress`, and the latest line of all.
    Output {
        matches: u64,
        last_line: Option<String>,
        ago: Seconds,
    },
    /// Some of a node's output can no longer be scanned for `--progress`.
    Blind,
    /// A node's ranks of a step as they were when the last of them exited.
    Departed {
        step: Step,
        snapshot: Snapshot,
    },
    Order(Order),
    Snapshot(Snapshot),
    /// The coordinator drew a conclusion from two rounds of snapshots.
    Examined(Case),
    /// What was examined in `round` came to an end by itself.
    Resumed {
        round: u32,
        after: Seconds,
    },
    /// A node that did not answer in `round` was only late, so the conclusion does not hold.
    Withdrawn {
        round: u32,
    },
    /// All the nodes that are silent now.
    Silent(Vec<Silence>),
    /// A later one replaces it.
    Cutoff(Cutoff),
    Scene(Scene),
    Usage(Usage),
    /// Source lines for frames that nodes have left unread.
    Lines(Vec<rankle_model::Lookup>),
    Note(String),
    /// An agent's last entry.
    Goodbye,
    /// The coordinator's last entry. The code is unknown when the launcher started rankle.
    End {
        exit_code: Option<i32>,
        /// The nodes that had ranks.
        #[serde(default)]
        hosts: Vec<String>,
        #[serde(default)]
        at: Option<Seconds>,
    },
}

/// How one node's ranks of one step are getting on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulse {
    pub host: String,
    pub step: Step,
    pub at: Seconds,
    /// The ranks that are alive.
    pub ranks: RankSet,
    /// How many ranks the step has on all nodes.
    pub size: u32,
    /// MPI operations completed so far.
    pub operations: u64,
    /// How long there has been no progress.
    pub quiet: Seconds,
    /// The longest such time that ended, once the ranks have a rhythm.
    pub longest_gap: Option<Seconds>,
    /// Some of the ranks here wait for each other in a way that nothing can end.
    pub knot: bool,
    /// Every rank here has been in one blocking MPI call for some seconds.
    pub all_blocked: bool,
    /// Every rank here is stopped, as when the job is suspended.
    pub suspended: bool,
    pub crawling: bool,
    /// Some rank here has called `MPI_Finalize`.
    pub finishing: bool,
    /// Some rank here runs PyTorch.
    pub torch: bool,
    /// The longest that such a rank's main thread has neither gone to sleep nor woken.
    pub parked: Seconds,
    /// The time since I/O by a main thread, by one that computes, and in bulk.
    pub since_signs: [Seconds; 3],
    /// Only the node of rank 0 tells it. It is whole each time, since only the last pulse outlives a run.
    #[serde(skip_serializing_if = "Course::is_empty")]
    pub course: Course,
}

impl Pulse {
    /// Whether it is a launch's last, with its whole course. No later pulse replaces it.
    pub fn ends_course(&self) -> bool {
        self.ranks.is_empty() && !self.course.is_empty()
    }
}

/// What the coordinator asks of the agents.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Snapshot {
        step: Step,
        round: u32,
        stacks: bool,
    },
    /// Send the ranks a signal, because the user asked for a hung job to be ended.
    Signal {
        step: Step,
        signal: i32,
    },
}
