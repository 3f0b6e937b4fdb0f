//! What one thread was doing, judged from all its samples.

mod classify;
mod looks;
mod trail;
mod views;
mod within;
mod words;

pub use views::Views;
pub use within::Within;

use crate::frames::Meaning;
use crate::layers::{Layer, is_poll, layer};
use classify::{classify, innermost_own};
use looks::{Look, settle};
use rankle_model::{Frame, StackTable, State, Syscall, Target, Thread};
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::rc::Rc;
use trail::{Trail, Trails};

#[derive(Clone, Debug, PartialEq)]
pub enum Doing<'a> {
    /// In this MPI routine.
    Mpi(Rc<str>),
    /// In a known call of another runtime or library. With [`Meaning::Runtime`], it runs in a
    /// runtime's code that no row explains.
    Within(Within),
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

#[derive(Clone)]
pub struct ThreadView<'a> {
    pub thread: &'a Thread,
    pub doing: Doing<'a>,
    /// Its most typical stack, outermost first.
    pub stack: Rc<Trail<'a>>,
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
    pub stacks: Rc<[Rc<Trail<'a>>]>,
    /// It was seen both to wait for other ranks and to work, so messages reach it.
    pub intermittent: bool,
}

/// The first of the commonest.
pub fn commonest<T, K: Hash + Eq>(items: &[T], key: impl Fn(&T) -> K) -> Option<&T> {
    let first = key(items.first()?);
    if items.iter().all(|item| key(item) == first) {
        return items.first();
    }
    let mut counts: FxHashMap<K, usize> = FxHashMap::default();
    items.iter().for_each(|item| *counts.entry(key(item)).or_default() += 1);
    items.iter().rev().max_by_key(|item| counts[&key(item)])
}

