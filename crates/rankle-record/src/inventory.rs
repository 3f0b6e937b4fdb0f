//! The runs that a folder of records holds, known by their files' names alone.

use crate::Folder;
use crate::folder::{ALARMS, PART, TEMPORARY, WHOLE, run_of};
use crate::reader::{begins_as_record, parent};
use rankle_model::Batch;
use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Stored {
    pub folder: Folder,
    /// With what a run that was killed has left behind.
    pub files: Vec<PathBuf>,
    pub bytes: u64,
    pub modified: SystemTime,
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
    let (mut runs, folders) = list(root, is_wanted)?;
    runs.extend(folders.iter().flat_map(|folder| list(folder, is_wanted).unwrap_or_default().0));
    runs.sort_by(|a, b| (a.modified, &a.folder.run).cmp(&(b.modified, &b.folder.run)));
    Ok(runs)
}

/// One folder's runs, and its other folders.
fn list(path: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> io::Result<(Vec<Stored>, Vec<PathBuf>)> {
    let (mut runs, mut folders) = (BTreeMap::<String, Stored>::new(), Vec::new());
    for file in fs::read_dir(path)?.flatten().map(|entry| entry.path()).filter(|file| is_wanted(file)) {
        let (Ok(status), Some(name)) =
            (file.symlink_metadata(), file.file_name().and_then(|name| name.to_str()))
        else {
            continue;
        };
        let run = match Vec::from_iter(name.split('.'))[..] {
            [run, WHOLE | TEMPORARY] | [run, _, .., PART] if status.is_file() => run.to_owned(),
            [run, ALARMS] if status.is_dir() => run.to_owned(),
            _ => {
                folders.extend(status.is_dir().then_some(file));
                continue;
            }
        };
        let stored = runs.entry(run.clone()).or_insert_with(|| Stored {
            folder: Folder { path: path.to_owned(), run },
            files: Vec::new(),
            bytes: 0,
            modified: SystemTime::UNIX_EPOCH,
        });
        stored.files.push(file);
        stored.bytes += status.len();
        stored.modified = stored.modified.max(status.modified()?);
    }
    runs.values_mut().for_each(|run| run.files.sort());
    // Other programs have files called `x.1.part` and `x.tmp` too.
    let is_rankles = |run: &Stored| run.files.iter().any(|file| begins_as_record(file));
    Ok((runs.into_values().filter(is_rankles).collect(), folders))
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
