//! The C library's own definitions of the functions that the probe stands in front of.

use crate::elf::{self, Name};
use rankle_shm::U64;

pub struct Next {
    name: Name,
    pub address: U64,
}

impl Next {
    pub const fn new(name: &'static str) -> Next {
        Next { name: Name::new(name), address: U64::zero() }
    }

    /// Zero if nothing defines it. The first call takes the loader's lock, so the constructor
    /// makes it for all that a signal handler may need; other constructors may come earlier.
    #[inline(always)]
    pub fn address(&self) -> usize {
        match self.address.get() {
            0 => self.look_up(),
            known => known as usize,
        }
    }

    #[cold]
    fn look_up(&self) -> usize {
        let defined = |object: &elf::Object| object.definition(self.name).filter(|_| !object.is_probe());
        // The C library comes first when the user has preloaded it too.
        let address = elf::search_after_probe(defined).or_else(|| elf::search(defined)).unwrap_or(0);
        self.address.set(address as u64);
        address
    }

    /// # Safety
    /// `F` is the type of the function, which the C library defines.
    #[inline(always)]
    pub unsafe fn get<F: Copy>(&self) -> F {
        // SAFETY: the caller's promise.
        unsafe { core::mem::transmute_copy(&self.address()) }
    }
}
