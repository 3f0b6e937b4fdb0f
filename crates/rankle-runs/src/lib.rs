//! Many runs side by side, without I/O.
//!
//! A record or a log has an `outcome`, with a `signature` if it failed, and becomes a `row`. So does
//! each line of a `sheet`. `facts` holds the records' fingerprints, and `imported` lines the other
//! rows up with them, without their `copies`. The `table` has the columns that vary, and `why` tests
//! them against failure.
//!
//! This crate is internal to rankle and has no stable interface.

mod copies;
mod facts;
mod imported;
mod outcome;
mod row;
pub mod sheet;
mod signature;
mod table;
pub mod why;

pub use copies::distinct;
pub use facts::{Facts, Pool};
pub use imported::{Imported, label};
pub use outcome::{Outcome, failure, log_outcome, outcome, time_to_failure};
pub use row::{Row, Source, located, short_name};
pub use signature::Signature;
pub use table::{Column, Recurrence, Table};
