//! The probability of each rule, given the trials.
//!
//! There are too many rules to list. The simple ones are all here, a sample stands for the others, and
//! every rule that gains weight brings in its neighbours, so that a leader always faces its nearest rivals.

use super::likelihood::{Counts, Likelihood};
use super::prior;
use super::rule::{Rule, Set, Space, members};
use std::collections::HashMap;

/// With more names than this, the rules on three of them are sampled.
const LISTED: usize = 10;
/// How many rules stand for those on a number of names.
const SAMPLE: [usize; 6] = [1200, 500, 300, 200, 100, 100];
/// The share from which a rule brings in its neighbours, and how many rules may do so for one trial.
const NOTABLE: f64 = 0.004;
const OPENINGS: usize = 24;
/// How many rules one trial may bring in, and how many there may be before the least likely half is dropped.
const NEWCOMERS: usize = 20_000;
const MOST: usize = 200_000;

#[derive(Clone)]
pub struct Candidate {
    pub rule: Rule,
    prior: f64,
    /// Its neighbours are candidates too, and it stands for itself alone.
    is_open: bool,
    pub counts: Counts,
    /// Its probability, and the rate that it expects where it is not safe.
    pub share: f64,
    pub rate: f64,
}

/// What the trials of one point have shown.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub point: Set,
    pub passed: u32,
    pub failed: u32,
}

#[derive(Clone)]
pub struct Belief {
    pub space: Space,
    pub candidates: Vec<Candidate>,
    places: HashMap<Rule, usize>,
    pub tallies: Vec<Tally>,
    /// Settings with which the job does not start. Nothing can be learnt of them.
    pub unusable: Set,
    likelihood: Likelihood,
}

fn count(counts: &mut Counts, rule: &Rule, tally: &Tally) {
    if rule.is_safe(tally.point) {
        counts.strays += tally.failed;
    } else {
        counts.failed += tally.failed;
        counts.passed += tally.passed;
    }
}

impl Belief {
    pub fn new(space: Space) -> Belief {
        let (candidates, places, tallies, likelihood) = Default::default();
        let mut belief = Belief { space, candidates, places, tallies, unusable: 0, likelihood };
        belief.add(Rule::default());
        let listed = if belief.space.len() <= LISTED { 3 } else { 2 };
        for _ in 0..listed {
            (0..belief.candidates.len()).for_each(|at| belief.open(at));
        }
        let mut rng = fastrand::Rng::with_seed(0);
        for (names, size) in (3..=belief.space.names).zip(SAMPLE).filter(|level| level.0 > listed) {
            let mut drawn = HashMap::<usize, f64>::new();
            for _ in 0..size {
                let at = prior::draw(&belief.space, names, &mut rng).map(|rule| belief.add(rule));
                at.into_iter().for_each(|at| *drawn.entry(at).or_default() += 1.0 / size as f64);
            }
            drawn
                .into_iter()
                .for_each(|(at, share)| belief.candidates[at].prior = share * prior::of_count(names));
        }
        belief
    }

    fn add(&mut self, rule: Rule) -> usize {
        if let Some(&at) = self.places.get(&rule) {
            return at;
        }
        let (mut counts, prior) = (Counts::default(), prior::of_rule(&self.space, &rule));
        self.tallies.iter().for_each(|tally| count(&mut counts, &rule, tally));
        self.places.insert(rule.clone(), self.candidates.len());
        self.candidates.push(Candidate { rule, prior, is_open: false, counts, share: 0.0, rate: 0.0 });
        self.candidates.len() - 1
    }

    fn open(&mut self, at: usize) {
        let candidate = &mut self.candidates[at];
        if !std::mem::replace(&mut candidate.is_open, true) {
            candidate.prior = prior::of_rule(&self.space, &candidate.rule);
            for rule in candidate.rule.neighbours(&self.space) {
                self.add(rule);
            }
        }
    }

    /// The shares are stale until [`Belief::settle`].
    pub fn observe(&mut self, point: Set, failed: bool) {
        let new = Tally { point, passed: !failed as u32, failed: failed as u32 };
        self.candidates.iter_mut().for_each(|candidate| count(&mut candidate.counts, &candidate.rule, &new));
        match self.tallies.iter_mut().find(|tally| tally.point == point) {
            Some(tally) => {
                (tally.passed, tally.failed) = (tally.passed + new.passed, tally.failed + new.failed)
            }
            None => self.tallies.push(new),
        }
    }

