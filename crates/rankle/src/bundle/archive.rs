//! The bundle's file: a tar archive, packed with gzip, that begins with its manifest.

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::write::GzEncoder;
use rankle_model::bytes;
use rankle_report::Recurrence;
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::{Component, Path, PathBuf};
use tar::{EntryType, Header};
use tempfile::TempDir;

pub const VERSION: u32 = 1;
const ENDING: &str = ".rankle.tar.gz";
/// The one folder in the archive, and the first file in that.
const TOP: &str = rankle_logs::copy::BUNDLE;
const MANIFEST: &str = "manifest.json";
pub const LOGS: &str = "logs/";

/// Any bundle may unpack to this much, and beyond it to [`RATIO`] times its own size.
const ALLOWANCE: u64 = 256 << 20;
const RATIO: u64 = 500;
/// Enough for two files from each of 131,072 ranks.
const FILES: usize = 300_000;
const LARGEST_MANIFEST: u64 = 64 << 20;
/// What may come between two files. A header's long name is read into memory.
const BETWEEN: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Record,
    Log,
    Flight,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub path: String,
    pub kind: Kind,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub rankle_bundle: u32,
    /// The version that wrote it.
    pub rankle: String,
    pub redacted: bool,
    pub recurrence: Option<Recurrence>,
    /// In the order in which they are read.
    pub files: Vec<Member>,
}

/// A bundle's files in a private folder, until this is dropped.
pub struct Unpacked {
    pub folder: TempDir,
    pub manifest: Manifest,
    /// How many lines lost a secret as the files were written.
    pub hidden: usize,
}

impl Unpacked {
    pub fn new(within: &Path) -> io::Result<Unpacked> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(".rankle-").permissions(private).tempdir_in(within)?;
        let rankle = env!("CARGO_PKG_VERSION").to_owned();
        let manifest =
            Manifest { rankle_bundle: VERSION, rankle, redacted: false, recurrence: None, files: Vec::new() };
        Ok(Unpacked { folder, manifest, hidden: 0 })
    }

    /// Makes the folders for a file.
    pub fn place(&self, path: &str) -> io::Result<PathBuf> {
        let file = self.folder.path().join(path);
        file.parent().map_or(Ok(()), fs::create_dir_all).map(|()| file)
    }

    pub fn has(&self, file: &Path) -> bool {
        file.starts_with(&self.folder)
    }

    /// The text with each file called by its name in the bundle.
    pub fn plain(&self, text: &str) -> String {
        let folder = format!("{}/", self.folder.path().display());
        text.replace(&format!("{folder}{LOGS}"), "").replace(&folder, "")
    }

    pub fn default_name(&self) -> PathBuf {
        let first = self.manifest.files.first().and_then(|first| Path::new(&first.path).file_stem());
        format!("{}{ENDING}", first.unwrap_or_default().to_string_lossy()).into()
    }
}

/// By its content, or by its name if it is cut too short to tell.
pub fn is_bundle(file: &Path) -> bool {
    let mut start = [0; TOP.len() + 1];
    let mut read = || rankle_logs::copy::unpacked(File::open(file)?)?.read_exact(&mut start);
    file.is_file()
        && (read().is_ok() && start == *format!("{TOP}/").as_bytes()
            || file.to_string_lossy().ends_with(ENDING))
}

fn check_limits(manifest: &Manifest, size: u64) -> Result<()> {
    let total = manifest.files.iter().fold(0u64, |sum, member| sum.saturating_add(member.bytes));
    ensure!(manifest.files.len() <= FILES, "it has more than {FILES} files");
    ensure!(
        total <= ALLOWANCE + RATIO * size,
        "it unpacks to {}, more than {RATIO} times its size; if you trust it, unpack it with `tar -xf` and explain the folder",
        bytes(total)
    );
    Ok(())
}

