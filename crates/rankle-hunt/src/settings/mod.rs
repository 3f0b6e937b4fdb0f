//! Which settings a job needs in order to pass.

mod belief;
mod choice;
mod likelihood;
mod prior;
mod rule;
#[cfg(test)]
mod tests;

use crate::rate::{RAREST, cleared};
use crate::{Hunt, Outcome, Rate};
use belief::Belief;
use rule::{Rule, Set, Space, members};
use std::cell::{Ref, RefCell};

/// The most settings that one hunt takes.
pub const MOST: usize = Set::BITS as usize;

/// After this many passes and no failure, a hunt turns to whether the job fails at all.
const FREE_TRIALS: usize = 10;
/// After this many trials of one point or setting that were set aside, it is given up.
const GIVEN_UP: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// No trial has failed.
    #[default]
    NeverFailed,
    /// It fails whatever is set.
    NothingHelps,
    /// Some settings decide whether it can fail.
    Depends,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    pub with: Vec<usize>,
    pub without: Vec<usize>,
}

/// Settings are known by their place in the list that the hunt was given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub shape: Shape,
    /// It is in every sufficient set.
    pub necessary: Vec<usize>,
    pub harmful: Vec<usize>,
    pub irrelevant: Vec<usize>,
    pub undecided: Vec<usize>,
    /// Those of the undecided with which no trial has got as far as running.
    pub unusable: Vec<usize>,
    /// The minimal sets with which it passes. An empty one says that it passes with no setting.
    pub sufficient: Vec<Vec<usize>>,
    /// The likeliest rule, decided or not: the job is safe when one of these holds.
    pub safe_when: Vec<Condition>,
    /// The probability that all of this is right.
    pub confidence: f64,
    /// Whether that is what was asked for.
    pub decided: bool,
    /// If no trial has failed, `high` is the highest rate that this leaves plausible.
    pub rate: Rate,
    /// The trials that passed where the likeliest rule calls the job safe. They alone bound a rate that the
    /// settings have only lowered.
    pub safe_passes: usize,
    /// Where the trials do not fit any answer well, in words for the user.
    pub doubts: Vec<String>,
}

#[derive(Clone)]
pub struct Settings {
    /// It is settled only when it is asked, so that a resumed hunt does not pay for each old trial.
    belief: RefCell<(Belief, bool)>,
    confidence: f64,
    set_aside: Vec<Set>,
    /// The number and the seconds of the trials that passed, and of those that failed.
    times: [(f64, f64); 2],
}

impl Settings {
    /// Each setting comes as the number of its name. Those of one name are alternatives.
    pub fn new(names: &[usize], confidence: f64) -> Settings {
        assert!(names.len() <= MOST);
        let belief = RefCell::new((Belief::new(Space::new(names)), false));
        Settings { belief, confidence, set_aside: Vec::new(), times: Default::default() }
    }

