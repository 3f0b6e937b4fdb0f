//! The bytes of a record file: a header, then entries that each stand alone.

use crate::{Entry, pack};
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use rankle_model::fingerprint::Portrait;
use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::ops::Range;

pub const VERSION: u32 = 1;
pub const MAGIC: &[u8; 8] = b"RANKLE\r\n";
pub const HEADER: usize = 12;
const MARK: &[u8; 3] = b"\xffrk";
/// The byte after the mark. A pulse is JSON too, and has its own so that it can be skipped unread.
const JSON: u8 = 1;
const PULSE: u8 = 2;
const PACKED: u8 = 3;
/// Packed too. Joining a record merges these, and leaves the rest unread.
const PORTRAIT: u8 = 4;
/// The mark and that byte, the payload's length and its CRC-32.
const PREFIX: usize = 12;
/// No entry is larger than this when unpacked, so a damaged one cannot exhaust memory.
const LARGEST: usize = 256 << 20;

pub fn header() -> Vec<u8> {
    [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat()
}

/// The format version of a file, if it starts like a record.
pub fn version(file: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*file.strip_prefix(MAGIC)?.first_chunk()?))
}

pub fn encode(entry: &Entry, out: &mut Vec<u8>) -> io::Result<()> {
    let (encoding, payload) = match pack::pack(entry) {
        Some(packed) if matches!(entry, Entry::Portrait(_)) => (PORTRAIT, zstd::bulk::compress(&packed, 3)?),
        Some(packed) => (PACKED, zstd::bulk::compress(&packed, 1)?),
        None => {
            let mut deflater = DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
            deflater.write_all(&serde_json::to_vec(entry)?)?;
            let is_passing = matches!(entry, Entry::Pulse(pulse) if !pulse.ends_course());
            (if is_passing { PULSE } else { JSON }, deflater.finish()?)
        }
    };
    out.extend(MARK);
    out.push(encoding);
    out.extend((payload.len() as u32).to_le_bytes());
    out.extend(crc32fast::hash(&payload).to_le_bytes());
    out.extend(payload);
    Ok(())
}

/// Where the whole entries are in some bytes, and how many of the bytes are settled. With `more` to
/// come, those are the bytes before an entry that it may complete.
pub fn split(bytes: &[u8], more: bool) -> (Vec<Range<usize>>, usize) {
    let (mut entries, mut from) = (Vec::new(), 0);
    let marks = memchr::memmem::Finder::new(MARK);
    while let Some(start) = marks.find(&bytes[from..]).map(|found| from + found) {
        let rest = &bytes[start..];
        let word = |at: usize| Some(u32::from_le_bytes(*rest.get(at..)?.first_chunk()?));
        let length = word(4).unwrap_or(0) as usize;
        from = start + 1;
        match rest.get(PREFIX..PREFIX + length) {
            None if more && length <= LARGEST => return (entries, start),
            Some(payload)
                if (JSON..=PORTRAIT).contains(&rest[MARK.len()])
                    && length > 0
                    && Some(crc32fast::hash(payload)) == word(8) =>
            {
                from = start + PREFIX + length;
                entries.push(start..from);
            }
            _ => {}
        }
    }
    (entries, if more { bytes.len().saturating_sub(MARK.len() - 1).max(from) } else { bytes.len() })
}

/// Pulses are how nodes tell that they are alive, and would be most of a long run's record. Of one
/// writer's `entries`, these are the pulses that a later one replaces.
pub fn old_pulses<'a>(bytes: &'a [u8], entries: &[Range<usize>]) -> impl Fn(&Range<usize>) -> bool + use<'a> {
    let is_pulse = |entry: &Range<usize>| bytes[entry.start + MARK.len()] == PULSE;
    let last = entries.iter().rfind(|entry| is_pulse(entry)).map_or(0, |entry| entry.start);
    move |entry| entry.start < last && is_pulse(entry)
}

/// One writer's bytes without its old pulses, and without its portraits, which go to `portraits`. Damage is kept.
pub fn thinned(bytes: &[u8], portraits: &mut Vec<Portrait>) -> Vec<u8> {
    let (entries, _) = split(bytes, false);
    let is_old = old_pulses(bytes, &entries);
    let (mut kept, mut from) = (Vec::new(), 0);
    for entry in &entries {
        match (bytes[entry.start + MARK.len()] == PORTRAIT).then(|| decode_one(&bytes[entry.clone()])) {
            Some(Some(Entry::Portrait(portrait))) => portraits.push(portrait),
            _ if is_old(entry) => {}
            _ => continue,
        }
        kept.extend_from_slice(&bytes[from..entry.start]);
        from = entry.end;
    }
    kept.extend_from_slice(&bytes[from..]);
    kept
}

