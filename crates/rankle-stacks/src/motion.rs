//! Compares the samples of a thread to tell which of its frames ran between them.

use crate::unwind::{Activation, End, Walk};

/// A walk, and what naming its frames has shown.
pub struct Seen<'a> {
    pub walk: &'a Walk,
    pub running: bool,
    /// For each activation, outermost first, the position in the stack of its outermost frame.
    pub positions: Vec<u32>,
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

pub fn active_frame(samples: &[Seen]) -> Option<u32> {
    let first_change = |(a, b): (&Seen, &Seen)| {
        let depth = a.inwards().zip(b.inwards()).position(|(a, b)| a.registers.differs_from(&b.registers))?;
        a.positions.get(depth).copied()
    };
    pairs(samples).filter_map(first_change).min()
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
}
