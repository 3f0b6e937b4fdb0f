//! The bytes of one ELF file, from disk or from a process's memory, by section and by address.

use std::fs::{File, Metadata};
use std::ops::Deref;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use gimli::Reader as _;
use object::{CompressionFormat, Object, ObjectSection};

/// Shared bytes that never move.
#[derive(Clone)]
pub struct Bytes(Arc<dyn Deref<Target = [u8]> + Send + Sync>);

impl Bytes {
    pub fn reader(bytes: Vec<u8>) -> Reader {
        Reader::new(Bytes(Arc::new(bytes)), gimli::NativeEndian::default())
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

// SAFETY: the bytes are those of a `Vec` or an `Mmap` behind an `Arc`, which is never mutated.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the same `Arc`.
unsafe impl gimli::CloneStableDeref for Bytes {}

pub type Reader = gimli::EndianReader<gimli::NativeEndian, Bytes>;

/// A program header.
#[derive(Clone, Copy)]
pub struct Segment {
    pub kind: u32,
    pub executable: bool,
    pub writable: bool,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
}

/// Reads the program headers of a 64-bit file, of which only the start need be given.
pub fn segments(bytes: &[u8]) -> Option<Vec<Segment>> {
    let word = |at: usize| Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let half = |at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    if !bytes.starts_with(b"\x7fELF\x02") {
        return None;
    }
    let table = usize::try_from(word(32)?).ok().filter(|&at| at < bytes.len())?;
    let count = match u16::from_ne_bytes(*bytes.get(56..)?.first_chunk()?) {
        // A core with more mappings than that keeps the count in its first section header.
        u16::MAX => half(usize::try_from(word(40)?).ok()?.checked_add(44)?)?,
        count => count.into(),
    };
    let segment = |at: usize| {
        Some(Segment {
            kind: half(at)?,
            executable: half(at + 4)? & libc::PF_X != 0,
            writable: half(at + 4)? & libc::PF_W != 0,
            offset: word(at + 8)?,
            address: word(at + 16)?,
            file_size: word(at + 32)?,
            memory_size: word(at + 40)?,
        })
    };
    (0..count as usize).map(|index| segment(table + 56 * index)).collect()
}

pub struct Image {
    bytes: Reader,
    segments: Vec<Segment>,
    file: Option<(File, Metadata)>,
    /// For an image read from memory, what the loader added to the addresses in its dynamic section.
    pub bias: u64,
}

impl Image {
    pub fn open(path: &Path) -> Option<Self> {
        // Whatever has the path now could be a FIFO or a device, for which opening has effects.
        std::fs::metadata(path).ok().filter(Metadata::is_file)?;
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let metadata = file.metadata().ok()?;
        // SAFETY: the map is only read. Rewriting the file in place would break it, as it would the
        // processes that run it; `is_current` is asked before an image is used in a later capture.
        let map = unsafe { memmap2::Mmap::map(&file) }.ok()?;
        let bytes = Reader::new(Bytes(Arc::new(map)), gimli::NativeEndian::default());
        Some(Self { segments: segments(&bytes)?, bytes, file: Some((file, metadata)), bias: 0 })
    }

    pub fn from_memory(bytes: Vec<u8>, bias: u64) -> Option<Self> {
        Some(Self { segments: segments(&bytes)?, bytes: Bytes::reader(bytes), file: None, bias })
    }

    /// For bytes that a process had loaded, which lack the section headers.
    pub fn without_sections(mut bytes: Vec<u8>, bias: u64) -> Option<Self> {
        // e_shoff, then e_shnum and e_shstrndx.
        bytes.get_mut(40..48)?.fill(0);
        bytes.get_mut(60..64)?.fill(0);
        Self::from_memory(bytes, bias)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        self.file.as_ref().map(|(_, metadata)| metadata)
    }

    /// Whether this is a file that has not been written to since it was opened.
    pub fn is_current(&self) -> bool {
        let stamp = |m: &Metadata| (m.size(), m.mtime(), m.mtime_nsec());
        self.file.as_ref().is_some_and(|(file, then)| file.metadata().is_ok_and(|m| stamp(&m) == stamp(then)))
    }

    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.object()?.build_id().ok()?
    }

    /// A section's address and contents, decompressed.
    pub fn section(&self, object: &object::File, name: &str) -> Option<(u64, Reader)> {
        let old_style = || object.section_by_name(&format!(".z{}", name.strip_prefix('.')?));
        let section = object.section_by_name(name).or_else(old_style)?;
        let range = section.compressed_file_range().ok()?;
        let bytes = match range.format {
            CompressionFormat::None => self.range(range.offset, range.compressed_size)?,
            _ => Bytes::reader(section.uncompressed_data().ok()?.into_owned()),
        };
        (!bytes.is_empty()).then_some((section.address(), bytes))
    }

    fn range(&self, offset: u64, size: u64) -> Option<Reader> {
        let mut bytes = self.bytes.clone();
        bytes.skip(offset.try_into().ok()?).ok()?;
        bytes.truncate(size.try_into().ok()?).ok()?;
        Some(bytes)
    }

    /// The address and contents of the segment with a `PT_` type.
    pub fn segment(&self, kind: u32) -> Option<(u64, Reader)> {
        let segment = self.segments.iter().find(|segment| segment.kind == kind)?;
        Some((segment.address, self.range(segment.offset, segment.file_size)?))
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == libc::PT_LOAD)
    }

    /// The bytes from an address to the end of its segment.
    pub fn at(&self, address: u64) -> Option<Reader> {
        self.loaded().find_map(|segment| {
            let into = address.checked_sub(segment.address).filter(|&into| into < segment.file_size)?;
            self.range(segment.offset.checked_add(into)?, segment.file_size - into)
        })
    }

    /// The address of the instruction at an offset in the file.
    pub fn code_address(&self, offset: u64) -> Option<u64> {
        self.loaded().filter(|segment| segment.executable).find_map(|segment| {
            let into = offset.checked_sub(segment.offset).filter(|&into| into < segment.file_size)?;
            segment.address.checked_add(into)
        })
    }

    /// The address that the first byte of the file has.
    pub fn base(&self) -> u64 {
        self.loaded().next().map_or(0, |segment| segment.address.wrapping_sub(segment.offset))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.loaded().any(|segment| address.wrapping_sub(segment.address) < segment.memory_size)
    }
}
