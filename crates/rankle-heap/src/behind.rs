//! The allocator behind this one, which gets every block that is not guarded.

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::layout::Word;
use crate::sys;

/// Each of its functions takes at most three integers and returns at most one, so one type calls them all.
type Function = extern "C" fn(usize, usize, usize) -> usize;

pub struct Behind {
    name: &'static CStr,
    address: Word,
}

pub static MALLOC: Behind = Behind::new(c"malloc");
pub static CALLOC: Behind = Behind::new(c"calloc");
pub static REALLOC: Behind = Behind::new(c"realloc");
pub static FREE: Behind = Behind::new(c"free");
pub static MEMALIGN: Behind = Behind::new(c"memalign");
pub static ALIGNED_ALLOC: Behind = Behind::new(c"aligned_alloc");
pub static POSIX_MEMALIGN: Behind = Behind::new(c"posix_memalign");
pub static VALLOC: Behind = Behind::new(c"valloc");
pub static USABLE_SIZE: Behind = Behind::new(c"malloc_usable_size");

static ALL: [&Behind; 9] =
    [&MALLOC, &CALLOC, &REALLOC, &FREE, &MEMALIGN, &ALIGNED_ALLOC, &POSIX_MEMALIGN, &VALLOC, &USABLE_SIZE];

impl Behind {
    const fn new(name: &'static CStr) -> Behind {
        Behind { name, address: Word::zero() }
    }

    /// # Safety
    /// The arguments must be those that the function takes, followed by any others.
    #[inline(always)]
    pub unsafe fn call(&self, a: usize, b: usize, c: usize) -> usize {
        match self.address.get() {
            0 => self.find().map_or(0, |function| function(a, b, c)),
            // SAFETY: the address is that of a `Function`.
            address => unsafe { core::mem::transmute::<usize, Function>(address)(a, b, c) },
        }
    }

    #[cold]
    fn find(&self) -> Option<Function> {
        find_all();
        // SAFETY: the address is zero, or that of a `Function`.
        unsafe { core::mem::transmute::<usize, Option<Function>>(self.address.get()) }
    }
}

/// This happens while there is one thread, since starting another allocates. Before glibc 2.34,
/// `dlsym` itself calls `calloc`; that call fails, and it then uses a static buffer.
pub fn find_all() {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    if !BEGUN.swap(true, Relaxed) {
        ALL.iter().for_each(|function| function.address.set(sys::symbol(sys::RTLD_NEXT, function.name)));
    }
}
