//! Merges the threads of all ranks into groups, and into the branches of one tree.

pub mod positions;

use crate::Detail;
use crate::graph::{Graph, Need};
use crate::job::{Job, RankView, Status, Worker};
use crate::layers::{Layer, is_poll, layer};
use crate::matching::Match;
use crate::thread::{Doing, ThreadView};
use rankle_model::{Frame, Group, Op, Path, Report};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// What makes two stacks the same: each frame's name and line.
type Key = Vec<(String, Option<u32>)>;

/// The frames to show of a thread, and their key.
fn shown(thread: &ThreadView, detail: Detail) -> (Key, Vec<Frame>) {
    let stack = &thread.stack;
    let mut frames: Vec<Frame> = stack.iter().map(|&frame| frame.clone()).collect();
    let callee = thread.entry.or(thread.within().map(|call| call.at));
    if detail == Detail::Folded
        && thread.own.is_none()
        && let Some(call) = thread.within()
    {
        // A runtime's threads have a role, and no place in the program.
        let function = Some(format!("({} thread)", thread.runtime().unwrap_or(call.layer)));
        frames = vec![Frame { function, ..Frame::default() }];
    } else if detail == Detail::Folded {
        // Below this, spinning ranks would scatter into many groups.
        let end = match (callee, thread.own) {
            (Some(entry), _) => entry + 1,
            (None, Some(own)) if thread.doing == Doing::Running => own + 1,
            (None, Some(own)) => (own + 2).min(stack.len()),
            (None, None) => stack.len(),
        };
        frames.truncate(end);
        if let Some(callee) = frames.get_mut(callee.or(thread.own.map(|own| own + 1)).unwrap_or(usize::MAX)) {
            // An extension module seldom names its own functions.
            let has_name =
                |frame: &Frame| frame.function.as_ref().is_some_and(|name| !name.starts_with("??"));
            let unnamed = !has_name(callee) && layer(callee) == Layer::Support;
            let named = || stack.iter().copied().rfind(|frame| unnamed && has_name(frame));
            let name = thread.call().or_else(named).unwrap_or(callee).name();
            *callee = Frame { function: callee.mpi_call().or(Some(name)), ..Frame::default() };
        }
        if let (Some(call), Some(own)) = (thread.within(), thread.own) {
            frames.drain(own + 1..call.at);
        }
        if thread.own.is_some() {
            frames.retain(|frame| layer(frame) != Layer::Support);
        }
        let start = frames.iter().position(|frame| frame.function.as_deref() == Some("main"));
        let start = start.or_else(|| frames.iter().position(|frame| layer(frame) == Layer::Program));
        let start = start.filter(|&start| thread.own.is_some_and(|own| start <= own));
        let start = start.or_else(|| frames.iter().position(|frame| !layer(frame).is_beneath_notice()));
        frames.drain(..start.unwrap_or(0));
    }
    let mut key: Key = frames.iter().map(|frame| (frame.name(), frame.line)).collect();
    if let (Doing::Running, Some(last)) = (&thread.doing, key.last_mut()) {
        last.1 = None;
    }
    (key, frames)
}

/// A key's number, and the frames to show.
type Shape = (usize, Rc<[Frame]>);

/// What [`shown`] gives for each kind of thread.
#[derive(Default)]
struct Shapes {
    numbers: BTreeMap<Key, usize>,
    /// Threads that are alike share their stack.
    known: FxHashMap<(*const (), Option<usize>, [bool; 3]), Shape>,
}

impl Shapes {
    fn number(&mut self, key: Key) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(key).or_insert(next)
    }

    fn of(&mut self, thread: &ThreadView, detail: Detail) -> Shape {
        let flags = [thread.within().is_some(), thread.doing == Doing::Running, detail == Detail::Full];
        let kind = (thread.stack.as_ptr().cast(), thread.own, flags);
        if let Some(shape) = self.known.get(&kind) {
            return shape.clone();
        }
        let (key, frames) = shown(thread, detail);
        let shape = (self.number(key), Rc::from(frames));
        self.known.insert(kind, shape.clone());
        shape
    }

    /// For each number, the place of its key in their order.
    fn order(&self) -> Vec<usize> {
        let mut order = vec![0; self.numbers.len()];
        self.numbers.values().enumerate().for_each(|(place, &number)| order[number] = place);
        order
    }
}

