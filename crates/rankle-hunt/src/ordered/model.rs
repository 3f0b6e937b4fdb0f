//! The prior and the likelihood of one way to cut the list into segments, each of which passes, or fails at a
//! rate and with signatures of its own. Segments run between nodes: the tried places and the two ends.
//! Weights are logarithms.

use super::places::Places;
use crate::rate::{PRIOR, RAREST, entropy, ln_likelihood};

/// Signatures are told apart by their numbers modulo this, which bounds the work.
const LABELS: usize = 12;
/// The share of a segment's failures that have another signature, if it has one of its own.
const STRAY: f64 = 0.01;
/// A passing segment has unrelated failures, at a rate with the prior Beta(1, `QUIET`). A fixed rate would not
/// do: a little more than it would pass for a very rare failure, whose onset takes thousands of trials to find.
const QUIET: usize = 120;

/// Kinds of segment: passing before any failure, passing again, failing with several signatures at random,
/// and from `PURE` on failing with the one of each label.
pub const BEFORE: usize = 0;
const FIXED: usize = 1;
pub const MIXED: usize = 2;
const PURE: usize = 3;

/// The odds of each event at one place, against a list that passes throughout.
pub struct Prior {
    first_fails: f64,
    begins: f64,
    ends: f64,
    returns: f64,
    new_signature: f64,
    new_rate: f64,
    /// Every place is a node, every failure counts, and signatures are ignored.
    pub sizes: bool,
}

impl Prior {
    pub fn versions(count: usize) -> Prior {
        let anywhere = |odds: f64| odds / count as f64;
        Prior {
            first_fails: anywhere(5.0).max(0.25),
            begins: anywhere(5.0),
            ends: anywhere(0.05),
            returns: anywhere(0.5),
            new_signature: anywhere(0.25),
            new_rate: anywhere(0.03),
            sizes: false,
        }
    }

    /// Most sizes have a rate of their own, so certain failure at one says little of the one below.
    pub fn sizes(count: usize) -> Prior {
        let versions = Prior::versions(count);
        let first_fails = versions.begins;
        Prior { first_fails, new_signature: 0.0, new_rate: 0.6, sizes: true, ..versions }
    }
}

/// What a trial at a place will show.
#[derive(Clone, Copy, Default)]
pub struct Forecast {
    /// The probability that the place is in a failing segment.
    pub can_fail: f64,
    /// That of failing with each label. The last in use stands for a signature that has not shown yet.
    pub fails: [f64; LABELS + 1],
    /// The entropy that the outcome would have even if the segments were known.
    pub chance: f64,
}

impl Forecast {
    pub fn failure(&self) -> f64 {
        self.fails.iter().sum()
    }

    /// What the trial is expected to tell of the segments, in bits.
    pub fn information(&self) -> f64 {
        self.entropy() - self.chance
    }

    fn entropy(&self) -> f64 {
        entropy(self.fails.into_iter().chain([1.0 - self.failure()]))
    }

    pub fn add(&mut self, other: &Forecast, weight: f64) {
        self.can_fail += weight * other.can_fail;
        self.chance += weight * other.chance;
        self.fails.iter_mut().zip(other.fails).for_each(|(sum, term)| *sum += weight * term);
    }
}

/// Trials, with the failures by label.
#[derive(Clone, Copy, Default)]
struct Counts {
    passed: usize,
    failed: usize,
    labelled: [usize; LABELS + 1],
}

pub struct Model<'a> {
    prior: &'a Prior,
    pub nodes: Vec<usize>,
    labels: usize,
    /// The trials before each node, and last all of them.
    before: Vec<Counts>,
    /// By first node and length, a failing segment's evidence and its mean rate.
    failing: Vec<Vec<(f64, f64)>>,
    /// The weights of a change, by old and new kind, and of the places in each node's gap.
    changes: Vec<Vec<f64>>,
    widths: Vec<f64>,
    ln_factorials: Vec<f64>,
    /// The weights of a pure segment's own signature and of a stray one.
    signatures: [f64; 2],
}

