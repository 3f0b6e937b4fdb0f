//! Holds a thread for as long as it takes to copy its registers and stack.
//!
//! No signal is sent and `wait` is never called. So the kernel sets the thread going again if the
//! tracer dies, a signal that was on its way is still delivered then, and a caller that is the
//! thread's parent loses no exit status.

use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use rankle_model::State;

use super::calls;
use super::procfs::Task;
use crate::arch::{self, Registers};

/// A runnable thread stops only once it is given a core.
const WAIT_FOR_A_CORE: Duration = Duration::from_secs(10);
/// Long enough for a page fault or a read from a healthy disk to end.
const WAIT_IN_THE_KERNEL: Duration = Duration::from_millis(20);
/// A thread that is on another core stops within this time, which is too short to sleep for.
const SPIN: Duration = Duration::from_micros(20);

pub enum Failure {
    Refused(io::Error),
    /// The thread did not stop, and is in this state. It cannot be detached, and would freeze when
    /// it woke, so the calling thread must end at once: that makes the kernel detach it.
    StillAttached(State),
}

pub struct Held<T> {
    pub registers: Registers,
    pub copy: T,
    pub pause: Duration,
    /// A signal had already stopped the thread's process.
    pub was_stopped: bool,
}

/// # Safety
/// `data` must be what `request` expects.
unsafe fn ptrace(request: libc::c_long, tid: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for the arguments.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, libc::c_long::from(tid), address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

pub fn seize(tid: u32) -> io::Result<()> {
    // SAFETY: the data is a set of options, here none.
    unsafe { ptrace(libc::PTRACE_SEIZE.into(), tid, 0, 0) }
}

/// Stops a thread, runs `copy`, and lets it go. `waiting` is called now and then until it has stopped.
pub fn hold<T>(
    task: Task,
    waiting: impl Fn(),
    copy: impl FnOnce(&Registers) -> T,
) -> Result<Held<T>, Failure> {
    let tid = task.tid;
    let exited = |_| Failure::StillAttached(State::Exited);
    seize(tid).map_err(Failure::Refused)?;
    let asked = Instant::now();
    // SAFETY: this request takes no data.
    unsafe { ptrace(libc::PTRACE_INTERRUPT.into(), tid, 0, 0) }.map_err(exited)?;
    let (reason, last_free) = await_stop(task, asked, waiting)?;

    let is_event = reason.si_code >> 8 == libc::PTRACE_EVENT_STOP;
    let was_stopped = is_event && reason.si_signo != libc::SIGTRAP;
    let mut raw = MaybeUninit::<libc::user_regs_struct>::zeroed();
    transfer_registers(libc::PTRACE_GETREGSET.into(), tid, &mut raw).map_err(exited)?;
    // SAFETY: the struct holds only integers, and started as zeroes.
    let state = unsafe { raw.assume_init_mut() };
    let registers = arch::from_kernel(state);
    // The thread may have entered epoll_wait or the like just as it was interrupted.
    if !was_stopped && arch::repeat_interrupted_call(state, calls::may_repeat) {
        transfer_registers(libc::PTRACE_SETREGSET.into(), tid, &mut raw).map_err(exited)?;
    }
    let copy = copy(&registers);
    // The thread may have stopped to take a signal instead, which is lost unless it is handed back.
    let signal = if is_event { 0 } else { reason.si_signo };
    // The released thread often takes this core, so the time after the call says nothing of the pause.
    let pause = last_free.elapsed();
    // SAFETY: the data is a signal number.
    unsafe { ptrace(libc::PTRACE_DETACH.into(), tid, 0, signal as usize) }.map_err(exited)?;
    Ok(Held { registers, copy, pause, was_stopped })
}

fn transfer_registers(
    request: libc::c_long,
    tid: u32,
    raw: &mut MaybeUninit<libc::user_regs_struct>,
) -> io::Result<()> {
    let mut span = libc::iovec { iov_base: raw.as_mut_ptr().cast(), iov_len: size_of_val(raw) };
    // SAFETY: both register-set requests take an iovec, and stay within its length.
    unsafe { ptrace(request, tid, libc::NT_PRSTATUS as usize, &raw mut span as usize) }
}

/// Returns why the thread stopped, and the last moment at which it had not.
fn await_stop(task: Task, asked: Instant, waiting: impl Fn()) -> Result<(libc::siginfo_t, Instant), Failure> {
    let mut last_free = asked;
    let mut last_runnable = asked;
    let mut next_look = asked + Duration::from_millis(2);
    loop {
        let now = Instant::now();
        let mut reason = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: the request fills a siginfo_t. It fails until the thread has stopped.
        if unsafe { ptrace(libc::PTRACE_GETSIGINFO.into(), task.tid, 0, reason.as_mut_ptr() as usize) }
            .is_ok()
        {
            // SAFETY: the kernel has filled it.
            return Ok((unsafe { reason.assume_init() }, last_free));
        }
        last_free = now;
        let waited = now - asked;
        if now >= next_look {
            waiting();
            next_look = now + Duration::from_millis(2);
            match task.state() {
                State::Exited => return Err(Failure::StillAttached(State::Exited)),
                state if waited > WAIT_FOR_A_CORE => return Err(Failure::StillAttached(state)),
                State::Running | State::Traced => last_runnable = now,
                state if now - last_runnable > WAIT_IN_THE_KERNEL => {
                    return Err(Failure::StillAttached(state));
                }
                _ => {}
            }
        }
        if waited > SPIN {
            std::thread::sleep((waited / 8).clamp(Duration::from_micros(30), Duration::from_micros(400)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    /// A visit never asks this of a thread in state D, but a running one may get there first.
    #[test]
    fn a_thread_that_cannot_stop_is_freed_when_its_tracer_ends() {
        let (input, mut release) = io::pipe().unwrap();
        // SAFETY: the children make only system calls. The first waits in state D for the second.
        let pid = unsafe {
            let pid = libc::fork();
            if pid == 0 {
                libc::close(release.as_raw_fd());
                if libc::syscall(libc::SYS_clone, libc::CLONE_VFORK | libc::SIGCHLD, 0, 0, 0, 0) == 0 {
                    libc::read(input.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1);
                }
                libc::_exit(7);
            }
            pid
        };
        let task = Task::main(pid as u32);
        while task.state() != State::Uninterruptible {
            std::thread::yield_now();
        }
        let outcome = std::thread::spawn(move || hold(task, || (), |_| ())).join().unwrap();
        assert!(matches!(outcome, Err(Failure::StillAttached(State::Uninterruptible))));
        while task.status().unwrap().number("TracerPid") != Some(0) {
            std::thread::yield_now();
        }
        release.write_all(b"x").unwrap();
        let mut status = 0;
        // SAFETY: waitpid writes one integer.
        assert_eq!(unsafe { libc::waitpid(pid, &mut status, libc::WUNTRACED) }, pid);
        assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 7);
    }
}
