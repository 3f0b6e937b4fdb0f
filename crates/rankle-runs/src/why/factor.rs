//! A column, or time, as something to test: the ways in which its values split the runs in two.

use super::odds::Counts;
use super::order;
use crate::{Column, Table};
use rankle_model::Seconds;
use rankle_model::fingerprint::{Section, UNSET};

/// The most values, and the most thresholds, that are tried of one factor.
const SPLITS: usize = 24;
/// A factor with more values than this makes two strata, and no more.
const STRATA: usize = 8;
const MODES: usize = 5;

/// The runs that fail more often.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Is(String),
    IsNot(String),
    AtLeast(String),
    AtMost(String),
    Since(Seconds),
    Until(Seconds),
}

#[derive(Clone, Copy)]
pub enum Split {
    Value(usize),
    /// This place in the order of the numbers, and all above it.
    From(usize),
}

pub struct Factor<'a> {
    /// `None` for time.
    pub column: Option<&'a Column>,
    /// The values, with the numbers first and in their order.
    pub levels: Vec<Level<'a>>,
    /// For each run that is tested, a place among the levels.
    pub places: Vec<Option<u32>>,
}

pub struct Level<'a> {
    pub text: &'a str,
    pub number: Option<f64>,
    pub runs: usize,
    pub failed: usize,
}

impl<'a> Factor<'a> {
    /// `runs` are rows of the table, each with whether it failed.
    pub fn of_column(column: &'a Column, runs: &[(usize, bool)]) -> Factor<'a> {
        let number = order::of(column);
        let level = |text: &'a String| Level { text, number: number(text), runs: 0, failed: 0 };
        // Which libraries a rank comes to load, and what they set, depends on how far it gets.
        let is_effect = |place: &usize| {
            matches!(column.key.section, Section::Binary | Section::Changed) && column.values[*place] == UNSET
        };
        let place = |row| column.place(row).filter(|place| !is_effect(place));
        Factor::new(Some(column), column.values.iter().map(level).collect(), runs, place)
    }

    pub fn of_time(table: &Table, runs: &[(usize, bool)]) -> Factor<'a> {
        let mut times = Vec::from_iter(table.rows.iter().filter_map(|row| row.at));
        times.sort_by(f64::total_cmp);
        times.dedup();
        let levels =
            times.iter().map(|&at| Level { text: "", number: Some(at), runs: 0, failed: 0 }).collect();
        Factor::new(None, levels, runs, |row| {
            table.rows[row].at.map(|at| times.partition_point(|&time| time < at))
        })
    }

    fn new(
        column: Option<&'a Column>,
        mut levels: Vec<Level<'a>>,
        runs: &[(usize, bool)],
        place: impl Fn(usize) -> Option<usize>,
    ) -> Factor<'a> {
        let places = Vec::from_iter(runs.iter().map(|&(row, _)| place(row)));
        for (place, (_, failed)) in places.iter().zip(runs).filter_map(|(place, run)| Some(((*place)?, run)))
        {
            levels[place].runs += 1;
            levels[place].failed += usize::from(*failed);
        }
        let mut moved = vec![0; levels.len()];
        let mut used = Vec::from_iter(levels.into_iter().enumerate().filter(|(_, level)| level.runs > 0));
        used.sort_by(|a, b| a.1.number.unwrap_or(f64::MAX).total_cmp(&b.1.number.unwrap_or(f64::MAX)));
        (0..).zip(&used).for_each(|(new, (old, _))| moved[*old] = new);
        let places = places.into_iter().map(|place| Some(moved[place?])).collect();
        Factor { column, levels: used.into_iter().map(|(_, level)| level).collect(), places }
    }

    /// How many levels thresholds can go between. The rest are words, such as unset.
    fn numbers(&self) -> usize {
        self.levels.partition_point(|level| level.number.is_some())
    }

    /// Which side of a split a level is on. A word is on neither side of a threshold.
    pub fn side(&self, split: Split, place: usize) -> Option<bool> {
        match split {
            Split::Value(value) => Some(place == value),
            Split::From(first) => self.levels[place].number.map(|_| place >= first),
        }
    }

    /// Chosen without a look at the outcomes, so that their number is all there is to correct for.
    pub fn splits(&self) -> Vec<Split> {
        let numbers = self.numbers();
        let mut values = Vec::from_iter(match self.levels.len() {
            0 | 1 => 0..0,
            2 if numbers < 2 => 0..1,
            _ if numbers == self.levels.len() => 0..0,
            all if numbers > 2 => numbers..all,
            all => 0..all,
        });
        // A few numbers may be modes, of which one in the middle fails.
        let may_be_modes = (3..=MODES).contains(&numbers)
            && self.column.is_some_and(|column| column.key.section != Section::Shape);
        values.extend((1..numbers.saturating_sub(1)).filter(|_| may_be_modes));
        // A value that one run has, among many such, only names that run.
        values.retain(|&place| self.levels[place].runs > 1 || self.levels.len() <= 3);
        values.sort_by_key(|&place| std::cmp::Reverse(self.levels[place].runs));
        let thresholds = (1..numbers).step_by(numbers.div_ceil(SPLITS).max(1)).map(Split::From);
        values.into_iter().take(SPLITS).map(Split::Value).chain(thresholds).collect()
    }

    /// The threshold near a tested one that parts failures from passes best.
    pub fn sharpened(&self, split: Split, is_turned: bool) -> Split {
        let (Split::From(first), numbers) = (split, self.numbers()) else { return split };
        let (step, sign) = (numbers.div_ceil(SPLITS), if is_turned { -1.0 } else { 1.0 });
        let near = (first + 1).saturating_sub(step).max(1)..numbers.min(first + step);
        let fits = near.map(|first| (sign * self.counts(Split::From(first)).correlation(), first));
        Split::From(fits.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(first, |best| best.1))
    }

    pub fn counts(&self, split: Split) -> Counts {
        let mut counts = Counts::default();
        for (place, level) in self.levels.iter().enumerate() {
            match self.side(split, place) {
                Some(true) => {
                    (counts.runs, counts.failed) = (counts.runs + level.runs, counts.failed + level.failed)
                }
                Some(false) => {
                    counts.other_runs += level.runs;
                    counts.other_failed += level.failed;
                }
                None => {}
            }
        }
        counts
    }

    /// The runs of one stratum have this factor alike.
    pub fn stratum(&self, split: Split, run: usize) -> Option<usize> {
        let place = self.places[run]? as usize;
        if self.levels.len() <= STRATA && self.column.is_some() {
            Some(place)
        } else {
            self.side(split, place).map(usize::from)
        }
    }

    pub fn condition(&self, split: Split, is_turned: bool) -> Condition {
        let (text, time) =
            (|at: usize| self.levels[at].text.to_owned(), |at: usize| self.levels[at].number.unwrap_or(0.0));
        match (split, is_turned) {
            (Split::From(first), false) if self.column.is_none() => Condition::Since(time(first)),
            (Split::From(first), true) if self.column.is_none() => Condition::Until(time(first - 1)),
            (Split::From(first), _) if self.levels.len() == 2 => {
                Condition::Is(text(first - usize::from(is_turned)))
            }
            (Split::From(first), false) => Condition::AtLeast(text(first)),
            (Split::From(first), true) => Condition::AtMost(text(first - 1)),
            (Split::Value(value), false) => Condition::Is(text(value)),
            (Split::Value(value), true) if self.levels.len() == 2 => Condition::Is(text(1 - value)),
            (Split::Value(value), true) => Condition::IsNot(text(value)),
        }
    }
}
