//! Where a call comes from: the top of its stack, and whether it is the program's or a library's.

use crate::layout::{Caller, Trace, Word};
use crate::sys;

/// No page is smaller.
const PAGE: usize = 4096;

static PROGRAM_START: Word = Word::zero();
static PROGRAM_END: Word = Word::zero();

#[repr(C)]
struct ProgramHeader {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical: usize,
    file_size: usize,
    memory_size: usize,
    alignment: usize,
}

/// Notes where the executable's code is.
pub fn find_program() {
    const PT_LOAD: u32 = 1;
    const PT_PHDR: u32 = 6;
    const PF_X: u32 = 1;
    let (at, count) = (sys::getauxval(sys::AT_PHDR), sys::getauxval(sys::AT_PHNUM));
    // SAFETY: the kernel gives every process the address and number of its program headers.
    let headers = unsafe { core::slice::from_raw_parts(at as *const ProgramHeader, count) };
    let bias = headers.iter().find(|header| header.kind == PT_PHDR).map_or(0, |header| at - header.address);
    let code = || headers.iter().filter(|header| header.kind == PT_LOAD && header.flags & PF_X != 0);
    PROGRAM_START.set(code().map(|header| bias + header.address).min().unwrap_or(0));
    PROGRAM_END.set(code().map(|header| bias + header.address + header.memory_size).max().unwrap_or(0));
}

/// Whether the executable made the call, itself or through a thin wrapper such as `operator new`.
/// It is a guess, which only decides what is guarded first.
pub fn is_program(caller: Caller) -> bool {
    // AArch64 may have signed a return address in its high bits.
    let in_program =
        |word: usize| (PROGRAM_START.get()..PROGRAM_END.get()).contains(&(word & ((1 << 48) - 1)));
    in_program(caller.pc) || {
        let mut top = [0; 48];
        let length = copy_stack(caller.sp, &mut top);
        top.as_chunks().0.iter().take(length / 8).any(|word| in_program(usize::from_ne_bytes(*word)))
    }
}

/// Unwinding here would need the loader's lock and trust in every library's tables. A copy needs neither.
pub fn record(trace: &mut Trace, caller: Caller) {
    trace.caller = caller;
    trace.length = copy_stack(caller.sp, &mut trace.stack);
}

/// The stack of a user-level thread may end anywhere, so only the kernel may read past the page in use.
fn copy_stack(sp: usize, to: &mut [u8]) -> usize {
    let near = (sp.next_multiple_of(PAGE) - sp).min(to.len());
    let (first, rest) = to.split_at_mut(near);
    // SAFETY: the bytes are in the same page as the word below `sp`, which this call is using.
    unsafe { core::ptr::copy_nonoverlapping(sp as *const u8, first.as_mut_ptr(), near) };
    near + if rest.is_empty() { 0 } else { sys::copy_readable(sp + near, rest) }
}
