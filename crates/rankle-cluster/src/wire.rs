//! What processes on the nodes say, as lines of their output. That needs no shared file system, which may
//! be the very fault.
//!
//! A scheduler keeps only short lines whole, and a site's prolog may print its own. So a message is cut
//! into tagged lines, and has a checksum.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::io::{self, BufReader, Write};

const TAG: &str = "@rankle-node ";
/// In bytes of the message. With a host name, a line stays under 1,000.
const PIECE: usize = 540;
/// It follows the last piece.
const END: &str = ".";

pub fn send(to: &mut dyn Write, node: &str, message: &impl Serialize) -> io::Result<()> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(&serde_json::to_vec(message)?)?;
    let packed = packer.finish()?;
    let mut pieces = packed.chunks(PIECE).peekable();
    while let Some(piece) = pieces.next() {
        let end = if pieces.peek().is_some() { "" } else { END };
        to.write_all(format!("{TAG}{node} {}{end}\n", BASE64_STANDARD.encode(piece)).as_bytes())?;
        to.flush()?;
    }
    Ok(())
}

pub enum Line<T> {
    From(String, T),
    /// Part of a message, or the end of a damaged one, which counts as unsaid.
    Piece,
    /// The scheduler or a driver has printed it.
    Other,
}

/// The messages that each node has begun.
#[derive(Default)]
pub struct Receiver(HashMap<String, Vec<u8>>);

impl Receiver {
    pub fn take<T: DeserializeOwned>(&mut self, line: &str) -> Line<T> {
        let Some((node, piece)) = line.rsplit_once(TAG).and_then(|(_, rest)| rest.trim_end().split_once(' '))
        else {
            return Line::Other;
        };
        let last = piece.strip_suffix(END);
        let _ = BASE64_STANDARD.decode_vec(last.unwrap_or(piece), self.0.entry(node.to_owned()).or_default());
        let Some((node, packed)) = last.and_then(|_| self.0.remove_entry(node)) else { return Line::Piece };
        let message = serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..])));
        message.map_or(Line::Piece, |message| Line::From(node, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_may_be_mixed_and_one_that_is_lost_spoils_only_its_message() {
        let message = String::from_iter((0..2000u64).map(|n| format!("{TAG}é\n{}", n.pow(3) % 9973)));
        let lines = |node| {
            let mut bytes = Vec::new();
            send(&mut bytes, node, &message).unwrap();
            Vec::from_iter(String::from_utf8(bytes).unwrap().lines().map(str::to_owned))
        };
        let (whole, mut cut) = (lines("n1"), lines("n2"));
        cut[2] = "the prolog says hello".to_owned();
        let mixed = whole.iter().zip(&cut).flat_map(|(a, b)| [format!("0: {a}"), b.clone()]);
        let (mut receiver, mut heard, mut others) = (Receiver::default(), Vec::new(), 0);
        for line in mixed.chain(lines("n2")) {
            match receiver.take::<String>(&line) {
                Line::From(node, text) => heard.push((node, text == message)),
                Line::Piece => {}
                Line::Other => others += 1,
            }
        }
        assert_eq!((heard, others), (vec![("n1".to_owned(), true), ("n2".to_owned(), true)], 1));
        assert!(whole.iter().all(|line| line.len() < 750));
    }
}
