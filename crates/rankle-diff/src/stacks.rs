//! Which processes have moved between two snapshots, and which stand still.

use crate::{Comparison, Difference};
use rankle_diagnose::positions::{Position, Stance};
use rankle_model::log::Speaker;
use rankle_model::{Frame, RankSet};
use rustc_hash::{FxHashMap, FxHashSet};

/// The frames that say where a thread is.
const SHOWN: usize = 3;
/// The processes without a rank that are named.
const NAMED: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Motion {
    /// It is in another place.
    Moved,
    /// It is in the same place, but not in the same call.
    Advanced,
    /// It runs, polls or retries a send in the same function.
    Loops,
    Still,
    /// The same place in another run.
    Alike,
    /// The other snapshot has no stack of it.
    Unmatched,
}

impl Motion {
    pub fn name(self) -> &'static str {
        match self {
            Motion::Moved => "moved",
            Motion::Advanced => "advanced",
            Motion::Loops => "loops",
            Motion::Still => "still",
            Motion::Alike => "alike",
            Motion::Unmatched => "unmatched",
        }
    }
}

/// Processes that were in one place and are in one place.
#[derive(Clone, Debug, PartialEq)]
pub struct Crowd {
    pub motion: Motion,
    /// `ranks 3-5`, `pid 41 on n2` or `12 processes`.
    pub who: String,
    pub ranks: RankSet,
    pub count: usize,
    /// `main main.c:40 → advance hydro.c:301 → MPI_Waitall`.
    pub places: [Option<String>; 2],
    /// No process of the other snapshot is there.
    pub is_only_here: [bool; 2],
}

#[derive(Debug)]
pub struct Stacks {
    /// They are the same processes at two moments, and not two runs.
    pub is_one_job: bool,
    /// Some count or variable would have shown a process that came back to the same call.
    pub shows_progress: bool,
    /// What has changed comes first, and of each motion the smallest crowd.
    pub crowds: Vec<Crowd>,
}

type Key = Vec<(String, Option<u32>)>;

/// What a place is compared by. A tool may know no lines, and a running thread's last line is chance.
fn key(stance: &Stance, has_lines: bool) -> Key {
    let sure = stance.frames.len() - usize::from(stance.runs).min(stance.frames.len());
    let line = |at: usize, frame: &Frame| frame.line.filter(|_| has_lines && at < sure);
    stance.frames.iter().enumerate().map(|(at, frame)| (frame.name(), line(at, frame))).collect()
}

/// The innermost frames, and those from where it departs from another stack.
fn spell(stance: &Stance, other: Option<&Stance>) -> String {
    let (own, last) = (key(stance, true), stance.frames.len().saturating_sub(SHOWN));
    let fork = other.and_then(|other| own.iter().zip(key(other, true)).position(|(a, b)| *a != b));
    let frame =
        |frame: &Frame| frame.place().map_or(frame.name(), |place| format!("{} {place}", frame.name()));
    let outer = fork
        .filter(|&fork| fork < last)
        .map(|fork| frame(&stance.frames[fork]) + if fork + 1 < last { " → …" } else { "" });
    let frames = Vec::from_iter(outer.into_iter().chain(stance.frames[last..].iter().map(frame))).join(" → ");
    if stance.activity.is_empty() { frames } else { format!("{frames}, {}", stance.activity) }
}

fn who(members: &[&Speaker]) -> (String, RankSet) {
    let ranks = RankSet::from_iter(members.iter().filter_map(|who| who.rank));
    let name = |who: &&Speaker| {
        Some(format!(
            "pid {}{}",
            who.pid?,
            who.host.as_ref().map_or(String::new(), |host| format!(" on {host}"))
        ))
    };
    let named =
        (members.len() <= NAMED).then(|| Option::<Vec<_>>::from_iter(members.iter().map(name))).flatten();
    let text = match (named, members.len()) {
        _ if ranks.len() == members.len() => ranks.named(),
        (Some(names), _) => names.join(" and "),
        (None, 1) => "1 process".to_owned(),
        (None, count) => format!("{count} processes"),
    };
    (text, ranks)
}

