//! A file that says that a process is at work, and that any node can read.
//!
//! It needs no locks of the file system, which Lustre and NFS may lack or keep to one node. On the holder's
//! node the process itself is looked up. Elsewhere, the file's time shows that it lives.

use rankle_watch::Process;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

const BEAT: Duration = Duration::from_secs(15);
pub const STALE: Duration = Duration::from_secs(90);
/// A holder that has not written its name by then was killed before it could.
const UNSIGNED: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Holder {
    pub host: String,
    pub pid: u32,
    started: u64,
    /// The boot and the namespace in which that pid has its meaning.
    world: String,
}

fn world() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {}", boot.trim(), fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

pub enum State {
    Untaken,
    Ended,
    Here(Process),
    /// Its holder was alive at that time.
    Elsewhere(String, SystemTime),
}

impl State {
    pub fn is_held(&self) -> bool {
        matches!(self, State::Here(_) | State::Elsewhere(..))
    }
}

pub fn state(path: &Path) -> State {
    // Opening it is what makes NFS ask the server.
    let Ok(file) = File::open(path) else { return State::Untaken };
    let beat = file.metadata().and_then(|status| status.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    match serde_json::from_reader::<_, Holder>(io::BufReader::new(file)).ok() {
        Some(Holder { pid, started, world: its, .. }) if its == world() => Some(Process { pid, started })
            .filter(|process| process.is_alive())
            .map_or(State::Ended, State::Here),
        _ if beat.elapsed().is_ok_and(|age| age > STALE) => State::Ended,
        None if beat.elapsed().is_ok_and(|age| age > UNSIGNED) => State::Ended,
        holder => State::Elsewhere(holder.map_or("another node".to_owned(), |holder| holder.host), beat),
    }
}

/// Makes sure that nobody takes it from now on. Returns whether nobody had.
pub fn forestall(path: &Path) -> bool {
    File::create_new(path).map(|file| file.set_modified(SystemTime::UNIX_EPOCH)).is_ok()
}

pub struct Lease {
    path: PathBuf,
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    /// Each can be taken once. `None` if it has been.
    pub fn take(path: &Path) -> io::Result<Option<Lease>> {
        let Process { pid, started } = Process::new(std::process::id()).ok_or(ErrorKind::NotFound)?;
        let holder =
            serde_json::to_vec(&Holder { host: rankle_watch::node_name(), pid, started, world: world() })?;
        match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            file => file?.write_all(&holder)?,
        }
        let ((stop, stopped), beaten) = (mpsc::channel(), path.to_owned());
        let heart = std::thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                touch(&beaten, SystemTime::now());
            }
        })?;
        Ok(Some(Lease { path: path.to_owned(), heart: Some((stop, heart)) }))
    }
}

fn touch(path: &Path, time: SystemTime) {
    let _ = File::open(path).and_then(|file| file.set_modified(time));
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, heart)) = self.heart.take() {
            drop(stop);
            let _ = heart.join();
        }
        touch(&self.path, SystemTime::UNIX_EPOCH);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_on_another_node_is_judged_by_its_beat() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lease");
        let lease = Lease::take(&path).unwrap();
        assert!(matches!(state(&path), State::Here(_)) && Lease::take(&path).unwrap().is_none());
        fs::write(&path, r#"{"host": "n2", "pid": 1, "started": 1, "world": "another"}"#).unwrap();
        assert!(matches!(state(&path), State::Elsewhere(host, _) if host == "n2"));
        drop(lease);
        assert!(matches!(state(&path), State::Ended));
    }

    #[test]
    fn one_that_was_never_signed_is_soon_free() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(state(file.path()).is_held());
        touch(file.path(), SystemTime::now() - 2 * UNSIGNED);
        assert!(!state(file.path()).is_held());
    }

    #[test]
    fn one_that_is_forestalled_cannot_be_taken_late() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lease");
        assert!(forestall(&path) && Lease::take(&path).unwrap().is_none() && !state(&path).is_held());
    }
}