/// A child process's frames, below the program's frames of its rank's main thread.
fn shown_under(rank: &ThreadView, worker: &Worker, detail: Detail) -> (Key, Vec<Frame>) {
    let (mut key, mut frames) = shown(rank, detail);
    let callers = frames
        .iter()
        .rposition(|frame| !frame.module.is_empty() || frame.file.is_some())
        .map_or(0, |last| last + 1);
    frames.truncate(callers);
    frames.push(Frame { function: Some("(child process)".to_owned()), ..Frame::default() });
    let Worker { main, begin, .. } = worker;
    let own = main.stack[*begin..main.own.map_or(*begin, |own| own + 1)].iter();
    frames.extend(match detail {
        Detail::Full => Vec::from_iter(main.stack[*begin..].iter().map(|&frame| frame.clone())),
        Detail::Folded | Detail::Findings => {
            own.filter(|f| layer(f) == Layer::Program && f.line.is_some()).map(|&f| f.clone()).collect()
        }
    });
    key.clear();
    key.extend(frames.iter().map(|frame| (frame.name(), frame.line)));
    (key, frames)
}

/// What the threads on one branch do. Whom they wait for is added up over all of them.
#[derive(Default)]
struct Branch {
    frames: Rc<[Frame]>,
    /// One for each thread.
    ranks: Vec<usize>,
    /// They are child processes.
    processes: bool,
    /// Nodes of the graph.
    awaited: BTreeSet<usize>,
    tags: BTreeSet<Option<i32>>,
    share: String,
}

