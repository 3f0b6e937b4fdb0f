//! What one thread was doing, judged from all its samples.

use crate::layers::{Layer, is_local, is_poll, layer};
use rankle_model::{Frame, StackTable, State, Syscall, Target, Thread};
use std::collections::HashMap;
use std::hash::Hash;

#[derive(Clone, Debug, PartialEq)]
pub enum Doing<'a> {
    /// In this MPI routine.
    Mpi(String),
    Running,
    /// In a sleep that has an end.
    Sleeping,
    Blocked(Option<&'a Syscall>),
    /// In state D.
    Uninterruptible(Option<&'a Syscall>),
    Stopped,
    Traced,
    Exited,
    /// A library's own thread, or one that waits in a thread pool.
    Idle,
}

pub struct ThreadView<'a> {
    pub thread: &'a Thread,
    pub doing: Doing<'a>,
    /// Its most typical stack, outermost first.
    pub stack: Vec<&'a Frame>,
    /// Where in `stack` the frame to show the user is: the program's innermost, or the one that
    /// holds its loop.
    pub own: Option<usize>,
    /// Where in `stack` it entered MPI.
    pub entry: Option<usize>,
    /// In how many samples it was as `doing` says.
    pub seen: usize,
    /// In how many of those it was on a CPU or waiting for one.
    pub running: usize,
    pub syscall: Option<&'a Syscall>,
    /// Its stack in each of those.
    pub stacks: Vec<Vec<&'a Frame>>,
}

/// Where a stack enters MPI, unless a signal handler or a callback has since left it again.
fn mpi_entry(stack: &[&Frame]) -> Option<usize> {
    let handler = stack.iter().rposition(|frame| frame.signal).map_or(0, |at| at + 1);
    let entry = handler + stack[handler..].iter().position(|frame| frame.mpi_call().is_some())?;
    if stack[entry].mpi_call().is_some_and(|routine| is_local(&routine)) {
        return None;
    }
    let caller =
        entry.checked_sub(1).map(|at| &stack[at].module).filter(|&module| *module != stack[entry].module);
    let called_back = stack[entry..].iter().rposition(|frame| {
        Some(&frame.module) == caller && frame.function.is_some() && layer(frame) == Layer::Program
    });
    match called_back {
        // A tool that is linked into the program sits between MPI_X and PMPI_X.
        Some(at) if !stack[entry + at..].iter().any(|frame| frame.mpi_call().is_some()) => None,
        _ => Some(entry),
    }
}

fn is_timed_sleep(syscall: &Syscall) -> bool {
    syscall.name.ends_with("nanosleep")
}

/// The first of the commonest.
pub fn commonest<T, K: Hash + Eq>(items: &[T], key: impl Fn(&T) -> K) -> Option<&T> {
    let mut counts: HashMap<K, usize> = HashMap::new();
    items.iter().for_each(|item| *counts.entry(key(item)).or_default() += 1);
    items.iter().rev().max_by_key(|item| counts[&key(item)])
}

struct Look<'a> {
    doing: Doing<'a>,
    stack: Vec<&'a Frame>,
    state: State,
    syscall: Option<&'a Syscall>,
}

