//! The runs that a folder of records holds, known by their files' names alone.

use crate::Folder;
use crate::folder::{ALARMS, PART, TEMPORARY, WHOLE, run_of};
use crate::reader::{begins_as_record, parent};
use rankle_model::Batch;
use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Stored {
    pub folder: Folder,
    /// With what a run that was killed has left behind.
    pub files: Vec<PathBuf>,
    pub bytes: u64,
    pub modified: SystemTime,
    /// It changes whenever one of the files does.
    pub stamp: u64,
}

/// The end of a run's name, by which the runs of one job find each other: `-slurm41_3-r1`.
pub fn tag(batch: &Batch) -> String {
    let task = batch.array.as_ref().map_or(String::new(), |array| format!("_{}", array.1));
    let restart = if batch.restarts > 0 { format!("-r{}", batch.restarts) } else { String::new() };
    format!("-{}{task}{restart}", batch.family())
}

fn is_of(name: &str, batch: &Batch) -> bool {
    name.split(['-', '_', '.']).any(|word| word == batch.family())
}

/// A file of each other run of the same job, oldest first, from the record that has `file` and those beside it.
pub fn related(file: &Path, batch: &Batch) -> Vec<PathBuf> {
    let is_kin = |path: &Path| is_of(&path.file_name().unwrap_or_default().to_string_lossy(), batch);
    let record = parent(file);
    let mut runs = within(record, &is_kin).unwrap_or_default();
    if is_kin(record) {
        runs = within(parent(record), &is_kin).unwrap_or(runs);
    }
    runs.retain(|run| Some(run.folder.run.as_str()) != run_of(file));
    runs.into_iter().filter_map(|run| run.files.into_iter().find(|file| run_of(file).is_some())).collect()
}

/// The runs in a folder and in the folders directly in it, oldest first. Links are not followed.
pub fn stored(root: &Path) -> io::Result<Vec<Stored>> {
    within(root, &|_| true)
}

fn within(root: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> io::Result<Vec<Stored>> {
    let list = |folder: &Path| list(folder, is_wanted, Links::Ignored);
    let (mut runs, folders) = list(root)?;
    runs.extend(folders.iter().flat_map(|folder| list(folder).unwrap_or_default().0));
    // Other programs have files called `x.1.part` and `x.tmp` too.
    runs.retain(|run| run.files.iter().any(|file| begins_as_record(file)));
    runs.sort_by(|a, b| (a.modified, &a.folder.run).cmp(&(b.modified, &b.folder.run)));
    Ok(runs)
}

/// One folder's runs that have something to read, and its other folders. No file is opened, so a run
/// may yet turn out to be none. Links are followed.
pub fn listed(folder: &Path) -> io::Result<(Vec<Stored>, Vec<PathBuf>)> {
    let is_left_over = |file: &Path| {
        file.extension().is_some_and(|kind| kind == ALARMS || kind == TEMPORARY && !file.is_dir())
    };
    list(folder, &|file| !is_left_over(file), Links::Followed)
}

/// The files that one run has now.
pub(crate) fn files_of(folder: &Path, run: &str) -> Vec<PathBuf> {
    let runs = list(folder, &|file| run_of(file) == Some(run), Links::Followed).unwrap_or_default().0;
    runs.into_iter().next().map_or(Vec::new(), |run| run.files)
}

#[derive(PartialEq)]
enum Links {
    Followed,
    Ignored,
}

fn list(
    path: &Path,
    is_wanted: &dyn Fn(&Path) -> bool,
    links: Links,
) -> io::Result<(Vec<Stored>, Vec<PathBuf>)> {
    let (mut runs, mut folders) = (BTreeMap::<String, Stored>::new(), Vec::new());
    for entry in fs::read_dir(path)?.flatten() {
        let file = entry.path();
        let Some(kind) = entry.file_type().ok().filter(|_| is_wanted(&file)) else { continue };
        let left = file.file_name().and_then(|name| name.to_str()?.split_once('.'));
        let left = left.filter(|(_, kind)| [TEMPORARY, ALARMS].contains(kind));
        let run = run_of(&file).or(left.map(|left| left.0));
        // The listing itself tells a folder, which spares a request to the file server for each.
        if run.is_none() && !kind.is_symlink() {
            folders.extend(kind.is_dir().then_some(file));
            continue;
        }
        let follows = kind.is_symlink() && links == Links::Followed;
        let Ok(status) = (if follows { file.metadata() } else { entry.metadata() }) else { continue };
        let is_alarms = left.is_some_and(|left| left.1 == ALARMS);
        let Some(run) = run.filter(|_| if is_alarms { status.is_dir() } else { status.is_file() }) else {
            folders.extend(status.is_dir().then_some(file));
            continue;
        };
        let stored = runs.entry(run.to_owned()).or_insert_with(|| Stored {
            folder: Folder { path: path.to_owned(), run: run.to_owned() },
            files: Vec::new(),
            bytes: 0,
            modified: SystemTime::UNIX_EPOCH,
            stamp: 0,
        });
        stored.files.push(file);
        stored.bytes += status.len();
        stored.modified = stored.modified.max(status.modified()?);
        let state = (status.ino(), status.len(), status.modified()?, status.ctime(), status.ctime_nsec());
        stored.stamp ^= BuildHasherDefault::<DefaultHasher>::new().hash_one((entry.file_name(), state));
    }
    runs.values_mut().for_each(|run| run.files.sort());
    Ok((runs.into_values().collect(), folders))
}

impl Stored {
    fn with(&self, kind: &'static str) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(move |file| file.extension().is_some_and(|extension| extension == kind))
    }

    /// Whether some of its writers had not finished: they still run, or were killed.
    pub fn has_parts(&self) -> bool {
        self.with(PART).next().is_some()
    }

    /// Whether its coordinator has seen it end.
    pub fn has_ended(&self) -> bool {
        self.with(WHOLE).next().is_some()
    }

    /// Makes one file of it.
    pub fn join(&self) -> io::Result<()> {
        self.with(TEMPORARY).try_for_each(fs::remove_file)?;
        let joined = self.has_ended().then(|| self.folder.part("joined"));
        joined.iter().try_for_each(|part| fs::rename(self.folder.whole(), part))?;
        self.folder.compact(&Vec::from_iter(joined.into_iter().chain(self.with(PART).cloned())))
    }

    /// Also removes its folder, if that is named like it or like a hunt's trial, and holds nothing else.
    pub fn remove(&self) -> io::Result<()> {
        for file in &self.files {
            if *file == self.folder.alarms() { fs::remove_dir_all(file) } else { fs::remove_file(file) }?;
        }
        let name = self.folder.path.file_name().unwrap_or_default().to_string_lossy();
        if name == self.folder.run || name.contains("-trial-") {
            let _ = fs::remove_dir(&self.folder.path);
        }
        Ok(())
    }
}
