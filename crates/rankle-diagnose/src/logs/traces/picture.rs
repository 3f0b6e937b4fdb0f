//! Merges the backtraces of all processes into groups, and into the branches of one tree.

use super::blame::{faulting, is_bare, own_frame};
use super::owner::seen_with;
use crate::Detail;
use crate::layers::{Layer, layer};
use rankle_model::log::{Log, Place, Role, Sighting, Speaker, Trace};
use rankle_model::{Frame, Group, Path, Rank, Report};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// This many of the first messages lend their speakers to backtraces that have no label.
const LENDERS: usize = 32;
/// From an exception's line to the traceback of the one that it led to.
const CHAIN: u64 = 4;

/// The rank that has printed the backtrace which begins at a place.
type RankOf<'a> = &'a dyn Fn(&Speaker, Place) -> Option<Rank>;

#[derive(PartialEq, Eq, Hash)]
enum Process {
    Ranked(Rank),
    Known(Speaker),
}

#[derive(Clone, Default)]
struct Members {
    ranks: Vec<Rank>,
    unranked: usize,
}

/// The processes on each trace. One that has printed several is on the one that says the most.
fn members(log: &Log, rank_of: RankOf) -> Vec<Members> {
    let lenders = log.events.iter().filter(|event| matches!(event.role, Role::Fatal | Role::Abort));
    let lent: HashMap<_, _> = lenders
        .filter(|event| event.count == 1)
        .filter_map(|event| Some((event, event.speakers.first().filter(|&who| *who != Speaker::default())?)))
        .take(LENDERS)
        .filter_map(|(event, speaker)| Some((seen_with(event, log)?.1.place, speaker)))
        .collect();
    let owns = Vec::from_iter(log.traces.iter().map(own_frame));
    let mut members = vec![Members::default(); log.traces.len()];
    let raised = log.traces.iter().filter(|trace| trace.raised);
    let raised: HashMap<_, _> =
        raised.flat_map(|trace| trace.sightings.iter().map(move |seen| (seen.place, trace))).collect();
    // An exception that led to the next begins in the function that caught it, which the next passes through.
    let is_chained = |trace: &Trace, seen: &Sighting| {
        let next = raised.get(&Place { line: seen.last_line + CHAIN, ..seen.place }).filter(|_| trace.raised);
        next.zip(trace.frames.first()).is_some_and(|(next, catcher)| {
            next.frames.first() != Some(catcher)
                && next
                    .frames
                    .iter()
                    .any(|frame| (&frame.function, &frame.file) == (&catcher.function, &catcher.file))
        })
    };
    let mut best = HashMap::new();
    for (at, (trace, own)) in log.traces.iter().zip(&owns).enumerate() {
        // A launcher in Python adds a traceback of its own.
        if trace.raised && own.is_none() && owns.iter().any(Option::is_some) {
            continue;
        }
        for sighting in trace.sightings.iter().filter(|sighting| !is_chained(trace, sighting)) {
            let mut speaker = sighting.speaker.clone();
            lent.get(&sighting.place).into_iter().for_each(|lender| speaker.learn(lender));
            let process = match rank_of(&speaker, sighting.place) {
                Some(rank) => Process::Ranked(rank),
                None if speaker.pid.is_some() || speaker.pe.is_some() => Process::Known(speaker),
                None => {
                    members[at].unranked += 1;
                    continue;
                }
            };
            let worth = (own.map(|own| trace.frames[own].line.is_some()), Reverse(sighting.place), at);
            best.entry(process).and_modify(|best| *best = worth.max(*best)).or_insert(worth);
        }
    }
    for (process, (.., at)) in best {
        match process {
            Process::Ranked(rank) => members[at].ranks.push(rank),
            Process::Known(_) => members[at].unranked += 1,
        }
    }
    members
}

