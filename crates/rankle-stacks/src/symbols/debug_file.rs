//! Finds a module's separate debug files, and checks that each belongs to it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::elf::{Image, Module};

const SYSTEM: &str = "/usr/lib/debug";

/// The debug file of a module that has no DWARF of its own.
pub fn find(module: &Module) -> Option<(PathBuf, Image)> {
    let object = module.image.object()?;
    if object.has_debug_symbols() {
        return None;
    }
    let id = module.image.build_id();
    by_build_id(module, id).or_else(|| {
        let (name, crc) = object.gnu_debuglink().ok()??;
        let name = OsStr::from_bytes(name);
        let folder = Path::new(&module.path).parent()?;
        let mirror = Path::new(SYSTEM).join(folder.strip_prefix("/").ok()?);
        let belongs = |image: &Image| match id.zip(image.build_id()) {
            // The link may have the module's own name, and lead back to it.
            Some((ours, theirs)) => ours == theirs && image.bytes().len() != module.image.bytes().len(),
            None => crc32fast::hash(image.bytes()) == crc,
        };
        [folder.join(name), folder.join(".debug").join(name), mirror.join(name)]
            .into_iter()
            .find_map(|path| Some((path.clone(), open(module, &path, belongs)?)))
    })
}

/// The file into which `dwz` moved what the debug file at `path` shares with others.
pub fn supplement(module: &Module, path: &Path, object: &object::File) -> Option<Image> {
    let (name, id) = object.gnu_debugaltlink().ok()??;
    // A relative link starts from the real file, of which the name under `.build-id` may be an alias.
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    open(module, &real.parent()?.join(OsStr::from_bytes(name)), |image| image.build_id() == Some(id))
        .or_else(|| Some(by_build_id(module, Some(id))?.1))
}

fn by_build_id(module: &Module, id: Option<&[u8]>) -> Option<(PathBuf, Image)> {
    let (first, rest) = id?.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let path = PathBuf::from(format!("{SYSTEM}/.build-id/{first:02x}/{rest}.debug"));
    let image = open(module, &path, |image| image.build_id() == id)?;
    Some((path, image))
}

/// Tries a path as the module's process sees it, which matters in a container, and then as we do.
pub fn open(module: &Module, path: &Path, belongs: impl Fn(&Image) -> bool) -> Option<Image> {
    let theirs =
        Path::new(&format!("/proc/{}/root", module.pid)).join(path.strip_prefix("/").unwrap_or(path));
    [&theirs, path].into_iter().find_map(|path| Image::open(path).filter(&belongs))
}
