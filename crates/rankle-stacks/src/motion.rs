//! Compares the samples of a thread to tell which of its frames ran between them.

use crate::python::Call;
use crate::unwind::{Activation, End, Walk};

/// A walk, and what naming its frames has shown.
pub struct Seen<'a> {
    pub walk: &'a Walk,
    pub running: bool,
    /// For each activation, outermost first, the position in the stack of its outermost frame. One
    /// that gave way to Python's frames has that of the Python frame on whose behalf it runs.
    pub positions: Vec<u32>,
    /// The Python frames with their positions, outermost first.
    pub calls: Vec<(u32, &'a Call)>,
    /// How many activations lie outside MPI, when the thread is in it.
    pub outside_mpi: Option<usize>,
}

impl Seen<'_> {
    fn inwards(&self) -> impl Iterator<Item = &Activation> {
        self.walk.frames.iter().rev()
    }

    fn is_whole(&self) -> bool {
        self.walk.end == End::Outermost && !self.walk.doubtful
    }

    /// Stacks that are cut or guessed can be set side by side only if they begin with the same frame.
    fn lines_up_with(&self, other: &Self) -> bool {
        let root = |seen: &Self| seen.inwards().next().map(|frame| (frame.registers.sp(), frame.start));
        root(self) == root(other) && self.walk.doubtful == other.walk.doubtful
    }
}

fn pairs<'a>(samples: &'a [Seen]) -> impl Iterator<Item = (&'a Seen<'a>, &'a Seen<'a>)> {
    samples.iter().enumerate().filter_map(|(index, later)| {
        Some((samples[..index].iter().rfind(|earlier| earlier.lines_up_with(later))?, later))
    })
}

/// The outermost Python frame that ran. The interpreter's registers do not tell, since one of its
/// activations may run many frames.
fn first_python_change((a, b): (&Seen, &Seen)) -> Option<u32> {
    let callee = |seen: &Seen, depth: usize| {
        let (position, _) = seen.calls[depth];
        seen.calls.get(depth + 1).filter(|(next, _)| *next == position + 1).map(|(_, call)| call.code)
    };
    let common = a.calls.iter().zip(&b.calls).take_while(|(a, b)| a.0 == b.0 && a.1.code == b.1.code);
    common.enumerate().find_map(|(depth, (&(position, x), &(_, y)))| {
        let same =
            (x.instruction, x.variables, callee(a, depth)) == (y.instruction, y.variables, callee(b, depth));
        (!same).then_some(position)
    })
}

pub fn active_frame(samples: &[Seen]) -> Option<u32> {
    let first_change = |(a, b): (&Seen, &Seen)| {
        let depth = a.inwards().zip(b.inwards()).position(|(a, b)| a.registers.differs_from(&b.registers))?;
        a.positions.get(depth).copied()
    };
    pairs(samples).flat_map(|pair| [first_change(pair), first_python_change(pair)]).flatten().min()
}

pub fn advanced(samples: &[Seen]) -> bool {
    let changed = |(a, b): (&Activation, &Activation)| {
        a.registers.differs_from(&b.registers) || a.contents.zip(b.contents).is_some_and(|(a, b)| a != b)
    };
    let moved = |(a, b): (&Seen, &Seen)| {
        let outside = a.outside_mpi.unwrap_or(usize::MAX);
        a.outside_mpi != b.outside_mpi || a.inwards().zip(b.inwards()).take(outside).any(changed)
    };
    let computes = |seen: &Seen| seen.running && seen.outside_mpi.is_none() && seen.is_whole();
    // A cut stack with no MPI frame may have lost it, and all its frames may be inside MPI.
    let telling = |seen: &Seen| seen.outside_mpi.is_some() || seen.is_whole();
    (samples.len() > 1 && samples.iter().any(computes))
        || pairs(samples).filter(|(a, b)| telling(a) && telling(b)).any(moved)
        || pairs(samples).any(|pair| first_python_change(pair).is_some())
}
