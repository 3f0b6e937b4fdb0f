//! Finds the executables and libraries that a core's process had mapped. One that has been rebuilt
//! since would give wrong lines, so each must be shown to be the same build.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dump::Dump;
use super::notes::FileMapping;
use crate::elf::{Image, Module, from_segments};

/// How much of the start of each binary the kernel is sure to dump.
const PAGE: u64 = 4096;
/// Binaries beyond this many are not named one by one.
const MOST_NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    Rebuilt,
    /// There is no build id to go by, and the file is newer than the core.
    Newer,
    Missing,
    /// The core lacks its first page, but it is older than the core and has the right size of code.
    Unchecked,
}

/// Failures are kept too.
type Cache<Key> = RefCell<HashMap<Key, Option<Arc<Module>>>>;

#[derive(Default)]
pub struct Binaries {
    spares: Vec<PathBuf>,
    files: Cache<PathBuf>,
    /// What the cores themselves hold of a module, by its name and first bytes.
    copies: Cache<(PathBuf, u32)>,
    doubts: RefCell<BTreeMap<Doubt, Vec<PathBuf>>>,
}

impl Binaries {
    pub fn new(spares: &[PathBuf]) -> Self {
        Self { spares: spares.to_vec(), ..Self::default() }
    }

    fn open(&self, path: &Path) -> Option<Arc<Module>> {
        let load = || {
            let name = std::path::absolute(path).ok()?.to_string_lossy().into_owned();
            Some(Module::new(name, 0, Image::open(path)?))
        };
        let mut files = self.files.borrow_mut();
        if let Some(known) = files.get(path) {
            return known.clone();
        }
        files.entry(path.to_owned()).or_insert_with(load).clone()
    }

    /// The files that may be the one which a core calls `path`: that one, the user's spares, and
    /// those of its name beside the core, a folder above it, or here.
    pub fn candidates(&self, dump: &Dump, path: &Path) -> impl Iterator<Item = Arc<Module>> {
        // A process writes its core into its working folder, which is where a relative path starts.
        let folder = dump.path.parent().unwrap_or(Path::new(""));
        let name = path.file_name().unwrap_or_default();
        let nearby = [folder.join(name), folder.join("..").join(name), name.into()];
        let paths = [folder.join(path)].into_iter().chain(self.spares.iter().cloned()).chain(nearby);
        paths.filter_map(|path| self.open(&path))
    }

    /// The module of a mapping whose file starts at `base`. Where no file will do, it is what the
    /// core has of it, which gives at least its name and an offset.
    pub fn module(&self, dump: &Dump, mapping: &FileMapping, base: u64) -> Option<Arc<Module>> {
        let path = &mapping.path;
        let page = Some(dump.read(base, PAGE)).filter(|page| page.len() as u64 == PAGE);
        if page.is_some_and(|page| !page.starts_with(b"\x7fELF")) {
            return None;
        }
        let head = page.and_then(|page| Image::without_sections(page.to_vec(), 0));
        let id = head.as_ref().and_then(Image::build_id);
        let mut doubt = Doubt::Missing;
        for module in self.candidates(dump, path) {
            let image = &module.image;
            let same_name = Path::new(&module.path).file_name() == path.file_name();
            let alike = page.map_or_else(|| fits(image, mapping), |page| image.bytes().starts_with(page));
            match id {
                Some(_) if alike || image.build_id() == id => return Some(module),
                _ if !same_name => {}
                None if alike && is_older(image, dump) => {
                    if page.is_none() {
                        self.doubt(Doubt::Unchecked, path);
                    }
                    return Some(module);
                }
                None if alike => doubt = doubt.min(Doubt::Newer),
                _ => doubt = Doubt::Rebuilt,
            }
        }
        // A stray pointer may lead into a file of data.
        if page.is_some() || dump.mapping(mapping.start).is_some_and(|load| load.executable) {
            self.doubt(doubt, path);
        }
        self.copy(path, page?, || {
            let head = head?;
            let bias = base.wrapping_sub(head.base());
            let held = |address: u64, size| dump.read(address.wrapping_add(bias), size).len() as u64 == size;
            if head.loaded().all(|load| load.writable || held(load.address, load.file_size)) {
                return from_segments(base, |address, length| dump.read(address, length).to_vec());
            }
            Some(head)
        })
    }

    pub fn vdso(&self, dump: &Dump, start: u64) -> Option<Arc<Module>> {
        let bytes = dump.read(start, 1 << 20);
        self.copy(Path::new("[vdso]"), bytes, || Image::from_memory(bytes.to_vec(), 0))
    }

    fn copy(&self, path: &Path, head: &[u8], load: impl FnOnce() -> Option<Image>) -> Option<Arc<Module>> {
        let load = || Some(Module::new(path.to_string_lossy().into_owned(), 0, load()?));
        self.copies.borrow_mut().entry((path.to_owned(), crc32fast::hash(head))).or_insert_with(load).clone()
    }

    pub fn report_missing(&self, path: &Path) {
        self.doubt(Doubt::Missing, path);
    }

    fn doubt(&self, doubt: Doubt, path: &Path) {
        let mut doubts = self.doubts.borrow_mut();
        let paths = doubts.entry(doubt).or_default();
        if !paths.iter().any(|known| known == path) {
            paths.push(path.to_owned());
        }
    }

    pub fn notes(&self) -> Vec<String> {
        const LOSS: &str = "so its frames have no lines and their callers may be missing";
        const REMEDY: &str = "add the build that ran to the paths of `rankle explain`";
        let note = |(doubt, paths): (&Doubt, &Vec<PathBuf>)| {
            let named = paths.iter().take(MOST_NAMED).map(|path| path.display().to_string());
            let mut names = Vec::from_iter(named).join(", ");
            if paths.len() > MOST_NAMED {
                names += &format!(" and {} more", paths.len() - MOST_NAMED);
            }
            if paths.len() > 1 {
                names = format!("each of {names}");
            }
            match doubt {
                Doubt::Rebuilt => {
                    format!(
                        "{names} has been rebuilt or replaced, and does not match the core, {LOSS}; {REMEDY}"
                    )
                }
                Doubt::Newer => format!(
                    "{names} is newer than the core and may have been rebuilt, {LOSS}; {REMEDY}, with its \
                     original date"
                ),
                Doubt::Missing => format!("{names} is missing, {LOSS}; {REMEDY}"),
                Doubt::Unchecked => format!(
                    "{names} is taken on its date and size, since a core lacks its build id; if it is not the \
                     build that ran, its frames are wrong"
                ),
            }
        };
        self.doubts.borrow().iter().map(note).collect()
    }
}

fn is_older(image: &Image, dump: &Dump) -> bool {
    let changed = image.metadata().and_then(|status| status.modified().ok());
    changed.zip(dump.written).is_some_and(|(changed, written)| changed <= written)
}

/// Whether a mapping covers a file's code, but for the rest of a page of any size at each end.
fn fits(image: &Image, mapping: &FileMapping) -> bool {
    let end = mapping.offset.saturating_add(mapping.end - mapping.start);
    image.loaded().filter(|load| load.executable).any(|load| {
        let last = load.offset.saturating_add(load.file_size);
        [4 << 10, 16 << 10, 64 << 10].into_iter().any(|page: u64| {
            load.offset - load.offset % page == mapping.offset
                && last.checked_next_multiple_of(page) == Some(end)
        })
    })
}
