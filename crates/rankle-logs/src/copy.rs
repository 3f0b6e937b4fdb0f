//! A log as its reader sees it, for those who copy it.

use crate::blocks::Blocks;
use crate::input;
pub use crate::input::{BUNDLE, open as unpacked};
use std::io::{self, Read};

/// Passes on the text in blocks of whole lines: unpacked, as UTF-8, and without colours. Lines keep their numbers.
pub fn blocks(bytes: impl Read, mut each: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
    let (mut reader, mut blocks) = (input::open(bytes)?, Blocks::default());
    while !blocks.has_ended {
        blocks.fill(&mut reader);
        if input::is_bundle(&blocks.raw) {
            return Err(io::Error::other("it is a bundle, which must be named as a file"));
        }
        blocks.advance();
        each(&input::text(&blocks.text[blocks.start..]))?;
    }
    blocks.error.map_or(Ok(()), Err)
}
