//! A process's address space: which module holds an address.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::maps::{Mapping, Maps};
use crate::elf::{Module, Modules};

pub struct Space {
    /// A live thread of the process. The main thread has no memory once it has exited.
    pub task: u32,
    pub maps: Maps,
    modules: Arc<Modules>,
    /// By the start of the mapping.
    found: RefCell<BTreeMap<u64, Option<Arc<Module>>>>,
}

impl Space {
    pub fn read(task: u32, modules: &Arc<Modules>) -> io::Result<Self> {
        Ok(Self { task, maps: Maps::open(task)?, modules: Arc::clone(modules), found: RefCell::default() })
    }

    fn module(&self, mapping: &Mapping) -> Option<Arc<Module>> {
        let load = || self.modules.get(self.task, &self.maps, mapping);
        self.found.borrow_mut().entry(mapping.start).or_insert_with(load).clone()
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.maps.find(address).is_some_and(|mapping| mapping.executable)
    }

    /// The module that holds an instruction, and the instruction's address in its file.
    pub fn code(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        let mapping = self.maps.find(address).filter(|mapping| mapping.executable)?;
        let module = self.module(&mapping)?;
        let address = module.image.code_address(address - mapping.start + mapping.offset)?;
        Some((module, address))
    }

    /// The same for a static variable. One that starts as zero may be in an anonymous mapping
    /// that follows the file's.
    pub fn variable(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        let mut data = self.maps.find(address)?;
        if data.inode == 0 {
            data = self.maps.find(data.start.checked_sub(1)?).filter(|before| before.inode != 0)?;
        }
        let code = self.maps.up_to(address).iter().rfind(|m| m.executable && m.file() == data.file())?;
        let module = self.module(code)?;
        let address = (address - self.maps.base_of(code)?).wrapping_add(module.image.base());
        module.image.holds(address).then_some((module, address))
    }
}
