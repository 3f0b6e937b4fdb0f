//! The allocator that `--check-heap` preloads: it puts a sample of blocks against guard pages, and
//! leaves the rest to the allocator behind it.
//!
//! It takes no lock, so it is safe across `fork` and when a memory hook calls back into it. It has
//! no signal handler and no unwinder: the agent reads the pool from outside. docs/heap.md has the
//! method.
//!
//! This crate is internal to rankle and has no stable interface.

#![no_std]

mod behind;
mod budget;
mod exports;
#[allow(dead_code, reason = "the agent uses the rest")]
mod layout;
mod origin;
mod pool;
mod sampling;
mod start;
mod sys;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start::start;

#[cfg(preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}
