//! A stalled job, as one view of each rank.

mod python;
mod rank;

pub use python::Worker;
pub use rank::{RankView, Status};

use crate::comms::Comms;
use crate::frames;
use crate::thread::Views;
use rankle_model::log::Dumped;
use rankle_model::{Case, Examination, Rank, RankSet, RankState, Snapshot};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub struct Job<'a> {
    pub case: &'a Case,
    pub snapshots: &'a [Snapshot],
    /// In ascending order. Other modules name a rank by its position here.
    pub ranks: Vec<RankView<'a>>,
    pub comms: Comms<'a>,
    /// Where the stacks are a debugger's, who the ranks really are. Their numbers here only count them.
    pub dumped: Option<&'a [Dumped]>,
}

impl<'a> Job<'a> {
    pub fn new(examination: &'a Examination) -> Job<'a> {
        let recorded = examination.second.iter().map(|snapshot| &snapshot.frame_rows);
        let mut recorded = std::iter::once(&examination.case.frame_rows).chain(recorded);
        frames::adopt(recorded.find(|rows| !rows.is_empty()).map_or("", String::as_str));
        let earlier: FxHashMap<Rank, &RankState> = examination
            .first
            .iter()
            .flat_map(|snapshot| &snapshot.ranks)
            .map(|state| (state.rank, state))
            .collect();
        let mut views = Views::default();
        let mut states: Vec<_> = (examination.second.iter())
            .flat_map(|snapshot| snapshot.ranks.iter().map(move |state| (snapshot, state)))
            .collect();
        // Node by node, since each has a table of its own. Mostly that is the ranks' order too.
        states.sort_by_key(|(snapshot, _)| snapshot.ranks.first().map(|state| state.rank));
        let mut ranks: Vec<RankView> = states
            .into_iter()
            .map(|(snapshot, state)| {
                RankView::new(
                    state,
                    earlier.get(&state.rank).copied(),
                    snapshot,
                    &examination.case,
                    &mut views,
                )
            })
            .collect();
        if !ranks.is_sorted_by(|a, b| a.rank() < b.rank()) {
            ranks.sort_by_cached_key(|view| (view.rank(), view.host));
        }
        ranks.dedup_by_key(|view| view.rank());
        let comms = Comms::new(&ranks);
        Job { case: &examination.case, snapshots: &examination.second, ranks, comms, dumped: None }
    }

    pub fn with_status(&self, status: Status) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.ranks.len()).filter(move |&i| self.ranks[i].status == status)
    }

    pub fn set(&self, positions: impl IntoIterator<Item = usize>) -> RankSet {
        positions.into_iter().map(|i| self.ranks[i].rank()).collect()
    }

    /// `ranks 3-5`, for a summary.
    pub fn named(&self, ranks: &RankSet) -> String {
        self.dumped.map_or_else(|| ranks.named(), |dumped| crate::logs::dumps::named(dumped, ranks))
    }

    /// Ranks of the job of which nothing was seen.
    pub fn unseen(&self) -> RankSet {
        let seen = self.set(0..self.ranks.len());
        // A size far beyond any machine comes from a stray variable, not from a launcher.
        (0..self.case.size.min(1 << 24)).filter(|&rank| !seen.contains(rank)).collect()
    }

    pub fn is_probed(&self) -> bool {
        self.ranks.iter().any(|view| view.state.mpi.is_some())
    }

    /// What limits the diagnosis.
    pub fn notes(&self) -> Vec<String> {
        let mut troubles: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (i, view) in self.ranks.iter().enumerate() {
            if let Some(problem) = view.state.processes.first().and_then(|process| process.problem.as_ref())
                && view.status != Status::Exited
            {
                troubles.entry(format!("stacks are missing or partial: {problem}")).or_default().push(i);
            }
            if let Some(why) = &view.state.unprobed {
                troubles.entry(format!("no probe data: {why}")).or_default().push(i);
            }
        }
        troubles
            .into_iter()
            .map(|(trouble, ranks)| format!("{}: {trouble}", self.set(ranks).named()))
            .collect()
    }
}
