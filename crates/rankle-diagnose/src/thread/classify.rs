//! What one stack says by itself: where it enters MPI, which frame is the program's, and what it does.

use super::trail::Trail;
use super::{Doing, Within, within};
use crate::frames::Meaning;
use crate::layers::{Layer, is_local, is_poll, layer};
use rankle_model::{Frame, State, Syscall};

/// Where a stack enters MPI, unless a signal handler or a callback has since left it again.
pub fn mpi_entry(stack: &[&Frame]) -> Option<usize> {
    let handler = stack.iter().rposition(|frame| frame.signal).map_or(0, |at| at + 1);
    let entry = handler + stack[handler..].iter().position(|frame| frame.mpi_call().is_some())?;
    if stack[entry].mpi_call().is_some_and(|routine| is_local(&routine)) {
        return None;
    }
    let caller = entry.checked_sub(1).map(|at| &stack[at].module);
    let caller = caller.filter(|&module| !module.is_empty() && *module != stack[entry].module);
    let called_back = stack[entry..].iter().rposition(|frame| {
        (frame.python || Some(&frame.module) == caller)
            && frame.function.is_some()
            && layer(frame) == Layer::Program
    });
    match called_back {
        // A tool that is linked into the program sits between MPI_X and PMPI_X.
        Some(at) if !stack[entry + at..].iter().any(|frame| frame.mpi_call().is_some()) => None,
        _ => Some(entry),
    }
}

/// The program's innermost frame. A Python line says more than native code without one.
pub fn innermost_own(stack: &[&Frame]) -> Option<usize> {
    let is_own = |frame: &&Frame| layer(frame) == Layer::Program;
    let in_python = stack.iter().any(|frame| frame.python && is_own(frame));
    stack.iter().rposition(|frame| is_own(frame) && (!in_python || frame.python || frame.line.is_some()))
}

fn is_timed_sleep(syscall: &Syscall, stack: &[&Frame]) -> bool {
    // Before 3.11, Python's `time.sleep` is a `select` on nothing.
    let caller = || stack.iter().rfind(|frame| !layer(frame).is_beneath_notice());
    syscall.name.ends_with("nanosleep")
        || syscall.name.contains("select") && caller().is_some_and(|f| f.python && layer(f) == Layer::Program)
}

/// Whether a thread is a library's own. It may call code that looks like the program's, but it
/// starts in the library.
pub fn is_librarys(stack: &[&Frame]) -> bool {
    let outermost = stack.iter().map(|frame| layer(frame)).find(|layer| !layer.is_beneath_notice());
    matches!(outermost, Some(Layer::Communication(_))) && within::runtime(stack).is_none()
}

/// The known call that a stack ends in, or else the runtime, if it is all that runtime's own.
pub fn call_of(stack: &[&Frame]) -> Option<Within> {
    let all_runtime =
        || within::runtime(stack).filter(|_| !stack.iter().any(|frame| layer(frame) == Layer::Program));
    let call = within::read(stack).or_else(|| within::unnamed_team_wait(stack)).or_else(all_runtime);
    call.filter(|call| call.meaning != Meaning::Works)
}

pub fn classify<'a>(stack: &Trail, state: State, syscall: Option<&'a Syscall>, main: bool) -> Doing<'a> {
    let entry = stack.routine.clone();
    // A scheduler may look for its messages with MPI.
    let call = stack.call.filter(|call| {
        entry.as_ref().is_none_or(|routine| call.meaning == Meaning::Idle && is_poll(routine))
    });
    match (state, entry, call) {
        (State::Exited, ..) => Doing::Exited,
        (State::Stopped, ..) => Doing::Stopped,
        (State::Traced, ..) => Doing::Traced,
        (State::Uninterruptible, ..) => Doing::Uninterruptible(syscall),
        _ if !main && stack.is_librarys => Doing::Idle,
        (State::Sleeping, _, Some(Within { meaning: Meaning::Runtime, .. })) => Doing::Idle,
        (_, _, Some(call)) => Doing::Within(call),
        (_, Some(routine), _) => Doing::Mpi(routine),
        // A task that ends in a tail call to the C library leaves no frame of its own.
        _ if stack.in_pool
            && syscall.is_none_or(|call| call.name.starts_with("futex") || call.name == "sched_yield") =>
        {
            Doing::Idle
        }
        (State::Running, ..) => Doing::Running,
        _ if syscall.is_some_and(|call| is_timed_sleep(call, stack)) => Doing::Sleeping,
        _ => Doing::Blocked(syscall),
    }
}
