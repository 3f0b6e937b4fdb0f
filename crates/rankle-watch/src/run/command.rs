//! Gives the command the signal state that rankle itself was started with.

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static PIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Runs before `main`, by when Rust's runtime has ignored SIGPIPE for its own purposes.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: zeros are a valid sigaction, and a null action only queries.
        let ignored = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        PIPE_IGNORED.store(ignored, Relaxed);
    }
    note
};

#[derive(Clone, Copy)]
pub struct Inheritance {
    mask: SigSet,
    child_ignored: bool,
}

impl Inheritance {
    /// Blocks every signal in this process, which from now on reads them instead.
    pub fn take() -> Inheritance {
        std::hint::black_box(NOTE_SIGPIPE);
        let mask = SigSet::all()
            .thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK)
            .unwrap_or(SigSet::empty());
        // With SIGCHLD ignored, the kernel would discard the command's exit code.
        // SAFETY: the default disposition runs no code.
        let child_ignored = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) } == Ok(SigHandler::SigIgn);
        Inheritance { mask, child_ignored }
    }

    /// `tracer` is an agent that is no ancestor of the command. Naming it here serves a static
    /// executable too, which has no probe to do that.
    pub fn pass_to(self, command: &mut Command, tracer: Option<u32>) {
        let ignored = [(Signal::SIGPIPE, PIPE_IGNORED.load(Relaxed)), (Signal::SIGCHLD, self.child_ignored)];
        // SAFETY: the closure makes only system calls, which is safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                for (which, _) in ignored.iter().filter(|entry| entry.1) {
                    signal(*which, SigHandler::SigIgn)?;
                }
                if let Some(tracer) = tracer {
                    libc::prctl(libc::PR_SET_PTRACER, tracer as libc::c_ulong, 0, 0, 0);
                }
                Ok(self.mask.thread_set_mask()?)
            });
        }
    }
}
