//! What unwinding needs of a process, whether it is alive or a core file.

use std::sync::Arc;

use crate::elf::Module;
use crate::live::{Memory, Space};

/// What is mapped where.
pub trait Layout {
    fn is_code(&self, address: u64) -> bool;
    /// The module that holds an instruction, and the instruction's address in its file.
    fn code(&self, address: u64) -> Option<(Arc<Module>, u64)>;
    fn end_of_mapping(&self, address: u64) -> Option<u64>;
}

/// What memory holds.
pub trait Words {
    fn word(&mut self, address: u64) -> Option<u64>;
}

impl Layout for Space {
    fn is_code(&self, address: u64) -> bool {
        Space::is_code(self, address)
    }

    fn code(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        Space::code(self, address)
    }

    fn end_of_mapping(&self, address: u64) -> Option<u64> {
        self.maps.find(address).map(|mapping| mapping.end)
    }
}

impl Words for Memory {
    fn word(&mut self, address: u64) -> Option<u64> {
        Memory::word(self, address)
    }
}
