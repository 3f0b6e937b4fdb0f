//! The mapped files of a core that does not list them, from the dynamic loader's list in its memory.
//!
//! The kernel leaves the list out when it is very long, and qemu-user never writes it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::binaries::Binaries;
use super::dump::Dump;
use super::notes::{self, FileMapping};
use crate::elf::Image;

/// A list that is longer has been damaged into a loop.
const MOST_LIBRARIES: usize = 4096;
const DT_DEBUG: u64 = 21;

/// In order of address.
pub fn files(dump: &Dump, binaries: &Binaries) -> Vec<FileMapping> {
    let mut files = Vec::new();
    let mut link = add_executable(dump, binaries, &mut files).and_then(|dynamic| first_link(dump, dynamic));
    for _ in 0..MOST_LIBRARIES {
        // The public start of a `struct link_map`.
        let Some([bias, name, dynamic, next]) = link.and_then(|at| words(dump, at)) else { break };
        let path = Path::new(OsStr::from_bytes(dump.string(name)));
        // The executable has no name here, and the vdso no folder.
        if path.components().count() > 1 {
            let fits = |image: &Image| dynamic_section(image, bias) == Some(dynamic);
            match binaries.candidates(dump, path).find(|module| fits(&module.image)) {
                Some(module) => add(&mut files, dump, path, &module.image, bias),
                None => binaries.report_missing(path),
            }
        }
        link = Some(next);
    }
    files.sort_by_key(|file| file.start);
    files
}

/// Returns the address of its dynamic section.
fn add_executable(dump: &Dump, binaries: &Binaries, files: &mut Vec<FileMapping>) -> Option<u64> {
    let auxiliary = |kind| dump.notes.auxiliary(kind);
    let name = Some(dump.string(auxiliary(libc::AT_EXECFN)?)).filter(|name| !name.is_empty())?;
    let path = Path::new(OsStr::from_bytes(name));
    let bias_of = |image: &Image| {
        let (entry, headers) = notes::word(image.bytes(), 24).zip(notes::word(image.bytes(), 32))?;
        let bias = auxiliary(libc::AT_ENTRY)?.wrapping_sub(entry);
        (auxiliary(libc::AT_PHDR)? == bias.wrapping_add(image.base()).wrapping_add(headers)).then_some(bias)
    };
    let found = binaries.candidates(dump, path).find_map(|module| Some((bias_of(&module.image)?, module)));
    let Some((bias, module)) = found else {
        binaries.report_missing(path);
        return None;
    };
    add(files, dump, path, &module.image, bias);
    dynamic_section(&module.image, bias)
}

fn dynamic_section(image: &Image, bias: u64) -> Option<u64> {
    Some(image.segment(libc::PT_DYNAMIC)?.0.wrapping_add(bias))
}

/// `DT_DEBUG` leads to a `struct r_debug`, whose second word starts the list.
fn first_link(dump: &Dump, dynamic: u64) -> Option<u64> {
    let entries = dump.read(dynamic, 1 << 16).chunks(16);
    let entries = entries.map_while(|entry| notes::word(entry, 0).zip(notes::word(entry, 8)));
    let (_, debug) = entries.take_while(|(tag, _)| *tag != 0).find(|(tag, _)| *tag == DT_DEBUG)?;
    dump.word(debug.wrapping_add(8))
}

fn words<const N: usize>(dump: &Dump, address: u64) -> Option<[u64; N]> {
    let bytes = dump.read(address, 8 * N as u64);
    Vec::from_iter((0..N).map_while(|index| notes::word(bytes, 8 * index))).try_into().ok()
}

/// Adds the mappings that the loader would have made of a file's start and its code.
fn add(files: &mut Vec<FileMapping>, dump: &Dump, path: &Path, image: &Image, bias: u64) {
    let page = dump.notes.auxiliary(libc::AT_PAGESZ).filter(|size| size.is_power_of_two()).unwrap_or(4096);
    for load in image.loaded().filter(|load| load.executable || load.offset == 0) {
        let (address, lead) = (load.address.wrapping_add(bias), load.offset % page);
        let end = address.checked_add(load.file_size).and_then(|end| end.checked_next_multiple_of(page));
        if let Some((start, end)) = address.checked_sub(lead).zip(end) {
            files.push(FileMapping { start, end, offset: load.offset - lead, path: path.to_owned() });
        }
    }
}
