//! Registers, calls and signal frames on x86-64.

use super::{Branch, Registers};

pub const MACHINE: u16 = libc::EM_X86_64;
pub const REGISTERS: usize = 16;
pub const SP: u16 = 7;
pub const FP: u16 = 6;
/// The register in which a function finds its return address, on a CPU that has one.
pub const LINK: Option<u16> = None;
pub const CALLEE_SAVED: &[u16] = &[3, 6, 12, 13, 14, 15];
/// In an epilogue the unwind tables still point at registers that were popped, below the stack pointer.
pub const RED_ZONE: u64 = 128;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// `mov $SYS_rt_sigreturn, %rax; syscall`
pub const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
pub const SYSCALL: &[u8] = &[0x0f, 0x05];
/// Where a signal frame has its `siginfo_t`, from the trampoline's stack pointer: after the ucontext.
pub const SIGINFO: u64 = 304;
/// Where it has the program counter.
pub const SIGNAL_PC: u64 = 40 + 8 * 16;

pub fn from_kernel(r: &libc::user_regs_struct) -> Registers {
    let values = [
        r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
        r.r14, r.r15,
    ];
    Registers { pc: r.rip, values, known: (1 << REGISTERS) - 1 }
}

/// If a system call has just failed with EINTR and `may_repeat` allows it, edits the registers so that
/// the kernel starts the call again, unless it has a handler to run. Returns whether they changed.
pub fn repeat_interrupted_call(r: &mut libc::user_regs_struct, may_repeat: impl Fn(u64) -> bool) -> bool {
    const ERESTARTNOHAND: i64 = 514;
    let interrupted = r.rax as i64 == -i64::from(libc::EINTR) && may_repeat(r.orig_rax);
    if interrupted {
        r.rax = -ERESTARTNOHAND as u64;
    }
    interrupted
}

/// The registers in the signal frame that the trampoline finds at `sp`.
pub fn signal_context(sp: u64, mut word: impl FnMut(u64) -> Option<u64>) -> Option<Registers> {
    const GREGS: u64 = 40;
    const ORDER: [u16; REGISTERS] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7];
    let mut slot = |index: u64| word(sp.wrapping_add(GREGS + 8 * index));
    let mut registers = Registers { pc: slot(16)?, ..Registers::default() };
    for (index, number) in (0..).zip(ORDER) {
        registers.set(number, slot(index));
    }
    Some(registers)
}

/// The address of the thread's last page fault, by the signal frame at `sp`.
pub fn fault_address(sp: u64, mut word: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
    const TRAPNO: u64 = 40 + 8 * 20;
    const CR2: u64 = 40 + 8 * 22;
    const PAGE_FAULT: u64 = 14;
    word(sp.wrapping_add(TRAPNO)).filter(|&trap| trap == PAGE_FAULT)?;
    word(sp.wrapping_add(CR2))
}

/// A return address as an address in the code.
pub fn code_address(address: u64) -> u64 {
    address
}

fn relative(end: u64, code: &[u8]) -> Option<u64> {
    Some(end.wrapping_add_signed(i32::from_le_bytes(*code.first_chunk()?).into()))
}

/// The call that ends at `end`, given the eight bytes before it.
pub fn call_before(end: u64, code: [u8; 8]) -> Option<Branch> {
    match code {
        [_, _, _, 0xe8, ..] => return relative(end, &code[4..]).map(Branch::To),
        [_, _, 0xff, 0x15, ..] => return relative(end, &code[4..]).map(Branch::Through),
        _ => {}
    }
    let is_call = |length: usize| {
        let modrm = code[9 - length];
        let displacement = [0, 1, 4, 0][usize::from(modrm >> 6)];
        let indexed = modrm >> 6 != 3 && modrm & 7 == 4;
        let fits = length == 2 + usize::from(indexed) + displacement || (modrm == 0x14 && length == 7);
        code[8 - length] == 0xff && modrm >> 3 & 7 == 2 && fits
    };
    (2..=7).any(is_call).then_some(Branch::Computed)
}

/// The jump with which `code`, found at `address`, begins: a tail call or a PLT entry.
pub fn jump_at(address: u64, code: &[u8]) -> Option<Branch> {
    let end = |length| address.wrapping_add(length);
    match code {
        [0xf3, 0x0f, 0x1e, 0xfa, rest @ ..] => jump_at(end(4), rest),
        [0xe9, rest @ ..] => relative(end(5), rest).map(Branch::To),
        [0xeb, offset, ..] => Some(Branch::To(end(2).wrapping_add_signed((*offset as i8).into()))),
        [0xff, 0x25, rest @ ..] => relative(end(6), rest).map(Branch::Through),
        [0xf2, 0xff, 0x25, rest @ ..] => relative(end(7), rest).map(Branch::Through),
        _ => None,
    }
}
