//! Many runs side by side, without I/O.
//!
//! This crate is internal to rankle and has no stable interface.

mod outcome;
mod signature;

pub use outcome::{Outcome, failure, log_outcome, outcome, time_to_failure};
pub use signature::Signature;
