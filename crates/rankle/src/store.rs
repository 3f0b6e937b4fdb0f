//! The sweeps and reproducers in `$RANKLE_DIR/nodes`, and the runs in `$RANKLE_DIR/imported`. No file is
//! ever half written, and none needs a lock.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempDir};

/// `explain` takes neither this nor a script for a log.
const ENDING: &str = ".json";

#[derive(Deserialize)]
struct Version {
    #[serde(rename = "rankle_sweeps", alias = "rankle_runs")]
    version: u32,
}

#[derive(Deserialize)]
struct Contents<T> {
    #[serde(rename = "sweeps", alias = "runs")]
    items: Vec<T>,
}

pub struct Store {
    pub folder: PathBuf,
    /// What its files hold, and the version of their format.
    items: &'static str,
    version: u32,
}

/// A hidden file beside `path`, to be renamed to that.
pub fn draft(path: &Path, bytes: &[u8], mode: u32) -> Result<NamedTempFile> {
    // The temporary file goes by its whole path, which may cross other mounts than a relative one.
    let folder = std::path::absolute(path)?.with_file_name("");
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    Ok(file)
}

impl Store {
    pub fn of_sweeps() -> Store {
        Store { folder: rankle_watch::records_folder().join("nodes"), items: "sweeps", version: 1 }
    }

    pub fn of_runs(records: &Path) -> Store {
        Store { folder: records.join("imported"), items: "runs", version: 1 }
    }

    /// Sorts by time, also within the second to which a sweep is dated: `20260301-142205-3fa2c`.
    pub fn new_name(at: f64) -> String {
        let time = rankle_nodes::date(at).replace(['-', ':', 'Z'], "").replace('T', "-");
        let fraction = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
        format!("{time}-{fraction:05x}")
    }

    /// None of the files is replaced until all are written.
    fn write(&self, files: &[(PathBuf, String)], mode: u32) -> Result<()> {
        let write = |(path, text): &(PathBuf, String)| {
            fs::create_dir_all(&self.folder)?;
            let file = draft(path, text.as_bytes(), mode)?;
            file.as_file().sync_data()?;
            anyhow::Ok(file.into_temp_path())
        };
        let failed = |file: &(PathBuf, String)| format!("cannot write {}", file.0.display());
        let drafts = files.iter().map(|file| write(file).with_context(|| failed(file)));
        drafts.collect::<Result<Vec<_>>>()?.into_iter().zip(files).try_for_each(|(draft, file)| {
            draft
                .persist(std::path::absolute(&file.0)?)
                .map_err(|error| error.error)
                .with_context(|| failed(file))
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}{ENDING}"))
    }

    /// Replaces the files of those names.
    pub fn add_all<T: Serialize>(&self, files: &[(&str, &[T])]) -> Result<()> {
        let Store { items: noun, version, .. } = self;
        let file = |(name, items): &(&str, &[T])| {
            let items = serde_json::to_string(items)?;
            Ok((self.path(name), format!("{{\"rankle_{noun}\":{version},\"{noun}\":{items}}}\n")))
        };
        self.write(&files.iter().map(file).collect::<Result<Vec<_>>>()?, 0o600)
    }

    pub fn add<T: Serialize>(&self, name: &str, items: &[T]) -> Result<PathBuf> {
        self.add_all(&[(name, items)]).map(|()| self.path(name))
    }

    pub fn add_script(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(format!("{name}.sh"));
        self.write(&[(path.clone(), text.to_owned())], 0o700).map(|()| path)
    }

    /// A folder that every node can write, until it is dropped.
    pub fn mailbox(&self) -> Result<TempDir> {
        let folder = std::path::absolute(&self.folder)?;
        fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder)).with_context(|| {
            format!("cannot write in {}; set RANKLE_DIR to a folder that every node sees", folder.display())
        })
    }

    /// Each file's name and contents, in the order of the names.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Vec<(String, Result<Vec<T>>)>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", self.folder.display()))?,
        };
        let read = |path: &Path| {
            let bytes = fs::read(path)?;
            let Version { version } = serde_json::from_slice(&bytes)?;
            ensure!(
                version <= self.version,
                "it has format {version}; use the rankle that wrote it, or a later one"
            );
            Ok(serde_json::from_slice::<Contents<T>>(&bytes)?.items)
        };
        let mut files = Vec::from_iter(entries.flatten().filter_map(|entry| {
            let (name, path) = (entry.file_name().to_str()?.strip_suffix(ENDING)?.to_owned(), entry.path());
            Some((name, read(&path).with_context(|| format!("cannot read {}", path.display()))))
        }));
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(files)
    }

    /// The same, with a warning for each file that cannot be read.
    pub fn readable<T: DeserializeOwned>(&self) -> Result<Vec<(String, Vec<T>)>> {
        let warned = |(name, read): (String, Result<Vec<T>>)| {
            Some((name, read.inspect_err(|error| crate::complain(&format!("warning: {error:#}"))).ok()?))
        };
        Ok(self.read()?.into_iter().filter_map(warned).collect())
    }
}
