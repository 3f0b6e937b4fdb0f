//! The executable and the libraries that a process has mapped. Build ids are read from its memory, so they are
//! those of what runs, and thousands of nodes need not each open every file.

use crate::{probe, procfs};
use object::elf::{FileHeader64, PT_LOAD, PT_NOTE, SHT_DYNSYM, SHT_SYMTAB, STT_OBJECT};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, Sym};
use object::{Endianness, ReadCache};
use rankle_model::fingerprint::{Fact, Key, Section};
use rankle_stacks::read_memory;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::sync::{Arc, OnceLock};

type Header = FileHeader64<Endianness>;

const EXECUTABLE: &str = "executable";
const DELETED: &str = " (deleted)";

pub struct Binary {
    /// Without its version: `libucp.so`.
    pub name: String,
    pub path: String,
    pub build: Option<String>,
    /// Kept for one whose version is wanted, since only its process can show the way into a container.
    pub file: OnceLock<File>,
    /// How far from its start it has the C library's `environ`.
    environ: OnceLock<Option<u64>>,
}

impl PartialEq for Binary {
    fn eq(&self, other: &Binary) -> bool {
        (&self.path, &self.build) == (&other.path, &other.build)
    }
}

/// Those met so far, by their device, inode and path.
#[derive(Default)]
pub struct Binaries(HashMap<String, Arc<Binary>>);

impl Binaries {
    /// A process's binaries, and the address of its `environ`.
    pub fn of(&mut self, pid: u32, executable: &str, for_versions: bool) -> (Vec<Arc<Binary>>, Option<u64>) {
        self.0.retain(|_, binary| Arc::strong_count(binary) > 1);
        let (maps, mut starts, mut seen) = (procfs::maps(pid), HashMap::new(), HashSet::new());
        let (mut loaded, mut last) = (Vec::new(), "");
        for line in maps.lines() {
            let [range, rights, offset, file] = Vec::from_iter(line.splitn(4, ' '))[..] else { continue };
            let Some(path) = file.find('/').map(|at| &file[at..]) else { continue };
            // Some linkers have a small file's first page mapped once for each segment.
            if std::mem::replace(&mut last, file) != file && offset.bytes().all(|digit| digit == b'0') {
                starts
                    .insert(file, range.split('-').next().and_then(|low| u64::from_str_radix(low, 16).ok()));
            }
            // To read a device's memory may have effects.
            let is_code =
                rights.ends_with("xp") && (!path.starts_with("/dev/") || path.starts_with("/dev/shm/"));
            let Some(&Some(start)) = starts.get(file).filter(|_| is_code && seen.insert(file)) else {
                continue;
            };
            let Some(binary) = self.get(pid, file, path, start, path == executable) else { continue };
            let open = || match path == executable {
                true => File::open(format!("/proc/{pid}/exe")).ok(),
                false => File::open(format!("/proc/{pid}/root{path}")).ok(),
            };
            if for_versions && super::versions::is_wanted(&binary.name) && binary.file.get().is_none() {
                open().map(|file| binary.file.set(file));
            }
            let may_have_it = [EXECUTABLE, "libc.so"].contains(&&*binary.name) || path.contains("/ld-musl-");
            if may_have_it && binary.environ.get().is_none() {
                open().map(|file| binary.environ.set(environ_in(file)));
            }
            loaded.push((binary, start));
        }
        loaded.sort_by_key(|(binary, _)| binary.name != EXECUTABLE);
        // An executable that uses the variable has the copy that counts.
        let environ = loaded.iter().find_map(|(binary, start)| Some(start + (*binary.environ.get()?)?));
        (loaded.into_iter().map(|(binary, _)| binary).collect(), environ)
    }

    fn get(
        &mut self,
        pid: u32,
        file: &str,
        path: &str,
        start: u64,
        is_executable: bool,
    ) -> Option<Arc<Binary>> {
        let path = path.strip_suffix(DELETED).unwrap_or(path);
        if probe::is_probe(path.as_ref()) || path.starts_with("/memfd:") {
            return None;
        }
        if let Some(known) = self.0.get(file).filter(|known| (known.name == EXECUTABLE) == is_executable) {
            return Some(known.clone());
        }
        let name = if is_executable { EXECUTABLE.to_owned() } else { plain_name(path) };
        let (build, (opened, environ)) = (build_id(pid, start), Default::default());
        let binary = Arc::new(Binary { name, path: path.to_owned(), build, file: opened, environ });
        // Otherwise the process may have been on its way out, and the next one has to be asked.
        if binary.build.is_some() || !read_memory(pid, start, 1).is_empty() {
            self.0.insert(file.to_owned(), binary.clone());
        }
        Some(binary)
    }
}