    fn belief(&self) -> Ref<'_, Belief> {
        if !self.belief.borrow().1 {
            let (belief, is_settled) = &mut *self.belief.borrow_mut();
            belief.unusable = self.unusable(belief);
            belief.settle();
            *is_settled = true;
        }
        Ref::map(self.belief.borrow(), |both| &both.0)
    }

    /// Of each trial that was set aside, the settings that have never been seen to run.
    fn suspects(&self, belief: &Belief) -> impl Iterator<Item = Set> {
        let proven = belief.tallies.iter().fold(0, |all, tally| all | tally.point);
        self.set_aside.iter().map(move |point| point & !proven)
    }

    fn unusable(&self, belief: &Belief) -> Set {
        let alone = |set: &Set| self.suspects(belief).filter(|other| other == set).count() as u32;
        members(belief.space.all()).map(|at| 1 << at).filter(|set| alone(set) >= GIVEN_UP).sum()
    }

    /// The most passes that one point has had.
    fn most_passes(belief: &Belief) -> usize {
        belief.tallies.iter().map(|tally| tally.passed as usize).max().unwrap_or(0)
    }

    /// Before "it never shows", the job as it is gets enough passes to rule out [`RAREST`]. With all settings
    /// it gets half as many, in case they harm.
    fn clearing(&self, belief: &Belief) -> Option<Set> {
        let passes = |point| belief.tally(point).passed;
        let (all, further_values) = (belief.fullest(), belief.space.len() - belief.space.names);
        let is_due = !self.has_failed() && self.times[0].0 as usize >= FREE_TRIALS + 4 * further_values;
        let order = if 2 * passes(all) < passes(0) { [all, 0] } else { [0, all] };
        order.into_iter().find(|&point| is_due && !self.is_given_up(belief, point))
    }

    fn has_failed(&self) -> bool {
        self.times[1].0 > 0.0
    }

    /// A rule on very many settings is too unlikely to ask for a trial, so "nothing helps" has to wait
    /// until the job has failed with all of them, and with none.
    fn last_resort(&self, belief: &Belief) -> Option<Set> {
        let leader = belief.leader();
        let is_due = leader.rule.terms.is_empty() && leader.share >= self.confidence.min(0.8);
        let is_open = |point| belief.tally(point).failed == 0 && !self.is_given_up(belief, point);
        [belief.fullest(), 0].into_iter().find(|&point| is_due && is_open(point))
    }

    fn is_given_up(&self, belief: &Belief, point: Set) -> bool {
        let tally = belief.tally(point);
        tally.passed + tally.failed == 0
            && self.set_aside.iter().filter(|&&other| other == point).count() as u32 >= GIVEN_UP
    }

    fn is_decided(&self, belief: &Belief) -> bool {
        match self.has_failed() {
            true => belief.leader().share >= self.confidence && self.last_resort(belief).is_none(),
            false => cleared(Self::most_passes(belief)) >= self.confidence,
        }
    }

    /// What a failure costs beside a pass. A hang may take longer than a pass, and a crash far less.
    fn price_of_failure(&self) -> f64 {
        let [passing, failing] = self.times.map(|(count, seconds)| seconds / count);
        Some(failing / passing).filter(|ratio| ratio.is_finite()).map_or(1.0, |ratio| ratio.clamp(0.2, 5.0))
    }

    fn never_failed(&self, belief: &Belief) -> Answer {
        let most = Self::most_passes(belief);
        Answer {
            undecided: members(belief.space.all()).collect(),
            unusable: members(belief.unusable).collect(),
            confidence: cleared(most),
            decided: self.is_decided(belief),
            rate: Rate::of(most, 0),
            ..Answer::default()
        }
    }
}

impl Hunt for Settings {
    /// The settings that are made, ascending.
    type Point = Vec<usize>;
    type Answer = Answer;

    fn observe(&mut self, point: &Vec<usize>, outcome: Outcome, seconds: f64) {
        let (belief, is_settled) = self.belief.get_mut();
        *is_settled = false;
        if outcome == Outcome::SetAside {
            return self.set_aside.push(set_of(point));
        }
        let failed = outcome != Outcome::Passed;
        belief.observe(set_of(point), failed);
        let (count, total) = &mut self.times[failed as usize];
        (*count, *total) = (*count + 1.0, *total + seconds);
    }

    fn next(&mut self, running: &[Vec<usize>]) -> Option<Vec<usize>> {
        let belief = self.belief();
        if self.is_decided(&belief) {
            return None;
        }
        let (suspects, failure) = (Vec::from_iter(self.suspects(&belief)), self.price_of_failure());
        let price = |point: Set, fails: f64| {
            if self.is_given_up(&belief, point) {
                return f64::INFINITY;
            }
            // Each suspect of a trial that was set aside is as likely as the others to be the cause.
            let risks = suspects.iter().filter(|&&set| set != 0);
            let risk = |set: &Set| (set & point).count_ones() as f64 / set.count_ones() as f64;
            let runs = risks.map(|set| 1.0 - 0.9 * risk(set)).product::<f64>();
            (1.0 - fails + fails * failure) / runs.max(0.01)
        };
        let running = Vec::from_iter(running.iter().map(|point| set_of(point)));
        self.clearing(&belief)
            .or_else(|| self.last_resort(&belief))
            .or_else(|| choice::choose(&belief, &running, price))
            .map(|point| members(point).collect())
    }

