//! Goes through all the entries of a run, as a copy of it needs.

use crate::folder::run_of;
use crate::inventory::files_of;
use crate::reader::parent;
use crate::stream::Stream;
use crate::{Entry, Opened, format};

impl Opened {
    /// Every entry that can be read, in order, a block at a time. What cannot is among the `losses`.
    pub fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        let mut files = run_of(&self.file).map_or(Vec::new(), |run| files_of(parent(&self.file), run));
        if files.is_empty() {
            files.push(self.file.clone());
        }
        let blocks = files.into_iter().flat_map(|file| {
            let mut stream = Stream::default();
            std::iter::from_fn(move || stream.next(&file))
        });
        blocks.flat_map(|block| {
            block.entries.into_iter().filter_map(move |entry| format::decode_one(&block.bytes[entry]))
        })
    }
}
