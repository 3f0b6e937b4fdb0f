//! The files of one run in a record folder, and appending to them.

use crate::{Entry, format};
use rankle_model::fingerprint::Portrait;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(crate) const WHOLE: &str = "rankle";
pub(crate) const PART: &str = "part";
pub(crate) const ALARMS: &str = "alarms";
pub(crate) const TEMPORARY: &str = "tmp";
const COORDINATOR: &str = "coordinator";

/// One run's place in a record folder.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Folder {
    #[serde(with = "bytes")]
    pub path: PathBuf,
    /// The start of each of its files' names. It has no dot.
    pub run: String,
}

/// A path need not be UTF-8.
mod bytes {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::path::{Path, PathBuf};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        std::ffi::OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

impl Folder {
    /// Only the record is private: the folders above it may serve other users too.
    pub fn create(&self) -> io::Result<()> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)
    }

    pub fn whole(&self) -> PathBuf {
        self.path.join(format!("{}.{WHOLE}", self.run))
    }

    /// A folder with an empty file for each step in which a rank has failed, while the run lasts.
    pub fn alarms(&self) -> PathBuf {
        self.path.join(format!("{}.{ALARMS}", self.run))
    }

    /// The coordinator writes nothing else here, so that every node can afford to follow it.
    pub fn orders_part(&self) -> PathBuf {
        self.part("orders")
    }

    pub fn coordinator_part(&self) -> PathBuf {
        self.part(COORDINATOR)
    }

    pub fn part(&self, writer: &str) -> PathBuf {
        self.path.join(format!("{}.{writer}.{PART}", self.run))
    }

    /// The files that this run's writers have begun.
    pub fn parts(&self) -> io::Result<Vec<PathBuf>> {
        let files = fs::read_dir(&self.path)?.filter_map(|entry| Some(entry.ok()?.path()));
        let mut parts: Vec<_> = files
            .filter(|file| run_of(file) == Some(&self.run) && file.extension().is_some_and(|e| e == PART))
            .collect();
        parts.sort();
        Ok(parts)
    }

    /// Joins parts whose writers have finished into one file, to spare inodes.
    /// If that fails they stay as they are, and read the same.
    pub fn compact(&self, finished: &[PathBuf]) -> io::Result<()> {
        let _ = fs::remove_dir_all(self.alarms());
        let temporary = self.path.join(format!("{}.{TEMPORARY}", self.run));
        let join = || {
            let (mut whole, mut portraits) = (create(&temporary)?, Vec::new());
            for part in finished {
                let bytes = fs::read(part)?;
                whole.write_all(&format::thinned(
                    bytes.get(format::HEADER..).unwrap_or_default(),
                    &mut portraits,
                ))?;
            }
            if let Some(portrait) = Portrait::of_run(portraits) {
                let mut merged = Vec::new();
                format::encode(&Entry::Portrait(portrait), &mut merged)?;
                whole.write_all(&merged)?;
            }
            whole.sync_data()?;
            if self.whole().try_exists()? {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            fs::rename(&temporary, self.whole())
        };
        join().inspect_err(|_| drop(fs::remove_file(&temporary)))?;
        finished.iter().try_for_each(fs::remove_file)
    }
}

/// The run that a record file belongs to.
pub(crate) fn run_of(file: &Path) -> Option<&str> {
    let stem = file.file_stem()?.to_str()?;
    match file.extension()?.to_str()? {
        WHOLE => Some(stem),
        PART => stem.split('.').next(),
        _ => None,
    }
}

fn create(path: &Path) -> io::Result<File> {
    let mut file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(&format::header()).inspect_err(|_| drop(fs::remove_file(path)))?;
    Ok(file)
}

/// Appends to a file that no other node writes.
pub struct Writer {
    path: PathBuf,
}

impl Writer {
    /// Fails if the file exists.
    pub fn create(path: PathBuf) -> io::Result<Writer> {
        create(&path).map(|_| Writer { path })
    }

    /// Goes on with the file if an earlier writer on this node has begun it.
    pub fn resume(path: PathBuf) -> io::Result<Writer> {
        match Writer::create(path.clone()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(Writer { path }),
            created => created,
        }
    }

    /// Opens, writes and closes: NFS shows other nodes a file's new data only after a close.
    /// A write that fails half-way leaves a torn entry, which readers step over.
    pub fn append(&mut self, entries: &[Entry]) -> io::Result<()> {
        let mut bytes = Vec::new();
        entries.iter().try_for_each(|entry| format::encode(entry, &mut bytes))?;
        OpenOptions::new().append(true).open(&self.path)?.write_all(&bytes)
    }
}
