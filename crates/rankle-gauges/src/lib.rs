//! Reads what ranks, their node and its devices use, and the ceilings. It has one module for each
//! source, keeps no history, and needs nothing inside the ranks.
//!
//! This crate is internal to rankle and has no stable interface.

mod allowance;
mod files;
mod gpu;
mod health;
mod meter;
mod rdma;
pub mod versions;
mod worker;

pub use gpu::Gpus;
pub use health::Health;
pub use meter::{Depth, Meter};

/// A rank, and the one of its processes that is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    pub rank: rankle_model::Rank,
    pub pid: u32,
}