impl<'a> ThreadView<'a> {
    fn new(
        thread: &'a Thread,
        table: &'a StackTable,
        main: bool,
        working: bool,
        trails: &mut Trails<'a>,
    ) -> ThreadView<'a> {
        let mut looks: Vec<Look> = (thread.samples.iter())
            .map(|sample| {
                let stack = trails.of(table, sample.stack);
                let syscall = sample.syscall.as_deref();
                Look {
                    doing: classify(&stack, sample.state, syscall, main),
                    stack,
                    state: sample.state,
                    syscall,
                }
            })
            .collect();
        // A thread that waits for the GIL wakes now and then to ask for it, whatever call it is in.
        let may_run = |look: &&mut Look| matches!(look.state, State::Running | State::Sleeping);
        for look in looks.iter_mut().filter(may_run).filter(|_| thread.awaits_gil.is_some()) {
            look.doing = Doing::Blocked(look.syscall);
        }
        for look in looks.iter_mut().filter(|look| working && matches!(look.doing, Doing::Mpi(_))) {
            look.stack = trails.of_frames(&look.stack[..look.stack.entry.unwrap_or(0)]);
            look.doing = Doing::Running;
        }
        // A missed stack says nothing about where a running thread was.
        if looks.iter().any(|look| !look.stack.is_empty()) {
            looks.retain(|look| !look.stack.is_empty() || look.state != State::Running);
        }
        let intermittent = settle(&mut looks, thread.active_frame, trails);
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
            stack: looks.first().map_or_else(|| trails.of_frames(&[]), |look| look.stack.clone()),
            stacks: looks.into_iter().map(|look| look.stack).collect(),
            doing,
            own: None,
            entry: None,
            intermittent,
        };
        let holder = (view.doing == Doing::Running).then(|| view.loop_holder()).flatten();
        let place = |stack: &Rc<Trail>| holder.or(stack.own).map(|at| (at, stack[at].start, stack[at].line));
        view.stack = commonest(&view.stacks, place).unwrap_or(&view.stack).clone();
        (view.own, view.entry) = (holder.or(view.stack.own), view.stack.entry);
        if let (Doing::Within(_), Some(call)) = (&view.doing, view.stack.call) {
            (view.doing, view.own, view.entry) = (Doing::Within(call), view.stack.own_of_call, None);
        }
        if let (Doing::Mpi(name), Some(routine)) = (&mut view.doing, &view.stack.routine) {
            *name = routine.clone();
        }
        view
    }

    /// The frame that holds a running thread's loop: the innermost that is in every sample,
    /// unless one further out was seen to execute.
    fn loop_holder(&self) -> Option<usize> {
        let (first, others) = self.stacks.split_first()?;
        let same = |a: &Frame, b: &Frame| {
            std::ptr::eq(a, b)
                || (a.start, &a.function, &a.module) == (b.start, &b.function, &b.module)
                    && (!a.python || a.file == b.file)
        };
        let shared =
            |other: &Rc<Trail>| first.iter().zip(other.iter()).take_while(|(a, b)| same(a, b)).count();
        let mut depth = others.iter().map(shared).min().unwrap_or(first.len());
        if let Some(active) = self.thread.active_frame.map(|at| at as usize).filter(|&at| at < depth) {
            let inlined = first[active + 1..depth].iter().take_while(|frame| frame.inlined).count();
            depth = active + 1 + inlined;
        }
        innermost_own(&first[..depth])
    }

    /// Whether it is idle, or has nothing of the program's on its stack.
    pub fn is_helper(&self) -> bool {
        match self.doing {
            Doing::Idle | Doing::Exited => true,
            Doing::Within(_) => false,
            _ => self.stack.is_librarys || self.own.is_none() && self.doing != Doing::Running,
        }
    }

    pub fn is_python(&self) -> bool {
        self.stack.iter().any(|frame| frame.python)
    }

    /// The frame that names the known call that it is in: `all_reduce`, if Python code made it.
    pub fn call(&self) -> Option<&'a Frame> {
        let at = self.within()?.at;
        if self.stack.get(at)?.python && self.stack[at].module.is_empty() {
            return Some(self.stack[at]);
        }
        let between = self.stack.get(self.own.map_or(at, |own| own + 1)..at).unwrap_or_default();
        between.iter().rfind(|frame| frame.python).or(self.stack.get(at)).copied()
    }

    pub fn within(&self) -> Option<Within> {
        if let Doing::Within(within) = self.doing { Some(within) } else { None }
    }

    /// Whether it is in a known call with this meaning.
    pub fn is(&self, meaning: Meaning) -> bool {
        self.within().is_some_and(|within| within.meaning == meaning)
    }

    /// The runtime whose thread it is, or whose scheduler it runs.
    pub fn runtime(&self) -> Option<&'static str> {
        self.stack.runtime.map(|within| within.layer)
    }

    /// The innermost library with a name on its stack.
    pub fn network(&self) -> Option<&'static str> {
        self.stack.iter().rev().find_map(|frame| match layer(frame) {
            Layer::Communication(name) => Some(name),
            _ => None,
        })
    }

    /// Whether it is a library's thread that may yet run the program's code, as for a device's event.
    pub fn may_call_back(&self) -> bool {
        self.own.is_some() && self.running > 0 || self.stack.awaits_device
    }

    /// Whether a library on its stack waits for peers on the device.
    pub fn offloads(&self) -> bool {
        self.stack.offloads
    }

    /// Whether it runs only to give its core away.
    pub fn yields(&self) -> bool {
        let yields =
            |stack: &&Rc<Trail>| stack.last().is_some_and(|frame| frame.name().ends_with("sched_yield"));
        2 * self.stacks.iter().filter(yields).count() > self.stacks.len()
    }

    pub fn own_frame(&self) -> Option<&'a Frame> {
        self.own.map(|at| self.stack[at])
    }

    /// Whether a thread pool or a runtime has called the program on it.
    pub fn is_worker(&self) -> bool {
        let outside = &self.stack[..self.own.unwrap_or(0)];
        outside.iter().any(|frame| layer(frame) == Layer::Pool) || within::runtime(outside).is_some()
    }

    /// The thread that holds the mutex which this one waits for.
    pub fn mutex_owner(&self) -> Option<u32> {
        match self.syscall?.target {
            Some(Target::Lock { owner, .. }) => owner,
            _ => None,
        }
    }

    /// The variable that it waits on. A team's barriers are on the heap, and so have none.
    pub fn lock_name(&self) -> Option<&'a str> {
        match &self.syscall?.target {
            Some(Target::Lock { name, .. }) => name.as_deref(),
            _ => None,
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
