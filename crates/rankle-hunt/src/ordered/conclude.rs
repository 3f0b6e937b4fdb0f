//! The answer that a posterior gives, and whether the hunt goes on.

use super::places::{Open, Places, Seen};
use super::segments::{Posterior, greatest};
use super::{Answer, Boundary, Contradiction, Ordered};
use crate::rate::{RAREST, cleared, entropy, ln_evidence};
use std::ops::RangeInclusive;

/// Passes contradict a threshold when the rate at a smaller size makes them less likely than this.
const CONTRADICTS: f64 = 0.003;
/// The size after the first failing one is checked if it is at most so many times as large.
const NEAR: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Search,
    /// The answer is likely enough, but rests on something that a trial here can show.
    Check(usize),
    Stop,
}

pub struct Conclusion {
    /// It lacks `tried` and `rate`, which the choice of a trial has no use for.
    pub answer: Answer,
    /// The passes and the failures that give its rate.
    pub counts: (usize, usize),
    pub step: Step,
}

impl Conclusion {
    pub fn new(hunt: &Ordered, posterior: &Posterior) -> Conclusion {
        let (places, open) = (&hunt.places, hunt.places.open(&[]));
        if places.total(..).failed() == 0 {
            return Conclusion::quiet(hunt, &open);
        }
        let boundaries = boundaries(hunt, posterior, &open);
        let (at, confidence) = (boundaries[0].at, boundaries[0].confidence);

        // The probability of being wrong: at all, and in a way that a trial can still put right.
        let (mut doubt, mut curable) = (0.0, 0.0);
        for (index, boundary) in boundaries.iter().enumerate() {
            let changes = if index == 0 { &posterior.first } else { &posterior.later };
            doubt += 1.0 - boundary.confidence;
            curable += 1.0 - mass(posterior, changes, alike(places, &open, boundary.at));
        }
        if let (None, Some(top)) = (&hunt.sizes, open.last()) {
            let onset = *alike(places, &open, at).end();
            let expected = mass(posterior, &posterior.later, onset + 1..=top.at);
            let missed = (expected - (boundaries.len() - 1) as f64).max(0.0);
            (doubt, curable) = (doubt + missed, curable + missed);
        }

        let contradiction = hunt.sizes.as_ref().and_then(|_| contradiction(places));
        let step = if posterior.never >= hunt.confidence {
            // The failures are so rare that they pass for unrelated ones.
            Step::Stop
        } else if curable > 1.0 - hunt.confidence {
            Step::Search
        } else {
            check(hunt, &open, at, contradiction.is_some()).map_or(Step::Stop, Step::Check)
        };
        let end =
            if hunt.sizes.is_some() { at + 1 } else { boundaries.get(1).map_or(places.count, |b| b.at) };
        let seen = places.total(at..end);
        let answer = Answer {
            first_failing: Some(at),
            confidence,
            decided: step == Step::Stop && doubt <= 1.0 - hunt.confidence,
            boundaries,
            contradiction,
            ..Answer::default()
        };
        Conclusion { answer, counts: (seen.passed, seen.failed()), step }
    }

    /// No trial has failed. Only passes at the top say that none will.
    fn quiet(hunt: &Ordered, open: &[Open]) -> Conclusion {
        let top = open.last().map_or(0, |top| top.at);
        let passed = hunt.places.total(top..).passed;
        let done = cleared(passed) >= hunt.confidence;
        let whole = top + 1 == hunt.places.count;
        let confidence = if whole { cleared(passed) } else { 0.0 };
        let answer = Answer { confidence, decided: done && whole, ..Answer::default() };
        let step = match open.last() {
            Some(_) if done => Step::Stop,
            // Lower places keep a share of the trials, for a failure that was fixed since.
            Some(_) if passed >= 3 && !hunt.places.total(..).passed.is_multiple_of(4) => Step::Check(top),
            Some(_) => Step::Search,
            None => Step::Stop,
        };
        Conclusion { answer, counts: (passed, 0), step }
    }

    /// The bits that are missing over those that a trial can carry, and the passes that confirm the answer.
    pub fn trials_left(&self, hunt: &Ordered, posterior: &Posterior) -> usize {
        let (passed, failed) = self.counts;
        if self.step == Step::Stop {
            return 0;
        }
        if self.answer.first_failing.is_none() && passed >= 3 {
            let needed = (1.0 - hunt.confidence).ln() / (1.0 - RAREST).ln();
            return ((needed - passed as f64).max(1.0) * 4.0 / 3.0).ceil() as usize;
        }
        let rate = (ln_evidence(passed, failed + 1) - ln_evidence(passed, failed)).exp().min(0.99);
        let capacity = (1.0 + rate * (1.0 - rate).powf((1.0 - rate) / rate)).log2();
        let spread =
            posterior.first.iter().enumerate().map(|(node, mass)| mass * posterior.width(node).log2());
        let later = self.answer.boundaries.iter().skip(1).map(|later| -later.confidence.max(1e-6).log2());
        let bits = entropy(posterior.first.iter().copied()) + spread.chain(later).sum::<f64>();
        let doubt = (1.0 - self.answer.confidence).min(0.5) / (1.0 - hunt.confidence);
        // What has to be ruled out below the answer is a low rate, however high the rate above.
        let low = rate.min(if hunt.sizes.is_some() { 0.2 } else { 0.5 });
        (bits / capacity + doubt.ln().max(0.0) / -(1.0 - low).ln()).ceil().max(1.0) as usize
    }
}

