//! A module's call-frame information: for an instruction, the rule that finds the caller's registers.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, DebugFrame, EhFrame, EhFrameHdr, EhFrameOffset,
    EvaluationResult, FrameDescriptionEntry, ParsedEhFrameHdr, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, Value,
};

use super::{Step, Words};
use crate::arch::{self, Registers};
use crate::elf::{Bytes, Image, Reader};

type Entry = FrameDescriptionEntry<Reader>;
/// The code range and section offset of each entry, in order of address.
type Index = Vec<(Range<u64>, usize)>;

pub struct Tables {
    bases: BaseAddresses,
    header: Option<ParsedEhFrameHdr<Reader>>,
    eh_frame: Option<Reader>,
    /// For a module with no search table, as static executables often are.
    eh_index: OnceLock<Index>,
    debug_frame: OnceLock<Option<(Reader, Index)>>,
}

impl Tables {
    pub fn new(image: &Image) -> Self {
        let mut bases = BaseAddresses::default();
        let header = image.segment(libc::PT_GNU_EH_FRAME).and_then(|(address, bytes)| {
            bases = bases.clone().set_eh_frame_hdr(address);
            EhFrameHdr::from(bytes).parse(&bases, 8).ok().filter(|header| header.table().is_some())
        });
        let by_header = header.as_ref().and_then(|header| {
            let address = header.eh_frame_ptr().direct().ok()?;
            Some((address, image.at(address)?))
        });
        let (address, eh_frame) = by_header.or_else(|| image.section(&image.object()?, ".eh_frame")).unzip();
        let bases = bases.set_eh_frame(address.unwrap_or(0));
        Self { bases, header, eh_frame, eh_index: OnceLock::new(), debug_frame: OnceLock::new() }
    }

    /// `debug_frame` is asked for that section once, when `.eh_frame` first falls short.
    pub fn rule(
        &self,
        address: u64,
        context: &mut UnwindContext<usize>,
        debug_frame: impl FnOnce() -> Option<Reader>,
    ) -> Option<Rule> {
        if let Some(bytes) = &self.eh_frame {
            let mut section = EhFrame::from(bytes.clone());
            section.set_vendor(arch::VENDOR);
            let entry = match self.header.as_ref().and_then(|header| header.table()) {
                Some(table) => {
                    let cie = |section: &EhFrame<Reader>, bases: &BaseAddresses, at: EhFrameOffset| {
                        section
                            .cie_from_offset(bases, at)
                            .or_else(|error| plain_cie(bytes, bases, at).ok_or(error))
                    };
                    table.fde_for_address(&section, &self.bases, address, cie).ok()
                }
                None => self.search(&section, self.eh_index.get_or_init(|| self.index(&section)), address),
            };
            if let Some(entry) = entry {
                return self.row(&section, bytes, &entry, address, context);
            }
        }
        let open = |bytes: &Reader| {
            let mut section = DebugFrame::from(bytes.clone());
            section.set_vendor(arch::VENDOR);
            section
        };
        let load = || debug_frame().map(|bytes| (bytes.clone(), self.index(&open(&bytes))));
        let (bytes, index) = self.debug_frame.get_or_init(load).as_ref()?;
        let section = open(bytes);
        self.row(&section, bytes, &self.search(&section, index, address)?, address, context)
    }

    fn index<S: UnwindSection<Reader>>(&self, section: &S) -> Index {
        let mut index = Index::new();
        let mut entries = section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(S::cie_from_offset)
            {
                index.push((entry.initial_address()..entry.end_address(), entry.offset()));
            }
        }
        index.sort_unstable_by_key(|(range, _)| (range.start, range.end));
        index
    }

    fn search<S: UnwindSection<Reader>>(&self, section: &S, index: &Index, address: u64) -> Option<Entry> {
        let after = index.partition_point(|(range, _)| range.start <= address);
        let (_, offset) = index[..after].last().filter(|(range, _)| range.contains(&address))?;
        section.fde_from_offset(&self.bases, (*offset).into(), S::cie_from_offset).ok()
    }

    fn row<S: UnwindSection<Reader>>(
        &self,
        section: &S,
        bytes: &Reader,
        entry: &Entry,
        address: u64,
        context: &mut UnwindContext<usize>,
    ) -> Option<Rule> {
        let row = entry.unwind_info_for_address(section, &self.bases, context, address).ok()?;
        Some(Rule {
            function: entry.initial_address()..entry.end_address(),
            signal: entry.is_signal_trampoline(),
            cfa: row.cfa().clone(),
            saved: row.registers().cloned().collect(),
            return_address: entry.cie().return_address_register(),
            encoding: entry.cie().encoding(),
            section: bytes.clone(),
        })
    }
}

