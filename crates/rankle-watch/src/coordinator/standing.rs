//! A hang or a slowdown that has been found, until it ends.

use rankle_model::{Examination, Reason, Seconds};
use std::time::Instant;

/// Output or a rank's exit after a hang may be the job dying. It has gone on if all its ranks
/// are still there after this long.
const SURVIVAL: Seconds = 3.0;

#[derive(Clone, Copy)]
pub struct Counts {
    /// MPI operations completed.
    pub operations: u64,
    /// Ranks alive.
    pub ranks: usize,
}

pub struct Standing {
    pub round: u32,
    /// As they were when it was found.
    pub counts: Counts,
    found: Instant,
    /// How long it had lasted by then.
    age: Seconds,
    proven: bool,
    /// The nodes that did not answer.
    pub silent: Vec<String>,
    /// When the first sign of progress came.
    stirred: Option<Instant>,
}

impl Standing {
    pub fn new(examination: &Examination, proven: bool, counts: Counts) -> Standing {
        let age = match examination.case.reason {
            Reason::Crawl => examination.crawls().map(|crawl| crawl.lasted).fold(0.0, f64::max),
            _ => examination.case.quiet,
        };
        let silent = examination.case.silent.iter().map(|(host, _)| host.clone()).collect();
        Standing {
            round: examination.case.round,
            counts,
            found: Instant::now(),
            age,
            proven,
            silent,
            stirred: None,
        }
    }

    pub fn lasted(&self) -> Seconds {
        self.age + (self.stirred.unwrap_or_else(Instant::now) - self.found).as_secs_f64()
    }

    /// Whether a stall is over, given how long the job has been quiet by now. With `pattern`,
    /// MPI operations are no progress.
    pub fn has_ended(&mut self, quiet: Option<Seconds>, now: Counts, pattern: bool) -> bool {
        // Ranks outside a proven deadlock may well go on working.
        if self.proven {
            return false;
        }
        let moved = now.operations > self.counts.operations && !pattern;
        if moved || now.ranks == 0 || quiet.is_some_and(|quiet| quiet < self.age) {
            self.stirred.get_or_insert_with(Instant::now);
        }
        moved
            || now.ranks == self.counts.ranks
                && self.stirred.is_some_and(|at| at.elapsed().as_secs_f64() >= SURVIVAL)
    }
}
