//! Goes through a folder of records on all cores, and finds a run by its name.

use crate::complain;
use rankle_record::{Depth, Error, Opened, Stored};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

/// More warnings than this have one cause.
const WARNINGS: usize = 10;

pub struct Found {
    pub stored: Stored,
    /// It has a folder to itself, which is then the way to name it.
    is_alone: bool,
}

fn warn(message: &str) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    match COUNT.fetch_add(1, Ordering::Relaxed) {
        ..WARNINGS => complain(&format!("warning: {message}")),
        WARNINGS => complain("warning: more records are damaged, or cannot be read"),
        _ => {}
    }
}

impl Found {
    pub fn path(&self) -> &Path {
        if self.is_alone { &self.stored.folder.path } else { &self.stored.files[0] }
    }

    pub fn name(&self) -> String {
        let folder = self.stored.folder.path.file_name().filter(|_| self.is_alone);
        folder.map_or_else(|| self.stored.folder.run.clone(), |name| name.to_string_lossy().into_owned())
    }

    /// Warns of what is lost. A run that is still being written has no end, and may have half an entry.
    pub fn open(&self) -> Option<Opened> {
        let is_live = self.stored.has_parts() && !self.stored.has_ended();
        match self.stored.open(Depth::Verdict) {
            Ok(opened) => {
                let damage = opened
                    .losses
                    .iter()
                    .filter(|loss| !is_live && !loss.starts_with("the record has no end"));
                let name = self.path().display().to_string();
                damage.take(1).for_each(|loss| {
                    warn(&if loss.contains(&name) { loss.clone() } else { format!("{name}: {loss}") })
                });
                return Some(opened);
            }
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {}
            Err(Error::Unreadable(_)) if is_live => {}
            Err(error) => warn(&error.to_string()),
        }
        None
    }
}

/// What `each` makes of the runs in a folder and in the folders directly in it, in the order of their paths.
pub fn visit<T: Send>(root: &Path, each: impl Fn(Found) -> Option<T> + Sync) -> io::Result<Vec<T>> {
    let (own, mut folders) = rankle_record::listed(root)?;
    folders.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    let own = std::sync::Mutex::new(own.into_iter().enumerate());
    let claimed = AtomicUsize::new(0);
    let work = || {
        let mut done = Vec::new();
        for (at, stored) in std::iter::from_fn(|| own.lock().ok()?.next()) {
            done.extend(each(Found { stored, is_alone: false }).map(|made| ((0, at), made)));
        }
        let claims = std::iter::repeat_with(|| claimed.fetch_add(1, Ordering::Relaxed));
        for (at, folder) in claims.map_while(|at| Some((at, folders.get(at)?))) {
            let runs = match rankle_record::listed(folder) {
                Ok((runs, _)) => runs,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => {
                    warn(&format!("cannot read {}: {error}", folder.display()));
                    continue;
                }
            };
            let is_alone = runs.len() == 1;
            let made = runs.into_iter().filter_map(|stored| each(Found { stored, is_alone }));
            done.extend(made.map(|made| ((1, at), made)));
        }
        done
    };
    let mut done = std::thread::scope(|scope| {
        // A user at their limit of processes gets no thread, and the work is done here.
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others = Vec::from_iter((1..rankle_record::threads()).filter_map(start));
        let mut done = work();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|made| made.0);
    Ok(done.into_iter().map(|made| made.1).collect())
}

/// The record that `rankle runs` calls so, if there is no such file and only one such run.
pub fn locate(name: &Path) -> PathBuf {
    let is_name = |word: &&str| !word.contains('/') && *word != "-" && name.symlink_metadata().is_err();
    let Some(word) = name.to_str().filter(is_name) else { return name.to_owned() };
    let called = |found: Found| {
        let name = found.name();
        (name == word || rankle_runs::short_name(&name) == Some(word)).then(|| found.path().to_owned())
    };
    match visit(&rankle_watch::records_folder(), called).as_deref() {
        Ok([only]) => only.clone(),
        _ => name.to_owned(),
    }
}
