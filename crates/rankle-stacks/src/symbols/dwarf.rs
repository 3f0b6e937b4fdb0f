//! Source lines and inlined calls, from DWARF.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, Reader as _, SectionId};

use super::debug_file;
use crate::elf::{Bytes, Image, Module, Reader};

/// A function that is active at an address, and the line it is at.
#[derive(Default)]
pub struct Call {
    /// The linkage name when there is one.
    pub name: Option<String>,
    pub fortran: Option<bool>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct Lines {
    context: Context<Reader>,
    folder: PathBuf,
    /// The dwz and split-DWARF files in use.
    extras: Vec<Image>,
}

impl Lines {
    pub fn load(module: &Module, path: &Path, image: &Image) -> Option<Self> {
        let object = image.object().filter(object::Object::has_debug_symbols)?;
        let mut dwarf = sections(image, |id| Some(id.name()))?;
        let supplement = debug_file::supplement(module, path, &object);
        if let Some(shared) = supplement.as_ref().and_then(|image| sections(image, |id| Some(id.name()))) {
            dwarf.set_sup(shared);
        }
        let folder = Path::new(&module.path).parent()?.to_owned();
        Some(Self { context: Context::from_dwarf(dwarf).ok()?, folder, extras: Vec::from_iter(supplement) })
    }

    pub fn is_current(&self) -> bool {
        self.extras.iter().all(Image::is_current)
    }

    /// Outermost first.
    pub fn calls(&mut self, address: u64) -> Option<Vec<Call>> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames.ok()?,
                LookupResult::Load { load, continuation } => {
                    let (image, dwarf) = split_unit(&self.folder, &load).unzip();
                    self.extras.extend(image);
                    lookup = continuation.resume(dwarf);
                }
            }
        };
        let mut calls = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            let function = frame.function.as_ref();
            calls.push(Call {
                name: function.and_then(|function| Some(function.raw_name().ok()?.into_owned())),
                fortran: function.and_then(|function| function.language).map(is_fortran),
                file: frame.location.as_ref().and_then(|place| place.file).map(str::to_owned),
                line: frame.location.and_then(|place| place.line),
            });
        }
        calls.reverse();
        Some(calls)
    }
}

fn is_fortran(language: gimli::DwLang) -> bool {
    language.static_string().is_some_and(|name| name.contains("Fortran"))
}

fn sections(image: &Image, name: impl Fn(SectionId) -> Option<&'static str>) -> Option<Dwarf<Reader>> {
    use SectionId::*;
    let object = image.object()?;
    let load = |id| {
        // These are large, often compressed, and say nothing about lines.
        let wanted =
            !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes);
        let section = name(id).filter(|_| wanted).and_then(|name| image.section(&object, name));
        Ok::<_, ()>(section.map_or_else(|| Bytes::reader(Vec::new()), |(_, bytes)| bytes))
    };
    Dwarf::load(load).ok()
}

/// The `.dwo` file of a unit, where it was compiled or beside the module.
fn split_unit(folder: &Path, load: &SplitDwarfLoad<Reader>) -> Option<(Image, Arc<Dwarf<Reader>>)> {
    let path = |text: &Option<Reader>| Some(PathBuf::from(&*text.as_ref()?.to_string_lossy().ok()?));
    let name = path(&load.path)?;
    let places = [path(&load.comp_dir).unwrap_or_default().join(&name), folder.join(name.file_name()?)];
    places.iter().find_map(|place| {
        let image = Image::open(place)?;
        let mut dwarf = sections(&image, SectionId::dwo_name)?;
        dwarf.make_dwo(&load.parent);
        let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
        (unit.dwo_id == Some(load.dwo_id)).then(|| (image, Arc::new(dwarf)))
    })
}
