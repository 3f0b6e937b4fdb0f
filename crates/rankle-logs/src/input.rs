//! Opens a log, whether or not it is compressed, as UTF-8 text.

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

/// Any compressed file may unpack to this much, and beyond it to [`RATIO`] times its own size.
const ALLOWANCE: u64 = 256 << 20;
const RATIO: u64 = 500;

pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// As `String::from_utf8_lossy`, but faster over ASCII.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

pub fn open<'a>(mut bytes: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut magic = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut magic)?;
    let (gzip, zstd) = (magic.starts_with(b"\x1f\x8b"), magic == b"\x28\xb5\x2f\xfd");
    let packed = Rc::new(Cell::new(0));
    let counted = Counted { bytes: Cursor::new(magic).chain(bytes), count: packed.clone() };
    let unpacked: Box<dyn Read> = match (gzip, zstd) {
        (true, _) => Box::new(MultiGzDecoder::new(counted)),
        (_, true) => Box::new(zstd::Decoder::new(counted)?),
        _ => Box::new(counted),
    };
    Ok(decoded(Bounded { unpacked, count: 0, packed }))
}

struct Counted<R> {
    bytes: R,
    count: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect(|&count| self.count.set(self.count.get() + count as u64))
    }
}

struct Bounded<'a> {
    unpacked: Box<dyn Read + 'a>,
    count: u64,
    packed: Rc<Cell<u64>>,
}

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.count > ALLOWANCE + RATIO * self.packed.get() {
            return Err(io::Error::other(format!(
                "it unpacks to more than {RATIO} times its size; if it is a real log, unpack it into `rankle explain -`"
            )));
        }
        self.unpacked.read(buffer).inspect(|&count| self.count += count as u64)
    }
}

/// The one folder in a bundle. Its name is the first thing in the archive.
pub const BUNDLE: &str = "rankle-bundle";

pub fn is_bundle(start: &[u8]) -> bool {
    start.starts_with(BUNDLE.as_bytes()) && start.get(257..262) == Some(b"ustar")
}

/// Whether a file's start is a bundle's, or has too many control characters for text. NUL bytes are no
/// sign, since a log that two nodes append to has long runs of them.
pub fn is_binary(start: &[u8]) -> bool {
    let start = &start[..start.len().min(4096)];
    let is_odd = |byte: u8| byte.is_ascii_control() && !b"\0\t\n\r\x1b\x07\x08\x0c".contains(&byte);
    let odd = start.iter().filter(|&&byte| is_odd(byte)).count();
    is_bundle(start) || odd >= 8 && odd * 25 > start.iter().filter(|&&byte| byte != 0).count()
}
