//! Sets of ranks, kept as ranges so that a million ranks cost a few words.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A rank in `MPI_COMM_WORLD`, or the number that the launcher gave a process.
pub type Rank = u32;

/// Ascending, maximal, inclusive ranges. Prints as `0-16,18-63`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RankSet(Vec<(Rank, Rank)>);

impl RankSet {
    /// `None` unless they ascend and are maximal.
    pub fn from_ranges(ranges: Vec<(Rank, Rank)>) -> Option<RankSet> {
        let are_apart = ranges.is_sorted_by(|a, b| a.1.saturating_add(1) < b.0);
        (are_apart && ranges.iter().all(|range| range.0 <= range.1)).then_some(RankSet(ranges))
    }

    pub fn ranges(&self) -> &[(Rank, Rank)] {
        &self.0
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(a, b)| (b - a) as usize + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<Rank> {
        self.0.first().map(|range| range.0)
    }

    pub fn contains(&self, rank: Rank) -> bool {
        let at = self.0.partition_point(|range| range.1 < rank);
        self.0.get(at).is_some_and(|range| range.0 <= rank)
    }

    pub fn overlaps(&self, other: &RankSet) -> bool {
        self.iter().any(|rank| other.contains(rank))
    }

    pub fn iter(&self) -> impl Iterator<Item = Rank> + '_ {
        self.0.iter().flat_map(|&(a, b)| a..=b)
    }

    /// The first few ranges, for a line that has to fit a screen.
    pub fn brief(&self) -> String {
        const SHOWN: usize = 5;
        match self.0.get(..SHOWN) {
            Some(head) if self.0.len() > SHOWN => format!("{},…", RankSet(head.to_vec())),
            _ => self.to_string(),
        }
    }

    /// `rank 3` or `ranks 3-5`.
    pub fn named(&self) -> String {
        format!("{} {}", self.verb("rank", "ranks"), self.brief())
    }

    /// The form of a word that agrees with this set.
    pub fn verb<'a>(&self, one: &'a str, many: &'a str) -> &'a str {
        if self.len() == 1 { one } else { many }
    }
}

impl FromIterator<Rank> for RankSet {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        let mut sorted: Vec<Rank> = ranks.into_iter().collect();
        sorted.sort_unstable();
        let mut ranges: Vec<(Rank, Rank)> = Vec::new();
        for rank in sorted {
            match ranges.last_mut() {
                Some(last) if rank - last.1 <= 1 => last.1 = rank,
                _ => ranges.push((rank, rank)),
            }
        }
        RankSet(ranges)
    }
}

impl From<Rank> for RankSet {
    fn from(rank: Rank) -> Self {
        RankSet(vec![(rank, rank)])
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (i, (a, b)) in self.0.iter().enumerate() {
            write!(f, "{}{a}", if i == 0 { "" } else { "," })?;
            if a != b {
                write!(f, "-{b}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_ascend_and_are_maximal() {
        let set: RankSet = [7, 1, 0, 2, 2, 5, 8].into_iter().collect();
        assert_eq!(set.to_string(), "0-2,5,7-8");
        assert_eq!(set.len(), 6);
        assert!(set.contains(5) && set.contains(8) && !set.contains(6) && !set.contains(9));
        assert_eq!(RankSet::default().to_string(), "");
    }

    #[test]
    fn a_scattered_set_is_cut_for_display() {
        let set: RankSet = (0..1000).step_by(2).collect();
        assert_eq!(set.named(), "ranks 0,2,4,6,8,…");
    }
}
