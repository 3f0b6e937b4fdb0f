//! Core files as one scene of a run: which rank each is, how it died, and where its threads were.

mod naming;
mod search;

use std::path::{Path, PathBuf};

use rankle_model::{Cause, Failure, RankState, Run, Scene, Snapshot};
use rankle_stacks::{Core, Cores};

pub use search::CoreSearch;

use crate::launchers::{self, Mark};
use crate::procfs::Environment;

pub struct ReadCores {
    /// `None` if no core could be read.
    pub run: Option<Run>,
    /// Each core that could not be read, and why.
    pub unreadable: Vec<(PathBuf, String)>,
}

struct Found {
    path: PathBuf,
    core: Core,
    /// All that is kept of its environment.
    mark: Option<Mark>,
}

pub fn read_cores(search: &CoreSearch) -> ReadCores {
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    let cores = Cores::read(&search.cores, &search.binaries, |path, core| match core {
        Ok((core, environment)) => {
            let mark = launchers::mark(&Environment::new(&environment));
            found.push(Found { path: path.to_owned(), core, mark });
        }
        Err(error) => unreadable.push((path.to_owned(), error.to_string())),
    });
    let Some(first) = found.first() else { return ReadCores { run: None, unreadable } };
    let program = first.core.program.clone();

    let mut notes = cores.notes;
    let cut = Vec::from_iter(found.iter().filter(|found| found.core.cut_short).map(|found| &*found.path));
    if !cut.is_empty() {
        notes.push(format!(
            "cut short, so that stacks may be incomplete: {}; raise `ulimit -c` and check the disk quota",
            some_of(&cut)
        ));
    }
    let troubled =
        || found.iter().filter_map(|found| Some((&*found.path, found.core.process.problem.as_ref()?)));
    if let Some((_, why)) = troubled().next() {
        let paths = Vec::from_iter(troubled().map(|(path, _)| path));
        notes.push(format!("no stacks from {}: {why}", some_of(&paths)));
    }
    if let Some((_, why)) = unreadable.first() {
        let paths = Vec::from_iter(unreadable.iter().map(|(path, _)| &**path));
        notes.push(format!("left out {}: {why}", some_of(&paths)));
    }
    notes.extend(search.notes());
    let places = naming::places(&found, &mut notes);

    let sizes = found.iter().filter_map(|found| found.mark.as_ref()?.size);
    let size = sizes.chain(places.iter().map(|place| place.rank.saturating_add(1))).max().unwrap_or(0);
    let mut placed = Vec::from_iter(places.into_iter().zip(found));
    placed.sort_by_key(|(place, _)| (place.rank, place.child));
    let (mut ranks, mut failures) = (Vec::<RankState>::new(), Vec::new());
    for (naming::Place { rank, child }, Found { path, core, .. }) in placed {
        let pid = core.process.pid;
        if let Some((tid, signal)) = core.death {
            let (cause, core) = (Cause::Signal(signal), Some(path.display().to_string()));
            failures.push(Failure { rank, pid, tid, cause, child, core, ..Failure::default() });
        }
        match ranks.last_mut().filter(|last| last.rank == rank) {
            Some(parent) => parent.processes.push(core.process),
            None => {
                ranks.push(RankState { rank, pid, processes: vec![core.process], ..RankState::default() })
            }
        }
    }
    let snapshot = Snapshot { ranks, table: cores.table, ..Snapshot::default() };
    let scenes = vec![Scene { size, failures, snapshot, ..Scene::default() }];
    ReadCores { run: Some(Run { program, scenes, notes, ..Run::default() }), unreadable }
}

/// `a/core`, or `a/core and 7 more`.
fn some_of(paths: &[&Path]) -> String {
    match paths {
        [] => String::new(),
        [only] => only.display().to_string(),
        [first, rest @ ..] => format!("{} and {} more", first.display(), rest.len()),
    }
}
