//! How well a rule explains the trials, whatever the failure rate is.

use crate::rate::{PRIOR, ln_evidence, ln_likelihood};

/// That a safe trial fails for some other reason, and that it does once that has been seen.
pub const STRAY: f64 = 0.002;
const STRAY_AGAIN: f64 = 0.02;

/// The trials as one rule sees them. Safe trials that passed are as it expects, and do not count.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub failed: u32,
    pub passed: u32,
    /// Failures where it is safe.
    pub strays: u32,
}

#[derive(Clone, Default)]
pub struct Likelihood {
    /// By failures and then passes.
    known: Vec<Vec<Option<(f64, f64)>>>,
}

impl Likelihood {
    /// Its logarithm, and the expected rate.
    pub fn of(&mut self, Counts { failed, passed, strays }: Counts) -> (f64, f64) {
        self.known.resize(self.known.len().max(failed as usize + 1), Vec::new());
        let row = &mut self.known[failed as usize];
        row.resize(row.len().max(passed as usize + 1), None);
        let (fit, rate) = *row[passed as usize].get_or_insert_with(|| {
            let (passed, failed) = (passed as usize, failed as usize);
            let fit = ln_evidence(passed, failed);
            let share =
                |(rate, prior): (f64, f64)| rate * prior * (ln_likelihood(rate, passed, failed) - fit).exp();
            (fit, PRIOR.map(share).iter().sum())
        });
        let surprise = if strays == 0 { 0.0 } else { STRAY.ln() + (strays - 1) as f64 * STRAY_AGAIN.ln() };
        (fit + surprise, rate)
    }
}
