//! What ran out, or is about to.
//!
//! `history` keeps a gauge's points and finds a trend in them, from which `forecast` warns. After a
//! failure, `cause` decides whether a request or a ceiling lies behind it, `shape` how the ceiling was
//! reached, and `shortage` and `squeeze` word that. `context` adds what is merely worth knowing.

mod absurd;
mod cause;
mod ceilings;
mod context;
pub mod forecast;
mod gpu;
pub mod history;
mod peaks;
mod shape;
mod shortage;
mod sites;
mod squeeze;
#[cfg(test)]
mod tests;

pub use absurd::is_absurd;
pub(crate) use absurd::{Absurdity, BEYOND_ANY_NODE, warnings, wrapped};
pub(crate) use cause::{Death, Ending};
pub use ceilings::{fullness, matters};
pub(crate) use context::add_to_failure;
pub use context::add_to_stall;
pub(crate) use peaks::peaks;
pub(crate) use shortage::Shortage;

use rankle_model::{Holder, Occasion, Usage};
use std::collections::HashMap;

/// The usages that were taken at failures, by step and host.
pub(crate) struct Stores<'a>(HashMap<(u32, &'a str), Vec<&'a Usage>>);

impl<'a> Stores<'a> {
    pub fn new(all: &'a [Usage]) -> Self {
        let mut stores: HashMap<_, Vec<_>> = HashMap::new();
        for usage in all.iter().filter(|usage| usage.occasion == Occasion::Failure) {
            let known: &mut Vec<&Usage> = stores.entry((usage.step, usage.host.as_str())).or_default();
            // One that is told again has gained its stacks.
            match known.iter().position(|known| known.at == usage.at) {
                Some(draft) => known[draft] = usage,
                None => known.push(usage),
            }
        }
        Stores(stores)
    }

    /// The first from after a death that knows its process, or else its rank. One that was taken for another
    /// rank's failure has this one's gauges, but not its requests.
    pub fn at(&self, death: &Death<'a>) -> Option<&'a Usage> {
        let has_rank =
            |usage: &&Usage| usage.gauges.iter().any(|gauge| gauge.holder == Holder::Rank(death.rank));
        let has_process = |usage: &&Usage| {
            usage.accounts.iter().any(|account| account.pid == death.pid)
                || usage.requests.iter().any(|request| request.pid == death.pid)
        };
        let later =
            self.0.get(&(death.step, death.host))?.iter().copied().filter(|usage| usage.at >= death.at);
        later.clone().find(has_process).or(later.clone().find(has_rank)).or(later.clone().next())
    }

    pub fn shortage(&self, death: &Death<'a>) -> Option<Shortage> {
        cause::find(death, self.at(death)?)
    }
}
