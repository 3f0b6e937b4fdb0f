//! Finds the file behind a mapping. A job's binary is often rebuilt while it runs, so a path alone
//! proves nothing.

use std::os::unix::fs::MetadataExt;

use super::image::{Image, segments};
use crate::live::{Mapping, Maps, read_memory};

/// The most that is copied out of a process for a module whose file cannot be opened.
const LARGEST_COPY: u64 = 1 << 30;

pub fn image(pid: u32, maps: &Maps, mapping: &Mapping) -> Option<Image> {
    let path = &mapping.path;
    if path == "[vdso]" {
        return Image::from_memory(read_memory(pid, mapping.start, mapping.end - mapping.start), 0);
    }
    let base = || maps.base_of(mapping);
    let is_mapped_file = |image: &Image| {
        let Some(file) = image.metadata() else { return false };
        // Overlay file systems and btrfs give `stat` other numbers than they give the memory map.
        (file.dev(), file.ino()) == mapping.file()
            || ((file.ino() == mapping.inode || !path.ends_with(" (deleted)") || image.build_id().is_some())
                && base().is_some_and(|base| starts_alike(image, &read_memory(pid, base, 4096))))
    };
    let open = |path: String| Image::open(path.as_ref());
    [format!("/proc/{pid}/root{path}"), format!("/proc/{pid}/exe"), path.to_owned()]
        .into_iter()
        .find_map(|path| open(path).filter(is_mapped_file))
        .or_else(|| open(format!("/proc/{pid}/map_files/{:x}-{:x}", mapping.start, mapping.end)))
        .or_else(|| from_segments(base()?, |address, length| read_memory(pid, address, length)))
}

/// The first page holds the size of every segment, and the build id when there is one.
fn starts_alike(image: &Image, page: &[u8]) -> bool {
    let length = image.bytes().len().min(4096);
    page.get(..length) == Some(&image.bytes()[..length])
}

/// Puts the loaded segments back at their file offsets. That gives the unwind tables, the dynamic
/// symbols and the build id.
pub fn from_segments(base: u64, read: impl Fn(u64, u64) -> Vec<u8>) -> Option<Image> {
    let mut loaded = segments(&read(base, 4096))?;
    loaded.retain(|segment| segment.kind == libc::PT_LOAD);
    let bias = base.wrapping_sub(loaded.first().map(|first| first.address.wrapping_sub(first.offset))?);
    let size = loaded.iter().map(|segment| segment.offset.saturating_add(segment.file_size)).max()?;
    if !(64..=LARGEST_COPY).contains(&size) {
        return None;
    }
    let mut bytes = vec![0; size as usize];
    for segment in loaded {
        let copy = read(segment.address.wrapping_add(bias), segment.file_size);
        bytes[segment.offset as usize..][..copy.len()].copy_from_slice(&copy);
    }
    Image::without_sections(bytes, bias)
}
