//! Gives each thread a stack for signals, without which one that overflows its own dies unseen.
//!
//! The stacks come from a pool and are never unmapped, since a program may keep a pointer to one.

use crate::next::Next;
use crate::sys::{self, SignalStack};
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use rankle_shm::{U32, U64};

/// Of address space. A program's handler that asks for such a stack, and has none, runs here too.
const SIZE: usize = 256 << 10;
/// Threads beyond this many at a time go without.
const THREADS: usize = 512;

struct Place {
    taken: U32,
    stack: U64,
    /// What the thread that is being started is to run.
    start: U64,
    argument: U64,
}

static POOL: [Place; THREADS] =
    [const { Place { taken: U32::zero(), stack: U64::zero(), start: U64::zero(), argument: U64::zero() } };
        THREADS];
/// The key whose destructor returns a thread's stack, plus one.
static KEY: U32 = U32::zero();

static PTHREAD_CREATE: Next = Next::new("pthread_create");

type Start = extern "C" fn(usize) -> usize;

/// For the calling thread, and all that start from now on.
pub fn provide() {
    let mut key = 0;
    if sys::pthread_key_create(&mut key, give_back) == 0 {
        KEY.set(key + 1);
        take().inspect(|place| install(place));
    }
}

fn take() -> Option<&'static Place> {
    POOL.iter().find(|place| place.taken.0.compare_exchange(0, 1, Acquire, Relaxed).is_ok())
}

fn installed() -> Option<usize> {
    let mut old = SignalStack::NONE;
    (sys::sigaltstack(None, Some(&mut old)) == 0 && old.flags != SignalStack::NONE.flags).then_some(old.start)
}

fn install(place: &'static Place) {
    let _errno = sys::KeepErrno::new();
    sys::pthread_setspecific(KEY.get() - 1, place as *const Place as usize);
    if place.stack.get() == 0 {
        let page = sys::getpagesize() as usize;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        unsafe {
            let start =
                sys::mmap(0, page + SIZE, sys::PROT_READ | sys::PROT_WRITE, sys::MAP_STACK_MEMORY, -1, 0);
            if start == -1 {
                return;
            }
            sys::mprotect(start as usize, page, 0);
            place.stack.set(start as u64 + page as u64);
        }
    }
    if installed().is_none() {
        sys::sigaltstack(
            Some(&SignalStack { start: place.stack.get() as usize, flags: 0, size: SIZE }),
            None,
        );
    }
}

extern "C" fn give_back(place: usize) {
    let _errno = sys::KeepErrno::new();
    // SAFETY: the key only ever holds the address of a place.
    let place = unsafe { &*(place as *const Place) };
    // A thread that exits from a handler is still on the stack, and the kernel refuses.
    if installed() != Some(place.stack.get() as usize)
        || sys::sigaltstack(Some(&SignalStack::NONE), None) == 0
    {
        place.taken.release();
    }
}

/// Apart from `begin`, which then ends in a jump and leaves no frame.
#[inline(never)]
fn prepare(place: &'static Place) -> (Start, usize) {
    install(place);
    // SAFETY: `pthread_create` has stored such a function.
    (unsafe { core::mem::transmute::<u64, Start>(place.start.get()) }, place.argument.get() as usize)
}

extern "C" fn begin(place: usize) -> usize {
    // SAFETY: `pthread_create` passes the address of a place.
    let (start, argument) = prepare(unsafe { &*(place as *const Place) });
    start(argument)
}

#[unsafe(no_mangle)]
extern "C" fn pthread_create(thread: usize, attributes: usize, start: Start, argument: usize) -> c_int {
    // SAFETY: that is its type.
    let next = unsafe { PTHREAD_CREATE.get::<extern "C" fn(usize, usize, Start, usize) -> c_int>() };
    let Some(place) = (KEY.get() != 0).then(take).flatten() else {
        return next(thread, attributes, start, argument);
    };
    place.start.set(start as usize as u64);
    place.argument.set(argument as u64);
    let error = next(thread, attributes, begin, place as *const Place as usize);
    if error != 0 {
        place.taken.release();
    }
    error
}
