//! Sorts what the user has named into records, cores, flight-recorder dumps and logs, and opens bundles.

use crate::bundle::{self, Kind, Unpacked};
use crate::complain;
use anyhow::{Result, ensure};
use rankle_record::{Error, Opened};
use rankle_watch::CoreSearch;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Sorted {
    pub records: Vec<(PathBuf, Opened)>,
    pub cores: CoreSearch,
    pub flight: Vec<PathBuf>,
    /// Files that are none of those, and may be text.
    pub logs: Vec<PathBuf>,
    /// Folders that have no record, core or flight-recorder dump.
    pub plain_folders: Vec<PathBuf>,
    pub unpacked: Vec<Unpacked>,
    pub failures: Vec<String>,
}

pub fn cannot_read(path: &Path, why: &str) -> String {
    format!("cannot read {}: {why}", path.display())
}

/// For a command without paths. It takes nothing else from the folder, which may be any.
pub fn newest_record() -> Result<Sorted> {
    let (folder, mut sorted) = (rankle_watch::records_folder(), Sorted::default());
    ensure!(
        folder.exists() && sorted.add_record(&folder),
        "there is no record in {}; name a record or a log, or - for standard input",
        folder.display()
    );
    if let Some((_, opened)) = sorted.records.first_mut() {
        let which = match std::mem::take(&mut opened.other_runs).len() {
            0 => "the only record".to_owned(),
            others => format!("the newest of {} records", others + 1),
        };
        complain(&format!("no path is named, so this is {which}: {}", opened.file.display()));
    }
    Ok(sorted)
}

pub fn sort(paths: &[PathBuf], spool: bool) -> Sorted {
    let mut sorted = Sorted::default();
    for path in paths {
        if path == Path::new("-") {
            sorted.add_pipe(path, spool);
            continue;
        }
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => sorted.add_folder(path),
            Ok(metadata) if metadata.is_file() => sorted.add_file(path),
            Ok(_) => sorted.add_pipe(path, spool),
            Err(error) => sorted.failures.push(cannot_read(path, &error.to_string())),
        }
    }
    // A file that is named, and in a folder that is named, is read once.
    let binaries = sorted.cores.cores.iter().chain(&sorted.cores.binaries).chain(&sorted.flight);
    let mut seen = HashSet::<PathBuf>::from_iter(binaries.filter_map(|path| std::path::absolute(path).ok()));
    // A text may be named like a core, as Blue Gene's are, but an empty one is a core that was not written.
    let is_empty = |path: &&PathBuf| path.metadata().is_ok_and(|metadata| metadata.len() == 0);
    seen.extend(
        sorted
            .cores
            .impostors
            .iter()
            .map(|impostor| &impostor.0)
            .filter(is_empty)
            .flat_map(std::path::absolute),
    );
    sorted.logs.retain(|path| seen.insert(std::path::absolute(path).unwrap_or_default()));
    sorted
}

impl Sorted {
    /// Returns whether the path is or has a record, sound or not.
    fn add_record(&mut self, path: &Path) -> bool {
        match rankle_record::open(path) {
            Ok(mut opened) => {
                rankle_watch::complete_lines(&mut opened.run);
                self.records.push((path.to_owned(), opened));
            }
            Err(Error::NotARecord(_)) if path.is_dir() => return false,
            Err(error) => self.failures.push(error.to_string()),
        }
        true
    }

    pub fn add_unpacked(&mut self, unpacked: Unpacked) {
        for member in &unpacked.manifest.files {
            let file = unpacked.folder.path().join(&member.path);
            match member.kind {
                Kind::Record => drop(self.add_record(&file)),
                Kind::Log => self.logs.push(file),
                Kind::Flight => self.flight.push(file),
            }
        }
        self.unpacked.push(unpacked);
    }

    fn add_opened(&mut self, path: &Path, opened: Result<Unpacked>) {
        match opened {
            Ok(unpacked) => self.add_unpacked(unpacked),
            Err(error) => self.failures.push(cannot_read(path, &format!("{error:#}"))),
        }
    }

    fn add_pipe(&mut self, path: &Path, spool: bool) {
        if spool { self.add_opened(path, bundle::spool(path)) } else { self.logs.push(path.to_owned()) }
    }

    fn add_file(&mut self, path: &Path) {
        if bundle::is_bundle(path) {
            self.add_opened(path, bundle::unpack(path));
        } else if rankle_record::is_record(path) {
            self.add_record(path);
        } else {
            self.cores.add(path);
            self.flight.extend(rankle_flight::find(path));
            self.logs.push(path.to_owned());
        }
    }

    fn add_folder(&mut self, path: &Path) {
        let (has_record, has_cores) = (self.add_record(path), self.cores.add(path));
        let flight = rankle_flight::find(path);
        if !has_record && !has_cores && flight.is_empty() {
            self.plain_folders.push(path.to_owned());
        }
        self.flight.extend(flight);
        for found in rankle_logs::logs_under(path) {
            match found {
                // A part that has only its header would pass for text.
                Ok(file) if has_record && rankle_record::is_record(&file) => {}
                // Each trial of a hunt has its own output, and none is that of the newest record.
                Ok(file) if has_record && file.starts_with(path.join("hunts")) => {}
                Ok(file) => self.logs.push(file),
                Err((path, why)) => self.failures.push(cannot_read(&path, &why)),
            }
        }
    }
}
