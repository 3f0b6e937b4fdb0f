//! One core file, mapped: the memory that it holds, by address.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::{Advice, Mmap};

use super::notes::{self, Notes};
use crate::arch;
use crate::elf::{Segment, segments};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Core,
    /// An executable or a library.
    Binary,
    Other,
}

/// What a file is, by its first bytes. Nothing but an ordinary file is opened.
pub fn file_kind(path: &Path) -> io::Result<FileKind> {
    let mut head = Vec::new();
    if fs::metadata(path)?.is_file() {
        File::open(path)?.take(18).read_to_end(&mut head)?;
    }
    // The type is in the file's own byte order.
    Ok(match head.get(16..).filter(|_| head.starts_with(b"\x7fELF")) {
        Some([4, 0] | [0, 4]) => FileKind::Core,
        Some([2 | 3, 0]) => FileKind::Binary,
        _ => FileKind::Other,
    })
}

#[derive(Debug)]
pub enum CoreError {
    Io(io::Error),
    /// It is of a 32-bit process, or has the other byte order.
    Unsupported,
    /// It ends, or is damaged, before its first thread.
    NoThreads,
}

impl std::fmt::Display for CoreError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Io(error) => write!(f, "{error}"),
            Self::Unsupported => f.write_str("it is from a 32-bit or big-endian process; open it with gdb"),
            Self::NoThreads => f.write_str(
                "it is cut short or damaged before its first thread; check `ulimit -c` and the disk quota",
            ),
        }
    }
}

impl std::error::Error for CoreError {}

pub struct Dump {
    pub path: PathBuf,
    pub written: Option<SystemTime>,
    pub notes: Notes,
    bytes: Mmap,
    /// In order of address. A mapping that was not dumped has no bytes, or from gdb no segment.
    loads: Vec<Segment>,
}

impl Dump {
    pub fn open(path: &Path) -> Result<Dump, CoreError> {
        let file = File::open(path).map_err(CoreError::Io)?;
        // SAFETY: the map is only read, and a core file is written once, by appending.
        let bytes = unsafe { Mmap::map(&file) }.map_err(CoreError::Io)?;
        // Only the notes and the stacks are wanted, of what may be gigabytes.
        let _ = bytes.advise(Advice::Random);
        if !bytes.starts_with(b"\x7fELF\x02\x01") {
            return Err(CoreError::Unsupported);
        }
        let mut loads = segments(&bytes).ok_or(CoreError::NoThreads)?;
        let mut notes = Notes::default();
        for segment in loads.iter().filter(|segment| segment.kind == libc::PT_NOTE) {
            notes.add(contents(&bytes, segment));
        }
        if notes.threads.is_empty() {
            return Err(CoreError::NoThreads);
        }
        loads.retain(|segment| segment.kind == libc::PT_LOAD);
        loads.sort_by_key(|segment| segment.address);
        let written = file.metadata().and_then(|status| status.modified()).ok();
        Ok(Dump { path: path.to_owned(), written, notes, bytes, loads })
    }

    /// The name of the core's CPU, if that is not this machine's.
    pub fn foreign_cpu(&self) -> Option<String> {
        Some(match u16::from_ne_bytes([self.bytes[18], self.bytes[19]]) {
            ours if ours == arch::MACHINE => return None,
            libc::EM_X86_64 => "x86-64".to_owned(),
            libc::EM_AARCH64 => "AArch64".to_owned(),
            libc::EM_PPC64 => "POWER".to_owned(),
            libc::EM_RISCV => "RISC-V".to_owned(),
            other => format!("ELF machine {other}"),
        })
    }

    pub fn is_cut_short(&self) -> bool {
        self.loads.iter().any(|load| (contents(&self.bytes, load).len() as u64) < load.file_size)
    }

    /// The mappings that end above an address, lowest first.
    pub fn mappings_from(&self, address: u64) -> &[Segment] {
        let below = |load: &Segment| load.address.saturating_add(load.memory_size) <= address;
        &self.loads[self.loads.partition_point(below)..]
    }

    pub fn mapping(&self, address: u64) -> Option<&Segment> {
        self.mappings_from(address).first().filter(|load| load.address <= address)
    }

    /// As much of a range as the core holds from its start, within one mapping.
    pub fn read(&self, address: u64, length: u64) -> &[u8] {
        let Some(load) = self.mapping(address) else { return &[] };
        part(contents(&self.bytes, load), address - load.address, length)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        notes::word(self.read(address, 8), 0)
    }

    pub fn string(&self, address: u64) -> &[u8] {
        notes::until_zero(self.read(address, libc::PATH_MAX as u64))
    }

    /// The variables that the process started with. They lie at the top of its first stack, between
    /// two things that the auxiliary vector points at, and follow the arguments with no mark between.
    /// So they are given last first, and an argument never hides a variable.
    pub fn environment(&self) -> Vec<u8> {
        const MOST: u64 = 8 << 20;
        let bounds = self.notes.auxiliary(libc::AT_RANDOM).zip(self.notes.auxiliary(libc::AT_EXECFN));
        let Some((low, high)) = bounds else { return Vec::new() };
        let strings = self.read(low, high.saturating_sub(low).min(MOST));
        // A string that is cut short could name another rank.
        let whole = strings.split_inclusive(|&byte| byte == 0).filter(|string| string.ends_with(b"\0"));
        whole.rev().take_while(|string| string.contains(&b'=')).collect::<Vec<_>>().concat()
    }
}

fn contents<'a>(bytes: &'a [u8], segment: &Segment) -> &'a [u8] {
    part(bytes, segment.offset, segment.file_size)
}

fn part(bytes: &[u8], offset: u64, length: u64) -> &[u8] {
    let rest = bytes.get(offset as usize..).unwrap_or_default();
    &rest[..rest.len().min(length as usize)]
}
