//! Many runs side by side, without I/O.
//!
//! This crate is internal to rankle and has no stable interface.

mod outcome;

pub use outcome::{Outcome, Signature, outcome};
