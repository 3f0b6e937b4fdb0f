//! The notes of a core file: its threads, its signal and its mapped files.
//!
//! Apart from the registers, their layouts are the same on every 64-bit Linux.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::NativeEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::NoteIterator;

use crate::arch::{self, Registers};

#[derive(Default)]
pub struct Notes {
    pub pid: u32,
    pub parent: u32,
    pub program: String,
    pub threads: Vec<Thread>,
    /// The first thread's.
    pub siginfo: Option<Siginfo>,
    /// In order of address.
    pub files: Vec<FileMapping>,
    pub by_debugger: bool,
    auxv: Vec<(u64, u64)>,
}

pub struct Thread {
    pub tid: u32,
    pub signal: i32,
    pub registers: Option<Registers>,
}

#[derive(Clone)]
pub struct FileMapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub path: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Siginfo {
    pub number: i32,
    pub code: i32,
    /// The address of a fault, or else the sender's pid in its low half.
    pub detail: u64,
}

impl Siginfo {
    pub fn parse(bytes: &[u8]) -> Option<Siginfo> {
        Some(Siginfo { number: int(bytes, 0)? as i32, code: int(bytes, 8)? as i32, detail: word(bytes, 16)? })
    }
}

pub fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn int(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Notes {
    /// Takes in as much of a note segment as is whole.
    pub fn add(&mut self, segment: &[u8]) {
        // The parser needs aligned bytes, and gdb puts the notes wherever the memory ends.
        let mut aligned = vec![0u32; segment.len().div_ceil(4)];
        let bytes = &mut object::bytes_of_slice_mut(&mut aligned)[..segment.len()];
        bytes.copy_from_slice(segment);
        let Ok(mut notes) = NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, 4, bytes) else {
            return;
        };
        while let Ok(Some(note)) = notes.next() {
            let bytes = note.desc();
            match (note.name(), note.n_type(NativeEndian)) {
                (b"GDB", _) => self.by_debugger = true,
                (b"CORE", elf::NT_PRSTATUS) => drop(self.add_thread(bytes)),
                (b"CORE", elf::NT_PRPSINFO) => drop(self.add_process(bytes)),
                (b"CORE", elf::NT_SIGINFO) => self.siginfo = self.siginfo.or(Siginfo::parse(bytes)),
                (b"CORE", elf::NT_FILE) => self.files = files(bytes).unwrap_or_default(),
                (b"CORE", elf::NT_AUXV) => {
                    let pairs = bytes.chunks(16).filter_map(|pair| word(pair, 0).zip(word(pair, 8)));
                    self.auxv = pairs.collect();
                }
                _ => {}
            }
        }
    }

    /// From a `struct elf_prstatus`.
    fn add_thread(&mut self, bytes: &[u8]) -> Option<()> {
        let (signal, tid) = (i16::from_ne_bytes(*bytes.get(12..)?.first_chunk()?).into(), int(bytes, 32)?);
        self.threads.push(Thread { tid, signal, registers: bytes.get(112..).and_then(arch::from_core) });
        if self.pid == 0 {
            self.pid = tid;
        }
        Some(())
    }

    /// From a `struct elf_prpsinfo`, whose arguments are left out since they may hold secrets.
    fn add_process(&mut self, bytes: &[u8]) -> Option<()> {
        (self.pid, self.parent) = (int(bytes, 24)?, int(bytes, 28)?);
        self.program = String::from_utf8_lossy(until_zero(bytes.get(40..56)?)).into_owned();
        Some(())
    }

    /// An `AT_` entry of the auxiliary vector.
    pub fn auxiliary(&self, kind: u64) -> Option<u64> {
        self.auxv.iter().find(|(found, _)| *found == kind).map(|(_, value)| *value)
    }
}

/// A count and the unit of the offsets, then a start, an end and an offset for each, then the names.
fn files(bytes: &[u8]) -> Option<Vec<FileMapping>> {
    let (count, unit) = (usize::try_from(word(bytes, 0)?).ok()?, word(bytes, 8)?);
    let (entries, names) = bytes.get(16..)?.split_at_checked(count.checked_mul(24)?)?;
    let mapping = |(entry, name): (&[u8], &[u8])| {
        Some(FileMapping {
            start: word(entry, 0)?,
            end: word(entry, 8)?,
            offset: word(entry, 16)?.checked_mul(unit)?,
            path: OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).into(),
        })
    };
    let mut files: Vec<_> =
        entries.chunks(24).zip(names.split(|&byte| byte == 0)).filter_map(mapping).collect();
    files.sort_by_key(|file| file.start);
    Some(files)
}
