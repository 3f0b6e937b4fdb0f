//! Watches a live job: runs it, finds its ranks, and decides when to examine them.
//!
//! Three roles share the work. A *supervisor* (`run`) is the parent of a command. An *agent*
//! follows the ranks of one node. The *coordinator* lives beside one agent, hears from all, and
//! reports. ARCHITECTURE.md says why.
//!
//! This crate is internal to rankle and has no stable interface.

mod agent;
mod attach;
mod containers;
mod coordinator;
mod cores;
mod doctor;
mod fingerprint;
mod frames;
mod hazards;
mod heap;
mod journal;
mod launchers;
mod lines;
mod link;
mod memory;
mod probe;
mod procfs;
mod run;
mod said;
mod secrets;
mod session;
mod tail;

pub use agent::daemon::{detach, serve};
pub use attach::{Attached, attach, attach_job, scout};
pub use coordinator::NOTIFY_LIMIT;
pub use cores::{CoreSearch, ReadCores, read_cores};
pub use doctor::{Check, doctor};
pub use frames::*;
pub use lines::{Desk, complete_lines};
pub use procfs::{Family, Process};
pub use run::{Options, enter::enter, relay::relay, run, witness::witness};
pub use secrets::{Secrets, is_secret, own_environment, printed_secrets};
pub use session::{Kill, Policy, node_name, records_folder};

#[derive(Clone, Copy)]
pub struct Render {
    /// For the stream that it will be written to.
    pub text: fn(&rankle_model::Report, std::os::fd::BorrowedFd) -> String,
    /// For the command of `--notify`, with the record's folder.
    pub notice: fn(&rankle_model::Report, &std::path::Path) -> String,
}
