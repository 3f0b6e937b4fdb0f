//! The library that rankle preloads into every process of a job.
//!
//! It wraps MPI routines and notes in shared memory what each thread waits for. Between
//! `MPI_Init` and `MPI_Finalize` a wrapper allocates nothing, takes no lock and makes no system
//! call, except on a thread's first call. It never communicates, so ranks with and without it mix.
//!
//! It also holds a process that is about to die, so that the agent can look at it from outside,
//! and keeps a ledger of what the process holds of things that run out.
//!
//! This crate is internal to rankle and has no stable interface.

#![no_std]

mod abi;
mod agent;
mod aside;
mod calls;
mod channels;
mod comms;
mod conceal;
mod death;
mod elf;
mod exports;
mod handover;
mod hooks;
mod ledger;
mod next;
mod rank;
mod requests;
mod signals;
mod sitting;
mod spare_stack;
mod stderr;
mod summons;
mod sys;
mod trace;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(u32, *const *const core::ffi::c_char) = {
    extern "C" fn constructor(count: u32, arguments: *const *const core::ffi::c_char) {
        let _errno = sys::KeepErrno::new();
        hooks::prepare();
        let linked = conceal::unbacked_exports();
        // A script may replace `LD_PRELOAD`, and leave a GPU's driver to load the probe into a running
        // program. The loader itself is listed after whatever was preloaded.
        if elf::search_after_probe(|object| object.index_of(elf::Name::new("_r_debug"))).is_none() {
            return;
        }
        // A container may have another C library, in which the copy that it gets lacks some imports.
        if next::Next::new("on_exit").address() == 0 {
            return;
        }
        let watched = agent::remember_socket();
        // SAFETY: glibc gives constructors the process's arguments.
        let handover = unsafe { handover::Handover::due(count as usize, arguments) };
        if let Some(handover) = handover.filter(|_| watched) {
            if handover.gate == rankle_shm::Gate::Apptainer {
                agent::announce_container();
            }
            handover.go();
        }
        // A sanitizer has its own ways with signals, stacks and exits, and its own report.
        let sanitizers =
            ["__asan_init", "__hwasan_init", "__tsan_init", "__msan_init", "__lsan_do_leak_check"];
        let faults = watched && sanitizers.into_iter().all(|name| next::Next::new(name).address() == 0);
        signals::watch(faults);
        stderr::follow();
        death::watch(linked);
        if watched {
            sitting::expect();
        }
        if faults {
            spare_stack::provide();
        }
        agent::announce(linked);
        if faults && agent::variable(rankle_shm::NO_SITES_VARIABLE).is_none() {
            hooks::watch();
        }
    }
    constructor
};

/// AddressSanitizer refuses to start when any library is preloaded before it.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[cfg(preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}
