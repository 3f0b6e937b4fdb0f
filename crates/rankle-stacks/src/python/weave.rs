//! Finds the native activation that runs each Python frame.

use super::Interpreter;
use super::calls::{Call, Calls};
use crate::arch::{self, Branch};
use crate::unwind::{Activation, End, Walk};

/// Within this many bytes of its start, the bytecode loop may have published links that it has not
/// yet filled in. They lead to the frames of an earlier call.
const PROLOGUE: u64 = 256;

/// The calls with their hosts set, or `None` if they do not fit the walk.
pub fn place(calls: Calls, walk: &Walk, interpreter: &Interpreter) -> Option<Vec<Call>> {
    let into_eval = |inner: &Activation| inner.address.wrapping_sub(interpreter.build.eval.start);
    let entering = |inner: &Activation| interpreter.runs(inner) && into_eval(inner) < PROLOGUE;
    if interpreter.layout.minor >= 11 && walk.frames.first().is_some_and(entering) {
        return None;
    }
    let hosts = by_anchor(&calls, walk, interpreter)
        .or_else(|| by_count(&calls, walk, interpreter))
        .or_else(|| in_the_only_stretch(&calls, walk, interpreter))?;
    Some(calls.all.into_iter().zip(hosts).map(|(call, host)| Call { host, ..call }).collect())
}

fn by_anchor(calls: &Calls, walk: &Walk, interpreter: &Interpreter) -> Option<Vec<usize>> {
    let sp = |index: usize| walk.frames[index].registers.sp();
    let last = walk.frames.len().checked_sub(1)?;
    let mut host = None;
    let find = |call: &Call| {
        let Some(anchor) = call.anchor else {
            // The entry from C is further out than the frames that were read.
            let outer = host.map_or(0, |host| host + 1);
            let found = (outer..=last).find(|&index| is_eval(&walk.frames[index], interpreter));
            return found.filter(|_| calls.cut && interpreter.layout.minor >= 12);
        };
        let holds = |&index: &usize| {
            (sp(index)..sp(index + 1)).contains(&anchor) && interpreter.runs(&walk.frames[index])
        };
        let beyond = (walk.end != End::Outermost && anchor >= sp(last)).then_some(last + 1);
        host = (host.unwrap_or(0)..last).find(holds).or(beyond);
        host
    };
    calls.all.iter().map(find).collect()
}

/// Before 3.11, each Python frame has an activation of the bytecode loop to itself.
fn by_count(calls: &Calls, walk: &Walk, interpreter: &Interpreter) -> Option<Vec<usize>> {
    if interpreter.layout.minor > 10 {
        return None;
    }
    let count = calls.all.len();
    let all = |wanted: &dyn Fn(&Activation) -> bool| -> Vec<usize> {
        (0..walk.frames.len()).filter(|&index| wanted(&walk.frames[index])).collect()
    };
    let whole = walk.end == End::Outermost && !calls.cut;
    let sure = all(&|activation| is_eval(activation, interpreter));
    if whole && sure.len() == count {
        return Some(sure);
    }
    let mut hosts = all(&|at| is_eval(at, interpreter) || is_cold_part_of_eval(at, interpreter));
    match hosts.len().checked_sub(count) {
        // The innermost activation may have no frame yet, or none any more.
        Some(spare @ ..=1) if whole => Some(hosts.split_off(spare)),
        Some(_) if calls.cut => Some(hosts),
        Some(0) | None if walk.end != End::Outermost => {
            hosts.resize(count, walk.frames.len());
            Some(hosts)
        }
        _ => None,
    }
}

fn is_eval(activation: &Activation, interpreter: &Interpreter) -> bool {
    interpreter.runs(activation) && interpreter.build.eval.contains(&activation.address)
}

/// A compiler moves a function's rare paths away, under no exported name. They jump back into it.
fn is_cold_part_of_eval(activation: &Activation, interpreter: &Interpreter) -> bool {
    let Some(start) = activation.start.filter(|_| interpreter.runs(activation)) else { return false };
    let Some(code) = interpreter.module.image.at(start) else { return false };
    let eval = &interpreter.build.eval;
    (start..activation.address).any(|at| {
        let jump = code.get((at - start) as usize..).and_then(|code| arch::jump_at(at, code));
        matches!(jump, Some(Branch::To(target)) if target > eval.start && target < eval.end)
    })
}

/// Where no other module's code lies between the bytecode loop's activations, it does not matter
/// which runs which frame. A generator that is thrown into has a frame and no activation, for one.
fn in_the_only_stretch(calls: &Calls, walk: &Walk, interpreter: &Interpreter) -> Option<Vec<usize>> {
    let inner = walk.frames.iter().position(|activation| is_eval(activation, interpreter))?;
    let outer = walk.frames.iter().rposition(|activation| is_eval(activation, interpreter))?;
    let unbroken = walk.frames[inner..outer].iter().all(|activation| interpreter.runs(activation));
    let own = calls.all.iter().all(|call| call.anchor.is_none());
    (unbroken && own && walk.end == End::Outermost).then(|| vec![inner; calls.all.len()])
}
