//! Which factors go with failure, which of them cannot be told apart, and what to run next.
//!
//! Each `factor` splits the runs in several ways, and `odds` tests each split. A factor's best split
//! is a lead. A weaker lead that follows a stronger one, and has no effect where that is held fixed,
//! is confounded with it. `next` chooses the run that tells them apart.

mod factor;
mod next;
mod odds;
mod order;
#[cfg(test)]
mod tests;

pub use factor::Condition;
pub use next::{Next, Purpose};
pub use odds::Counts;

use crate::{Outcome, Signature, Table};
use factor::{Factor, Split};
use rankle_model::fingerprint::Key;
use std::collections::HashSet;

/// Beyond this, a lead may well be chance.
pub const SIGNIFICANT: f64 = 0.05;
/// A factor that is no surprise even by itself is no lead, unless it parts the runs perfectly.
const NOTABLE: f64 = 0.1;
/// Two splits that go together this closely are linked, however few the runs.
const CLOSE: f64 = 0.6;
/// The most leads that are followed, and that others are compared with.
const LEADS: usize = 400;
const HEADS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    /// They split the runs in the same way.
    Same,
    /// Neither has an effect that shows where the other is held fixed.
    Either,
    /// Its effect goes where the stronger is held fixed, and the stronger's stays.
    Explained,
}

pub struct Lead<'a> {
    /// `None` for time.
    pub key: Option<&'a Key>,
    pub condition: Condition,
    pub counts: Counts,
    /// Fisher's exact test, corrected for every split that was tried.
    pub p: f64,
    /// The leads that are confounded with this one, the closest first.
    pub confounded: Vec<(Relation, Lead<'a>)>,
    factor: Factor<'a>,
    split: Split,
    /// The runs that do not meet the split are those that fail more.
    is_turned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    NoFailure,
    NoPass,
    NothingVaries,
    /// No factor could have stood out from chance, whichever runs had failed.
    TooFew,
    Nothing,
    Found,
}

pub struct Why<'a> {
    pub verdict: Verdict,
    pub failed: usize,
    pub passed: usize,
    /// Runs that did neither, or had another failure than the one asked about.
    pub left_out: usize,
    /// The factors that vary among the rest, with time.
    pub factors: usize,
    /// The strongest first.
    pub leads: Vec<Lead<'a>>,
    pub next: Option<Next<'a>>,
}

