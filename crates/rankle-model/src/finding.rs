//! What a diagnosis concludes.

use crate::{Frame, RankSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Hang,
    Slowdown,
    GpuOutOfMemory,
    HostOutOfMemory,
    AbsurdAllocation,
    RegistrationExhaustion,
    ResourceLimit,
    HeapCorruption,
    InvalidMemoryAccess,
    ArithmeticError,
    IllegalInstruction,
    Assertion,
    UncaughtException,
    ApplicationAbort,
    MpiUsageError,
    NetworkError,
    GpuError,
    LaunchFailure,
    NodeFailure,
    TimeLimit,
    Killed,
}

impl Kind {
    /// In the order of their declaration.
    pub const NAMES: [(Kind, &str); 21] = [
        (Kind::Hang, "hang"),
        (Kind::Slowdown, "slowdown"),
        (Kind::GpuOutOfMemory, "gpu-out-of-memory"),
        (Kind::HostOutOfMemory, "host-out-of-memory"),
        (Kind::AbsurdAllocation, "absurd-allocation"),
        (Kind::RegistrationExhaustion, "registration-exhaustion"),
        (Kind::ResourceLimit, "resource-limit"),
        (Kind::HeapCorruption, "heap-corruption"),
        (Kind::InvalidMemoryAccess, "invalid-memory-access"),
        (Kind::ArithmeticError, "arithmetic-error"),
        (Kind::IllegalInstruction, "illegal-instruction"),
        (Kind::Assertion, "assertion"),
        (Kind::UncaughtException, "uncaught-exception"),
        (Kind::ApplicationAbort, "application-abort"),
        (Kind::MpiUsageError, "mpi-usage-error"),
        (Kind::NetworkError, "network-error"),
        (Kind::GpuError, "gpu-error"),
        (Kind::LaunchFailure, "launch-failure"),
        (Kind::NodeFailure, "node-failure"),
        (Kind::TimeLimit, "time-limit"),
        (Kind::Killed, "killed"),
    ];

    pub fn name(self) -> &'static str {
        Kind::NAMES[self as usize].1
    }

    pub fn named(name: &str) -> Option<Kind> {
        Kind::NAMES.iter().find(|known| known.1.eq_ignore_ascii_case(name)).map(|known| known.0)
    }

    /// Whether some process has died of it, or should have.
    pub fn is_failure(self) -> bool {
        !matches!(self, Kind::Hang | Kind::Slowdown)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Possible,
    Likely,
    Proven,
}

impl Certainty {
    pub fn name(self) -> &'static str {
        match self {
            Certainty::Possible => "possible",
            Certainty::Likely => "likely",
            Certainty::Proven => "proven",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    /// Where it comes from: a file, or `probe`, `stacks`, `stderr` and the like.
    pub source: String,
    /// Its number in that file, from one.
    pub line: Option<u64>,
    pub text: String,
}

impl Evidence {
    /// Something that is not a line of a file.
    pub fn new(source: &str, text: String) -> Evidence {
        Evidence { source: source.to_owned(), line: None, text }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    pub certainty: Certainty,
    pub summary: String,
    /// Those to blame; empty when none is, or when that is unknown.
    pub ranks: RankSet,
    pub hosts: Vec<String>,
    pub frame: Option<Frame>,
    /// Whose frame that is: `rank 17, host n2, pid 40211`.
    pub process: Option<String>,
    /// The decisive line comes first.
    pub evidence: Vec<Evidence>,
    pub next_steps: Vec<String>,
    /// Why `--on-hang kill` must leave the job alone; `None` when it may end it.
    pub spare: Option<&'static str>,
}

/// Ranks whose main thread has the same stack.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub ranks: RankSet,
    /// Further processes, whose ranks are unknown.
    pub unranked: usize,
    /// Outermost first.
    pub frames: Vec<Frame>,
}

/// Threads that have the same stack and are doing the same thing: one branch of the tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub ranks: RankSet,
    /// Further processes, whose ranks are unknown.
    pub unranked: usize,
    /// Outermost first.
    pub frames: Vec<Frame>,
    pub note: String,
}

/// Ranks that are one node of the wait-for graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Party {
    pub ranks: RankSet,
    /// The parties of which some rank keeps one of these waiting, by their positions.
    pub awaits: Vec<usize>,
    /// Its ranks are in a cycle. Parties can wait for each other without that.
    pub in_cycle: bool,
}

/// A few parties, those to blame first. Empty when nobody is known to wait.
pub type Waits = Vec<Party>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The likeliest root cause first.
    pub findings: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub groups: Vec<Group>,
    pub paths: Vec<Path>,
    /// Idle helper threads, which are not among the `paths`.
    pub folded_threads: usize,
    /// Where ranks are known to have run, in the order of the ranks.
    pub hosts: Vec<(String, RankSet)>,
    pub waits: Waits,
    pub progress: crate::Progress,
    /// When the stacks of a stall were taken.
    pub at: Option<crate::Seconds>,
    /// The launch that has stalled.
    pub step: Option<u32>,
    /// See [`Case::clock`](crate::Case::clock).
    pub clock: (String, crate::Seconds),
    pub batch: Option<crate::Batch>,
    /// The records of the same job's other runs: its requeues, and its array's tasks.
    pub related: Vec<String>,
    /// What to say when there is no finding.
    pub outcome: String,
    /// What kept rankle from seeing all of the job.
    pub notes: Vec<String>,
    pub peaks: crate::Peaks,
    /// Left empty by the diagnosis, for whoever shows the report to fill.
    pub fingerprint: crate::Fingerprint,
}

#[cfg(test)]
mod tests {
    use super::Kind;

    #[test]
    fn each_kind_has_its_own_name() {
        for (kind, name) in Kind::NAMES {
            assert_eq!((kind.name(), Kind::named(name)), (name, Some(kind)));
        }
    }
}
