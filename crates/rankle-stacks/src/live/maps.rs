//! A process's address space: what is mapped where, and which module holds an address.

use std::cell::OnceCell;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::procfs;
use crate::elf::{Module, Modules};

pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub device: u64,
    pub inode: u64,
    offset: u64,
    executable: bool,
    path: Range<usize>,
    module: OnceCell<Option<Arc<Module>>>,
}

pub struct Maps {
    text: String,
    mappings: Vec<Mapping>,
}

impl Maps {
    fn parse(text: String) -> Self {
        let mut end = 0;
        let lines = text.split_terminator('\n').filter_map(|line| {
            end += line.len() + 1;
            let hex = |text| u64::from_str_radix(text, 16).ok();
            let mut fields = line.splitn(6, ' ');
            let (low, high) = fields.next()?.split_once('-')?;
            let executable = fields.next()?.contains('x');
            let offset = hex(fields.next()?)?;
            let (major, minor) = fields.next()?.split_once(':')?;
            Some(Mapping {
                start: hex(low)?,
                end: hex(high)?,
                device: libc::makedev(hex(major)? as u32, hex(minor)? as u32),
                inode: fields.next()?.parse().ok()?,
                offset,
                executable,
                path: end - 1 - fields.next().unwrap_or("").trim_ascii_start().len()..end - 1,
                module: OnceCell::new(),
            })
        });
        Self { mappings: lines.collect(), text }
    }

    fn up_to(&self, address: u64) -> &[Mapping] {
        &self.mappings[..self.mappings.partition_point(|mapping| mapping.start <= address)]
    }

    pub fn find(&self, address: u64) -> Option<&Mapping> {
        self.up_to(address).last().filter(|mapping| address < mapping.end)
    }

    pub fn any_code(&self) -> Option<u64> {
        self.mappings.iter().find(|mapping| mapping.executable).map(|mapping| mapping.start)
    }

    pub fn path(&self, mapping: &Mapping) -> &str {
        &self.text[mapping.path.clone()]
    }

    /// The mapping of the start of the same file.
    pub fn first_of(&self, of: &Mapping) -> Option<&Mapping> {
        self.up_to(of.start).iter().rfind(|m| (m.device, m.inode, m.offset) == (of.device, of.inode, 0))
    }
}

pub struct Space {
    /// A live thread of the process. The main thread has no memory once it has exited.
    pub task: u32,
    pub maps: Maps,
    modules: Arc<Modules>,
}

impl Space {
    pub fn read(task: u32, modules: &Arc<Modules>) -> io::Result<Self> {
        let maps = Maps::parse(procfs::read(&format!("/proc/{task}/maps"), 64 << 10)?);
        Ok(Self { task, maps, modules: Arc::clone(modules) })
    }

    fn module<'a>(&self, mapping: &'a Mapping) -> Option<&'a Arc<Module>> {
        mapping.module.get_or_init(|| self.modules.get(self.task, &self.maps, mapping)).as_ref()
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.maps.find(address).is_some_and(|mapping| mapping.executable)
    }

    /// The module that holds an instruction, and the instruction's address in its file.
    pub fn code(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        let mapping = self.maps.find(address).filter(|mapping| mapping.executable)?;
        let module = self.module(mapping)?;
        Some((Arc::clone(module), module.image.code_address(address - mapping.start + mapping.offset)?))
    }

    /// The same for a static variable. One that starts as zero may be in an anonymous mapping
    /// that follows the file's.
    pub fn variable(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        let below = self.maps.up_to(address);
        let file = below.iter().rev().take(2).find(|mapping| mapping.inode != 0)?;
        let code =
            below.iter().rfind(|m| m.executable && (m.device, m.inode) == (file.device, file.inode))?;
        let module = self.module(code)?;
        let address = (address - self.maps.first_of(code)?.start).wrapping_add(module.image.base());
        module.image.holds(address).then(|| (Arc::clone(module), address))
    }
}
