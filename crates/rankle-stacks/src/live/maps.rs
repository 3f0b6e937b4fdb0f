//! What a process has mapped where.
//!
//! An MPI rank has hundreds of mappings, and listing them costs more than all the rest of a sample.
//! A stack needs about ten, so they are asked for one by one where the kernel allows it.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::sync::Arc;

#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub device: u64,
    pub inode: u64,
    pub offset: u64,
    pub executable: bool,
    /// Kept only for code.
    pub path: String,
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (low, high) = fields.next()?.split_once('-')?;
        let executable = fields.next()?.as_bytes().get(2) == Some(&b'x');
        let offset = hex(fields.next()?)?;
        let (major, minor) = fields.next()?.split_once(':')?;
        Some(Self {
            start: hex(low)?,
            end: hex(high)?,
            device: libc::makedev(hex(major)? as u32, hex(minor)? as u32),
            inode: fields.next()?.parse().ok()?,
            offset,
            executable,
            path: fields.next().filter(|_| executable).unwrap_or("").trim_ascii_start().to_owned(),
        })
    }

    pub fn file(&self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

/// The kernel's `struct procmap_query`.
#[repr(C)]
#[derive(Default)]
struct Query {
    size: u64,
    query_flags: u64,
    address: u64,
    start: u64,
    end: u64,
    flags: u64,
    page_size: u64,
    offset: u64,
    inode: u64,
    major: u32,
    minor: u32,
    name_size: u32,
    build_id_size: u32,
    name: u64,
    build_id: u64,
}

/// Fails with ENOENT where nothing is mapped, and with ENOTTY before Linux 6.11.
fn query(maps: &File, address: u64) -> io::Result<Mapping> {
    const PROCMAP_QUERY: u32 = 0xc068_6611;
    const EXECUTABLE: u64 = 4;
    let mut name = [0u8; libc::PATH_MAX as usize];
    let (size, name_size) = (size_of::<Query>() as u64, name.len() as u32);
    let mut query = Query { size, address, name_size, name: name.as_mut_ptr() as u64, ..Query::default() };
    // SAFETY: the kernel writes to `query` and to `name`, within the sizes that `query` gives.
    if unsafe { libc::ioctl(maps.as_raw_fd(), PROCMAP_QUERY as _, &raw mut query) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let executable = query.flags & EXECUTABLE != 0;
    let length = if executable { query.name_size.saturating_sub(1) } else { 0 };
    Ok(Mapping {
        start: query.start,
        end: query.end,
        device: libc::makedev(query.major, query.minor),
        inode: query.inode,
        offset: query.offset,
        executable,
        path: String::from_utf8_lossy(&name[..length as usize]).into_owned(),
    })
}

pub struct Maps {
    file: RefCell<Option<File>>,
    task: u32,
    /// The answers so far, by start address.
    asked: RefCell<BTreeMap<u64, Arc<Mapping>>>,
    all: OnceCell<Vec<Arc<Mapping>>>,
}

impl Maps {
    pub fn open(task: u32) -> io::Result<Self> {
        let file = RefCell::new(Some(File::open(format!("/proc/{task}/maps"))?));
        Ok(Self { file, task, asked: RefCell::default(), all: OnceCell::new() })
    }

    /// Gives up the descriptor until it is next needed, so that many ranks do not use them all up.
    pub fn close(&self) {
        self.file.take();
    }

    fn with_file<T>(&self, action: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match &mut *self.file.borrow_mut() {
            Some(file) => action(file),
            closed => action(closed.insert(File::open(format!("/proc/{}/maps", self.task))?)),
        }
    }

    /// Every mapping that starts at or below an address.
    pub fn up_to(&self, address: u64) -> &[Arc<Mapping>] {
        let all = self.all.get_or_init(|| {
            let mut text = Vec::with_capacity(64 << 10);
            // A process that has exited has no mappings.
            let _ = self.with_file(|file| file.take(u64::MAX).read_to_end(&mut text));
            String::from_utf8_lossy(&text).lines().filter_map(Mapping::parse).map(Arc::new).collect()
        });
        &all[..all.partition_point(|mapping| mapping.start <= address)]
    }

    pub fn find(&self, address: u64) -> Option<Arc<Mapping>> {
        if self.all.get().is_none() {
            let mut asked = self.asked.borrow_mut();
            if let Some((_, known)) = asked.range(..=address).next_back().filter(|(_, m)| address < m.end) {
                return Some(Arc::clone(known));
            }
            match self.with_file(|file| query(file, address)).map(Arc::new) {
                Ok(mapping) => {
                    asked.insert(mapping.start, Arc::clone(&mapping));
                    return Some(mapping);
                }
                Err(error) if error.raw_os_error() == Some(libc::ENOENT) => return None,
                Err(_) => {}
            }
        }
        self.up_to(address).last().filter(|mapping| address < mapping.end).cloned()
    }

    /// Where the start of a mapping's file is mapped.
    pub fn base_of(&self, of: &Mapping) -> Option<u64> {
        self.up_to(of.start).iter().rfind(|m| m.file() == of.file() && m.offset == 0).map(|m| m.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asking_for_one_mapping_agrees_with_the_list() {
        let code = Mapping::parse as *const () as u64;
        let maps = Maps::open(std::process::id()).unwrap();
        let asked = maps.find(code).unwrap();
        assert_eq!(Some(&asked), maps.up_to(code).last());
        assert_eq!(asked.path, std::env::current_exe().unwrap().to_str().unwrap());
        assert_eq!(maps.find(8), None);
    }

    #[test]
    fn a_path_keeps_its_spaces() {
        let mapping = Mapping::parse("1000-2000 r-xp 00003000 fe:01 42      /a b/c (deleted)").unwrap();
        assert_eq!((mapping.offset, mapping.inode, &*mapping.path), (0x3000, 42, "/a b/c (deleted)"));
    }
}
