//! How often a job that can fail does: the prior that the hunts share, and a summary for people.

use crate::Rate;
use std::f64::consts::FRAC_PI_2;

/// Rates with their prior probabilities. A quarter of failures are taken to be certain, and a quarter to show
/// in 15% of runs or fewer. A prior with less there takes a few passes for proof.
pub const PRIOR: [(f64, f64); 16] = [
    (0.02, 0.03),
    (0.035, 0.04),
    (0.06, 0.05),
    (0.10, 0.065),
    (0.15, 0.065),
    (0.21, 0.06),
    (0.28, 0.06),
    (0.36, 0.055),
    (0.45, 0.055),
    (0.54, 0.05),
    (0.63, 0.05),
    (0.72, 0.045),
    (0.81, 0.045),
    (0.89, 0.04),
    (0.96, 0.04),
    (1.0, 0.25),
];

/// No number of passes rules out every rate. "It never shows" rules out this one and those above.
pub const RAREST: f64 = 0.1;

/// The probability that a failure of the `RAREST` rate would have shown in so many trials.
pub fn cleared(passed: usize) -> f64 {
    1.0 - (1.0 - RAREST).powf(passed as f64)
}

/// The logarithm of the probability of these outcomes, in one given order.
pub fn ln_likelihood(rate: f64, passed: usize, failed: usize) -> f64 {
    // Zero times the logarithm of zero would be NaN.
    let term = |count: usize, chance: f64| if count == 0 { 0.0 } else { count as f64 * chance.ln() };
    term(failed, rate) + term(passed, 1.0 - rate)
}

/// The same for a rate that is drawn from the prior.
pub fn ln_evidence(passed: usize, failed: usize) -> f64 {
    ln_sum(&PRIOR.map(|(rate, weight)| weight.ln() + ln_likelihood(rate, passed, failed)))
}

/// The logarithm of a sum, from those of its terms.
pub fn ln_sum(terms: &[f64]) -> f64 {
    let top = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let near = terms.iter().filter(|&&term| term > top - 36.0);
    top + near.map(|term| (term - top).exp()).sum::<f64>().ln()
}

/// In bits, of outcomes with these probabilities.
pub fn entropy(chances: impl IntoIterator<Item = f64>) -> f64 {
    chances.into_iter().filter(|&chance| chance > 0.0).map(|chance| -chance * chance.log2()).sum()
}

impl Rate {
    /// The share that failed, with Jeffreys' interval. Where all trials agree, the open bound is the rate at
    /// which they would once in twenty times.
    pub fn of(passed: usize, failed: usize) -> Rate {
        const STEPS: usize = 2000;
        let trials = (passed + failed) as f64;
        let unanimous = 0.05f64.powf(1.0 / trials);
        match (passed, failed) {
            (0, 0) => return Rate { likely: 0.5, low: 0.0, high: 1.0 },
            (_, 0) => return Rate { likely: 0.0, low: 0.0, high: 1.0 - unanimous },
            (0, _) => return Rate { likely: 1.0, low: unanimous, high: 1.0 },
            _ => {}
        }
        let likely = failed as f64 / trials;
        // Jeffreys' prior is uniform in the angle whose squared sine is the rate.
        let rate = |step: usize| (FRAC_PI_2 * (step as f64 + 0.5) / STEPS as f64).sin().powi(2);
        let peak = ln_likelihood(likely, passed, failed);
        let below = Vec::from_iter((0..STEPS).scan(0.0, |sum, step| {
            *sum += (ln_likelihood(rate(step), passed, failed) - peak).exp();
            Some(*sum)
        }));
        let quantile = |share: f64| rate(below.partition_point(|&sum| sum < share * below[STEPS - 1]));
        Rate { likely, low: quantile(0.05), high: quantile(0.95) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prior_sums_to_one() {
        assert!(ln_evidence(0, 0).abs() < 1e-12);
    }

    #[test]
    fn intervals_are_those_of_the_beta_distribution() {
        // scipy.stats.beta.ppf([0.05, 0.95], 3.5, 7.5)
        let rate = Rate::of(7, 3);
        assert!((rate.low - 0.1173).abs() < 0.002 && (rate.high - 0.5581).abs() < 0.002, "{rate:?}");
        assert!(Rate::of(29, 0).high < RAREST && Rate::of(28, 0).high > RAREST);
        assert!(cleared(29) > 0.95 && cleared(28) < 0.95);
    }
}
