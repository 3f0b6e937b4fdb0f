//! Walks a stack from a thread's registers to its first function.

mod scan;
mod tables;
mod target;

use std::sync::Arc;

pub use tables::Tables;
pub use target::{Layout, Words};

use crate::arch::{self, Registers};
use crate::elf::Module;
use crate::live::Memory;
use tables::Rule;

/// The most machine-code frames that a stack may have. The inner ones are kept.
const MOST_FRAMES: usize = 1024;

/// The activation of one machine-code function, which may hold several inlined ones.
#[derive(Clone)]
pub struct Activation {
    pub module: Option<Arc<Module>>,
    /// An address within the current instruction: in the module's file if there is a module.
    pub address: u64,
    /// Where the function starts in the file, by the unwind tables.
    pub start: Option<u64>,
    pub signal: bool,
    pub registers: Registers,
    /// A hash of the frame's stack memory.
    pub contents: Option<u32>,
}

#[derive(Default)]
pub struct Walk {
    /// Innermost first.
    pub frames: Vec<Activation>,
    pub end: End,
    /// A frame was found by a scan that could not prove it.
    pub doubtful: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum End {
    Outermost,
    TooDeep,
    #[default]
    Lost,
}

pub enum Step {
    Caller(Registers),
    Outermost,
    Lost,
}

pub struct Unwinder<'a> {
    space: &'a dyn Layout,
    memory: &'a mut dyn Words,
    context: gimli::UnwindContext<usize>,
    /// How many more candidates a scan may follow up.
    trials: u32,
}

impl<'a> Unwinder<'a> {
    pub fn new(space: &'a dyn Layout, memory: &'a mut dyn Words) -> Self {
        Self { space, memory, context: gimli::UnwindContext::new(), trials: 200 }
    }

    pub fn walk(&mut self, registers: Registers) -> Walk {
        self.walk_from(registers, true)
    }

    /// `exact` says that the program counter is the instruction itself, not a return address.
    pub fn walk_from(&mut self, mut registers: Registers, mut exact: bool) -> Walk {
        let mut walk = Walk::default();
        walk.end = loop {
            if walk.frames.len() == MOST_FRAMES {
                break End::TooDeep;
            }
            let (frame, rule) = self.describe(registers, exact);
            let step = self.step(&frame, rule.as_ref(), exact);
            walk.frames.push(frame.clone());
            match step {
                Step::Outermost => break End::Outermost,
                // Only a frame that a signal interrupted can be at a bad address, or on another stack.
                Step::Caller(caller) if frame.signal => registers = caller,
                Step::Caller(caller) if caller.pc == 0 && rule.is_some() => break End::Outermost,
                Step::Caller(caller) if self.follows(&registers, &caller) => registers = caller,
                Step::Lost if registers.get(arch::FP).is_none() => {
                    let Some(mut outer) = self.scan(&frame, rule.as_ref()) else { break End::Lost };
                    walk.frames.append(&mut outer.frames);
                    walk.doubtful = outer.doubtful;
                    let fits = walk.frames.len() <= MOST_FRAMES;
                    walk.frames.truncate(MOST_FRAMES);
                    break if fits { outer.end } else { End::TooDeep };
                }
                _ => break End::Lost,
            }
            exact = frame.signal;
        };
        walk
    }

    fn follows(&self, callee: &Registers, caller: &Registers) -> bool {
        let outwards = caller.sp() > callee.sp() || (caller.sp() == callee.sp() && caller.pc != callee.pc);
        outwards && self.space.is_code(caller.pc)
    }

