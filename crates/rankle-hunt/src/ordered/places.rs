//! What the trials showed at each place, and which places are still worth trying.

use crate::Outcome;
use std::collections::BTreeMap;
use std::ops::RangeBounds;

/// After so many places in a row were set aside, those between them are given up untried.
const BROKEN_STRETCH: usize = 8;
/// A gap between tried places is offered in so many parts. The best trial in it is hardly better.
const PARTS: usize = 8;

#[derive(Clone, Default)]
pub struct Seen {
    pub passed: usize,
    /// How often each signature showed.
    pub signatures: BTreeMap<usize, usize>,
    pub set_aside: usize,
    /// How many of the latest trials were set aside.
    streak: usize,
    pub seconds_passing: f64,
    pub seconds_failing: f64,
}

impl Seen {
    pub fn failed(&self) -> usize {
        self.signatures.values().sum()
    }

    /// The trials that were not set aside.
    pub fn ran(&self) -> usize {
        self.passed + self.failed()
    }
}

/// A place that can be tried, with the probability that the trial will not be set aside.
#[derive(Clone, Copy)]
pub struct Open {
    pub at: usize,
    pub usable: f64,
}

#[derive(Clone)]
pub struct Places {
    pub count: usize,
    pub seen: BTreeMap<usize, Seen>,
}

impl Places {
    pub fn new(count: usize) -> Places {
        Places { count, seen: BTreeMap::new() }
    }

    pub fn add(&mut self, at: usize, outcome: Outcome, seconds: f64) {
        assert!(at < self.count, "place {at} is not among {}", self.count);
        let seen = self.seen.entry(at).or_default();
        seen.streak = if outcome == Outcome::SetAside { seen.streak + 1 } else { 0 };
        match outcome {
            Outcome::Passed => {
                seen.passed += 1;
                seen.seconds_passing += seconds.max(0.0);
            }
            Outcome::Failed(signature) => {
                *seen.signatures.entry(signature).or_default() += 1;
                seen.seconds_failing += seconds.max(0.0);
            }
            Outcome::SetAside => seen.set_aside += 1,
        }
    }

    /// The trials at these places, as if at one.
    pub fn total(&self, range: impl RangeBounds<usize>) -> Seen {
        let mut total = Seen::default();
        for (_, seen) in self.seen.range(range) {
            total.passed += seen.passed;
            total.seconds_passing += seen.seconds_passing;
            total.seconds_failing += seen.seconds_failing;
            for (&signature, count) in &seen.signatures {
                *total.signatures.entry(signature).or_default() += count;
            }
        }
        total
    }

    /// A choice of the places that can be tried, ascending. It has both ends of each stretch of them.
    pub fn open(&self, running: &[usize]) -> Vec<Open> {
        let mut cuts = Vec::from_iter(self.seen.keys().chain(running).copied().chain([0, self.count - 1]));
        cuts.sort_unstable();
        let mut offered = cuts.clone();
        for pair in cuts.windows(2).filter(|pair| pair[1] - pair[0] > 1) {
            let (first, width) = (pair[0] + 1, pair[1] - pair[0] - 2);
            offered.extend((0..=PARTS).map(|part| first + width * part / PARTS));
        }
        offered.sort_unstable();
        offered.dedup();

        // With each tried place, the length of the row of broken ones that it is in.
        let mut rows = Vec::from_iter(self.seen.iter().map(|(&at, seen)| (at, usize::from(seen.ran() == 0))));
        for row in rows.chunk_by_mut(|a, b| a.1 == b.1) {
            let length = row.len();
            row.iter_mut().for_each(|place| place.1 *= length);
        }
        let open = offered.into_iter().map(|at| Open { at, usable: self.usable(at, &rows) });
        open.filter(|open| open.usable > 0.0).collect()
    }

    fn usable(&self, at: usize, rows: &[(usize, usize)]) -> f64 {
        let next = match rows.binary_search_by_key(&at, |row| row.0) {
            // A launch can fail by chance, so a place that has run before, or is broken alone, gets more tries.
            Ok(index) => {
                return match (rows[index].1, self.seen[&at].streak) {
                    (0, 0..=3) => 1.0,
                    (1, 1) => 0.1,
                    _ => 0.0,
                };
            }
            Err(next) => next,
        };
        // Beyond the ends, all is taken to work.
        let (below, row_below) = rows[..next].last().map_or((-1.0, 0), |row| (row.0 as f64, row.1));
        let (above, row_above) = rows.get(next).map_or((self.count as f64, 0), |row| (row.0 as f64, row.1));
        let along = (at as f64 - below) / (above - below);
        match (row_below, row_above) {
            (0, 0) => 1.0,
            // The breakage ends anywhere in between.
            (_, 0) => along,
            (0, _) => 1.0 - along,
            (BROKEN_STRETCH.., _) => 0.0,
            (row, _) => along.min(1.0 - along) / row as f64,
        }
    }
}