/// Numbers the places of both snapshots alike.
struct Places {
    has_lines: bool,
    numbers: FxHashMap<(Key, bool), usize>,
    of_shape: FxHashMap<(usize, usize, [bool; 2]), usize>,
}

impl Places {
    fn of(&mut self, side: usize, stance: &Stance) -> usize {
        *self.of_shape.entry((side, stance.shape, [stance.runs, stance.sends])).or_insert_with(|| {
            let next = self.numbers.len();
            *self.numbers.entry((key(stance, self.has_lines), stance.sends)).or_insert(next)
        })
    }
}

/// Each process with its counterpart: the same rank, or else the same pid on the same host.
fn pairs([a, b]: [&[Position]; 2]) -> Vec<[Option<&Position>; 2]> {
    let by_rank = [a, b].iter().all(|side| side.iter().any(|position| position.who.rank.is_some()));
    let alone = a.len() == 1 && b.len() == 1;
    let identity = |Position { who, .. }: &Position| match who.rank.filter(|_| by_rank) {
        _ if alone => Some((None, None, None)),
        Some(rank) => Some((Some(rank), None, None)),
        None => who.pid.map(|pid| (None, Some(pid), who.host.clone())),
    };
    let seen = |position: &&Position| !position.threads.is_empty();
    let mut later = Vec::from_iter(b.iter().filter(seen).map(Some));
    let places =
        FxHashMap::from_iter(later.iter().zip(0..).filter_map(|(b, at)| Some((identity((*b)?)?, at))));
    let counterpart = |a| identity(a).and_then(|identity| places.get(&identity).copied());
    let mut pairs = Vec::from_iter(
        a.iter().filter(seen).map(|a| [Some(a), counterpart(a).and_then(|at: usize| later[at].take())]),
    );
    pairs.extend(later.into_iter().flatten().map(|b| [None, Some(b)]));
    pairs
}

/// The readings that both have.
fn odometers<'a>(a: &'a Position, b: &'a Position) -> impl Iterator<Item = (usize, u64, u64)> + 'a {
    (0..a.odometers.len())
        .filter(|_| a.tool == b.tool)
        .filter_map(|at| Some((at, a.odometers[at]?, b.odometers[at]?)))
}

