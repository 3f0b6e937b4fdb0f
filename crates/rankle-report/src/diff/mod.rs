//! What differs between two runs, for the terminal and as JSON.

mod items;
mod json;
mod text;

pub use json::json;
pub use text::text;

use rankle_model::{Finding, Seconds};
use rankle_runs::Outcome;

/// One of the two things that are compared.
pub struct Subject<'a> {
    /// The path, or the run or job that was taken from it.
    pub name: String,
    /// `record`, `snapshot`, `log` or `other`.
    pub kind: &'static str,
    /// `None` where it shows no failure, and cannot show that there was none.
    pub outcome: Option<&'a Outcome>,
    pub finding: Option<&'a Finding>,
    pub lasted: Option<Seconds>,
    pub hosts: &'a [String],
}

/// `None` unless both have failed.
fn is_same_failure([a, b]: &[Subject; 2]) -> Option<bool> {
    match (&a.outcome, &b.outcome) {
        (Some(Outcome::Failed(a)), Some(Outcome::Failed(b))) => Some(a.text == b.text),
        _ => None,
    }
}
