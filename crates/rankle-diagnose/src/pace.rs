//! Notices when one node's ranks slow to a crawl, in constant memory.
//!
//! The rate of MPI operations is the pace. A spell at under a fifth of the usual pace is a crawl
//! if it lasts, the operations go on, they are of the same kinds as before, and the time does
//! not go into writing files. Other kinds of operation mean a new phase with a pace of its own.

use rankle_model::{Crawl, Load, Rank, Seconds};
use std::collections::BTreeMap;

const FALL: f64 = 5.0;
/// Intervals with operations that it takes to know a pace.
const ENOUGH: f64 = 3.0;
/// The usual pace is that of about this much of the past.
const MEMORY: Seconds = 3600.0;
/// More file I/O than this, in bytes a second beyond twice the usual, marks an output phase.
const OUTPUT_PHASE: f64 = 16e3;

/// What the ranks did in a short stretch of time.
#[derive(Default)]
pub struct Interval {
    pub seconds: Seconds,
    pub operations: u64,
    pub bytes: u64,
    /// The routines that completed, by any numbering.
    pub routines: Vec<usize>,
    /// The time that each rank spent outside MPI.
    pub outside: Vec<(Rank, Seconds)>,
}

#[derive(Default)]
struct Spell {
    seconds: Seconds,
    operations: f64,
    bytes: f64,
    /// Intervals with operations.
    active: f64,
    /// Those of them that followed one without.
    onsets: f64,
    /// In how many of them each routine completed.
    routines: BTreeMap<usize, f64>,
    outside: BTreeMap<Rank, Seconds>,
}

impl Spell {
    fn of(interval: &Interval, after_idle: bool) -> Spell {
        Spell {
            seconds: interval.seconds,
            operations: interval.operations as f64,
            bytes: interval.bytes as f64,
            active: (interval.operations > 0) as u8 as f64,
            onsets: (interval.operations > 0 && after_idle) as u8 as f64,
            routines: interval.routines.iter().map(|&routine| (routine, 1.0)).collect(),
            outside: interval.outside.iter().copied().collect(),
        }
    }

    fn absorb(&mut self, other: &Spell) {
        self.seconds += other.seconds;
        self.operations += other.operations;
        self.bytes += other.bytes;
        self.active += other.active;
        self.onsets += other.onsets;
        other
            .routines
            .iter()
            .for_each(|(routine, count)| *self.routines.entry(*routine).or_default() += count);
        other.outside.iter().for_each(|(rank, seconds)| *self.outside.entry(*rank).or_default() += seconds);
    }

    fn halve(&mut self) {
        let totals =
            [&mut self.seconds, &mut self.operations, &mut self.bytes, &mut self.active, &mut self.onsets];
        totals
            .into_iter()
            .chain(self.routines.values_mut())
            .chain(self.outside.values_mut())
            .for_each(|sum| *sum /= 2.0);
    }

    fn rate(&self) -> f64 {
        self.operations / self.seconds
    }

    /// Operations in an interval that has any.
    fn burst(&self) -> f64 {
        self.operations / self.active
    }

    /// Whether intervals with operations mostly follow each other, so that one holds many steps.
    /// Otherwise one holds a single step's operations, however slow the steps have become.
    fn is_stream(&self) -> bool {
        4.0 * self.onsets < self.active
    }

    fn typical(&self) -> impl Iterator<Item = &usize> + Clone {
        self.routines.iter().filter(|(_, count)| 3.0 * **count >= self.active).map(|(routine, _)| routine)
    }

    fn resembles(&self, usual: &Spell) -> bool {
        let kept = usual.typical().filter(|routine| self.routines.contains_key(routine)).count();
        2 * kept >= usual.typical().count()
            && self.typical().all(|routine| usual.routines.contains_key(routine))
    }
}

#[derive(Default)]
pub struct Pace {
    /// `--stall-after`.
    explicit: Option<Seconds>,
    age: Seconds,
    usual: Spell,
    slow: Option<Spell>,
    /// The latest part of a crawl, to see it end.
    recent: Spell,
    crawling: bool,
    idle: Seconds,
}

impl Pace {
    pub fn new(explicit: Option<Seconds>) -> Pace {
        Pace { explicit, ..Pace::default() }
    }

    /// How long a slow spell must last.
    fn lasting(&self) -> Seconds {
        self.explicit.map_or((self.age / 10.0).clamp(15.0, 600.0), |explicit| explicit.max(3.0))
    }

