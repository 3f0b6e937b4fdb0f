//! The few sections of an executable that tell whether its functions can be named.
//!
//! The file is read rather than mapped: one that is rebuilt meanwhile must not raise SIGBUS.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const HEADER: usize = 64;
/// No more than this is read of any section.
const MOST: u64 = 64 << 20;

pub struct Sections {
    file: File,
    /// Name, offset and size.
    list: Vec<(String, u64, u64)>,
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn bytes(file: &File, offset: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size.min(MOST) as usize];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}

fn text(bytes: &[u8]) -> Option<String> {
    Some(CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy().into_owned())
}

impl Sections {
    /// `None` unless it is a 64-bit ELF file.
    pub fn read(path: &Path) -> Option<Sections> {
        let file = File::open(path).ok()?;
        let header = bytes(&file, 0, HEADER as u64).filter(|header| header.starts_with(b"\x7fELF\x02"))?;
        let count = u16::from_ne_bytes(field(&header, 60)?) as usize;
        let table = bytes(&file, u64::from_ne_bytes(field(&header, 40)?), (count * HEADER) as u64)?;
        let entry = |index: usize| {
            let wide = |at: usize| field(&table, index * HEADER + at).map(u64::from_ne_bytes);
            Some((u32::from_ne_bytes(field(&table, index * HEADER)?) as usize, wide(24)?, wide(32)?))
        };
        let names = entry(u16::from_ne_bytes(field(&header, 62)?) as usize)
            .and_then(|(_, offset, size)| bytes(&file, offset, size))
            .unwrap_or_default();
        let named = |(name, offset, size): (usize, u64, u64)| Some((text(names.get(name..)?)?, offset, size));
        Some(Sections { list: (0..count).filter_map(entry).filter_map(named).collect(), file })
    }

    pub fn has(&self, name: &str) -> bool {
        self.list.iter().any(|section| section.0 == name)
    }

    fn contents(&self, name: &str) -> Option<Vec<u8>> {
        let &(_, offset, size) = self.list.iter().find(|section| section.0 == name)?;
        bytes(&self.file, offset, size)
    }

    /// Whether it defines or uses a symbol with this in its name.
    pub fn has_symbol(&self, part: &[u8]) -> bool {
        let mut tables = [".dynstr", ".strtab"].into_iter().filter_map(|name| self.contents(name));
        tables.any(|names| memchr::memmem::find(&names, part).is_some())
    }

    /// In hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        // Three words and the name "GNU" come first.
        Some(
            self.contents(".note.gnu.build-id")?
                .get(16..)?
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
        )
    }

    pub fn debug_link(&self) -> Option<String> {
        text(&self.contents(".gnu_debuglink")?)
    }
}
