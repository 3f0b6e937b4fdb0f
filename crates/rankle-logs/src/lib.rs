//! Job logs and backtrace dumps to observations.
//!
//! `input` and `blocks` turn a file into clean lines, and `scan` offers those near a cue to `dumps`,
//! to `traces` and to the `signatures`. Their matches become a `message`, and `events` counts those.
//!
//! This crate is internal to rankle and has no stable interface.

mod blocks;
mod clock;
pub mod copy;
mod dress;
pub mod dumps;
mod events;
mod groups;
mod input;
pub mod line;
mod message;
pub mod naming;
mod prefix;
mod read;
mod remarks;
mod scan;
mod search;
mod signatures;
pub mod traces;

pub use read::{Reading, read, read_aloud, read_one};
pub use search::{job_in_name, logs_under};
pub use signatures::{Catalogue, Producer, site_folders};
