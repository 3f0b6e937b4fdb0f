//! Asks the site's scheduler about jobs and nodes, and has it start processes. rankle has no remote
//! execution of its own.
//!
//! This crate is internal to rankle and has no stable interface.

mod allocation;
mod ask;
mod fate;
mod limit;
mod nodes;
mod queue;
mod running;
mod spread;
pub mod wire;

pub use allocation::{batch, own_batch};
pub use ask::{ask, unblocked};
pub use fate::fate;
pub use limit::{Limit, limit};
pub use nodes::{Request, SlurmNode, cancel_named, on_node, own_nodes, slurm_nodes};
pub use queue::{nodes_asked, queued, submit, time_asked};
pub use running::{Running, running};
pub use spread::{EachNode, Spread, each_node};