    fn describe(&mut self, registers: Registers, exact: bool) -> (Activation, Option<Rule>) {
        // A return address may already belong to the next line, or to the next function.
        let pc = registers.pc.wrapping_sub(u64::from(!exact));
        let (module, address) = self.space.code(pc).map_or((None, pc), |(module, at)| (Some(module), at));
        let rule = module.as_ref().and_then(|module| self.rule(module, address));
        let at_sigreturn = || {
            let code = module.as_ref().and_then(|module| module.image.at(address + u64::from(!exact)));
            code.is_some_and(|code| code.starts_with(arch::SIGRETURN))
        };
        let signal = rule.as_ref().is_some_and(|rule| rule.signal)
            || at_sigreturn()
            || (rule.is_none() && self.is_loose_trampoline(registers.pc));
        // Nothing called the trampoline: the handler returns to its first instruction.
        let address = address.wrapping_add(u64::from(signal && !exact));
        let start = rule.as_ref().map(|rule| rule.function.start);
        (Activation { module, address, start, signal, registers, contents: None }, rule)
    }

    /// An emulator that has no vdso keeps its signal trampoline in a page that belongs to no file.
    fn is_loose_trampoline(&mut self, pc: u64) -> bool {
        if !self.space.is_code(pc) || self.space.code(pc).is_some() {
            return false;
        }
        let words = [pc, pc.wrapping_add(8)].into_iter().map_while(|at| self.memory.word(at));
        Vec::from_iter(words.flat_map(u64::to_ne_bytes)).starts_with(arch::SIGRETURN)
    }

    fn rule(&mut self, module: &Module, address: u64) -> Option<Rule> {
        module.tables.rule(address, &mut self.context, || crate::symbols::debug_frame(module))
    }

    fn step(&mut self, frame: &Activation, rule: Option<&Rule>, exact: bool) -> Step {
        let registers = &frame.registers;
        let caller = match rule {
            // The kernel's layout is used even where there is a rule, which on AArch64 is incomplete.
            _ if frame.signal => arch::signal_context(registers.sp(), |at| self.memory.word(at)),
            Some(rule) => return rule.apply(registers, self.memory),
            None if exact => self.just_called(registers).or_else(|| self.by_frame_pointer(registers)),
            None => self.by_frame_pointer(registers),
        };
        caller.map_or(Step::Lost, Step::Caller)
    }

    /// The caller of code that has no frame: a leaf, a stub, or wherever a wild call landed.
    fn just_called(&mut self, registers: &Registers) -> Option<Registers> {
        let (pc, sp) = match arch::LINK {
            // The link register may be left over from a call that this function made.
            Some(_) if self.space.is_code(registers.pc) => return None,
            Some(link) => (registers.get(link)?, registers.sp()),
            None => (self.memory.word(registers.sp())?, registers.sp().checked_add(8)?),
        };
        let mut caller = Registers::at(0, sp).returning_to(pc);
        caller.set(arch::FP, registers.get(arch::FP));
        self.call_before(caller.pc).map(|_| caller)
    }

    fn by_frame_pointer(&mut self, registers: &Registers) -> Option<Registers> {
        let fp = registers.get(arch::FP).filter(|&fp| fp >= registers.sp() && fp.is_multiple_of(8))?;
        let mut caller = Registers::at(0, fp.checked_add(16)?).returning_to(self.memory.word(fp + 8)?);
        caller.set(arch::FP, self.memory.word(fp));
        Some(caller)
    }
}

impl Walk {
    /// Hashes each frame's memory, so that two samples can be compared.
    pub fn hash_contents(&mut self, memory: &mut Memory) {
        /// Of a larger frame, this much is read at each end, where the scalars are.
        const EDGE: u64 = 16 << 10;
        let mut budget: u64 = 1 << 20;
        for index in 1..self.frames.len() {
            let high = self.frames[index].registers.sp();
            let frame = &mut self.frames[index - 1];
            let low = frame.registers.sp();
            let Some(size) = high.checked_sub(low).filter(|_| !frame.signal) else { continue };
            let Some(left) = budget.checked_sub(size.min(2 * EDGE)) else { return };
            budget = left;
            let lower = size.min(EDGE);
            let upper = (size - lower).min(EDGE);
            let mut bytes = vec![0; (lower + upper) as usize];
            let (first, second) = bytes.split_at_mut(lower as usize);
            if memory.read(low, first) && memory.read(high - upper, second) {
                frame.contents = Some(crc32fast::hash(&bytes));
            }
        }
    }
}