/// `libucp.so.0.0.0` is `libucp.so`, and `libc-2.17.so` and a wheel's `libgomp-a34b3233.so.1` lose a part too.
fn plain_name(path: &str) -> String {
    let file = path.rsplit('/').next().unwrap_or(path);
    let Some(stem) = file.split_once(".so.").map(|parts| parts.0).or(file.strip_suffix(".so")) else {
        return file.to_owned();
    };
    let is_version = |end: &str| {
        end.contains('.') && end.chars().all(|c| c == '.' || c.is_ascii_digit())
            || end.len() == 8 && end.chars().all(|c| c.is_ascii_hexdigit())
    };
    format!("{}.so", stem.rsplit_once('-').filter(|parts| is_version(parts.1)).map_or(stem, |parts| parts.0))
}

fn build_id(pid: u32, start: u64) -> Option<String> {
    let page = read_memory(pid, start, 4096);
    let header = Header::parse(&*page).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, &*page).ok()?;
    let base = start.wrapping_sub(linked_at(segments, endian)?);
    segments.iter().filter(|segment| segment.p_type(endian) == PT_NOTE).find_map(|segment| {
        let (address, length) = (base.wrapping_add(segment.p_vaddr(endian)), segment.p_filesz(endian));
        let bytes = read_memory(pid, address, length.min(4096));
        let mut notes =
            NoteIterator::<Header>::new(endian, segment.p_align(endian), &bytes).ok()?.map_while(Result::ok);
        let note = notes
            .find(|note| note.name() == b"GNU" && note.n_type(endian) == object::elf::NT_GNU_BUILD_ID)?;
        Some(note.desc().iter().map(|byte| format!("{byte:02x}")).collect())
    })
}

/// The address that the linker has given to the file's start.
fn linked_at(segments: &[<Header as FileHeader>::ProgramHeader], endian: Endianness) -> Option<u64> {
    let first = segments.iter().find(|segment| segment.p_type(endian) == PT_LOAD)?;
    first.p_vaddr(endian).checked_sub(first.p_offset(endian))
}

fn environ_in(file: File) -> Option<u64> {
    let data = &ReadCache::new(file);
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let (sections, segments) =
        (header.sections(endian, data).ok()?, header.program_headers(endian, data).ok()?);
    let is_static = segments.iter().all(|segment| segment.p_type(endian) != object::elf::PT_INTERP);
    let tables = [SHT_DYNSYM].into_iter().chain(is_static.then_some(SHT_SYMTAB));
    let address = tables.filter_map(|kind| sections.symbols(endian, data, kind).ok()).find_map(|table| {
        let words =
            table.iter().filter(|symbol| symbol.st_type() == STT_OBJECT && symbol.st_size(endian) == 8);
        let mut words = words.filter(|symbol| !symbol.is_undefined(endian));
        let is_it = |name: &[u8]| name == b"__environ" || name == b"environ";
        Some(words.find(|symbol| table.symbol_name(endian, symbol).is_ok_and(is_it))?.st_value(endian))
    });
    address?.checked_sub(linked_at(segments, endian)?)
}

/// Two of one name, as Python packages often have, share a fact.
pub fn facts(binaries: &[Arc<Binary>]) -> impl Iterator<Item = Fact> {
    let mut named: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for Binary { name, path, build, .. } in binaries.iter().map(|binary| &**binary) {
        let build = build.as_ref().map_or(String::new(), |id| format!(" (build {id})"));
        named.entry(name).or_default().insert(format!("{path}{build}"));
    }
    named.into_iter().map(|(name, all)| (Key::new(Section::Binary, name), Vec::from_iter(all).join(", ")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_has_no_version() {
        let files = "/a/libucp.so.0.0.0 libc-2.17.so libgomp-a34b3233.so.1 libopen-pal.so.40 ld-linux-x86-64.so.2 jit";
        assert_eq!(
            Vec::from_iter(files.split(' ').map(super::plain_name)),
            ["libucp.so", "libc.so", "libgomp.so", "libopen-pal.so", "ld-linux-x86-64.so", "jit"]
        );
    }
}