/// A common entry without the letters for AArch64's second signing key and for tagged stacks. gimli
/// refuses them, but they have no data and change no rule.
fn plain_cie(
    section: &[u8],
    bases: &BaseAddresses,
    at: EhFrameOffset,
) -> Option<CommonInformationEntry<Reader>> {
    /// After the length, the id and the version.
    const LETTERS: usize = 9;
    let length = u32::from_ne_bytes(*section.get(at.0..)?.first_chunk()?) as usize + 4;
    let (head, rest) = section[at.0..].get(..length)?.split_at_checked(LETTERS)?;
    let (letters, rest) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
    let letters = letters.iter().filter(|letter| !b"BG".contains(letter));
    let mut entry = Vec::from_iter(head.iter().chain(letters).chain(rest).copied());
    // Zero is the instruction that does nothing.
    entry.resize(length, 0);
    EhFrame::from(Bytes::reader(entry)).cie_from_offset(bases, EhFrameOffset(0)).ok()
}

pub struct Rule {
    /// The code that the entry covers, as addresses in the file.
    pub function: Range<u64>,
    pub signal: bool,
    cfa: CfaRule<usize>,
    saved: Vec<(Register, RegisterRule<usize>)>,
    return_address: Register,
    encoding: gimli::Encoding,
    section: Reader,
}

impl Rule {
    pub fn apply(&self, registers: &Registers, memory: &mut dyn Words) -> Step {
        let rule = self.saved.iter().find(|(register, _)| *register == self.return_address);
        if matches!(rule, Some((_, RegisterRule::Undefined))) {
            return Step::Outermost;
        }
        let cfa = match &self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                registers.get(register.0).map(|base| base.wrapping_add_signed(*offset))
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None, registers, memory),
        };
        let Some(cfa) = cfa else { return Step::Lost };

        let mut caller = Registers::at(0, cfa);
        for &number in arch::CALLEE_SAVED {
            caller.set(number, registers.get(number));
        }
        let mut pc = registers.get(self.return_address.0);
        for (register, rule) in &self.saved {
            let value = match rule {
                RegisterRule::SameValue => registers.get(register.0),
                RegisterRule::Offset(offset) => memory.word(cfa.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => registers.get(other.0),
                RegisterRule::Expression(expression) => {
                    self.evaluate(expression, Some(cfa), registers, memory).and_then(|at| memory.word(at))
                }
                RegisterRule::ValExpression(expression) => {
                    self.evaluate(expression, Some(cfa), registers, memory)
                }
                _ => None,
            };
            if *register == self.return_address {
                pc = value;
            } else {
                caller.set(register.0, value);
            }
        }
        pc.map_or(Step::Lost, |pc| Step::Caller(caller.returning_to(pc)))
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        cfa: Option<u64>,
        registers: &Registers,
        memory: &mut dyn Words,
    ) -> Option<u64> {
        let expression = expression.get(&EhFrame::from(self.section.clone())).ok()?;
        let mut evaluation = expression.evaluation(self.encoding);
        evaluation.set_max_iterations(1000);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let value = memory.word(address)? & u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    // The rule for a PLT entry reads the program counter by the return address's number.
                    let pc =
                        (arch::LINK.is_none() && register == self.return_address).then_some(registers.pc);
                    evaluation.resume_with_register(Value::Generic(pc.or(registers.get(register.0))?))
                }
                _ => return None,
            };
        }
    }
}
