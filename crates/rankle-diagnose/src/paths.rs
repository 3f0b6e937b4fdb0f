//! Merges the threads of all ranks into groups, and into the branches of one tree.

use crate::Detail;
use crate::graph::Graph;
use crate::job::{Job, RankView, Status};
use crate::layers::{Layer, layer};
use crate::matching::Match;
use crate::thread::{Doing, ThreadView};
use rankle_model::{Frame, Group, Op, Path, Report};
use std::collections::{BTreeMap, BTreeSet};

/// What makes two stacks the same: each frame's name and line.
type Key = Vec<(String, Option<u32>)>;

/// The frames to show of a thread, and their key.
fn shown(thread: &ThreadView, detail: Detail) -> (Key, Vec<Frame>) {
    let stack = &thread.stack;
    let mut frames: Vec<Frame> = stack.iter().map(|&frame| frame.clone()).collect();
    if detail == Detail::Folded {
        // Below this, spinning ranks would scatter into many groups.
        let end = match (thread.entry, thread.own) {
            (Some(entry), _) => entry + 1,
            (None, Some(own)) if thread.doing == Doing::Running => own + 1,
            (None, Some(own)) => (own + 2).min(stack.len()),
            (None, None) => stack.len(),
        };
        frames.truncate(end);
        if let Some(callee) =
            frames.get_mut(thread.entry.or(thread.own.map(|own| own + 1)).unwrap_or(usize::MAX))
        {
            *callee = Frame { function: callee.mpi_call().or(Some(callee.name())), ..Frame::default() };
        }
        let start = frames.iter().position(|frame| frame.function.as_deref() == Some("main"));
        let start = start.or_else(|| frames.iter().position(|frame| layer(frame) != Layer::System));
        frames.drain(..start.unwrap_or(0));
    }
    let mut key: Key = frames.iter().map(|frame| (frame.name(), frame.line)).collect();
    if let (Doing::Running, Some(last)) = (&thread.doing, key.last_mut()) {
        last.1 = None;
    }
    (key, frames)
}

/// What the threads on one branch do. Whom they wait for is added up over all of them.
#[derive(Default)]
struct Branch {
    frames: Vec<Frame>,
    ranks: Vec<usize>,
    /// Nodes of the graph.
    awaited: BTreeSet<usize>,
    tags: BTreeSet<Option<i32>>,
    share: String,
}

fn activity(view: &RankView, thread: &ThreadView, graph: &Graph, at: usize) -> String {
    let waits = view.waits.iter().any(|wait| wait.0 == thread.thread.tid);
    let wildcard = |op: &Op| matches!(op, Op::Receive(envelope) if envelope.peer.is_none());
    let verb = if view.polls() { "polls" } else { "waits" };
    match &thread.doing {
        _ if waits && graph.needs[at].iter().all(|need| need.state == Match::Matched) => {
            let collective = graph.needs[at].iter().any(|need| matches!(need.op, Op::Collective { .. }));
            format!(
                "{verb}, though {}",
                if collective { "all have arrived" } else { "its messages are matched" }
            )
        }
        _ if waits && graph.needs[at].iter().all(|need| wildcard(need.op)) => format!("{verb} for any rank"),
        _ if waits && graph.needs[at].iter().all(|need| *need.op == Op::Opaque) => verb.to_owned(),
        _ if waits => format!("{verb} for"),
        Doing::Mpi(_) if view.status == Status::Communicating => "communicating".to_owned(),
        Doing::Mpi(_) => String::new(),
        Doing::Running => "running".to_owned(),
        Doing::Sleeping => "sleeping".to_owned(),
        Doing::Blocked(_) => format!("blocked {}", thread.obstacle()),
        Doing::Uninterruptible(_) => format!("in state D, {}", thread.obstacle()),
        Doing::Stopped => "stopped".to_owned(),
        Doing::Traced => "held by a debugger".to_owned(),
        Doing::Exited => "exited".to_owned(),
        Doing::Idle => "idle".to_owned(),
    }
}

pub fn merge(job: &Job, graph: &Graph, detail: Detail) -> Report {
    let mut report = Report::default();
    let mut groups: BTreeMap<Key, (Vec<Frame>, Vec<usize>)> = BTreeMap::new();
    // Main threads come first.
    let mut branches: BTreeMap<(bool, Key, String), Branch> = BTreeMap::new();
    for (at, view) in job.ranks.iter().enumerate() {
        if view.threads.is_empty() {
            let note = if view.status == Status::Exited { "exited" } else { "" };
            branches.entry((false, Key::new(), note.to_owned())).or_default().ranks.push(at);
            groups.entry(Key::new()).or_default().1.push(at);
        }
        for (index, thread) in view.threads.iter().enumerate() {
            if index == 0 {
                let (key, frames) = shown(thread, Detail::Folded);
                groups.entry(key).or_insert((frames, Vec::new())).1.push(at);
            } else if detail == Detail::Folded && thread.is_helper() {
                report.folded_threads += 1;
                continue;
            }
            let (key, frames) = shown(thread, detail);
            let activity = activity(view, thread, graph, at);
            let names_ranks = activity.ends_with(" for");
            let branch = branches
                .entry((index > 0, key, activity))
                .or_insert_with(|| Branch { frames, ..Branch::default() });
            branch.ranks.push(at);
            if thread.doing == Doing::Running && thread.thread.samples.len() > 1 {
                branch.share = format!(", {}", thread.share());
            }
            for need in graph.needs[at].iter().filter(|_| names_ranks) {
                branch.awaited.insert(need.on);
                if let Op::Send(envelope) | Op::Receive(envelope) = need.op {
                    branch.tags.insert(envelope.tag);
                }
            }
        }
    }

    report.groups =
        groups.into_values().map(|(frames, ranks)| Group { ranks: job.set(ranks), frames }).collect();
    report.groups.sort_by_key(|group| (std::cmp::Reverse(group.ranks.len()), group.ranks.first()));
    let paths = branches.into_iter().map(|((_, _, mut note), branch)| {
        let ranks = job.set(branch.ranks);
        if !branch.awaited.is_empty() {
            let awaited = job.set(branch.awaited.iter().flat_map(|&node| graph.ranks_behind(node)));
            note +=
                &format!(" {}", if awaited.is_empty() { "unseen ranks".to_owned() } else { awaited.brief() });
        }
        match Vec::from_iter(branch.tags)[..] {
            [Some(tag)] => note += &format!(" (tag {tag})"),
            _ if ranks.len() == 1 => note += &branch.share,
            _ => {}
        }
        Path { ranks, frames: branch.frames, note }
    });
    report.paths = paths.collect();
    report
}
