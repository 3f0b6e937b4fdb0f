//! The address space of a core's process: its memory from the core, and its code from the binaries.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::binaries::Binaries;
use super::dump::Dump;
use super::loader;
use super::notes::{self, FileMapping};
use crate::elf::Module;
use crate::unwind::{Layout, Words};

pub struct Space<'a> {
    dump: &'a Dump,
    binaries: &'a Binaries,
    files: Cow<'a, [FileMapping]>,
    /// By the start of the mapping.
    found: RefCell<HashMap<u64, Option<Arc<Module>>>>,
}

impl<'a> Space<'a> {
    pub fn new(dump: &'a Dump, binaries: &'a Binaries) -> Self {
        let files = match &dump.notes.files[..] {
            [] if dump.foreign_cpu().is_none() => Cow::Owned(loader::files(dump, binaries)),
            files => Cow::Borrowed(files),
        };
        Self { dump, binaries, files, found: RefCell::default() }
    }

    /// The module at an address, and the offset of that address in its file.
    fn module(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        let mut found = self.found.borrow_mut();
        let below = &self.files[..self.files.partition_point(|file| file.start <= address)];
        let Some(file) = below.last().filter(|file| address < file.end) else {
            let start = self.dump.mapping(address)?.address;
            self.dump.notes.auxiliary(libc::AT_SYSINFO_EHDR).filter(|&vdso| vdso == start)?;
            let module = found.entry(start).or_insert_with(|| self.binaries.vdso(self.dump, start));
            return Some((module.clone()?, address - start));
        };
        let module = found.entry(file.start).or_insert_with(|| {
            let base = below.iter().rfind(|other| other.offset == 0 && other.path == file.path)?;
            self.binaries.module(self.dump, file, base.start)
        });
        Some((module.clone()?, (address - file.start).checked_add(file.offset)?))
    }
}

impl Layout for Space<'_> {
    fn is_code(&self, address: u64) -> bool {
        self.dump.mapping(address).map_or_else(|| self.code(address).is_some(), |load| load.executable)
    }

    fn code(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        if self.dump.mapping(address).is_some_and(|load| !load.executable) {
            return None;
        }
        let (module, offset) = self.module(address)?;
        let address = module.image.code_address(offset)?;
        Some((module, address))
    }

    fn end_of_mapping(&self, address: u64) -> Option<u64> {
        self.dump.mapping(address).map(|load| load.address.saturating_add(load.memory_size))
    }
}

impl Words for &Space<'_> {
    /// Only code is taken from a binary: its data would be as it was before the program ran.
    fn word(&mut self, address: u64) -> Option<u64> {
        self.dump.word(address).or_else(|| {
            let (module, address) = self.code(address)?;
            notes::word(&module.image.at(address)?, 0)
        })
    }
}
