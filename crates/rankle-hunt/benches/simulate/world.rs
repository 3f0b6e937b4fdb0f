//! Simulated jobs among sizes or versions, and a hunt that runs on one. The unit tests use them too.

use fastrand::Rng;
use rankle_hunt::ordered::{Answer, Ordered};
use rankle_hunt::{Hunt, Outcome};
use std::collections::VecDeque;
use std::ops::Range;

/// A hunt that is still going after so many trials is cut off.
pub const MOST_TRIALS: usize = 2000;

/// From `at` on, the job fails at this rate, with any of these signatures.
#[derive(Clone)]
pub struct Segment {
    pub at: usize,
    pub rate: f64,
    pub signatures: Range<usize>,
}

pub fn segment(at: usize, rate: f64, signature: usize) -> Segment {
    Segment { at, rate, signatures: signature..signature + 1 }
}

#[derive(Clone, Default)]
pub struct World {
    pub segments: Vec<Segment>,
    /// These do not build.
    pub broken: Range<usize>,
    /// The rate of failures with an unrelated signature, anywhere.
    pub unrelated: f64,
}

pub struct Run {
    pub answer: Answer,
    pub trials: Vec<usize>,
}

impl World {
    pub fn of(segments: impl Into<Vec<Segment>>) -> World {
        World { segments: segments.into(), ..World::default() }
    }

    pub fn trial(&self, at: usize, random: &mut Rng) -> Outcome {
        match self.segments.iter().rfind(|segment| segment.at <= at) {
            _ if self.broken.contains(&at) => Outcome::SetAside,
            _ if random.f64() < self.unrelated => Outcome::Failed(usize::MAX),
            Some(it) if random.f64() < it.rate => Outcome::Failed(random.usize(it.signatures.clone())),
            _ => Outcome::Passed,
        }
    }

    /// Keeps `at_once` trials running, which end in the order in which they began.
    pub fn hunt(&self, mut hunt: Ordered, at_once: usize, random: &mut Rng) -> Run {
        let (mut trials, mut running, mut signatures) = (Vec::new(), VecDeque::new(), Vec::new());
        while trials.len() < MOST_TRIALS {
            while running.len() < at_once
                && let Some(at) = hunt.next(running.make_contiguous())
            {
                running.push_back(at);
            }
            let Some(at) = running.pop_front() else { break };
            let mut outcome = self.trial(at, random);
            if let Outcome::Failed(signature) = &mut outcome {
                // A hunt knows signatures by the order in which they showed.
                if !signatures.contains(signature) {
                    signatures.push(*signature);
                }
                *signature = signatures.iter().take_while(|&known| known != signature).count();
            }
            hunt.observe(&at, outcome, 60.0);
            trials.push(at);
        }
        Run { answer: hunt.answer(), trials }
    }
}

impl Run {
    /// Whether it is decided, with boundaries at just these places.
    pub fn found(&self, places: impl IntoIterator<Item = usize>) -> bool {
        self.answer.decided && self.answer.boundaries.iter().map(|boundary| boundary.at).eq(places)
    }
}
