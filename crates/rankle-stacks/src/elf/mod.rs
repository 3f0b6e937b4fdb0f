//! Executables and libraries: finding the bytes that a process really mapped, and loading them once.

mod image;
mod locate;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

pub use image::{Bytes, Image, Reader, Segment, segments};
pub use locate::from_segments;

use crate::live::{Mapping, Maps, lock};
use crate::unwind::Tables;

pub struct Module {
    /// As the process spells it, or `[vdso]`.
    pub path: String,
    /// The process in which it was first seen, whose root folder may hold its debug file. Zero
    /// for a module of a core file.
    pub pid: u32,
    pub image: Image,
    pub tables: Tables,
}

type Cell = Arc<OnceLock<Option<Arc<Module>>>>;

/// The modules loaded so far, by device and inode. A module keeps its file open, so no other file
/// can take over those numbers.
#[derive(Default)]
pub struct Modules(Mutex<HashMap<(u64, u64), Cell>>);

impl Modules {
    pub fn get(&self, pid: u32, maps: &Maps, mapping: &Mapping) -> Option<Arc<Module>> {
        let path = &mapping.path;
        if mapping.inode == 0 && path != "[vdso]" {
            return None;
        }
        let load = || {
            let image = locate::image(pid, maps, mapping)?;
            let path = path.strip_suffix(" (deleted)").unwrap_or(path).to_owned();
            Some(Module::new(path, pid, image))
        };
        let cell = Arc::clone(lock(&self.0).entry(mapping.file()).or_default());
        let mut tried = false;
        let module = cell.get_or_init(|| {
            tried = true;
            load()
        });
        // The process through which another thread tried may have been exiting.
        module.clone().or_else(|| if tried { None } else { load() })
    }

    /// Drops failures, and modules whose file may no longer be what was loaded.
    pub fn forget_rewritten(&self) {
        let keep = |cell: &Cell| cell.get().is_some_and(|m| m.as_ref().is_some_and(|m| m.is_current()));
        lock(&self.0).retain(|_, cell| keep(cell));
    }
}

impl Module {
    pub fn new(path: String, pid: u32, image: Image) -> Arc<Module> {
        Arc::new(Module { path, pid, tables: Tables::new(&image), image })
    }

    pub fn is_vdso(&self) -> bool {
        self.path == "[vdso]"
    }

    pub fn is_current(&self) -> bool {
        self.is_vdso() || self.image.is_current()
    }
}