    fn answer(&self) -> Answer {
        let belief = self.belief();
        if !self.has_failed() {
            return self.never_failed(&belief);
        }
        let (leader, usable) = (belief.leader(), belief.space.all() & !belief.unusable);
        let (rule, is_sure) = (&leader.rule, |chance: f64| chance >= self.confidence);
        let sure = |role: &dyn Fn(&Rule) -> Set| -> Set {
            let has_it = |&set: &Set| is_sure(belief.probability(|other| role(other) & set != 0));
            members(role(rule) & usable).map(|at| 1 << at).filter(has_it).sum()
        };
        let (necessary, harmful) = (sure(&Rule::necessary), sure(&|rule| rule.harmful));
        let irrelevant = sure(&|rule| !rule.support());
        let mut sufficient = rule.sufficient();
        sufficient.retain(|set| is_sure(belief.probability(|other| other.sufficient().contains(set))));
        let placed = sufficient.iter().fold(necessary | harmful | irrelevant, |all, set| all | set);
        let placed = placed | sure(&|rule| rule.support() & !rule.harmful & !rule.necessary());
        let list = |set: Set| Vec::from_iter(members(set));
        let condition =
            |term: &Set| Condition { with: list(term & !rule.harmful), without: list(term & rule.harmful) };
        Answer {
            shape: if rule.terms.is_empty() { Shape::NothingHelps } else { Shape::Depends },
            necessary: list(necessary),
            harmful: list(harmful),
            irrelevant: list(irrelevant),
            undecided: list(belief.space.all() & !placed),
            unusable: list(belief.unusable),
            sufficient: sufficient.into_iter().map(list).collect(),
            safe_when: rule.terms.iter().map(condition).collect(),
            confidence: leader.share,
            decided: self.is_decided(&belief),
            rate: Rate::of(leader.counts.passed as usize, leader.counts.failed as usize),
            safe_passes: self.times[0].0 as usize - leader.counts.passed as usize,
            doubts: doubts(&belief),
        }
    }

    fn trials_left(&self) -> usize {
        let belief = self.belief();
        if self.is_decided(&belief) {
            return 0;
        }
        // A trial yields half the rate in nats at best, and less when little doubt is left.
        let weighty = belief.candidates.iter().filter(|candidate| candidate.share > 0.0);
        let (unknown, rate) = weighty.fold((0.0, 0.0), |(unknown, rate), candidate| {
            (unknown - candidate.share * candidate.share.ln(), rate + candidate.share * candidate.rate)
        });
        let proof = ((1.0 - belief.leader().share) / (1.0 - self.confidence)).ln();
        ((2.0 * unknown + 2.0 * proof) / rate.max(RAREST)).ceil() as usize
    }
}

fn set_of(point: &[usize]) -> Set {
    point.iter().fold(0, |set, at| set | 1 << at)
}

/// What the likeliest rule explains badly.
fn doubts(belief: &Belief) -> Vec<String> {
    let (leader, mut doubts) = (belief.leader(), Vec::new());
    if leader.counts.strays > 0 {
        doubts.push(format!(
            "{} of the failures came with settings that this answer calls safe, so those only make it rarer, \
             or there is a second cause",
            leader.counts.strays
        ));
    }
    let exposed = belief.tallies.iter().filter(|tally| !leader.rule.is_safe(tally.point));
    let rates = Vec::from_iter(exposed.map(|tally| Rate::of(tally.passed as usize, tally.failed as usize)));
    let lowest = rates.iter().map(|rate| rate.high).fold(1.0, f64::min);
    if rates.iter().any(|rate| rate.low > 1.5 * lowest) {
        doubts.push(
            "the failure is much rarer with some settings than with others, so those that this answer calls safe \
             may only make it rarer still"
                .to_owned(),
        );
    }
    doubts
}