impl Model<'_> {
    pub fn new<'a>(prior: &'a Prior, places: &Places) -> Model<'a> {
        let ran = places.seen.iter().filter(|(_, seen)| seen.ran() > 0).map(|(&at, _)| at);
        let mut nodes = Vec::from_iter(ran.chain([0, places.count - 1]));
        if prior.sizes {
            nodes.extend(0..places.count);
        }
        nodes.sort_unstable();
        nodes.dedup();

        let label = |signature: usize| if prior.sizes { 0 } else { signature % LABELS };
        let signatures = places.seen.values().flat_map(|seen| seen.signatures.keys());
        let highest = signatures.map(|&signature| label(signature)).max().unwrap_or(0);
        let labels = if prior.sizes { 1 } else { highest + 2 };
        let (mut sum, mut before, mut likelihoods) = (Counts::default(), vec![Counts::default()], Vec::new());
        for at in &nodes {
            let seen = places.total(at..=at);
            sum.passed += seen.passed;
            sum.failed += seen.failed();
            seen.signatures.iter().for_each(|(&signature, count)| sum.labelled[label(signature)] += count);
            before.push(sum);
            let weights = PRIOR.map(|(rate, _)| ln_likelihood(rate, seen.passed, seen.failed()));
            let scale = weights.into_iter().fold(f64::NEG_INFINITY, f64::max);
            // The floor keeps a product of these from vanishing at every rate.
            likelihoods.push((scale, weights.map(|weight| (weight - scale).exp().max(1e-100))));
        }

        let factorials = (0..=sum.passed + sum.failed + labels + QUIET).scan(0.0, |sum, factor| {
            *sum += (factor.max(1) as f64).ln();
            Some(*sum)
        });
        let gaps = nodes.windows(2).map(|pair| ((pair[1] - pair[0]) as f64).ln());
        let mut model = Model {
            prior,
            labels,
            before,
            failing: (0..nodes.len()).map(|first| failing(prior, &likelihoods[first..])).collect(),
            changes: Vec::new(),
            widths: [0.0].into_iter().chain(gaps).collect(),
            ln_factorials: factorials.collect(),
            signatures: [0.0; 2],
            nodes,
        };
        let (own, stray) = model.purity();
        // A weight of minus infinity would give NaN when it is counted zero times.
        model.signatures = [own.ln(), stray.ln().max(-1e3)];
        let from = |old| (0..model.kinds()).map(|new| model.odds(old, new).ln()).collect();
        model.changes = (0..model.kinds()).map(from).collect();
        model
    }

    pub fn kinds(&self) -> usize {
        PURE + self.labels
    }

    /// The weight of the first segment's kind.
    pub fn start(&self, kind: usize) -> f64 {
        match kind {
            BEFORE => 0.0,
            _ => (self.odds(BEFORE, kind) / self.prior.begins * self.prior.first_fails).ln(),
        }
    }

    /// The weight of a change anywhere in the gap that ends with this node.
    pub fn change(&self, node: usize, old: usize, new: usize) -> f64 {
        self.widths[node] + self.changes[old][new]
    }

    fn odds(&self, old: usize, new: usize) -> f64 {
        let prior = self.prior;
        let share = |mixed: f64| if new == MIXED { mixed } else { (1.0 - mixed) / self.labels as f64 };
        let onset = share(if prior.sizes { 0.0 } else { 0.3 });
        match (old, new) {
            (_, BEFORE) | (BEFORE | FIXED, FIXED) => 0.0,
            (BEFORE, _) => prior.begins * onset,
            (FIXED, _) => prior.returns * onset,
            (_, FIXED) => prior.ends,
            _ if !shows(old, new) => prior.new_rate,
            // A mix is hard to tell from its parts, so higher odds would cost every hunt trials.
            (MIXED, _) => prior.new_signature * share(0.3) * 0.3,
            _ => prior.new_signature * share(0.05),
        }
    }

    /// The probabilities that a failure in a pure segment has its signature, and one given other.
    fn purity(&self) -> (f64, f64) {
        if self.labels == 1 { (1.0, 0.0) } else { (1.0 - STRAY, STRAY / (self.labels - 1) as f64) }
    }

    /// The weight of the trials from one node to another, if they are one segment of this kind.
    pub fn segment(&self, first: usize, last: usize, kind: usize) -> f64 {
        let (from, to, ln) = (&self.before[first], &self.before[last + 1], &self.ln_factorials);
        let labelled = |label: usize| to.labelled[label] - from.labelled[label];
        let (passed, failed) = (to.passed - from.passed, to.failed - from.failed);
        // All shares of the signatures are equally likely.
        let mix = || {
            let orders: f64 = (0..self.labels).map(|label| ln[labelled(label)]).sum();
            orders + ln[self.labels - 1] - ln[failed + self.labels - 1]
        };
        let (evidence, [own, stray]) = (self.failing[first][last - first].0, self.signatures);
        match kind {
            BEFORE | FIXED if self.prior.sizes => f64::from(failed == 0).ln(),
            BEFORE | FIXED => {
                let quiet = passed + QUIET;
                ln[failed] + ln[quiet - 1] - ln[quiet + failed] + ln[QUIET] - ln[QUIET - 1] + mix()
            }
            MIXED => evidence + mix(),
            _ => evidence + failed as f64 * stray + labelled(kind - PURE) as f64 * (own - stray),
        }
    }

    /// For one more trial in that segment.
    pub fn forecast(&self, first: usize, last: usize, kind: usize) -> Forecast {
        let (from, to, (own, stray)) = (&self.before[first], &self.before[last + 1], self.purity());
        let (passed, failed) = (to.passed - from.passed, to.failed - from.failed);
        let rate = match kind {
            BEFORE | FIXED if self.prior.sizes => 0.0,
            BEFORE | FIXED => (failed + 1) as f64 / (passed + failed + 1 + QUIET) as f64,
            _ => self.failing[first][last - first].1,
        };
        let mut forecast = Forecast { can_fail: f64::from(kind >= MIXED), ..Forecast::default() };
        for (label, fails) in forecast.fails[..self.labels].iter_mut().enumerate() {
            let share = match kind.checked_sub(PURE) {
                Some(pure) if pure == label => own,
                Some(_) => stray,
                None => {
                    (to.labelled[label] - from.labelled[label] + 1) as f64 / (failed + self.labels) as f64
                }
            };
            *fails = rate * share;
        }
        Forecast { chance: forecast.entropy(), ..forecast }
    }
}

