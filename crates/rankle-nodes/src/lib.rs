//! Which nodes are bad, without I/O.
//!
//! `check` is what a node reports, `peers` compares that between nodes, and `verdict` judges each.
//! A `sweep` is what is kept of the verdicts, or read from a `sheet`. `history` lines the sweeps up,
//! and `chance` tests whether the failures of ordinary runs follow a node.
//!
//! This crate is internal to rankle and has no stable interface.

mod chance;
mod check;
mod history;
mod peers;
pub mod sheet;
mod sweep;
mod verdict;

pub use chance::{Sign, Suspect, Trial};
pub use check::{Check, Identity, Name, Node, Status, Versions, measure};
pub use history::{Cell, Change, History, Row, Tally};
pub use rankle_model::hosts;
pub use rankle_sheet::dates::date;
pub use sweep::{Entry, Standing, Sweep};
pub use verdict::{Judged, Verdict, judge};