fn boundaries(hunt: &Ordered, posterior: &Posterior, open: &[Open]) -> Vec<Boundary> {
    let (places, nodes) = (&hunt.places, &posterior.nodes);
    let onset = nodes[greatest(0..nodes.len(), |node| posterior.first[node] / posterior.width(node))];
    // Of places that no trial can tell apart, the last is the one that can be seen to fail.
    let onset = *alike(places, open, onset).end();
    let mut cuts = vec![(onset, true)];
    if hunt.sizes.is_none() {
        let later = posterior.likeliest.iter().filter(|change| change.at > onset);
        cuts.extend(later.map(|change| (change.at, change.fails_after)));
    }
    let end = |index: usize| cuts.get(index + 1).map_or(places.count, |next| next.0);
    let (mut boundaries, mut before) = (Vec::<Boundary>::new(), Seen::default());
    for (index, &(at, fails)) in cuts.iter().enumerate() {
        let mut after = if fails { places.total(at..end(index)) } else { Seen::default() };
        if index == 0 && after.failed() == 0 {
            after = places.total(..);
        }
        let (old, new) = (typical(&before, &after), typical(&after, &before));
        if old == new {
            continue;
        }
        let changes = if index == 0 { &posterior.first } else { &posterior.later };
        let room = boundaries.last().map_or(0, |last| last.at + 1)..=end(index) - 1;
        let within = within(posterior, changes, alike(places, open, at), room, hunt.confidence);
        let confidence = mass(posterior, changes, at..=at);
        boundaries.push(Boundary { at, confidence, within, before: old, after: new });
        before = after;
    }
    boundaries
}

/// The signature that most sets these trials apart from the others.
fn typical(these: &Seen, others: &Seen) -> Option<usize> {
    let share = |seen: &Seen, signature| {
        seen.signatures.get(&signature).map_or(0.0, |&count| count as f64 / seen.failed() as f64)
    };
    let excess = |signature| share(these, signature) - share(others, signature);
    (these.failed() > 0).then(|| greatest(these.signatures.keys().rev().copied(), excess))
}

/// The places for a boundary that no trial can tell from this one, since those between were set aside.
fn alike(places: &Places, open: &[Open], at: usize) -> RangeInclusive<usize> {
    let (below, above) = open.split_at(open.partition_point(|open| open.at < at));
    let ran = |range| places.seen.range(range).filter(|(_, seen)| seen.ran() > 0).map(|(&at, _)| at);
    let first = below.last().map(|open| open.at).max(ran(0..at).next_back()).map_or(0, |below| below + 1);
    let last = above.first().map(|open| open.at).into_iter().chain(ran(at..places.count).next()).min();
    first..=last.unwrap_or(places.count - 1)
}

/// How many of these changes are expected at these places.
fn mass(posterior: &Posterior, changes: &[f64], range: RangeInclusive<usize>) -> f64 {
    let overlaps = changes.iter().enumerate().map(|(node, change)| {
        let end = posterior.nodes[node].min(*range.end()) + 1;
        change * end.saturating_sub(posterior.gap(node).max(*range.start())) as f64 / posterior.width(node)
    });
    overlaps.sum()
}

/// Widens a range gap by gap, on the likelier side, until it holds the change or fills its room.
fn within(
    posterior: &Posterior,
    changes: &[f64],
    range: RangeInclusive<usize>,
    room: RangeInclusive<usize>,
    confidence: f64,
) -> RangeInclusive<usize> {
    let node = |at: usize| posterior.nodes.partition_point(|&node| node < at);
    let (mut first, mut last) = range.into_inner();
    while mass(posterior, changes, first..=last) < confidence {
        let below = (first > *room.start()).then(|| mass(posterior, changes, *room.start()..=first - 1));
        let above = (last < *room.end()).then(|| mass(posterior, changes, last + 1..=*room.end()));
        match (below, above) {
            (None, None) => break,
            _ if below > above => first = posterior.gap(node(first - 1)).max(*room.start()),
            _ => last = posterior.nodes[node(last + 1)].min(*room.end()),
        }
    }
    first..=last
}

/// The first failing place must have been seen to fail. A size is a threshold only if a larger one was too.
fn check(hunt: &Ordered, open: &[Open], onset: usize, contradicted: bool) -> Option<usize> {
    let (here, can_try) = (hunt.places.total(onset..=onset), open.iter().any(|open| open.at == onset));
    if here.failed() == 0 && can_try && cleared(here.passed) < hunt.confidence {
        return Some(onset);
    }
    let (sizes, next) = (hunt.sizes.as_ref()?, open.iter().find(|open| open.at > onset)?.at);
    let above = hunt.places.total(next..);
    let near = sizes[next] <= sizes[onset].saturating_mul(NEAR);
    let wanted = near && !contradicted && above.failed() == 0 && cleared(above.passed) < hunt.confidence;
    // Passes above mean little until the rate here is known, and trials here are cheaper.
    wanted.then_some(if can_try && here.ran() < above.passed { onset } else { next })
}

/// The strongest, if any is strong enough.
fn contradiction(places: &Places) -> Option<Contradiction> {
    let mut strongest = (CONTRADICTS.ln(), None);
    for (&fails_at, small) in places.seen.iter().filter(|(_, seen)| seen.failed() > 0) {
        let alone = ln_evidence(small.passed, small.failed());
        for (&passes_at, large) in places.seen.range(fails_at + 1..).filter(|(_, seen)| seen.failed() == 0) {
            let chance = ln_evidence(small.passed + large.passed, small.failed()) - alone;
            if chance < strongest.0 {
                strongest = (chance, Some(Contradiction { fails_at, passes_at }));
            }
        }
    }
    strongest.1
}
