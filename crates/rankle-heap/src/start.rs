//! Decides whether this process guards anything. Until then, every call is passed on.

use core::ffi::CStr;

use crate::layout::{RANKS_ONLY, SCOPE_VARIABLE};
use crate::{behind, exports, origin, pool, sampling, sys};

pub extern "C" fn start() {
    let _errno = sys::KeepErrno::new();
    behind::find_all();
    let is_rank = rankle_shm::RANK_VARIABLES.iter().any(|name| sys::variable(name).is_some());
    let wanted = is_rank || sys::variable(SCOPE_VARIABLE) != Some(RANKS_ONLY);
    // A sanitizer must see every block, or it reports races and leaks that are none.
    if wanted && sys::symbol(sys::RTLD_DEFAULT, c"__sanitizer_get_ownership") == 0 && blocks_come_back() {
        origin::find_program();
        sampling::begin();
        pool::create();
    }
}

/// An executable's own `free` or `realloc` comes before this library's. Unless it passes its calls
/// on, it would be handed blocks that it does not know.
fn blocks_come_back() -> bool {
    type Function = Option<extern "C" fn(usize, usize) -> usize>;
    // SAFETY: each of the names is that of a function which takes at most two integers.
    let first = |name: &CStr| unsafe {
        core::mem::transmute::<usize, Function>(sys::symbol(sys::RTLD_DEFAULT, name))
    };
    let (Some(malloc), Some(realloc), Some(free)) = (first(c"malloc"), first(c"realloc"), first(c"free"))
    else {
        return false;
    };
    let comes_back = |function: extern "C" fn(usize, usize) -> usize, block| {
        let before = exports::RETURNS.get();
        let result = function(block, 2);
        (result, exports::RETURNS.get() != before)
    };
    let (block, resized) = comes_back(realloc, malloc(1, 0));
    comes_back(free, block).1 && resized
}
