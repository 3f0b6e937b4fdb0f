//! Finds the caller of a frame whose rule needs the frame pointer, when that is not known.
//!
//! For a thread that was not stopped, the kernel shows only the stack pointer and the program
//! counter. So each possible frame pointer is tried. Unused parts of a frame hold return addresses
//! from earlier calls, which may well unwind to the end, so a candidate is also judged by where
//! its call instruction leads.

use super::{Activation, End, Rule, Step, Unwinder, Walk};
use crate::arch::{self, Branch};

/// The largest frame that is searched.
const REACH: u64 = 16 << 20;
/// How far past a possible candidate to look for a proven one.
const SECOND_LOOK: u64 = 64 << 10;

/// Whether the call before a return address enters a given function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Broken,
    Possible,
    Proven,
}

impl Unwinder<'_> {
    /// The frames outside `frame`.
    pub(super) fn scan(&mut self, frame: &Activation, rule: Option<&Rule>) -> Option<Walk> {
        let mut registers = frame.registers;
        let mut fp = registers.sp().checked_next_multiple_of(16)?;
        let mut limit = self.space.end_of_mapping(fp)?.min(fp.saturating_add(REACH));
        let mut best = None;
        while fp < limit && self.trials > 0 {
            registers.set(arch::FP, Some(fp));
            fp += 16;
            let caller = match rule.map(|rule| rule.apply(&registers, self.memory)) {
                Some(Step::Caller(caller)) => Some(caller),
                Some(_) => None,
                None => self.by_frame_pointer(&registers),
            };
            let Some(caller) = caller.filter(|caller| self.follows(&registers, caller)) else { continue };
            let link = self.link(caller.pc, frame);
            if link == Link::Broken {
                continue;
            }
            self.trials -= 1;
            let mut outer = self.walk_from(caller, false);
            if outer.end == End::Lost {
                continue;
            }
            // A stale frame rests on a live one, whose call leads to some other function.
            let next = match &outer.frames[..] {
                [inner, next, ..] if !inner.signal => self.link(next.registers.pc, inner),
                _ => Link::Possible,
            };
            let rank = (next != Link::Broken, link);
            if rank == (true, Link::Proven) {
                return Some(outer);
            }
            if best.as_ref().is_none_or(|(best, _)| rank > *best) {
                outer.doubtful = true;
                best = Some((rank, outer));
                if rank.0 {
                    limit = limit.min(fp + SECOND_LOOK);
                }
            }
        }
        best.map(|(_, walk)| walk)
    }

    pub(super) fn call_before(&mut self, address: u64) -> Option<Branch> {
        let from = address.checked_sub(8).filter(|_| self.space.is_code(address))?;
        arch::call_before(address, self.memory.word(from)?.to_ne_bytes())
    }

    fn link(&mut self, return_address: u64, callee: &Activation) -> Link {
        let Some(branch) = self.call_before(return_address) else {
            let handler = self.describe(arch::Registers::at(return_address, 0), false).0.signal;
            return if handler { Link::Possible } else { Link::Broken };
        };
        match (self.destination(branch), callee.module.as_ref().zip(callee.start)) {
            (Some(target), Some((module, start))) => {
                let is_callee = |unwinder: &Self, at| {
                    unwinder.space.code(at).is_some_and(|(m, at)| at == start && m.path == module.path)
                };
                let reached =
                    is_callee(self, target) || self.exits(target).iter().any(|&at| is_callee(self, at));
                if reached { Link::Proven } else { Link::Broken }
            }
            _ => Link::Possible,
        }
    }

    /// Where a branch ends up, past a PLT entry.
    fn destination(&mut self, branch: Branch) -> Option<u64> {
        let slot = match branch {
            Branch::Computed => return None,
            Branch::Through(slot) => slot,
            Branch::To(target) => {
                let code = self.space.code(target).and_then(|(module, at)| module.image.at(at));
                match code.and_then(|code| arch::jump_at(target, &code)) {
                    Some(Branch::Through(slot)) => slot,
                    _ => return Some(target),
                }
            }
        };
        self.memory.word(slot)
    }

    /// The functions that the one at `entry` may end by jumping to. Every byte is tried as an
    /// instruction, which is safe because a false one is unlikely to hit the function sought.
    fn exits(&mut self, entry: u64) -> Vec<u64> {
        let Some((module, at)) = self.space.code(entry) else { return Vec::new() };
        let (Some(rule), Some(code)) = (self.rule(&module, at), module.image.at(at)) else {
            return Vec::new();
        };
        let length = (rule.function.end - at).min(code.len() as u64).min(16 << 10);
        (0..length)
            .filter_map(|offset| arch::jump_at(entry + offset, &code[offset as usize..]))
            .filter(|jump| !matches!(jump, Branch::To(to) if to.wrapping_sub(entry) < length))
            .filter_map(|jump| self.destination(jump))
            .collect()
    }
}