/// Two runs in containers may have the same pids, so `are_two_runs` overrules those.
pub fn compare(sides: [&[Position]; 2], are_two_runs: bool, comparison: &mut Comparison) {
    let pairs = pairs(sides);
    let matched = || pairs.iter().filter_map(|pair| pair[0].zip(pair[1]));
    let is_other = |(a, b): &(&Position, &Position)| a.who.pid.zip(b.who.pid).is_some_and(|(a, b)| a != b);
    let is_one_job = !are_two_runs && 2 * matched().filter(is_other).count() < matched().count();
    // Arguments alone are no measure: a loop's counter is seldom one.
    let shows_progress = matched().any(|(a, b)| odometers(a, b).any(|reading| reading.0 != 1));
    if sides[0][0].tool != sides[1][0].tool {
        comparison
            .notes
            .push("the stacks are from different tools, which may show different frames".to_owned());
    }
    let has_lines = sides.iter().all(|side| {
        side.iter()
            .flat_map(|position| &position.threads)
            .any(|stance| stance.frames.iter().any(|f| f.line.is_some()))
    });
    let mut places = Places { has_lines, numbers: FxHashMap::default(), of_shape: FxHashMap::default() };
    let mut occupied: [FxHashSet<usize>; 2] = Default::default();
    type Members<'a> = ([Option<&'a Stance>; 2], [Vec<&'a Speaker>; 2]);
    type Likeness<'a> = (Motion, [Option<usize>; 2], [&'a str; 2]);
    let mut crowds: FxHashMap<Likeness, Members> = FxHashMap::default();
    for pair in &pairs {
        let threads = [0, 1].map(|side| {
            Vec::from_iter(
                pair[side].iter().flat_map(|known| &known.threads).map(|t| (places.of(side, t), t)),
            )
        });
        let sets =
            threads.each_ref().map(|threads| FxHashSet::from_iter(threads.iter().map(|thread| thread.0)));
        let odd = [0, 1].map(|side| threads[side].iter().find(|thread| !sets[1 - side].contains(&thread.0)));
        let shown = [0, 1].map(|side| odd[side].or(threads[side].first()));
        let motion = match (pair, shown[1]) {
            ([Some(_), Some(_)], _) if odd.iter().any(Option::is_some) => Motion::Moved,
            ([Some(_), Some(_)], _) if !is_one_job => Motion::Alike,
            ([Some(a), Some(b)], Some((_, lead))) => {
                let mut changed = odometers(a, b).filter(|(_, a, b)| a != b).map(|reading| reading.0);
                // The variables of a loop that never ends change too.
                match (changed.next(), lead.runs || lead.polls || lead.sends) {
                    (Some(0), _) | (Some(_), false) => Motion::Advanced,
                    (_, true) => Motion::Loops,
                    (None, false) => Motion::Still,
                }
            }
            _ => Motion::Unmatched,
        };
        let mut numbers = shown.map(|thread| thread.map(|thread| thread.0));
        let mut doing = shown.map(|thread| thread.map_or("", |thread| &*thread.1.activity));
        if motion == Motion::Unmatched && !is_one_job {
            // Processes that cannot be paired are compared by how many are in each place.
            (numbers, doing) = ([numbers[0].or(numbers[1]); 2], [""; 2]);
        }
        let (stances, members) = crowds.entry((motion, numbers, doing)).or_default();
        for side in 0..2 {
            occupied[side].extend(&sets[side]);
            stances[side] = stances[side].or(shown[side].map(|thread| thread.1));
            members[side].extend(pair[side].map(|position| &position.who));
        }
    }
    let crowd = |((motion, numbers, _), (stances, members)): (Likeness, Members)| {
        let counts = members.each_ref().map(Vec::len);
        let (mut name, ranks) = who(&members[usize::from(counts[1] > counts[0])]);
        let is_shared = motion == Motion::Unmatched && !counts.contains(&0);
        if is_shared {
            name = format!("{} in A and {} in B", who(&members[0]).0, who(&members[1]).0);
        }
        let is_only_here =
            |side: usize| numbers[side].is_some_and(|number| !occupied[1 - side].contains(&number));
        Crowd {
            motion: if is_shared { Motion::Alike } else { motion },
            who: name,
            ranks,
            count: counts[0].max(counts[1]),
            places: [0, 1].map(|side| stances[side].map(|stance| spell(stance, stances[1 - side]))),
            is_only_here: [0, 1].map(is_only_here),
        }
    };
    let mut crowds = Vec::from_iter(crowds.into_iter().map(crowd));
    crowds.sort_by_cached_key(|crowd| (crowd.motion, crowd.count, crowd.ranks.first(), crowd.places.clone()));
    comparison.differences.extend(crowds.iter().filter_map(|crowd| difference(crowd, is_one_job)));
    comparison.stacks = Some(Stacks { is_one_job, shows_progress, crowds });
}

fn difference(crowd: &Crowd, is_one_job: bool) -> Option<Difference> {
    let why = match crowd.motion {
        Motion::Moved if is_one_job => "moved",
        Motion::Moved => "in another place",
        Motion::Advanced => "went on, and came back to the same place",
        Motion::Unmatched => "only in one",
        Motion::Loops | Motion::Still | Motion::Alike => return None,
    };
    Some(Difference {
        section: "stack",
        name: crowd.who.clone(),
        values: crowd.places.clone(),
        weight: if is_one_job { 99 } else { 40 },
        why: why.to_owned(),
        ..Difference::default()
    })
}
