//! Finds dumps, and sorts them into jobs. A dump has its rank only in its name: `trace_rank_3`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use rankle_model::{Rank, Report};

use crate::dump::{self, Dump};

/// Each node may have a folder of its own in the job's.
const DEPTH: usize = 2;

/// The dump at a path, or those in a folder.
pub fn find(path: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    collect(path, 0, &mut found);
    found.sort();
    found
}

fn collect(path: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    if path.is_file() && (depth == 0 || split_name(path).is_some()) {
        let mut head = Vec::new();
        let read = File::open(path).and_then(|file| file.take(8192).read_to_end(&mut head));
        found.extend((read.is_ok() && dump::begins(&head)).then(|| path.to_owned()));
    } else if depth < DEPTH {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            collect(&entry.path(), depth + 1, found);
        }
    }
}

/// A file's name without its rank, and the rank.
fn split_name(path: &Path) -> Option<(String, Rank)> {
    let name = path.file_name()?.to_str()?;
    let stem = [".json", ".pickle", ".pkl"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    let prefix = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((format!("{prefix}/{}", &name[stem.len()..]), stem[prefix.len()..].parse().ok()?))
}

#[derive(Default)]
pub struct Explained {
    /// One for each job.
    pub reports: Vec<Report>,
    pub unreadable: Vec<(PathBuf, String)>,
}

/// Files that are named alike are one job, unless a rank comes twice: then each folder is one.
pub fn explain(files: &[PathBuf]) -> Explained {
    let mut explained = Explained::default();
    let mut alike: BTreeMap<String, BTreeMap<&Path, Rank>> = BTreeMap::new();
    for file in files {
        match split_name(file) {
            Some((name, rank)) => drop(alike.entry(name).or_default().insert(file, rank)),
            None => explained.unreadable.push((file.clone(), NO_RANK.to_owned())),
        }
    }
    for files in alike.into_values() {
        let repeats = files.values().copied().collect::<rankle_model::RankSet>().len() < files.len();
        let mut jobs: BTreeMap<Option<&Path>, BTreeMap<Rank, Dump>> = BTreeMap::new();
        for (file, rank) in files {
            match fs::read(file).map_err(|error| error.to_string()).and_then(|bytes| Dump::parse(&bytes)) {
                Ok(dump) => {
                    drop(jobs.entry(file.parent().filter(|_| repeats)).or_default().insert(rank, dump))
                }
                Err(why) => explained.unreadable.push((file.to_owned(), why)),
            }
        }
        explained.reports.extend(jobs.values().map(crate::verdict::report));
    }
    explained
}

const NO_RANK: &str = "a flight-recorder dump must have its rank at the end of its name, as in trace_3";
