//! Reads one process from outside, without stopping it. Any read may wait for its memory's lock.

use super::binaries::{Binaries, Binary};
use crate::procfs;
use rankle_model::fingerprint::{Fact, Key, Section};
use rankle_stacks::read_memory;
use std::collections::HashMap;
use std::sync::Arc;

/// No larger than a page, so that a block is readable as a whole or not at all.
const BLOCK: u64 = 4096;
/// An environment that is larger than this has been overwritten.
const LARGEST: usize = 16 << 20;

#[derive(PartialEq)]
pub struct Reading {
    /// `NAME=VALUE` pairs that each end with a zero byte, as the process started with them and as they are.
    pub start: Vec<u8>,
    pub now: Option<Vec<u8>>,
    /// Only for the secrets among them, which a variable may have too.
    pub arguments: Vec<String>,
    pub limits: String,
    /// The executable is the first.
    pub binaries: Vec<Arc<Binary>>,
    layout: Layout,
    environ: Option<u64>,
}

/// What changes with any `exec`, `dlopen` or `dlclose`, and is much cheaper to read than the mappings.
#[derive(PartialEq)]
struct Layout {
    auxiliary: Option<Vec<u8>>,
    library_size: Vec<u32>,
}

impl Reading {
    /// `None` if the process has gone before the end. With `for_versions`, some libraries' files are opened.
    pub fn take(
        pid: u32,
        last: Option<&Reading>,
        known: &mut Binaries,
        for_versions: bool,
    ) -> Option<Reading> {
        let executable = || std::fs::read_link(format!("/proc/{pid}/exe")).ok();
        let before = executable()?;
        let (start, limits) = (procfs::read(pid, "environ")?, procfs::text(pid, "limits")?);
        let layout = Layout {
            auxiliary: procfs::read(pid, "auxv"),
            library_size: procfs::status_numbers(pid, "VmLib"),
        };
        let (binaries, environ) = match last.filter(|last| last.layout == layout && last.environ.is_some()) {
            Some(last) => (last.binaries.clone(), last.environ),
            None => known.of(pid, &before.to_string_lossy(), for_versions),
        };
        let now = environ.and_then(|address| variables_at(pid, address));
        let reading =
            Reading { start, now, arguments: procfs::arguments(pid), limits, binaries, layout, environ };
        (executable()? == before && !reading.binaries.is_empty()).then_some(reading)
    }
}

struct Memory {
    pid: u32,
    blocks: HashMap<u64, Vec<u8>>,
}

impl Memory {
    /// Up to the end of the block.
    fn from(&mut self, address: u64) -> Option<&[u8]> {
        let start = address - address % BLOCK;
        let block = self.blocks.entry(start).or_insert_with(|| read_memory(self.pid, start, BLOCK));
        block.get((address - start) as usize..).filter(|bytes| !bytes.is_empty())
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        self.from(address)?.first_chunk().copied().map(u64::from_ne_bytes)
    }

    /// The array that the word at `address` points to, up to its null.
    fn pointers(&mut self, address: u64) -> Option<Vec<u64>> {
        let (array, mut all) = (self.word(address)?, Vec::new());
        // `clearenv` leaves no array.
        while array != 0
            && let pointer @ 1.. = self.word(array.checked_add(8 * all.len() as u64)?)?
        {
            all.push(pointer);
            (all.len() < LARGEST / 64).then_some(())?;
        }
        Some(all)
    }
}

/// What the C library's `environ` lists. `None` if a thread has changed it meanwhile.
fn variables_at(pid: u32, environ: u64) -> Option<Vec<u8>> {
    let memory = || Memory { pid, blocks: HashMap::new() };
    let (mut first, mut pairs) = (memory(), Vec::new());
    let pointers = first.pointers(environ)?;
    for &pointer in &pointers {
        let begun = pairs.len();
        while pairs.len() == begun || pairs.last() != Some(&0) {
            let bytes = first.from(pointer.checked_add((pairs.len() - begun) as u64)?)?;
            pairs.extend(bytes.split_inclusive(|&byte| byte == 0).next()?);
            (pairs.len() < LARGEST).then_some(())?;
        }
    }
    (memory().pointers(environ)? == pointers).then_some(pairs)
}

/// The soft limits in the text of `/proc/PID/limits`, by the names that `prlimit` has for them.
pub fn limits(text: &str) -> impl Iterator<Item = Fact> {
    const NAMES: [(&str, &str); 9] = [
        ("cpu time", "cpu"),
        ("file size", "fsize"),
        ("data size", "data"),
        ("stack size", "stack"),
        ("core file size", "core"),
        ("processes", "nproc"),
        ("open files", "nofile"),
        ("locked memory", "memlock"),
        ("address space", "as"),
    ];
    NAMES.into_iter().filter_map(|(label, name)| {
        let rest = text.lines().find_map(|line| line.strip_prefix("Max ")?.strip_prefix(label))?;
        Some((Key::new(Section::Limit, name), rest.split_whitespace().next()?.to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_process_has_its_variables_limits_and_c_library() {
        let reading = Reading::take(std::process::id(), None, &mut Binaries::default(), false).unwrap();
        assert_eq!(reading.now.as_ref(), Some(&reading.start));
        assert_eq!(limits(&reading.limits).count(), 9);
        assert_eq!(reading.binaries[0].path, std::env::current_exe().unwrap().to_str().unwrap());
        assert!(reading.binaries.iter().any(|binary| binary.name == "libc.so" && binary.build.is_some()));
    }

    #[test]
    fn a_library_that_is_loaded_after_a_reading_is_in_the_next() {
        let (pid, mut known) = (std::process::id(), Binaries::default());
        let has_it = |reading: &Reading| reading.binaries.iter().any(|binary| binary.name == "libresolv.so");
        let first = Reading::take(pid, None, &mut known, false).unwrap();
        // SAFETY: the name ends with a zero, and the library is the C library's own.
        assert!(!unsafe { libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_LAZY) }.is_null());
        let next = Reading::take(pid, Some(&first), &mut known, false).unwrap();
        assert_eq!((has_it(&first), has_it(&next)), (false, true));
    }
}
