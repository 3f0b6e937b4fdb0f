//! Which ranks are to blame, and the letter and colour by which a group is known in every figure.

use super::markup::{Html, html};
use crate::names::short;
use rankle_model::{Frame, Group, Rank, RankSet, Report};
use std::cmp::Reverse;

/// The signs of the first groups, and then that of all the rest. Each has its colour, `.g0` and so on.
pub const SIGNS: [char; 8] = ['A', 'B', 'C', 'D', 'E', 'F', 'G', '+'];
pub const REST: usize = SIGNS.len() - 1;
/// At most this many of the blamed go ahead of the largest crowd.
const BLAMED_AHEAD: usize = 3;

pub struct Legend<'a> {
    pub blamed: Vec<&'a RankSet>,
    /// Those that have ranks, in the order of their signs.
    pub groups: Vec<&'a Group>,
    /// Each range of ranks with its group, ascending.
    pub spans: Vec<(Rank, Rank, usize)>,
}

impl<'a> Legend<'a> {
    pub fn new(report: &'a Report) -> Legend<'a> {
        let blamed = report.findings.iter().map(|finding| &finding.ranks).collect();
        let mut legend = Legend { blamed, groups: Vec::new(), spans: Vec::new() };
        let ranked = report.groups.iter().filter(|group| !group.ranks.is_empty());
        legend.groups = legend.order(ranked, |group| (&group.ranks, group.unranked));
        for (number, group) in legend.groups.iter().enumerate() {
            legend.spans.extend(group.ranks.ranges().iter().map(|&(first, last)| (first, last, number)));
        }
        legend.spans.sort_unstable();
        legend
    }

    pub fn blames_any(&self, ranks: &RankSet) -> bool {
        let meets = |blamed: &[(Rank, Rank)], &(first, last): &(Rank, Rank)| {
            blamed.get(blamed.partition_point(|range| range.1 < first)).is_some_and(|range| range.0 <= last)
        };
        self.blamed.iter().any(|blamed| ranks.ranges().iter().any(|range| meets(blamed.ranges(), range)))
    }

    pub fn blames(&self, rank: Rank) -> bool {
        self.blamed.iter().any(|blamed| blamed.contains(rank))
    }

    pub fn blames_all(&self, ranks: &RankSet) -> bool {
        ranks.iter().all(|rank| self.blames(rank))
    }

    /// A few of the blamed, and then the rest from the largest down.
    pub fn order<T>(
        &self,
        items: impl Iterator<Item = &'a T>,
        members: fn(&T) -> (&RankSet, usize),
    ) -> Vec<&'a T> {
        let mut items = Vec::from_iter(items);
        items.sort_by_cached_key(|item| {
            let (ranks, unranked) = members(item);
            (Reverse(ranks.len() + unranked), ranks.first())
        });
        let (mut ahead, rest): (Vec<_>, Vec<_>) =
            (0..items.len()).partition(|&at| self.blames_any(members(items[at]).0));
        let mut rest = [ahead.split_off(ahead.len().min(BLAMED_AHEAD)), rest].concat();
        rest.sort_unstable();
        ahead.into_iter().chain(rest).map(|at| items[at]).collect()
    }

    /// The group that has all of these ranks.
    pub fn group_of(&self, ranks: &RankSet) -> Option<usize> {
        let group = |&(first, last): &(Rank, Rank)| {
            let span = self.spans.get(self.spans.partition_point(|span| span.1 < first))?;
            (span.0 <= first && last <= span.1).then_some(span.2)
        };
        let mut groups = ranks.ranges().iter().map(group);
        groups.next()?.filter(|&first| groups.all(|other| other == Some(first)))
    }
}

pub fn badge(group: usize) -> Html {
    html!(r#"<b class="badge g{}">{}</b>"#, group.min(REST), SIGNS[group.min(REST)])
}

/// Where a stack ends: `limit_slopes hydro.c:212`, or `exchange halo.c:31 → MPI_Waitall`.
pub fn label(frames: &[Frame]) -> String {
    let Some(last) = frames.last() else { return "no stack".to_owned() };
    match frames.iter().rev().find_map(|frame| Some((frame, frame.place()?))) {
        Some((frame, place)) if std::ptr::eq(frame, last) => format!("{} {place}", short(&frame.name())),
        Some((frame, place)) => format!("{} {place} → {}", short(&frame.name()), short(&last.name())),
        None => short(&last.name()),
    }
}

/// `1 rank` or `131,072 ranks`.
pub fn many(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", rankle_model::grouped(count as u64), if count == 1 { "" } else { "s" })
}
