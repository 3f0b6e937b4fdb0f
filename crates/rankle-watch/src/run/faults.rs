//! Keeps a crash in the watching from taking the supervisor, and the job's exit code, with it.
//!
//! Memory can run out under `ulimit -v`, and a binary can be cut short while it is mapped for
//! its symbols. The thread that meets such a fault ends alone, which also releases any rank
//! that it traces.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const FAULTS: [Signal; 3] = [Signal::SIGABRT, Signal::SIGBUS, Signal::SIGSEGV];

static COMMAND: AtomicI32 = AtomicI32::new(0);

extern "C" fn on_fault(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid siginfo, and each call is a bare system call.
    unsafe {
        if (*info).si_code <= 0 && (*info).si_pid() != libc::getpid() {
            // No fault: someone has sent it, and means it for the job.
            libc::kill(COMMAND.load(Relaxed), signal);
        } else if libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) {
            libc::signal(signal, libc::SIG_DFL);
        } else {
            libc::syscall(libc::SYS_exit, 0);
        }
    }
}

pub fn contain(command: u32) {
    COMMAND.store(command as i32, Relaxed);
    let action = SigAction::new(
        SigHandler::SigAction(on_fault),
        SaFlags::SA_ONSTACK | SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    for fault in FAULTS {
        // SAFETY: the handler is async-signal-safe.
        let _ = unsafe { sigaction(fault, &action) };
    }
}

/// For a thread that watches, and those that it starts: a blocked fault kills the whole process.
pub fn accept() {
    let _ = SigSet::from_iter(FAULTS).thread_unblock();
}
