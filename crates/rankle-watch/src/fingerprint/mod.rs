//! Takes a run's fingerprint: reads ranks from outside, and makes facts of them that hold no secret.
//!
//! `process` reads one process, with `binaries` and `versions` for what it has loaded. `album` keeps a
//! launch's readings and makes a portrait of them, `opencl` adds the node's drivers, and `launch` has
//! what is known of the run as a whole.

pub mod album;
mod binaries;
mod git;
pub mod launch;
mod opencl;
mod process;
mod variables;
mod versions;

use crate::agent::step::Step;
use crate::procfs::Family;
use album::{Album, Reader, Sitter};
use rankle_model::fingerprint::Portrait;
use std::sync::mpsc;
use std::time::Duration;

/// One look at a node's share of a launch. `None` if a rank's memory or a file system does not answer.
pub fn portrait_of(step: &Step) -> Option<Portrait> {
    const PATIENCE: Duration = Duration::from_secs(5);
    let family = Family::now();
    let sitters = step.members.values().filter(|member| member.state.is_some()).map(|member| Sitter {
        pid: member.processes(&family).0.first().copied().unwrap_or(member.main().pid),
        ..Sitter::of(member)
    });
    let (sitters, size) = (Vec::from_iter(sitters), step.size());
    let (done, result) = mpsc::channel();
    let work = move || {
        let (mut reader, mut album) = (Reader::new(), Album::new(0));
        album.size = size;
        sitters.into_iter().for_each(|sitter| album.add(sitter));
        done.send(album.news(&mut reader))
    };
    std::thread::Builder::new().name("fingerprint".into()).spawn(work).ok()?;
    result.recv_timeout(PATIENCE).ok()?
}
