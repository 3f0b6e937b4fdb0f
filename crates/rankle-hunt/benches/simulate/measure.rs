//! Runs many seeded hunts, and prints how they did.

use crate::figures::{Bar, judge, show};
use fastrand::Rng;

pub const CONFIDENCE: f64 = 0.95;
/// Each with whether it has a bar.
pub const RATES: [(f64, bool); 5] = [(1.0, true), (0.85, false), (0.6, true), (0.3, true), (0.1, false)];

/// How many hunts each figure comes from. `HUNTS=100` gives a quick look.
fn hunts() -> u64 {
    std::env::var("HUNTS").map_or(1000, |count| count.parse().expect("HUNTS is a number"))
}

/// Figures without a bar come from fewer hunts, since those at low rates take hundreds of trials.
pub fn sample(barred: bool) -> u64 {
    if barred { hunts() } else { hunts().div_ceil(4) }
}

/// The percentage of seeded hunts that were right, and their mean cost.
pub fn simulate(hunts: u64, mut one: impl FnMut(&mut Rng) -> (bool, f64)) -> (f64, f64) {
    let (mut right, mut cost) = (0.0, 0.0);
    for seed in 0..hunts {
        let result = one(&mut Rng::with_seed(seed));
        (right, cost) = (right + f64::from(result.0), cost + result.1);
    }
    (100.0 * right / hunts as f64, cost / hunts as f64)
}

pub fn figure(what: &str, value: f64, unit: &str, bar: Option<Bar>) {
    match bar {
        Some(bar) => judge(what, value, unit, bar),
        None => show(what, value, unit),
    }
}

/// A case without a bar or a baseline.
pub fn case(what: &str, one: impl FnMut(&mut Rng) -> (bool, f64)) {
    let (right, trials) = simulate(sample(false), one);
    show(what, right, &format!("%   right, in {trials:.1} trials"));
}

/// Prints a baseline with the fewest repeats that are as often `right`, and the hunt's `spent` against it.
/// Returns those repeats. The baseline is told whether a step ends at its first failure.
pub fn against(
    name: &str,
    (right, spent): (f64, f64),
    bar: Option<Bar>,
    one: impl Fn(usize, bool, &mut Rng) -> (bool, f64),
) -> usize {
    let baseline = |repeats, hasty| simulate(hunts(), |random| one(repeats, hasty, random));
    let repeats = (1..).find(|&repeats| baseline(repeats, false).0 >= right).expect("enough never err");
    for (hasty, how, bar) in [(false, "", bar), (true, ", or until one fails", None)] {
        let (right, cost) = baseline(repeats, hasty);
        show(&format!("  {name}, repeats fixed at {repeats}{how}"), cost, &format!("    {right:.1}% right"));
        figure("    the hunt against that", spent / cost, "x", bar);
    }
    repeats
}
