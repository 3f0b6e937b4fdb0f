//! Rank sets, stacks, MPI state and findings as plain data.
//!
//! This crate is internal to rankle and has no stable interface. Its serialised form is the
//! record format, though: a field may be added with a default, but never renamed or removed.

mod ranks;
mod stack;

pub use ranks::{Rank, RankSet};
pub use stack::{Frame, Process, Sample, Stack, StackTable, State, Syscall, Target, Thread};
