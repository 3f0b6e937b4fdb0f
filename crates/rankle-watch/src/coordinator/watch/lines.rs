//! The pace of a step that makes no MPI calls, by the lines that match `--progress`.

use rankle_diagnose::pace::{Interval, Pace};
use rankle_model::{Crawl, Seconds};
use std::time::Instant;

const INTERVAL: Seconds = 0.5;

pub struct Lines {
    pace: Pace,
    stall_after: Option<Seconds>,
    /// The start of the interval, and the counts of lines and MPI operations then.
    mark: Option<(Instant, u64, u64)>,
    /// How long the step had run when `pace` began.
    late: Seconds,
    began: Instant,
}

impl Lines {
    pub fn new(stall_after: Option<Seconds>) -> Lines {
        Lines { pace: Pace::new(stall_after), stall_after, mark: None, late: 0.0, began: Instant::now() }
    }

    /// Takes the counts so far.
    pub fn count(&mut self, lines: u64, operations: u64) {
        let now = (Instant::now(), lines, operations);
        let (since, lines_then, operations_then) = *self.mark.get_or_insert(now);
        let seconds = since.elapsed().as_secs_f64();
        if seconds < INTERVAL {
            return;
        }
        self.mark = Some(now);
        if operations != operations_then {
            // The pace of MPI operations also tells which rank is slow, so this one must not come first.
            (self.pace, self.late) = (Pace::new(self.stall_after), self.began.elapsed().as_secs_f64());
        } else {
            self.pace.add(&Interval { seconds, operations: lines - lines_then, ..Interval::default() });
        }
    }

    pub fn crawl(&self) -> Option<Crawl> {
        self.pace.crawl().map(|crawl| Crawl { began_after: self.late + crawl.began_after, ..crawl })
    }

    /// Leaves out the time until the next count, in which the job is suspended.
    pub fn skip(&mut self) {
        self.mark = None;
    }
}
