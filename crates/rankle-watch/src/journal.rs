//! Writes one part of the record on a thread of its own, so that a slow file system holds up
//! neither the watching nor a report.

use rankle_record::{Entry, Folder, Writer};
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

pub struct Journal {
    entries: Sender<Entry>,
    thread: io::Result<JoinHandle<bool>>,
}

impl Journal {
    /// `on_failure` hears of the first write that fails. Later ones are still tried.
    pub fn start(
        folder: Folder,
        part: PathBuf,
        on_failure: impl FnOnce(io::Error) + Send + 'static,
    ) -> Journal {
        let (entries, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("journal".into()).spawn(move || {
            let (mut writer, mut on_failure) = (None, Some(on_failure));
            while let Ok(first) = queue.recv() {
                let batch: Vec<Entry> = std::iter::once(first).chain(queue.try_iter()).collect();
                let mut write = || match &mut writer {
                    Some(writer) => Writer::append(writer, &batch),
                    None => folder
                        .create()
                        .and_then(|()| writer.insert(Writer::create(part.clone())?).append(&batch)),
                };
                if let Err(error) = write()
                    && let Some(on_failure) = on_failure.take()
                {
                    on_failure(error);
                }
            }
            on_failure.is_some()
        });
        Journal { entries, thread }
    }

    pub fn write(&self, entry: Entry) {
        // The thread ends only when this does.
        let _ = self.entries.send(entry);
    }

    /// Waits for the last write, and returns whether all succeeded.
    pub fn close(self) -> bool {
        drop(self.entries);
        self.thread.is_ok_and(|thread| thread.join().unwrap_or(false))
    }
}
