//! The signal that a core's process died of.
//!
//! The handlers of Open MPI, UCX and gfortran print a backtrace and raise the signal again, so the
//! kernel notes a signal that the process sent to itself. The fault is then in the signal frame on
//! the stack.

use rankle_model::{Sender, Signal};

use super::dump::Dump;
use super::notes::Siginfo;
use crate::arch::{self, Registers};
use crate::unwind::{Activation, End, Walk};

const SEGV_MAPERR: i32 = 1;
const SEGV_ACCERR: i32 = 2;
/// The most that a call or a push writes below the stack pointer.
const NEXT_FRAME: u64 = 16;
const FAULTS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
/// The other signals that make the kernel write a core.
const DUMPING: [i32; 6] =
    [libc::SIGABRT, libc::SIGQUIT, libc::SIGTRAP, libc::SIGSYS, libc::SIGXCPU, libc::SIGXFSZ];

/// `walk` is that of the core's first thread.
pub fn signal(dump: &Dump, walk: Option<&Walk>) -> Option<Signal> {
    let notes = &dump.notes;
    let number = notes.threads.first()?.signal;
    if notes.by_debugger || !(FAULTS.contains(&number) || DUMPING.contains(&number)) {
        return None;
    }
    let frames = walk.map_or(&[][..], |walk| &walk.frames);
    let last = notes.siginfo.filter(|info| info.number == number);
    let sender = last
        .filter(|info| matches!(info.code, libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE))
        .map(|info| info.detail as u32)
        .filter(|&pid| pid != notes.pid && pid != 0);
    let raised_again = sender.is_none() && last.is_none_or(|info| info.code <= 0);
    // The outermost first, since a handler may fail in its turn.
    let handlers = (1..frames.len()).rev().filter(|&at| frames[at - 1].signal);
    let left =
        frames.first().filter(|_| raised_again).and_then(|inner| frame_just_left(dump, &inner.registers));
    let mut signal_frames =
        handlers.map(|at| (frames[at - 1].registers.sp(), at)).chain(left.map(|sp| (sp, 0)));
    let first_fault = signal_frames.find_map(|(sp, at)| {
        let bare = || bare_fault(dump, sp).filter(|_| raised_again && number == libc::SIGSEGV);
        Some((described_fault(dump, sp, &frames[at].registers).or_else(bare)?, &frames[at..]))
    });
    let (info, frames) =
        first_fault.unwrap_or((last.unwrap_or(Siginfo { number, code: 0, detail: 0 }), frames));
    let has_address = FAULTS.contains(&info.number) && (1..libc::SI_KERNEL).contains(&info.code);
    let address = has_address.then_some(info.detail);
    // UCX's handler leaves its frame on a stack of its own. A very deep stack that ends where its
    // mapping does is then all that tells of an overflow.
    let is_deep = raised_again && walk.is_some_and(|walk| walk.end == End::TooDeep);
    let next_write =
        frames.first().filter(|_| is_deep).map(|inner| inner.registers.sp().wrapping_sub(NEXT_FRAME));
    Some(Signal {
        number: info.number,
        code: info.code,
        address,
        overflow: info.number == libc::SIGSEGV
            && address.or(next_write).is_some_and(|at| is_overflow(dump, at, frames)),
        sender: sender.filter(|_| first_fault.is_none()).map(|pid| Sender {
            pid,
            name: None,
            launcher: pid == notes.parent,
        }),
        handled: false,
    })
}

/// A signal that a handler raises is blocked until the handler returns, unless it asked otherwise. Its
/// frame is then still below the stack pointer, and holds the very registers that the thread died with.
fn frame_just_left(dump: &Dump, registers: &Registers) -> Option<u64> {
    /// With the widest vector registers, a frame is some kilobytes long.
    const REACH: u64 = 32 << 10;
    let top = registers.sp() & !7;
    let low = dump.mapping(top)?.address.max(top.saturating_sub(REACH));
    let words = dump.read(low, top - low).as_chunks::<8>().0.iter().enumerate().rev();
    let places = words.filter(|(_, word)| u64::from_ne_bytes(**word) == registers.pc);
    places.map(|(index, _)| (low + 8 * index as u64).wrapping_sub(arch::SIGNAL_PC)).find(|&sp| {
        arch::signal_context(sp, |at| dump.word(at)).is_some_and(|saved| !saved.differs_from(registers))
    })
}

/// The kernel fills in a frame's siginfo only for a handler that asks for it, and otherwise leaves
/// old stack contents there. So it must agree with the registers.
fn described_fault(dump: &Dump, sp: u64, interrupted: &Registers) -> Option<Siginfo> {
    let info = Siginfo::parse(dump.read(sp.wrapping_add(arch::SIGINFO), 24))?;
    let page_fault = arch::fault_address(sp, |at| dump.word(at));
    let agrees = match info.number {
        libc::SIGSEGV | libc::SIGBUS => info.detail == page_fault.unwrap_or(0),
        libc::SIGFPE | libc::SIGILL => info.detail == interrupted.pc,
        _ => false,
    };
    (agrees && (1..=libc::SI_KERNEL).contains(&info.code)).then_some(info)
}

fn bare_fault(dump: &Dump, sp: u64) -> Option<Siginfo> {
    let address = arch::fault_address(sp, |at| dump.word(at))?;
    let code = if dump.mapping(address).is_some() { SEGV_ACCERR } else { SEGV_MAPERR };
    Some(Siginfo { number: libc::SIGSEGV, code, detail: address })
}

/// Whether an address is in the faulting function's own frame, or close below it, and yet lower
/// than the stack that holds its callers.
fn is_overflow(dump: &Dump, address: u64, frames: &[Activation]) -> bool {
    /// The furthest that code writes below the stack pointer, in a push or a probe.
    const REACH: u64 = 64 << 10;
    let in_stack = |frame: &Activation| dump.mapping(frame.registers.sp()).filter(|load| load.writable);
    let stack = frames.iter().skip(1).chain(frames.first()).find_map(in_stack);
    stack.zip(frames.first()).is_some_and(|(stack, inner)| {
        (inner.registers.sp().saturating_sub(REACH)..stack.address).contains(&address)
    })
}