/// Whether a change alters more than the rate.
pub fn shows(old: usize, new: usize) -> bool {
    old != new || old == MIXED
}

/// The evidence and the mean rate of a failing segment as it grows over nodes, each of which comes with its
/// likelihood at each rate and a scale for those.
fn failing(prior: &Prior, nodes: &[(f64, [f64; PRIOR.len()])]) -> Vec<(f64, f64)> {
    // Without this, frequent changes of rate would favour an early onset, which has more room for them.
    let goes_on = if prior.sizes { (1.0 - prior.new_rate).ln() } else { 0.0 };
    // Any size may hide a very rare failure. To rule that out at each would take dozens of trials.
    let mut weights =
        PRIOR.map(|(rate, weight)| if prior.sizes && rate < RAREST { weight / 6.0 } else { weight });
    let mut evidence = -goes_on - weights.iter().sum::<f64>().ln();
    Vec::from_iter(nodes.iter().map(|(scale, likelihoods)| {
        weights.iter_mut().zip(likelihoods).for_each(|(weight, likelihood)| *weight *= likelihood);
        let sum: f64 = weights.iter().sum();
        weights = weights.map(|weight| (weight / sum).max(1e-200));
        evidence += scale + sum.ln() + goes_on;
        (evidence, weights.iter().zip(PRIOR).map(|(weight, (rate, _))| weight * rate).sum())
    }))
}
