//! Reads the files of a run block by block, on all cores, so that no file is ever in memory whole.

use crate::folder::{PART, run_of};
use crate::thinning::{Spot, Thinning};
use crate::{Depth, Entry, Error, VERSION, format};
use rankle_model::counted;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

const BLOCK: usize = 1 << 20;
/// A login node has many cores, and many users.
const THREADS: usize = 8;

/// Whole entries among some bytes of a file.
pub struct Block {
    offset: u64,
    pub bytes: Vec<u8>,
    pub entries: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Stream {
    file: Option<File>,
    finished: bool,
    error: Option<Error>,
    headless: bool,
    /// What has been read and is not settled, and where in the file that begins.
    rest: Vec<u8>,
    offset: u64,
    /// Where the last whole entry ends, and the bytes before that which belong to none.
    end: u64,
    damaged: u64,
    /// Whole entries of a kind that this version does not know.
    unknown: usize,
}

impl Stream {
    pub fn next(&mut self, path: &Path) -> Option<Block> {
        if self.finished {
            return None;
        }
        let block = self.read(path).map_err(|error| self.error = Some(error)).ok();
        self.finished = self.file.is_none();
        block
    }

    /// Leaves the file open if there is more.
    fn read(&mut self, path: &Path) -> Result<Block, Error> {
        let io = |cause| Error::Io { path: path.to_owned(), cause };
        let mut file = self.file.take().map_or_else(|| File::open(path), Ok).map_err(io)?;
        let mut bytes = std::mem::take(&mut self.rest);
        let wanted = BLOCK.max(bytes.len());
        bytes.reserve(wanted);
        let more = (&mut file).take(wanted as u64).read_to_end(&mut bytes).map_err(io)? == wanted;
        if self.end == 0 {
            match format::version(&bytes) {
                Some(version) if version > VERSION => {
                    return Err(Error::Newer { path: path.to_owned(), version });
                }
                Some(_) => {}
                None if run_of(path).is_some() => self.headless = true,
                None => return Err(Error::NotARecord(path.to_owned())),
            }
            self.end = format::HEADER as u64;
        }
        let (offset, (mut entries, settled)) = (self.offset, format::split(&bytes, more));
        for entry in &entries {
            self.damaged += (offset + entry.start as u64).saturating_sub(self.end);
            self.end = offset + entry.end as u64;
        }
        if path.extension().is_some_and(|extension| extension == PART) {
            let is_old = format::old_pulses(&bytes, &entries);
            entries.retain(|entry| !is_old(entry));
        }
        (self.rest, self.offset) = (bytes[settled..].to_vec(), offset + settled as u64);
        self.file = more.then_some(file);
        Ok(Block { offset, bytes, entries })
    }

    fn losses(self, path: &Path) -> Result<Vec<String>, Error> {
        self.error.map_or(Ok(()), Err)?;
        if self.headless && self.end == format::HEADER as u64 {
            return Err(Error::Unreadable(path.to_owned()));
        }
        let (name, torn) = (path.display(), self.offset.saturating_sub(self.end));
        let bytes = |count: u64| counted(count as usize, "byte");
        let losses = [
            self.headless.then(|| format!("{name} has lost its header")),
            (self.damaged > 0)
                .then(|| format!("{name} is corrupt: the entries in {} are lost", bytes(self.damaged))),
            (torn > 0).then(|| {
                let rest = bytes(torn);
                format!("{name} is cut short or corrupt at its end: its last {rest} and all later entries are lost")
            }),
            (self.unknown > 0).then(|| {
                format!("{name} has entries that only a newer rankle reads ({} left out)", self.unknown)
            }),
        ];
        Ok(losses.into_iter().flatten().collect())
    }
}

fn lock(stream: &Mutex<Stream>) -> MutexGuard<'_, Stream> {
    stream.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many threads may read at once.
pub fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(THREADS)
}

/// The entries that a diagnosis needs, in the order of the files and of their bytes.
pub fn read(
    files: &[PathBuf],
    threads: usize,
    depth: Depth,
    losses: &mut Vec<String>,
) -> Result<impl Iterator<Item = Entry> + use<>, Error> {
    let streams = Vec::from_iter(files.iter().map(|_| Mutex::new(Stream::default())));
    let claimed = AtomicUsize::new(0);
    let work = || {
        let mut thinning = Thinning::default();
        let own = std::iter::repeat_with(|| claimed.fetch_add(1, Ordering::Relaxed));
        // When each file has a thread, the others help with those that are not finished.
        for file in own.take_while(|&file| file < files.len()).chain(0..files.len()) {
            let next = || lock(&streams[file]).next(&files[file]);
            while let Some(Block { offset, bytes, entries }) = next() {
                for entry in entries {
                    let spot = Spot { file, offset: offset + entry.start as u64, length: entry.len() };
                    match format::decode_one(&bytes[entry]) {
                        Some(entry) => thinning.add(spot, entry),
                        None => lock(&streams[file]).unknown += 1,
                    }
                }
            }
        }
        thinning
    };

    let shares: Vec<Thinning> = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others = Vec::from_iter((1..threads).filter_map(start));
        let join = |other: std::thread::ScopedJoinHandle<_>| {
            other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        std::iter::once(work()).chain(others.into_iter().map(join)).collect()
    });
    for (stream, path) in streams.into_iter().zip(files) {
        match stream.into_inner().unwrap_or_else(PoisonError::into_inner).losses(path) {
            Ok(more) => losses.extend(more),
            Err(error @ (Error::Io { .. } | Error::Unreadable(_))) if files.len() > 1 => {
                losses.push(error.to_string())
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Thinning::join(shares, files, depth, losses))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_and_damage_may_lie_across_blocks() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.rankle");
        let notes = ["one", "two"].map(|text| Entry::Note(text.into()));
        let mut encoded = Vec::new();
        notes.iter().for_each(|note| format::encode(note, &mut encoded).unwrap());
        for overhang in 0..16 {
            let damage = BLOCK - format::HEADER - overhang;
            std::fs::write(&path, [format::header(), vec![0; damage], encoded.clone()].concat()).unwrap();
            let mut losses = Vec::new();
            assert_eq!(
                Vec::from_iter(read(std::slice::from_ref(&path), 2, Depth::Whole, &mut losses).unwrap()),
                notes
            );
            assert!(
                matches!(&losses[..], [loss] if loss.contains(&format!("in {damage} bytes"))),
                "{losses:?}"
            );
        }
    }
}
