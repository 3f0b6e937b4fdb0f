//! Keeps the time spent on guarding to a fixed share of the time that passes.

use crate::layout::Word;

const MILLISECOND: usize = 1_000_000;
const SECOND: usize = 1000 * MILLISECOND;
/// Each budget may use one part in this many.
const SHARE: usize = 100;

/// The moment by which the time spent so far will have been earned. Threads may overwrite each
/// other's charges, which errs a little towards guarding.
pub struct Budget(Word);

/// The libraries have their own, so that `MPI_Init` cannot spend the program's.
pub static PROGRAM: Budget = Budget(Word::zero());
pub static LIBRARIES: Budget = Budget(Word::zero());

impl Budget {
    fn debt(&self, now: usize) -> usize {
        self.0.get().saturating_sub(now)
    }

    pub fn charge(&self, now: usize, cost: usize) {
        self.0.set(self.0.get().max(now) + cost * SHARE);
    }

    /// A call site's first blocks may run up a larger debt.
    pub fn allows(&self, now: usize, new_site: bool) -> bool {
        self.debt(now) < if new_site { 20 * SECOND } else { 2 * SECOND }
    }

    /// How long every call site should leave between its samples. It is the same for all, so the
    /// busy ones give way and the rare ones keep every block.
    pub fn gap(&self, now: usize) -> usize {
        match self.debt(now).checked_sub(SECOND) {
            None => 0,
            Some(excess) => (MILLISECOND / 16) << (excess / (SECOND / 12)).min(14),
        }
    }
}
