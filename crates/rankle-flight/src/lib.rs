//! Reads the dumps of PyTorch's flight recorder, and names the rank that a collective waits for.
//!
//! This crate is internal to rankle and has no stable interface.

mod dump;
mod files;
mod groups;
mod pickle;
#[cfg(test)]
mod tests;
mod verdict;

pub use files::{Explained, explain, find};
pub use pickle::read as unpickle;