    pub fn settle(&mut self) {
        if self.candidates.len() > MOST {
            self.thin();
        }
        for rule in self.fitted() {
            self.add(rule);
        }
        let (mut openings, room) = (OPENINGS, self.candidates.len() + NEWCOMERS);
        loop {
            self.weigh();
            let is_due = |at: &usize| !self.candidates[*at].is_open && self.candidates[*at].share > NOTABLE;
            let mut due = Vec::from_iter((0..self.candidates.len()).filter(is_due));
            due.sort_by(|&a, &b| self.candidates[b].share.total_cmp(&self.candidates[a].share));
            due.truncate(openings.min(OPENINGS / 4));
            if due.is_empty() || self.candidates.len() >= room {
                return;
            }
            openings -= due.len();
            for at in due {
                if self.candidates.len() < room {
                    self.open(at);
                }
            }
        }
    }

    /// The simple rules stay. The others must open again, in case their neighbours are among those that go.
    fn thin(&mut self) {
        self.weigh();
        let is_simple = |candidate: &Candidate| candidate.rule.support().count_ones() <= 2;
        self.candidates.sort_by(|a, b| is_simple(b).cmp(&is_simple(a)).then(b.share.total_cmp(&a.share)));
        self.candidates.truncate(MOST / 2);
        self.candidates.iter_mut().for_each(|candidate| candidate.is_open = false);
        self.places = self.candidates.iter().map(|candidate| candidate.rule.clone()).zip(0..).collect();
    }

    /// Rules that are read off the trials, for when the truth is too far from every candidate to be reached
    /// by single changes: what keeps a point that has only passed apart from all failures, and what every
    /// failure lacked.
    fn fitted(&self) -> Vec<Rule> {
        let failures = Vec::from_iter(self.tallies.iter().filter(|t| t.failed > 0).map(|tally| tally.point));
        let mut rules = Vec::new();
        for clean in self.tallies.iter().filter(|tally| tally.failed == 0) {
            let (mut term, mut left) = (0, failures.clone());
            while !left.is_empty() {
                let worth = |&setting: &usize| {
                    let differing = left.iter().filter(|&point| (point ^ clean.point) >> setting & 1 == 1);
                    differing.count() * (1 + (clean.point >> setting & 1) as usize * 2)
                };
                term |= members(self.space.all()).max_by_key(worth).map_or(0, |setting| 1 << setting);
                left.retain(|point| (point ^ clean.point) & term == 0);
            }
            rules.extend(Rule::new(&self.space, vec![term], !clean.point));
        }
        let tried = self.tallies.iter().fold(0, |all, tally| all | tally.point);
        let lacking = failures.iter().fold(tried, |all, point| all & !point);
        rules.extend(Rule::new(&self.space, members(lacking).map(|setting| 1 << setting).collect(), 0));
        rules
    }

    fn weigh(&mut self) {
        let mut most = f64::NEG_INFINITY;
        for candidate in &mut self.candidates {
            (candidate.share, candidate.rate) = self.likelihood.of(candidate.counts);
            if self.unusable != 0 && candidate.rule.support() & self.unusable != 0 {
                candidate.share = f64::NEG_INFINITY;
            }
            most = most.max(candidate.share);
        }
        let mut total = 0.0;
        for candidate in &mut self.candidates {
            candidate.share = candidate.prior * (candidate.share - most).exp();
            total += candidate.share;
        }
        self.candidates.iter_mut().for_each(|candidate| candidate.share /= total);
    }

    pub fn tally(&self, point: Set) -> Tally {
        self.tallies.iter().copied().find(|tally| tally.point == point).unwrap_or_default()
    }

    /// The point with a value for every name.
    pub fn fullest(&self) -> Set {
        self.space.fill(0, self.space.all() & !self.unusable)
    }

    pub fn leader(&self) -> &Candidate {
        let likelier = |a: &'_ &Candidate, b: &'_ &Candidate| a.share.total_cmp(&b.share);
        self.candidates.iter().max_by(likelier).expect("\"nothing helps\" is always a candidate")
    }

    pub fn probability(&self, holds: impl Fn(&Rule) -> bool) -> f64 {
        let counted = self.candidates.iter().filter(|candidate| candidate.share > 1e-12);
        counted.filter(|candidate| holds(&candidate.rule)).map(|candidate| candidate.share).sum()
    }
}