impl<'a> ThreadView<'a> {
    /// With `working`, the thread is known to compute between its polls.
    pub fn new(thread: &'a Thread, table: &'a StackTable, main: bool, working: bool) -> ThreadView<'a> {
        let mut looks: Vec<Look> = (thread.samples.iter())
            .map(|sample| {
                let stack = sample.stack.map(|stack| table.frames_of(stack)).unwrap_or_default();
                let syscall = sample.syscall.as_ref();
                Look {
                    doing: classify(&stack, sample.state, syscall, main),
                    stack,
                    state: sample.state,
                    syscall,
                }
            })
            .collect();
        for look in looks.iter_mut().filter(|look| working && matches!(look.doing, Doing::Mpi(_))) {
            look.stack.truncate(mpi_entry(&look.stack).unwrap_or(0));
            look.doing = Doing::Running;
        }
        // A missed stack says nothing about where a running thread was.
        if looks.iter().any(|look| !look.stack.is_empty()) {
            looks.retain(|look| !look.stack.is_empty() || look.state != State::Running);
        }
        let kind = |look: &Look<'a>| std::mem::discriminant(&look.doing);
        // A polling loop also reads the clock and checks its flags, and a sample may land there.
        let polls: Vec<&Look> = looks
            .iter()
            .filter(|look| matches!(&look.doing, Doing::Mpi(routine) if is_poll(routine)))
            .collect();
        let doing = match looks.last() {
            None => Doing::Exited,
            Some(last) if matches!(last.doing, Doing::Exited | Doing::Stopped | Doing::Traced) => {
                last.doing.clone()
            }
            Some(_) if 3 * polls.len() >= looks.len() => polls[0].doing.clone(),
            Some(last) => commonest(&looks, kind).unwrap_or(last).doing.clone(),
        };
        looks.retain(|look| kind(look) == std::mem::discriminant(&doing));

        let mut view = ThreadView {
            thread,
            seen: looks.len(),
            running: looks.iter().filter(|look| look.state == State::Running).count(),
            syscall: looks.iter().rev().find_map(|look| look.syscall),
            stacks: looks.into_iter().map(|look| look.stack).collect(),
            doing,
            stack: Vec::new(),
            own: None,
            entry: None,
        };
        let own_of = |stack: &[&Frame]| {
            stack[..mpi_entry(stack).unwrap_or(stack.len())]
                .iter()
                .rposition(|frame| layer(frame) == Layer::Program)
        };
        let holder = (view.doing == Doing::Running).then(|| view.loop_holder()).flatten();
        let place = |stack: &Vec<&'a Frame>| {
            holder.or_else(|| own_of(stack)).map(|at| (at, stack[at].start, stack[at].line))
        };
        view.stack = commonest(&view.stacks, place).cloned().unwrap_or_default();
        view.own = holder.or_else(|| own_of(&view.stack));
        view.entry = mpi_entry(&view.stack);
        if let (Doing::Mpi(name), Some(entry)) = (&mut view.doing, view.entry) {
            *name = view.stack[entry].mpi_call().unwrap_or_default();
        }
        view
    }

    /// The frame that holds a running thread's loop: the innermost that is in every sample,
    /// unless one further out was seen to execute.
    fn loop_holder(&self) -> Option<usize> {
        let (first, others) = self.stacks.split_first()?;
        let same =
            |a: &Frame, b: &Frame| (&a.function, a.start, &a.module) == (&b.function, b.start, &b.module);
        let shared = |other: &Vec<&Frame>| first.iter().zip(other).take_while(|(a, b)| same(a, b)).count();
        let mut depth = others.iter().map(shared).min().unwrap_or(first.len());
        if let Some(active) = self.thread.active_frame.map(|at| at as usize).filter(|&at| at < depth) {
            let inlined = first[active + 1..depth].iter().take_while(|frame| frame.inlined).count();
            depth = active + 1 + inlined;
        }
        first[..depth].iter().rposition(|frame| layer(frame) == Layer::Program)
    }

    /// Whether it is idle, or has nothing of the program's on its stack.
    pub fn is_helper(&self) -> bool {
        let of_library = matches!(outermost_layer(&self.stack), Some(Layer::Communication(_)));
        matches!(self.doing, Doing::Idle | Doing::Exited)
            || of_library
            || self.own.is_none() && self.doing != Doing::Running
    }

    /// Whether it runs only to give its core away.
    pub fn yields(&self) -> bool {
        let yields =
            |stack: &&Vec<&Frame>| stack.last().is_some_and(|frame| frame.name().ends_with("sched_yield"));
        2 * self.stacks.iter().filter(yields).count() > self.stacks.len()
    }

    pub fn own_frame(&self) -> Option<&'a Frame> {
        self.own.map(|at| self.stack[at])
    }

    /// ` in limit_slopes`, or nothing.
    pub fn in_function(&self) -> String {
        self.own_frame().map_or(String::new(), |frame| format!(" in {}", frame.name()))
    }

    /// `here in 10 of 10 samples`.
    pub fn share(&self) -> String {
        format!("here in {} of {}", self.seen, rankle_model::counted(self.thread.samples.len(), "sample"))
    }

    /// The thread that holds the mutex which this one waits for.
    pub fn mutex_owner(&self) -> Option<u32> {
        match self.syscall?.target {
            Some(Target::Lock { owner, .. }) => owner,
            _ => None,
        }
    }

    /// What a blocked thread is blocked on: `on mutex table_lock`, `in read on /tmp/pipe`.
    pub fn obstacle(&self) -> String {
        let Some(syscall) = self.syscall else { return "in the kernel".to_owned() };
        let called = |part: &str| {
            let inner = &self.stack[self.own.map_or(0, |own| own + 1)..];
            inner.iter().any(|frame| frame.function.as_ref().is_some_and(|name| name.contains(part)))
        };
        match &syscall.target {
            Some(Target::File { path, .. }) => format!("in {} on {path}", syscall.name),
            Some(Target::Lock { name, owner, .. }) => {
                let kinds = [
                    ("cond", "condition variable"),
                    ("rwlock", "read-write lock"),
                    ("mutex", "mutex"),
                    ("sem_", "semaphore"),
                ];
                let kind = kinds.iter().find(|kind| called(kind.0)).map(|kind| kind.1);
                match (if owner.is_some() { Some("mutex") } else { kind }, name) {
                    (None, _) if called("join") => "until another thread ends".to_owned(),
                    (kind, Some(name)) => format!("on {} {name}", kind.unwrap_or("lock")),
                    (kind, None) => format!("on a {}", kind.unwrap_or("lock")),
                }
            }
            None if syscall.name.starts_with("wait") => "until a child process ends".to_owned(),
            None => format!("in {}", syscall.name),
        }
    }

    /// Whether it waits for an ordinary file to be written or read, which can be slow and healthy.
    pub fn in_file_io(&self) -> bool {
        self.syscall.is_some_and(|syscall| {
            let locking = ["flock", "fcntl"].contains(&syscall.name.as_str());
            syscall.name.contains("sync")
                || !locking && matches!(syscall.target, Some(Target::File { regular: true, .. }))
        })
    }
}