/// From `main` to the program's own frame and what it called. A recursion is shown once.
fn shown(trace: &Trace, detail: Detail) -> Vec<Frame> {
    let mut frames = trace.frames.clone();
    let mut callee = None;
    if detail == Detail::Folded {
        let (range, own) = (faulting(&frames), own_frame(trace));
        let is_entry = |frame: &Frame| frame.mpi_call().is_some();
        let entry = frames[own.map_or(0, |own| own + 1)..].iter().find(|frame| is_entry(frame));
        let next =
            own.and_then(|own| frames.get(own + 1)).filter(|next| next.function.is_some() && !next.signal);
        // What follows a faulting frame is its handler, and no call of its.
        let next = next.filter(|_| own.is_some_and(|own| own + 1 < range.end));
        callee = entry.or(next).map(|callee| callee.mpi_call().unwrap_or_else(|| callee.name()));
        let end = own.map(|own| own + 1).or(frames.iter().position(is_entry)).unwrap_or(range.end);
        frames.truncate(end);
        frames.drain(..range.start.min(end));
        if own.is_some() {
            frames.retain(|frame| layer(frame) != Layer::Support && !is_bare(frame));
        }
        // Of nothing but addresses, those that are low enough to be the program's.
        let is_programs = |frame: &Frame| frame.address >> 44 != 7;
        if frames.iter().all(is_bare) && frames.iter().any(is_programs) {
            frames.retain(is_programs);
        }
        let is_main =
            |frame: &Frame| matches!(frame.function.as_deref(), Some("main" | "MAIN__")) && !frame.python;
        let start = frames.iter().position(is_main);
        let start = start.or_else(|| frames.iter().position(|frame| !layer(frame).is_beneath_notice()));
        frames.drain(..start.unwrap_or(0));
    }
    // All that is left of it is machinery.
    if frames.is_empty() && callee.is_none() {
        frames.clone_from(&trace.frames);
    }
    for frame in &mut frames {
        if is_bare(frame) && frame.address != 0 {
            frame.function = Some(format!("{:#x}", frame.address));
        }
        // A frame without a module is drawn as a callee.
        if frame.module.is_empty() {
            frame.module = frame.file.clone().unwrap_or_else(|| "?".to_owned());
        }
    }
    frames.dedup();
    frames.extend(callee.map(|name| Frame { function: Some(name), ..Frame::default() }));
    frames
}

/// A report with only `groups` and `paths`. `note` words what the processes on a trace suffered.
pub fn draw(log: &Log, rank_of: RankOf, note: &dyn Fn(&Trace) -> String, detail: Detail) -> Report {
    type Merged = BTreeMap<(Vec<(String, Option<u32>)>, String), (Vec<Frame>, Members)>;
    let (mut groups, mut paths) = (Merged::new(), Merged::new());
    for (trace, members) in log.traces.iter().zip(members(log, rank_of)) {
        if members.ranks.is_empty() && members.unranked == 0 {
            continue;
        }
        for (merged, detail, note) in
            [(&mut groups, Detail::Folded, String::new()), (&mut paths, detail, note(trace))]
        {
            let frames = shown(trace, detail);
            let key = Vec::from_iter(frames.iter().map(|frame| (frame.name(), frame.line)));
            let all = &mut merged.entry((key, note)).or_insert((frames, Members::default())).1;
            all.ranks.extend(&members.ranks);
            all.unranked += members.unranked;
        }
    }
    let group = |(frames, Members { ranks, unranked })| Group {
        ranks: ranks.into_iter().collect(),
        unranked,
        frames,
    };
    let mut groups = Vec::from_iter(groups.into_values().map(group));
    groups.sort_by_key(|group| (Reverse(group.ranks.len() + group.unranked), group.ranks.first()));
    let path = |((_, note), merged)| {
        let Group { ranks, unranked, frames } = group(merged);
        Path { ranks, unranked, frames, note }
    };
    Report { groups, paths: paths.into_iter().map(path).collect(), ..Report::default() }
}
