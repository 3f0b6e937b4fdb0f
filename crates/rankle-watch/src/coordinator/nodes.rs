//! Follows the parts of the record that other nodes write.

use rankle_record::{Entry, Folder, Tail};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// While nothing is wrong, no more parts than this are read at a time.
const AT_A_TIME: usize = 256;
const URGENT: Duration = Duration::from_millis(200);

struct Part {
    tail: Tail,
    finished: bool,
    read_at: Option<Instant>,
}

pub struct Nodes {
    folder: Folder,
    parts: BTreeMap<PathBuf, Part>,
    read_at: Instant,
}

impl Nodes {
    pub fn new(folder: Folder) -> Nodes {
        Nodes { folder, parts: BTreeMap::new(), read_at: Instant::now() }
    }

    /// New entries, if it is time to look. `period` is how often the nodes write.
    pub fn read(&mut self, urgent: bool, period: Duration) -> Vec<Entry> {
        match urgent {
            true if self.read_at.elapsed() >= URGENT => self.read_all(),
            false if self.read_at.elapsed() >= period / 3 => self.read_some(AT_A_TIME),
            _ => Vec::new(),
        }
    }

    pub fn read_all(&mut self) -> Vec<Entry> {
        self.read_some(usize::MAX)
    }

    fn read_some(&mut self, most: usize) -> Vec<Entry> {
        let own = self.folder.coordinator_part();
        for path in self.folder.parts().unwrap_or_default().into_iter().filter(|path| *path != own) {
            self.parts.entry(path.clone()).or_insert_with(|| Part {
                tail: Tail::new(path),
                finished: false,
                read_at: None,
            });
        }
        let mut open: Vec<&mut Part> = self.parts.values_mut().filter(|part| !part.finished).collect();
        open.sort_by_key(|part| part.read_at);
        let mut entries = Vec::new();
        for part in open.into_iter().take(most) {
            let new = part.tail.read().unwrap_or_default();
            (part.finished, part.read_at) = (new.last() == Some(&Entry::Goodbye), Some(Instant::now()));
            entries.extend(new);
        }
        self.read_at = Instant::now();
        entries
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn all_finished(&self) -> bool {
        self.parts.values().all(|part| part.finished)
    }

    pub fn finished(&self) -> impl Iterator<Item = PathBuf> + '_ {
        self.parts.iter().filter(|(_, part)| part.finished).map(|(path, _)| path.clone())
    }
}