/// What one thread keeps from entry to entry, whichever file they are of.
struct Decoder {
    unpacker: zstd::bulk::Decompressor<'static>,
    memory: pack::Memory,
    buffer: Vec<u8>,
}

/// One entry that [`split`] has found. `None` if this version does not know its kind.
pub fn decode_one(entry: &[u8]) -> Option<Entry> {
    thread_local! {
        static DECODER: RefCell<Decoder> = RefCell::new(Decoder {
            unpacker: Default::default(),
            memory: Default::default(),
            buffer: Vec::new(),
        });
    }
    let payload = entry.get(PREFIX..)?;
    DECODER.with_borrow_mut(|Decoder { unpacker, memory, buffer }| {
        buffer.clear();
        if entry[MARK.len()] < PACKED {
            DeflateDecoder::new(payload).take(LARGEST as u64).read_to_end(buffer).ok()?;
            return serde_json::from_slice(buffer).ok();
        }
        let size = zstd::zstd_safe::get_frame_content_size(payload).ok()??;
        buffer.reserve(usize::try_from(size).ok().filter(|&size| size <= LARGEST)?);
        unpacker.decompress_to_buffer(payload, buffer).ok()?;
        pack::unpack(buffer, memory)
    })
}

/// The entries, and where the last whole one ends. What follows may be still being written.
pub fn decode(bytes: &[u8]) -> (Vec<Entry>, usize) {
    let (entries, _) = split(bytes, false);
    let end = entries.last().map_or(0, |entry| entry.end);
    (entries.into_iter().filter_map(|entry| decode_one(&bytes[entry])).collect(), end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes() -> (Vec<Entry>, Vec<u8>, Vec<usize>) {
        let entries: Vec<Entry> = (0..5).map(|i| Entry::Note(format!("note {i}"))).collect();
        let mut bytes = Vec::new();
        let ends =
            entries.iter().map(|entry| encode(entry, &mut bytes).map(|()| bytes.len()).unwrap()).collect();
        (entries, bytes, ends)
    }

    #[test]
    fn only_the_last_pulse_outlives_a_run() {
        let pulse = |operations| Entry::Pulse(crate::Pulse { operations, ..Default::default() });
        let (mut bytes, note) = (Vec::new(), Entry::Note("pulse".into()));
        [pulse(1), note.clone(), pulse(2), pulse(3), Entry::Goodbye]
            .iter()
            .for_each(|entry| encode(entry, &mut bytes).unwrap());
        bytes.extend(b"torn");
        let kept = thinned(&bytes, &mut Vec::new());
        assert_eq!(decode(&kept).0, [note, pulse(3), Entry::Goodbye]);
        assert!(kept.ends_with(b"torn"));
    }

    #[test]
    fn a_launchs_whole_course_outlives_its_launchers_pulses() {
        let last =
            crate::Pulse { step: 7, course: rankle_model::Course(vec![(1, 2, 3)]), ..Default::default() };
        let (entries, mut bytes) = ([last, Default::default()].map(Entry::Pulse), Vec::new());
        entries.iter().for_each(|entry| encode(entry, &mut bytes).unwrap());
        assert_eq!(decode(&thinned(&bytes, &mut Vec::new())).0, entries);
    }

    #[test]
    fn a_cut_anywhere_loses_only_the_entries_after_it() {
        let (entries, bytes, ends) = notes();
        for cut in 0..=bytes.len() {
            let whole = ends.iter().filter(|&&end| end <= cut).count();
            assert_eq!(decode(&bytes[..cut]).0, entries[..whole], "cut at {cut}");
        }
    }

    #[test]
    fn a_wrong_byte_anywhere_loses_only_its_entry() {
        let (entries, bytes, ends) = notes();
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x41;
            let mut expected = entries.clone();
            expected.remove(ends.iter().filter(|&&end| end <= at).count());
            assert_eq!(decode(&damaged).0, expected, "byte {at}");
        }
    }
}