fn outermost_layer(stack: &[&Frame]) -> Option<Layer> {
    stack.iter().map(|frame| layer(frame)).find(|&layer| layer != Layer::System)
}

fn classify<'a>(stack: &[&Frame], state: State, syscall: Option<&'a Syscall>, main: bool) -> Doing<'a> {
    let entry = mpi_entry(stack).and_then(|entry| stack[entry].mpi_call());
    let in_pool = stack.iter().rev().map(|frame| layer(frame)).find(|&layer| layer != Layer::System)
        == Some(Layer::Pool);
    // A library's thread may call code that looks like the program's, but it starts in the library.
    let of_library = !main && matches!(outermost_layer(stack), Some(Layer::Communication(_)));
    match (state, entry) {
        (State::Exited, _) => Doing::Exited,
        (State::Stopped, _) => Doing::Stopped,
        (State::Traced, _) => Doing::Traced,
        (State::Uninterruptible, _) => Doing::Uninterruptible(syscall),
        _ if of_library => Doing::Idle,
        (_, Some(routine)) => Doing::Mpi(routine),
        _ if in_pool => Doing::Idle,
        (State::Running, _) => Doing::Running,
        _ if syscall.is_some_and(is_timed_sleep) => Doing::Sleeping,
        _ => Doing::Blocked(syscall),
    }
}