    pub fn add(&mut self, interval: &Interval) {
        let now = Spell::of(interval, self.idle > 0.0);
        self.age += now.seconds;
        self.idle = if interval.operations == 0 { self.idle + now.seconds } else { 0.0 };
        let crawl_rate = self.usual.rate() / FALL;
        if self.slow.is_none() && (self.usual.active < ENOUGH || now.rate() >= crawl_rate) {
            if self.usual.active > 0.0 || interval.operations > 0 {
                self.usual.absorb(&now);
            }
            if self.usual.seconds > MEMORY {
                self.usual.halve();
            }
            return;
        }

        let lasting = self.lasting();
        let slow = self.slow.get_or_insert_default();
        slow.absorb(&now);
        if self.crawling {
            self.recent.absorb(&now);
            if self.recent.seconds >= lasting / 2.0
                && std::mem::take(&mut self.recent).rate() >= self.usual.rate() / 2.0
            {
                (self.slow, self.crawling) = (None, false);
            }
        } else if slow.rate() >= crawl_rate
            || now.operations >= self.usual.burst() / 2.0 && self.usual.is_stream()
        {
            // A pause between bursts of messages, or in a steady stream of them.
            self.usual.absorb(slow);
            self.slow = None;
        } else if slow.seconds >= lasting && slow.active >= ENOUGH && self.idle < slow.seconds / 3.0 {
            if !slow.resembles(&self.usual) {
                self.usual = self.slow.take().unwrap_or_default();
            } else if slow.bytes / slow.seconds <= 2.0 * self.usual.bytes / self.usual.seconds + OUTPUT_PHASE
            {
                self.crawling = true;
            }
        }
    }

    pub fn is_crawling(&self) -> bool {
        self.crawling
    }

    pub fn crawl(&self) -> Option<Crawl> {
        let slow = self.slow.as_ref().filter(|_| self.crawling)?;
        let loads = slow.outside.iter().map(|(&rank, seconds)| Load {
            rank,
            before: self.usual.outside.get(&rank).map_or(0.0, |before| before / self.usual.seconds),
            now: seconds / slow.seconds,
        });
        Some(Crawl {
            began_after: self.age - slow.seconds,
            lasted: slow.seconds,
            rate_before: self.usual.rate(),
            rate: slow.rate(),
            loads: loads.collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(pace: &mut Pace, seconds: u32, operations: u64, routine: usize, bytes: u64) {
        for _ in 0..2 * seconds {
            let routines = if operations > 0 { vec![routine] } else { Vec::new() };
            pace.add(&Interval { seconds: 0.5, operations, bytes, routines, outside: vec![(0, 0.25)] });
        }
    }

    fn after_steady_start() -> Pace {
        let mut pace = Pace::new(None);
        run(&mut pace, 20, 1000, 1, 0);
        pace
    }

    #[test]
    fn a_lasting_fall_is_a_crawl_until_the_pace_returns() {
        let mut pace = after_steady_start();
        run(&mut pace, 14, 20, 1, 0);
        assert_eq!(pace.crawl(), None);
        run(&mut pace, 2, 20, 1, 0);
        let crawl = pace.crawl().unwrap();
        assert_eq!((crawl.began_after, crawl.rate_before, crawl.rate), (20.0, 2000.0, 40.0));
        run(&mut pace, 16, 1000, 1, 0);
        assert_eq!(pace.crawl(), None);
    }

    #[test]
    fn a_stall_a_new_phase_and_an_output_phase_are_not() {
        for (operations, routine, bytes) in [(0, 1, 0), (20, 2, 0), (20, 1, 1 << 20)] {
            let mut pace = after_steady_start();
            run(&mut pace, 100, operations, routine, bytes);
            assert_eq!(pace.crawl(), None, "{operations} {routine} {bytes}");
        }
    }

    #[test]
    fn bursts_between_long_steps_are_not() {
        let mut pace = Pace::new(Some(2.0));
        for _ in 0..50 {
            run(&mut pace, 2, 1000, 1, 0);
            run(&mut pace, 30, 0, 1, 0);
            assert_eq!(pace.crawl(), None);
        }
    }

    #[test]
    fn pauses_between_stretches_at_full_speed_are_not() {
        let mut pace = after_steady_start();
        for _ in 0..20 {
            run(&mut pace, 60, 0, 1, 0);
            for _ in 0..30 {
                run(&mut pace, 1, 1000, 1, 0);
                assert_eq!(pace.crawl(), None);
            }
        }
    }
}