impl<'a> Lead<'a> {
    /// Its `p` is not corrected yet.
    fn best(factor: Factor<'a>, tests: &[(Split, Counts)]) -> Option<Lead<'a>> {
        let toward_failure = |&(split, counts): &(Split, Counts)| {
            let is_turned = counts.correlation() < 0.0;
            let counts = if is_turned { counts.turned() } else { counts };
            ((counts.p(), -counts.correlation()), split, is_turned)
        };
        let ((p, _), split, is_turned) =
            tests.iter().map(toward_failure).reduce(|a, b| if b.0 < a.0 { b } else { a })?;
        let split = factor.sharpened(split, is_turned);
        let counts = if is_turned { factor.counts(split).turned() } else { factor.counts(split) };
        let (key, condition) = (factor.column.map(|column| &column.key), factor.condition(split, is_turned));
        (p <= NOTABLE || counts.correlation() > 0.999).then(|| Lead {
            key,
            condition,
            counts,
            p,
            confounded: Vec::new(),
            factor,
            split,
            is_turned,
        })
    }

    fn meets_at(&self, place: usize) -> Option<bool> {
        Some(self.factor.side(self.split, place)? != self.is_turned)
    }

    fn meets(&self, run: usize) -> Option<bool> {
        self.meets_at(self.factor.places[run]? as usize)
    }

    /// Whether it still goes with failure among runs that have the other factor alike.
    fn holds_within(&self, other: &Lead, runs: &[(usize, bool)], level: f64) -> bool {
        let mut strata = Vec::new();
        for (run, (_, failed)) in runs.iter().enumerate() {
            if let Some((meets, stratum)) = self.meets(run).zip(other.factor.stratum(other.split, run)) {
                strata.resize(strata.len().max(stratum + 1), Counts::default());
                strata[stratum].add(meets, *failed);
            }
        }
        odds::p_within(&strata) <= level
    }

    fn relation(&self, stronger: &Lead, runs: &[(usize, bool)], level: f64) -> Option<Relation> {
        // Here the stronger's condition stands where failure does elsewhere.
        let mut both = Counts::default();
        (0..runs.len())
            .filter_map(|run| self.meets(run).zip(stronger.meets(run)))
            .for_each(|(a, b)| both.add(a, b));
        let is_shared = 2 * (both.runs + both.other_runs) >= self.counts.runs + self.counts.other_runs;
        match both.correlation() {
            _ if !is_shared => None,
            0.999_999.. => Some(Relation::Same),
            close if close < CLOSE && self.p.max(both.p()) > SIGNIFICANT => None,
            _ if self.holds_within(stronger, runs, level) => None,
            _ if stronger.holds_within(self, runs, SIGNIFICANT) => Some(Relation::Explained),
            _ => Some(Relation::Either),
        }
    }
}

/// Failures that are not `is_asked` about are left out.
pub fn why<'a>(table: &'a Table, is_asked: &dyn Fn(&Signature) -> bool) -> Why<'a> {
    let tested = |(at, row): (usize, &crate::Row)| match &row.outcome {
        Outcome::Passed => Some((at, false)),
        Outcome::Failed(signature) if is_asked(signature) => Some((at, true)),
        _ => None,
    };
    let runs = Vec::from_iter(table.rows.iter().enumerate().filter_map(tested));
    let failed = runs.iter().filter(|run| run.1).count();
    let factors = table.columns.iter().map(|column| Factor::of_column(column, &runs));
    let factors = factors.chain([Factor::of_time(table, &runs)]).filter(|factor| factor.levels.len() > 1);

    // Forty libraries that changed in one upgrade are one test.
    let (mut leads, mut all, mut seen, mut count, mut varies) =
        (Vec::new(), Vec::new(), HashSet::new(), 0, false);
    for factor in factors {
        let tests = Vec::from_iter(factor.splits().into_iter().map(|split| (split, factor.counts(split))));
        let leader = factor.column.map(|column| column.leader);
        all.extend(tests.iter().map(|test| test.1).enumerate().filter(|&(at, counts)| {
            let at = if tests.len() == 1 { 0 } else { at };
            !seen.contains(&(leader, at, counts.turned())) && seen.insert((leader, at, counts))
        }));
        (count, varies) = (count + 1, varies || leader.is_some());
        leads.extend(Lead::best(factor, &tests));
    }
    // Of equals, what can be set comes first; the table has the more suspicious first, and time is last.
    let rank = |lead: &Lead| (lead.p as f32, -lead.counts.correlation() as f32, !next::is_settable(lead));
    leads.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
    leads.truncate(LEADS);
    let utmost = |counts: Counts| {
        let failures = counts.failed + counts.other_failed;
        Counts {
            failed: failures.min(counts.runs),
            other_failed: failures.saturating_sub(counts.runs),
            ..counts
        }
        .p()
    };
    let best_possible =
        all.iter().flat_map(|(_, counts)| [utmost(*counts), utmost(counts.turned())]).fold(1.0, f64::min);
    let ps = Vec::from_iter([best_possible].into_iter().chain(leads.iter().map(|lead| lead.p)));
    let corrected = odds::corrected(&ps, all.iter().map(|test| test.1));
    leads.iter_mut().zip(&corrected[1..]).for_each(|(lead, p)| lead.p = *p);

    let leads = gather(leads, &runs);
    let verdict = match () {
        () if failed == 0 => Verdict::NoFailure,
        () if failed == runs.len() => Verdict::NoPass,
        () if leads.iter().any(|lead| lead.p <= SIGNIFICANT) => Verdict::Found,
        () if !varies => Verdict::NothingVaries,
        () if corrected[0] > SIGNIFICANT => Verdict::TooFew,
        () => Verdict::Nothing,
    };
    let next = next::choose(table, &runs, &leads, verdict);
    let (passed, left_out) = (runs.len() - failed, table.rows.len() - runs.len());
    Why { verdict, failed, passed, left_out, factors: count, leads, next }
}

/// Puts each lead under the strongest that it is confounded with.
fn gather<'a>(leads: Vec<Lead<'a>>, runs: &[(usize, bool)]) -> Vec<Lead<'a>> {
    // Each of them has its own chance to seem to stand by itself.
    let distinct = HashSet::<Counts>::from_iter(leads.iter().map(|lead| lead.counts)).len();
    let level = SIGNIFICANT / distinct.saturating_sub(1).max(1) as f64;
    let mut heads: Vec<Lead> = Vec::new();
    for lead in leads {
        let mut relations = heads.iter().take(HEADS).enumerate();
        match relations.find_map(|(at, head)| Some((at, lead.relation(head, runs, level)?))) {
            Some((at, relation)) => heads[at].confounded.push((relation, lead)),
            None => heads.push(lead),
        }
    }
    heads.iter_mut().for_each(|head| head.confounded.sort_by_key(|other| other.0));
    heads
}
