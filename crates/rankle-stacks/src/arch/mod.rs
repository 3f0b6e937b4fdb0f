//! What depends on the CPU. Each has one module, and all have the same items.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod cpu;

pub use cpu::*;

/// The general registers by DWARF number, each known or not, and the program counter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    pub pc: u64,
    values: [u64; REGISTERS],
    known: u64,
}

impl Registers {
    pub fn at(pc: u64, sp: u64) -> Self {
        let mut registers = Self { pc, ..Self::default() };
        registers.set(SP, Some(sp));
        registers
    }

    pub fn returning_to(self, address: u64) -> Self {
        Self { pc: code_address(address), ..self }
    }

    pub fn get(&self, number: u16) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1)
    }

    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }

    pub fn sp(&self) -> u64 {
        self.values[usize::from(SP)]
    }

    /// Whether the program counter, or a register that both know, has another value.
    pub fn differs_from(&self, other: &Self) -> bool {
        let changed = |number| self.get(number).zip(other.get(number)).is_some_and(|(a, b)| a != b);
        self.pc != other.pc || (0..REGISTERS as u16).any(changed)
    }
}

/// The registers that a core file has for a thread.
pub fn from_core(bytes: &[u8]) -> Option<Registers> {
    let bytes = bytes.get(..size_of::<libc::user_regs_struct>())?;
    // SAFETY: there are enough bytes, and the structure holds only integers.
    Some(from_kernel(&unsafe { bytes.as_ptr().cast::<libc::user_regs_struct>().read_unaligned() }))
}

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    To(u64),
    /// To the address that is stored at this one.
    Through(u64),
    /// To an address that was computed at run time.
    Computed,
}
