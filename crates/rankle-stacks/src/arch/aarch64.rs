//! Registers, calls and signal frames on AArch64.

use super::{Branch, Registers};

pub const MACHINE: u16 = libc::EM_AARCH64;
pub const REGISTERS: usize = 32;
pub const SP: u16 = 31;
pub const FP: u16 = 29;
/// The register in which a function finds its return address, on a CPU that has one.
pub const LINK: Option<u16> = Some(30);
pub const CALLEE_SAVED: &[u16] = &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
pub const RED_ZONE: u64 = 0;
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// `mov x8, #SYS_rt_sigreturn; svc #0`
pub const SIGRETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
pub const SYSCALL: &[u8] = &[0x01, 0x00, 0x00, 0xd4];
/// Where a signal frame has its `siginfo_t`, from the trampoline's stack pointer.
pub const SIGINFO: u64 = 0;
/// Where it has the program counter.
pub const SIGNAL_PC: u64 = 128 + 176 + 8 + 8 * 32;

pub fn from_kernel(r: &libc::user_regs_struct) -> Registers {
    let mut values = [r.sp; REGISTERS];
    values[..31].copy_from_slice(&r.regs);
    Registers { pc: r.pc, values, known: (1 << REGISTERS) - 1 }
}

/// Never edits the registers: the result has overwritten the first argument in x0, and ptrace does
/// not show the kernel's copy of it.
pub fn repeat_interrupted_call(_: &mut libc::user_regs_struct, _: impl Fn(u64) -> bool) -> bool {
    false
}

/// The registers in the signal frame that the trampoline finds at `sp`.
pub fn signal_context(sp: u64, mut word: impl FnMut(u64) -> Option<u64>) -> Option<Registers> {
    // A siginfo, the head of a ucontext, and the fault address come first.
    const REGS: u64 = 128 + 176 + 8;
    let mut slot = |index: u16| word(sp.wrapping_add(REGS + 8 * u64::from(index)));
    let mut registers = Registers { pc: slot(32)?, ..Registers::default() };
    for number in 0..REGISTERS as u16 {
        registers.set(number, slot(number));
    }
    Some(registers)
}

/// The address of the thread's last page fault, by the signal frame at `sp`. A frame shows zero
/// for no fault too, so that address is never given.
pub fn fault_address(sp: u64, mut word: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
    word(sp.wrapping_add(128 + 176)).filter(|&address| address != 0)
}

/// A return address as an address in the code, without its pointer-authentication bits.
pub fn code_address(address: u64) -> u64 {
    address & ((1 << 48) - 1)
}

fn relative(address: u64, instruction: u32) -> u64 {
    address.wrapping_add_signed(((instruction << 6) as i32 >> 4).into())
}

/// The call that ends at `end`, given the eight bytes before it.
pub fn call_before(end: u64, code: [u8; 8]) -> Option<Branch> {
    let instruction = u32::from_le_bytes(*code.last_chunk()?);
    if instruction >> 26 == 0b10_0101 {
        return Some(Branch::To(relative(end.wrapping_sub(4), instruction)));
    }
    // BLR, and its authenticating forms.
    (instruction & 0xfeff_f000 == 0xd63f_0000).then_some(Branch::Computed)
}

/// The jump with which `code`, found at `address`, begins: a tail call or a PLT entry.
pub fn jump_at(address: u64, code: &[u8]) -> Option<Branch> {
    const BTI_C: u32 = 0xd503_245f;
    if !address.is_multiple_of(4) {
        return None;
    }
    let (first, rest) = code.split_first_chunk()?;
    let first = u32::from_le_bytes(*first);
    if first == BTI_C {
        return jump_at(address.wrapping_add(4), rest);
    }
    if first >> 26 == 0b00_0101 {
        return Some(Branch::To(relative(address, first)));
    }
    // adrp x16, page; ldr x17, [x16, offset]
    let second = u32::from_le_bytes(*rest.first_chunk()?);
    if first & 0x9f00_001f != 0x9000_0010 || second & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = (((first >> 5 & 0x7_ffff) << 2 | first >> 29 & 3) << 11) as i32 >> 11;
    let page = (address & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    Some(Branch::Through(page.wrapping_add(u64::from(second >> 10 & 0xfff) * 8)))
}