fn activity(view: &RankView, thread: &ThreadView, needs: &[&Need]) -> String {
    let wait = view.waits.iter().find(|wait| wait.0 == thread.thread.tid);
    let waits = wait.is_some();
    let wildcard = |op: &Op| matches!(op, Op::Receive(envelope) if envelope.peer.is_none());
    let verb = if wait.is_some_and(|wait| is_poll(&wait.1.name)) { "polls" } else { "waits" };
    match &thread.doing {
        _ if waits && needs.iter().all(|need| need.state == Match::Matched) => {
            let collective = needs.iter().any(|need| matches!(need.op, Op::Collective { .. }));
            format!(
                "{verb}, though {}",
                if collective { "all have arrived" } else { "its messages are matched" }
            )
        }
        _ if waits && needs.iter().all(|need| wildcard(need.op)) => format!("{verb} for any rank"),
        _ if waits && needs.iter().all(|need| *need.op == Op::Opaque && need.deed.is_none()) => {
            verb.to_owned()
        }
        _ if waits => format!("{verb} for"),
        _ if thread.thread.awaits_gil.is_some() => "waits for the GIL".to_owned(),
        Doing::Mpi(_) if view.status == Status::Communicating => "communicating".to_owned(),
        Doing::Mpi(_) => String::new(),
        Doing::Within(_) => thread.predicate(false).unwrap_or_default(),
        Doing::Running if thread.intermittent => "working and waiting by turns".to_owned(),
        // A dump of Python frames alone does not show whether the line waits in a call.
        Doing::Running
            if thread.stack.last().is_some_and(|frame| frame.python && frame.module.is_empty()) =>
        {
            String::new()
        }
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
    let mut groups: BTreeMap<usize, (Rc<[Frame]>, Vec<usize>)> = BTreeMap::new();
    let mut shapes = Shapes::default();
    let blank = shapes.number(Key::new());
    // Main threads come first. The number keeps apart a rank's threads that wait for different things.
    let mut branches: BTreeMap<(bool, usize, String, usize), Branch> = BTreeMap::new();
    for (at, view) in job.ranks.iter().enumerate() {
        if view.threads.is_empty() {
            let note = if view.status == Status::Exited { "exited" } else { "" };
            branches.entry((false, blank, note.to_owned(), 0)).or_default().ranks.push(at);
            groups.entry(blank).or_default().1.push(at);
        }
        let mut partners: BTreeMap<usize, Vec<Vec<&Op>>> = BTreeMap::new();
        for (index, thread) in view.threads.iter().enumerate() {
            if index == 0 {
                let (key, frames) = shapes.of(thread, Detail::Folded);
                groups.entry(key).or_insert((frames, Vec::new())).1.push(at);
            } else if detail == Detail::Folded && thread.is_helper() {
                report.folded_threads += 1;
                continue;
            }
            let (key, frames) = shapes.of(thread, detail);
            let needs = Vec::from_iter(graph.needs[at].iter().filter(|need| need.tid == thread.thread.tid));
            let mut activity = activity(view, thread, &needs);
            if view.threads.iter().any(|other| other.thread.awaits_gil == Some(thread.thread.tid)) {
                activity = format!("holds the GIL, {activity}");
            }
            let (alike, ops) =
                (partners.entry(key).or_default(), Vec::from_iter(needs.iter().map(|need| need.op)));
            let number = alike.iter().position(|other| *other == ops).unwrap_or_else(|| {
                alike.push(ops);
                alike.len() - 1
            });
            let names_ranks = activity.ends_with(" for");
            let branch = branches
                .entry((index > 0, key, activity, number))
                .or_insert_with(|| Branch { frames, ..Branch::default() });
            branch.ranks.push(at);
            if thread.doing == Doing::Running && thread.thread.samples.len() > 1 {
                branch.share = format!(", {}", thread.share());
            }
            for need in needs.iter().filter(|_| names_ranks) {
                branch.awaited.insert(need.on);
                if let Op::Send(envelope) | Op::Receive(envelope) = need.op {
                    branch.tags.insert(envelope.tag);
                }
            }
        }
        for (rank, worker) in
            view.threads.first().into_iter().flat_map(|main| view.workers.iter().map(move |w| (main, w)))
        {
            let idle = worker.main.own.is_none() && matches!(worker.main.doing, Doing::Blocked(_));
            let note = match (worker.main.is_python(), idle) {
                _ if worker.main.doing == Doing::Exited => continue,
                (true, true) => "idle".to_owned(),
                (true, false) => activity(view, &worker.main, &[]),
                (false, _) => format!("{}: {}", worker.main.thread.name, activity(view, &worker.main, &[])),
            };
            let (key, frames) = shown_under(rank, worker, detail);
            let (key, frames) = (shapes.number(key), frames.into());
            let branch = Branch { frames, processes: true, ..Branch::default() };
            branches.entry((true, key, note, 0)).or_insert(branch).ranks.push(at);
        }
    }

    report.groups = groups
        .into_values()
        .map(|(frames, ranks)| Group { ranks: job.set(ranks), unranked: 0, frames: frames.to_vec() })
        .collect();
    report.groups.sort_by_key(|group| (std::cmp::Reverse(group.ranks.len()), group.ranks.first()));
    let (order, mut branches) = (shapes.order(), Vec::from_iter(branches));
    branches.sort_by_key(|&((side, key, ..), _)| (side, order[key]));
    let paths = branches.into_iter().map(|((_, _, mut note, _), branch)| {
        let threads = branch.ranks.len();
        let ranks = job.set(branch.ranks);
        if !branch.awaited.is_empty() {
            let awaited = job.set(branch.awaited.iter().flat_map(|&node| graph.ranks_behind(node)));
            note +=
                &format!(" {}", if awaited.is_empty() { "unseen ranks".to_owned() } else { awaited.brief() });
        }
        match Vec::from_iter(branch.tags)[..] {
            [Some(tag)] => note += &format!(" (tag {tag})"),
            _ if threads == 1 && !note.is_empty() => note += &branch.share,
            _ => {}
        }
        if threads > ranks.len() {
            let noun = if branch.processes { "processes" } else { "threads" };
            note += &format!("{}{threads} {noun}", if note.is_empty() { "" } else { ", " });
        }
        Path { ranks, unranked: 0, frames: branch.frames.to_vec(), note }
    });
    report.paths = paths.collect();
    let silent =
        job.case.silent.iter().flat_map(|(host, ranks)| ranks.iter().map(|rank| (host.as_str(), rank)));
    report.hosts =
        crate::overview::hosts(job.ranks.iter().map(|view| (view.host, view.rank())).chain(silent));
    report
}
