//! Write and read a run's record.
//!
//! A record is a folder. While a run lasts, each of its writers appends to a file of its own,
//! `RUN.WRITER.part`; when it ends they become one file, `RUN.rankle`. docs/formats.md has the
//! format.
//!
//! This crate is internal to rankle and has no stable interface.

mod copy;
mod entry;
mod folder;
mod format;
mod inventory;
mod pack;
mod reader;
mod stream;
mod thinning;

pub use entry::{Entry, Order, Pulse, Step};
pub use folder::{Folder, Writer};
pub use format::VERSION;
pub use inventory::{Stored, listed, related, stored, tag};
pub use reader::{Depth, Opened, Tail, is_record, open};
pub use stream::threads;

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error(
        "{} has record format {version}, which is newer than this rankle reads ({VERSION}); \
         use the rankle that wrote it, or a later one",
        path.display()
    )]
    Newer { path: PathBuf, version: u32 },
    #[error("{} is not a rankle record; name a folder that `rankle run` wrote, such as one in ./rankle-runs", .0.display())]
    NotARecord(PathBuf),
    #[error("{} is empty or corrupt throughout, and all of it is lost; look for another copy", .0.display())]
    Unreadable(PathBuf),
}