/// Returns the file's size. It appears whole or not at all.
pub fn pack(staged: &Unpacked, file: &Path, replace: bool) -> Result<u64> {
    let draft = crate::store::draft(file, &[], 0o600)?;
    let mut archive =
        tar::Builder::new(GzEncoder::new(BufWriter::new(draft.as_file()), flate2::Compression::new(3)));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    // The headers name no owner.
    let mut append = |path: &str, size: u64, content: &mut dyn Read| {
        let mut header = Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_mtime(now);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, format!("{TOP}/{path}"), content)
    };
    let manifest = serde_json::to_string_pretty(&staged.manifest)? + "\n";
    append(MANIFEST, manifest.len() as u64, &mut manifest.as_bytes())?;
    for Member { path, bytes, .. } in &staged.manifest.files {
        append(path, *bytes, &mut File::open(staged.folder.path().join(path))?)?;
    }
    archive.into_inner()?.finish()?.into_inner().map_err(|error| error.into_error())?.sync_data()?;
    let (size, file) = (draft.as_file().metadata()?.len(), std::path::absolute(file)?);
    if let Err(why) = check_limits(&staged.manifest, size) {
        crate::complain(&format!("warning: explain will refuse this bundle: {why}"));
    }
    if replace { draft.persist(file) } else { draft.persist_noclobber(file) }.map_err(|error| error.error)?;
    Ok(size)
}

/// Ends where its allowance does.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.by_ref().take(self.1.get()).read(buffer)?;
        self.1.set(self.1.get() - count as u64);
        Ok(count)
    }
}

fn read_manifest(text: &[u8]) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Version {
        rankle_bundle: u32,
    }
    const DAMAGED: &str = "its manifest is damaged";
    let version = serde_json::from_slice::<Version>(text).context(DAMAGED)?.rankle_bundle;
    ensure!(
        version <= VERSION,
        "it has bundle format {version}, which is newer than this rankle reads ({VERSION}); \
         use the rankle that wrote it, or a later one"
    );
    let manifest: Manifest = serde_json::from_slice(text).context(DAMAGED)?;
    for Member { path, .. } in &manifest.files {
        let is_inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside, "it names {path:?}, which is outside it; rankle writes no such bundle");
    }
    Ok(manifest)
}

/// Only plain files are written, and only those that the manifest has announced, with their sizes.
pub fn unpack(file: &Path) -> Result<Unpacked> {
    const CHANGED: &str = "if it was changed, unpack it with `tar -xf` and bundle or explain the folder";
    let cut = |_: io::Error| anyhow!("the bundle is cut short or corrupt; ask for it again");
    let (input, ration) = (File::open(file)?, Cell::new(BETWEEN));
    let size = input.metadata()?.len();
    let mut archive = tar::Archive::new(Rationed(rankle_logs::copy::unpacked(input)?, &ration));
    let mut entries = archive.entries().map_err(cut)?;
    let mut next = |path: &str, most: u64| {
        ration.set(BETWEEN);
        let entry = entries.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into())).map_err(cut)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        ensure!(name == format!("{TOP}/{path}"), "it has {name:?} in place of {path}; {CHANGED}");
        ensure!(
            entry.header().entry_type() == EntryType::Regular,
            "{path} is no plain file; rankle writes no such bundle"
        );
        ensure!(entry.size() <= most, "{path} is larger than it should be; {CHANGED}");
        ration.set(entry.size());
        Ok(entry)
    };

    let (mut entry, mut text) = (next(MANIFEST, LARGEST_MANIFEST)?, Vec::new());
    entry.read_to_end(&mut text).map_err(cut)?;
    let manifest = read_manifest(&text)?;
    check_limits(&manifest, size)?;
    let temporary = std::env::temp_dir();
    let no_room = || format!("cannot unpack it in {}; set TMPDIR to a folder with room", temporary.display());
    let unpacked =
        Unpacked { manifest, ..Unpacked::new(&std::path::absolute(&temporary)?).with_context(no_room)? };
    for Member { path, bytes, .. } in &unpacked.manifest.files {
        let mut entry = next(path, *bytes)?;
        let mut copy = unpacked
            .place(path)
            .and_then(File::create_new)
            .with_context(|| format!("cannot unpack {path}"))?;
        match io::copy(&mut entry, &mut copy) {
            Ok(count) if count == *bytes => {}
            Err(error) if error.raw_os_error().is_some() => return Err(error).with_context(no_room),
            _ => return Err(cut(io::ErrorKind::UnexpectedEof.into())),
        }
    }
    ration.set(BETWEEN);
    if entries.next().transpose().map_err(cut)?.is_some() {
        bail!("it has files that its manifest does not list; {CHANGED}");
    }
    // The checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(cut)?;
    Ok(unpacked)
}
