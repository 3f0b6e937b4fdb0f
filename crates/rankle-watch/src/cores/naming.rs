//! Decides which rank each core file is: by its launcher's variables, else by its name, else by a
//! spare number.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use rankle_model::{Rank, RankSet};

use super::{Found, some_of};

pub struct Place {
    pub rank: Rank,
    /// The rank's own process has a core too, and started this one.
    pub child: bool,
}

/// One for each core, in order. Only children share a rank with another.
pub fn places(found: &[Found], notes: &mut Vec<String>) -> Vec<Place> {
    let parents = parents(found);
    let own = Vec::from_iter((0..found.len()).filter(|&at| parents[at].is_none()));
    let marked = |at: usize| found[at].mark.as_ref().map(|mark| mark.rank);
    let size = found.iter().filter_map(|found| found.mark.as_ref()?.size).max();
    let named = |at: usize| rank_in_name(&found[at].path, found[at].core.process.pid);

    // Cores that claim the same rank are from several launches, and their names may tell them apart.
    let mut claimed = HashSet::new();
    let clash = own.iter().filter_map(|&at| marked(at)).find(|&rank| !claimed.insert(rank));
    let by_name = clash.is_some()
        && HashSet::<Rank>::from_iter(own.iter().filter_map(|&at| named(at))).len() == own.len();
    if let Some(rank) = clash {
        notes.push(format!(
            "several cores say that they are rank {rank}, so they are not all from one launch; explain each \
             launch's cores by themselves"
        ));
    }

    let (mut ranks, mut taken) = (vec![None; found.len()], HashSet::new());
    for &at in own.iter().filter(|_| !by_name) {
        ranks[at] = marked(at).filter(|&rank| taken.insert(rank));
    }
    let (mut from_names, mut numbered) = (Vec::new(), Vec::new());
    for &at in &own {
        if ranks[at].is_none() {
            let in_job = |&rank: &Rank| by_name || size.is_none_or(|size| rank < size);
            ranks[at] = named(at).filter(in_job).filter(|&rank| taken.insert(rank));
            if ranks[at].is_some() { &mut from_names } else { &mut numbered }.push(at);
        }
    }
    // Beyond the job's ranks, so that a spare number is never taken for one of them.
    let spare = taken.iter().map(|rank| rank.saturating_add(1)).chain(size).max().unwrap_or(0);
    for (count, &at) in (0..).zip(&numbered) {
        ranks[at] = Some(spare.saturating_add(count));
    }

    let describe = |which: &[usize]| {
        let paths = Vec::from_iter(which.iter().map(|&at| &*found[at].path));
        (some_of(&paths), RankSet::from_iter(which.iter().filter_map(|&at| ranks[at])))
    };
    if !from_names.is_empty() {
        notes.push(format!("the rank of {} is taken from the file's name", describe(&from_names).0));
    }
    if !numbered.is_empty() {
        let (paths, numbers) = describe(&numbered);
        notes.push(format!(
            "the rank of {paths} is unknown: numbered {numbers} in order of name, which says nothing of the job"
        ));
    }
    let place = |(at, parent): (usize, Option<usize>)| Place {
        rank: ranks[parent.unwrap_or(at)].unwrap_or_default(),
        child: parent.is_some(),
    };
    parents.into_iter().enumerate().map(place).collect()
}

/// For each core of a process that inherited its variables, the core of its furthest ancestor.
fn parents(found: &[Found]) -> Vec<Option<usize>> {
    let key = |found: &Found, pid| Some((found.mark.as_ref()?.rank, pid));
    let by_pid: HashMap<_, usize> = found
        .iter()
        .enumerate()
        .filter_map(|(at, one)| Some((key(one, one.core.process.pid)?, at)))
        .collect();
    let parent = |&at: &usize| {
        let parent = *by_pid.get(&key(&found[at], found[at].core.parent)?)?;
        (found[parent].mark == found[at].mark).then_some(parent)
    };
    // Pids from different nodes could form a loop, which has no first process.
    let root = |at| std::iter::successors(parent(&at), parent).take(16).find(|at| parent(at).is_none());
    (0..found.len()).map(root).collect()
}

/// `core.rank17`, `rank-17/core`, or `core.17` where that is not the pid.
fn rank_in_name(path: &Path, pid: u32) -> Option<Rank> {
    let digits = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let labelled = |name: &str| {
        let lower = name.to_ascii_lowercase();
        digits(lower.rsplit_once("rank")?.1.trim_start_matches(['-', '_', '.', '=']))
    };
    let name = path.file_name()?.to_str()?;
    labelled(name).or_else(|| labelled(path.parent()?.file_name()?.to_str()?)).or_else(|| {
        let numbers = name.split(['.', '-', '_']).filter_map(|word| word.parse::<u64>().ok());
        match Vec::from_iter(numbers)[..] {
            [only] if only != u64::from(pid) => Rank::try_from(only).ok().filter(|&rank| rank < 1 << 24),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pid_or_a_time_in_a_name_is_no_rank() {
        let rank = |path: &str| rank_in_name(Path::new(path), 4021);
        for path in ["core.17", "17.core", "Rank_17/core.4021", "core.n2.rank17.4021"] {
            assert_eq!(rank(path), Some(17), "{path}");
        }
        for path in
            ["core", "core.4021", "core.n2.4021", "core.solver.11.4021", "core.1766676372", "run3/core"]
        {
            assert_eq!(rank(path), None, "{path}");
        }
    }
}
