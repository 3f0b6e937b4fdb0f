//! A step's lines that match `--progress`: whether it has any, and their pace if it makes no MPI calls.

use rankle_diagnose::pace::{Interval, Pace};
use rankle_model::{Crawl, Seconds};
use std::time::{Duration, Instant};

const INTERVAL: Seconds = 0.5;
/// A step's last lines may be heard of this long after another has taken over.
const LATE: Duration = Duration::from_secs(2);

pub struct Lines {
    pace: Pace,
    stall_after: Option<Seconds>,
    /// The start of the interval, and the counts of lines and MPI operations then.
    mark: Option<(Instant, u64, u64)>,
    /// How long the step had run when `pace` began.
    late: Seconds,
    began: Instant,
    /// When the step took over from another, and the count of the lines that are not its own.
    earlier: Option<(Instant, u64)>,
}

impl Lines {
    pub fn new(stall_after: Option<Seconds>) -> Lines {
        let pace = Pace::new(stall_after);
        Lines { pace, stall_after, mark: None, late: 0.0, began: Instant::now(), earlier: None }
    }

    /// The pattern may be meant for another step alone, so the `lines` so far say nothing of this step.
    pub fn take_over(&mut self, lines: u64) {
        self.earlier = Some((Instant::now(), lines));
    }

    pub fn has_any_of(&self, lines: u64) -> bool {
        lines > self.earlier.map_or(0, |(_, earlier)| earlier)
    }

    /// Takes the counts so far.
    pub fn count(&mut self, lines: u64, operations: u64) {
        if let Some((_, earlier)) = self.earlier.as_mut().filter(|(at, _)| at.elapsed() < LATE) {
            *earlier = lines;
        }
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
