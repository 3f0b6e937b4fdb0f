//! Writes one part of the record on a thread of its own, so that a slow file system holds up
//! neither the watching nor a report.

use crate::link::Link;
use crate::session;
use rankle_model::Seconds;
use rankle_record::{Entry, Folder, Writer};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, UNIX_EPOCH};

/// How often this node's clock is compared with the file system's.
const COMPARED: Duration = Duration::from_secs(600);

static MILLISECONDS_AHEAD: AtomicI64 = AtomicI64::new(0);

/// How far this node's clock is ahead of the times that the file system gives to files.
pub fn clock_ahead() -> Seconds {
    MILLISECONDS_AHEAD.load(Relaxed) as f64 / 1e3
}

pub struct Journal {
    entries: Sender<(Vec<Entry>, Option<Link>)>,
    unwritten: Arc<AtomicUsize>,
    thread: io::Result<JoinHandle<bool>>,
}

struct Pen {
    folder: Folder,
    part: PathBuf,
    writer: Option<Writer>,
    compared: Option<Instant>,
}

impl Journal {
    /// `on_failure` hears of the first write that fails. Later ones are still tried.
    pub fn start(
        folder: Folder,
        part: PathBuf,
        on_failure: impl FnOnce(io::Error) + Send + 'static,
    ) -> Journal {
        let ((entries, queue), unwritten) =
            (mpsc::channel::<(Vec<Entry>, _)>(), Arc::new(AtomicUsize::new(0)));
        let (mut pen, count) = (Pen { folder, part, writer: None, compared: None }, unwritten.clone());
        let thread = thread::Builder::new().name("journal".into()).spawn(move || {
            let mut on_failure = Some(on_failure);
            while let Ok(first) = queue.recv() {
                let (batch, _held): (Vec<_>, Vec<_>) = std::iter::once(first).chain(queue.try_iter()).unzip();
                let batch = Vec::from_iter(batch.into_iter().flatten());
                if let Err(error) = pen.write(&batch)
                    && let Some(on_failure) = on_failure.take()
                {
                    on_failure(error);
                }
                count.fetch_sub(batch.len(), Relaxed);
            }
            on_failure.is_some()
        });
        Journal { entries, unwritten, thread }
    }

    /// Makes the file now. NFS would remember for a minute that a reader had not found it.
    pub fn begin(&self) {
        let _ = self.entries.send((Vec::new(), None));
    }

    pub fn write(&self, entry: Entry) {
        self.unwritten.fetch_add(1, Relaxed);
        // The thread ends only when this does.
        let _ = self.entries.send((vec![entry], None));
    }

    /// Lets a process that waits go on, once the entries so far are written.
    pub fn close_when_written(&self, link: Link) {
        if self.is_behind() {
            let _ = self.entries.send((Vec::new(), Some(link)));
        }
    }

    pub fn is_behind(&self) -> bool {
        self.thread.is_ok() && self.unwritten.load(Relaxed) > 0
    }

    /// Waits a moment for the last write, so that whoever reads a report can find it in the record.
    pub fn catch_up(&self) {
        let began = Instant::now();
        while self.is_behind() && began.elapsed() < Duration::from_millis(500) {
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Waits for the last write, and returns whether all succeeded.
    pub fn close(self) -> bool {
        drop(self.entries);
        self.thread.is_ok_and(|thread| thread.join().unwrap_or(false))
    }
}

impl Pen {
    fn write(&mut self, batch: &[Entry]) -> io::Result<()> {
        let before = session::now();
        let written = match &mut self.writer {
            Some(writer) => writer.append(batch),
            // The run is over, and this is the doing of a daemon that it left behind.
            None if self.folder.whole().exists() => return Ok(()),
            None => self.open(batch),
        };
        // The part has been joined to the rest. Only a failure is worth another file.
        let matters = batch.iter().any(|entry| matches!(entry, Entry::Scene(_)));
        written.or_else(|error| match error.kind() {
            io::ErrorKind::NotFound if matters => self.open(batch),
            _ => Err(error),
        })?;
        if !batch.is_empty() && self.compared.is_none_or(|at| at.elapsed() > COMPARED) {
            self.compared = Some(Instant::now());
            let stamp = self.part.metadata().and_then(|status| status.modified());
            if let Some(stamp) = stamp.ok().and_then(|stamp| stamp.duration_since(UNIX_EPOCH).ok()) {
                MILLISECONDS_AHEAD.store((1e3 * ahead(before, session::now(), stamp)) as i64, Relaxed);
            }
        }
        Ok(())
    }

    fn open(&mut self, batch: &[Entry]) -> io::Result<()> {
        self.folder.create()?;
        self.writer.insert(Writer::resume(self.part.clone())?).append(batch)
    }
}

/// The least difference that explains a file's time, if it was written between two times of this node.
fn ahead(before: Seconds, after: Seconds, stamp: Duration) -> Seconds {
    // Some file systems keep whole seconds, and the kernel's clock for files is coarse.
    let grain = if stamp.subsec_nanos() == 0 { 1.05 } else { 0.05 };
    let stamp = stamp.as_secs_f64();
    (before - stamp - grain).max(0.0) + (after - stamp).min(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_time_that_the_write_cannot_have_had_shows_a_skew() {
        let ahead = |stamp: f64| ahead(1000.9, 1005.0, Duration::from_secs_f64(stamp)).round();
        assert_eq!([1000.0, 1000.89, 1004.5].map(ahead), [0.0; 3]);
        assert_eq!([940.75, 1065.0].map(ahead), [60.0, -60.0]);
    }
}
