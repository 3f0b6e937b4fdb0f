//! Exact tests on counts of runs: Fisher's, within strata too, and what looking at many factors does to it.

/// Runs that meet a condition and runs that do not, with how many of each failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counts {
    pub runs: usize,
    pub failed: usize,
    pub other_runs: usize,
    pub other_failed: usize,
}

impl Counts {
    pub(super) fn add(&mut self, meets: bool, failed: bool) {
        let (runs, failures) = if meets {
            (&mut self.runs, &mut self.failed)
        } else {
            (&mut self.other_runs, &mut self.other_failed)
        };
        *runs += 1;
        *failures += usize::from(failed);
    }

    pub(super) fn turned(self) -> Counts {
        Counts {
            runs: self.other_runs,
            failed: self.other_failed,
            other_runs: self.runs,
            other_failed: self.failed,
        }
    }

    /// From -1 to 1: how closely meeting the condition and failing go together.
    pub(super) fn correlation(self) -> f64 {
        let [runs, failed, others, other_failed] =
            [self.runs, self.failed, self.other_runs, self.other_failed].map(|count| count as f64);
        let spread = runs * others * (failed + other_failed) * (runs + others - failed - other_failed);
        if spread == 0.0 { 0.0 } else { (failed * others - other_failed * runs) / spread.sqrt() }
    }

    /// Were failures dealt out at random: the least number of them that can meet the condition, and
    /// the chance of that number and of each above it.
    fn chances(self) -> (usize, Vec<f64>) {
        let failures = self.failed + self.other_failed;
        let (least, most) = (failures.saturating_sub(self.other_runs), failures.min(self.runs));
        let likeliest =
            ((self.runs + 1) * (failures + 1) / (self.runs + self.other_runs + 2)).clamp(least, most);
        let step = |k: usize| {
            ((self.runs - k) * (failures - k)) as f64
                / ((k + 1) * (self.other_runs + k + 1 - failures)) as f64
        };
        // Outwards from the likeliest, so that only the far tails vanish.
        let mut chances = vec![0.0; most - least + 1];
        chances[likeliest - least] = 1.0;
        let above_nothing = |chance: f64| if chance < 1e-290 { 0.0 } else { chance };
        (likeliest..most).for_each(|k| chances[k + 1 - least] = above_nothing(chances[k - least] * step(k)));
        (least..likeliest)
            .rev()
            .for_each(|k| chances[k - least] = above_nothing(chances[k + 1 - least] / step(k)));
        let sum: f64 = chances.iter().sum();
        chances.iter_mut().for_each(|chance| *chance /= sum);
        (least, chances)
    }

    /// The chance that so many failures, or more, meet the condition.
    pub(super) fn p(self) -> f64 {
        let (least, chances) = self.chances();
        chances[self.failed - least..].iter().rev().sum()
    }
}

/// The same where failures are dealt out within each stratum alone.
pub(super) fn p_within(strata: &[Counts]) -> f64 {
    let (mut least, mut sums) = (0, vec![1.0]);
    for (offset, chances) in strata.iter().map(|counts| counts.chances()) {
        let mut next = vec![0.0; sums.len() + chances.len() - 1];
        for (at, sum) in sums.iter().enumerate().filter(|(_, sum)| **sum > 1e-15) {
            next[at..].iter_mut().zip(&chances).for_each(|(next, chance)| *next += sum * chance);
        }
        (least, sums) = (least + offset, next);
    }
    sums[strata.iter().map(|counts| counts.failed).sum::<usize>() - least..].iter().sum()
}

/// For each p, at most the chance that any of the tests gives one as small, in either direction. A
/// test adds only what it can give: one run that stands out can never be much of a surprise.
pub(super) fn corrected(ps: &[f64], tests: impl Iterator<Item = Counts>) -> Vec<f64> {
    let mut sums = vec![0.0; ps.len()];
    for counts in tests.flat_map(|counts| [counts, counts.turned()]) {
        let mut tail = 0.0;
        let tails = Vec::from_iter(counts.chances().1.into_iter().rev().map(|chance| {
            tail += chance;
            tail
        }));
        for (sum, p) in sums.iter_mut().zip(ps) {
            let reached = tails.partition_point(|&tail| tail <= p * (1.0 + 1e-9));
            *sum += tails[..reached].last().unwrap_or(&0.0);
        }
    }
    sums.into_iter().map(|sum: f64| sum.min(1.0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_odds_are_those_of_the_lady_tasting_tea() {
        let all_right = Counts { runs: 4, failed: 4, other_runs: 4, other_failed: 0 };
        let one_wrong = Counts { failed: 3, other_failed: 1, ..all_right };
        let close = |a: f64, b: f64| assert!((a - b).abs() < 1e-12, "{a} {b}");
        close(all_right.p(), 1.0 / 70.0);
        close(one_wrong.p(), 17.0 / 70.0);
        close(p_within(&[all_right, all_right]), 1.0 / 4900.0);
        let lone = Counts { runs: 1, failed: 1, other_runs: 7, other_failed: 3 };
        close(corrected(&[1.0 / 70.0], [all_right, one_wrong, lone].into_iter())[0], 4.0 / 70.0);
    }
}
