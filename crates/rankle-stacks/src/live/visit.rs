//! One sample of one process: decides for each thread whether it may be stopped, and takes its stack.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rankle_model::State;

use super::calls::{self, Call};
use super::memory::{Memory, probe, read_memory};
use super::patience::{Found, Switches, await_block};
use super::procfs::{self, Stat, Task};
use super::space::Space;
use super::stop::{self, Failure};
use super::{lock, refusal};
use crate::arch::Registers;
use crate::elf::Modules;
use crate::python::{self, Interpreter, Remote};
use crate::unwind::{End, Unwinder, Walk};

/// A process, and what is kept about it from one sample to the next.
pub struct Subject {
    pub pid: u32,
    /// There will be several samples to compare.
    pub compare: bool,
    space: Option<Space>,
    /// For each thread, the memory beyond its inner stack that its last walk needed.
    far_blocks: HashMap<u32, Vec<u64>>,
    /// Known once a stack has run through it.
    interpreter: Option<Result<Box<Interpreter>, String>>,
}

impl Subject {
    pub fn new(pid: u32, compare: bool) -> Self {
        Self { pid, compare, space: None, far_blocks: HashMap::new(), interpreter: None }
    }
}

/// One sample of one thread.
pub struct Look {
    pub tid: u32,
    pub name: String,
    pub state: State,
    pub walk: Option<Walk>,
    pub call: Option<Call>,
    pub python: python::Sight,
}

impl Default for Look {
    fn default() -> Self {
        let python = python::Sight::default();
        Self { tid: 0, name: String::new(), state: State::Exited, walk: None, call: None, python }
    }
}

#[derive(Default)]
pub struct Report {
    pub threads: Vec<Look>,
    pub tracer: Option<u32>,
    pub problem: Option<String>,
    pub pause: Option<Duration>,
}

/// A report as it grows, so that a visit which hangs in the kernel still yields what it had.
pub struct Progress {
    pub report: Report,
    /// When the visit last showed a sign of life; `None` while it waits for a worker.
    pub pulse: Option<Instant>,
}

pub struct Visit {
    pub subject: Subject,
    pub progress: Arc<Mutex<Progress>>,
    modules: Arc<Modules>,
    /// Leave the process's memory alone, because an earlier visit still hangs on it.
    states_only: bool,
    /// The threads still to do, last first, each with its place in the report.
    pending: Option<Vec<(usize, Task, Stat)>>,
    /// The memory map was read during this visit.
    fresh_maps: bool,
    /// As counted when the sample began.
    main_switches: Option<Switches>,
    python_threads: Option<python::Threads>,
}

fn remote(task: Task) -> Remote<'static> {
    Remote::new(move |address, length| read_memory(task.tid, address, length))
}

/// The calling thread is still attached to a thread that did not stop, and must end.
pub struct MustEnd;

impl Visit {
    pub fn new(subject: Subject, modules: &Arc<Modules>, states_only: bool) -> Self {
        let status = Task::main(subject.pid).status();
        let main_switches = status.as_ref().and_then(Switches::of);
        let tracer = status.and_then(|status| status.tracer()).filter(|&pid| pid != std::process::id());
        let progress = Progress { report: Report { tracer, ..Report::default() }, pulse: None };
        let (progress, modules) = (Arc::new(Mutex::new(progress)), Arc::clone(modules));
        let (pending, python_threads) = (None, None);
        Self {
            subject,
            progress,
            modules,
            states_only,
            pending,
            fresh_maps: false,
            main_switches,
            python_threads,
        }
    }

    /// After an error, another thread may call this again to do the rest.
    pub fn run(&mut self) -> Result<(), MustEnd> {
        self.beat();
        if self.pending.is_none() {
            self.pending = Some(self.list_threads());
        }
        while let Some((index, task, stat)) = self.pending.as_mut().and_then(Vec::pop) {
            let mut look = Look { tid: task.tid, state: stat.state, ..Look::default() };
            let outcome = self.look(task, &stat, &mut look);
            match &outcome {
                Ok(()) => {}
                Err(Failure::Refused(error)) => match refusal::explain(task, error) {
                    problem if problem == refusal::GONE => look.state = State::Exited,
                    problem if look.walk.is_none() => self.complain(problem),
                    _ => {}
                },
                Err(Failure::StillAttached(state)) => {
                    look.state = *state;
                    if *state == State::Running {
                        self.complain(
                            "a thread did not stop: it is busy in the kernel, or gets no core".into(),
                        );
                    }
                }
            }
            // The report is empty if the visit has been given up.
            match lock(&self.progress).report.threads.get_mut(index) {
                Some(slot) => *slot = Look { name: stat.name, ..look },
                None => self.pending = Some(Vec::new()),
            }
            if let Err(Failure::StillAttached(_)) = outcome {
                return Err(MustEnd);
            }
            self.beat();
        }
        if let Some(space) = &self.subject.space {
            space.maps.close();
        }
        Ok(())
    }

    fn beat(&self) {
        lock(&self.progress).pulse = Some(Instant::now());
    }

    fn complain(&self, problem: String) {
        lock(&self.progress).report.problem.get_or_insert(problem);
    }

    fn list_threads(&self) -> Vec<(usize, Task, Stat)> {
        let pid = self.subject.pid;
        let tasks = procfs::threads(pid).unwrap_or_default().into_iter().map(|tid| Task { pid, tid });
        let found = tasks.filter_map(|task| Some((task, task.stat()?)));
        let mut pending: Vec<_> =
            found.enumerate().map(|(index, (task, stat))| (index, task, stat)).collect();
        let report = &mut lock(&self.progress).report;
        for (_, task, stat) in &pending {
            let name = stat.name.clone();
            report.threads.push(Look { tid: task.tid, name, state: stat.state, ..Look::default() });
        }
        pending.retain(|(_, _, stat)| stat.state != State::Exited && !self.states_only);
        pending.reverse();
        pending
    }

    fn look(&mut self, task: Task, stat: &Stat, look: &mut Look) -> Result<(), Failure> {
        if self.subject.space.as_ref().is_none_or(|space| !self.fresh_maps && probe(space.task).is_err()) {
            self.read_maps(task)?;
        }
        self.take(task, stat, look)?;
        // A library may have been loaded since an earlier sample.
        if !self.fresh_maps && look.walk.as_ref().is_some_and(|walk| walk.end == End::Lost) {
            self.read_maps(task)?;
            self.take(task, stat, look)?;
        }
        if self.subject.interpreter.is_none() {
            let found = look.walk.as_ref().and_then(|walk| Interpreter::on(walk, &mut remote(task)));
            self.subject.interpreter = found.map(|found| found.map(Box::new));
            match &self.subject.interpreter {
                // Python's frames must be from the same moment as the native ones.
                Some(Ok(_)) => self.take(task, stat, look)?,
                Some(Err(problem)) => self.complain(problem.clone()),
                None => {}
            }
        }
        // A thread that is entering or leaving a function has its frames in disorder for an instant.
        for _ in 0..3 {
            if look.python.unreadable {
                std::thread::sleep(Duration::from_micros(200));
                self.python_threads = None;
                self.take(task, stat, look)?;
            }
        }
        if look.python.unreadable {
            self.complain(python::UNREADABLE.to_owned());
        }
        Ok(())
    }

    /// Lists Python's threads, once in a visit, and gives the id by which this one knows itself.
    fn python_id(&mut self, task: Task) -> Option<u32> {
        let interpreter = self.subject.interpreter.as_ref()?.as_ref().ok()?;
        self.python_threads.get_or_insert_with(|| interpreter.threads(&mut remote(task)));
        Some(task.inner_id().unwrap_or(task.tid))
    }

    fn read_maps(&mut self, task: Task) -> Result<(), Failure> {
        self.subject.space = Some(Space::read(task.tid, &self.modules).map_err(Failure::Refused)?);
        self.fresh_maps = true;
        Ok(())
    }

    fn take(&mut self, task: Task, stat: &Stat, look: &mut Look) -> Result<(), Failure> {
        let id = self.python_id(task);
        let python = self.python_threads.as_ref().zip(id);
        let Some(space) = &self.subject.space else { return Ok(()) };
        // If the memory map is locked, it is better to hang here than while holding a thread.
        probe(task.tid).map_err(Failure::Refused)?;
        let earlier = self.main_switches.filter(|_| task.tid == task.pid);
        let mut found = await_block(task, stat, earlier).map_err(Failure::Refused)?;
        let mut tries = 0;
        while let Found::Blocked(seen) = found {
            let top = space.maps.find(seen.sp).map(|mapping| mapping.end);
            let mut memory = Memory::copy(task.tid, seen.sp, top, &[]);
            let call = seen.call.map(|(number, arguments)| calls::describe(task, space, number, arguments));
            let calls = python.and_then(|(threads, id)| threads.calls(id, &mut remote(task)));
            // A thread that moved meanwhile has spoilt the copy.
            let entry = task.entry().map_err(Failure::Refused)?;
            if entry != Some(seen) {
                tries += 1;
                if tries == 100 {
                    return Ok(());
                }
                found = match entry {
                    Some(entry) => Found::Blocked(entry),
                    None => await_block(task, stat, earlier).map_err(Failure::Refused)?,
                };
                continue;
            }
            if look.state == State::Running {
                look.state =
                    Some(task.state()).filter(|&now| now != State::Running).unwrap_or(State::Sleeping);
            }
            // A thread that has released its memory on the way out shows no registers.
            if seen.pc == 0 {
                look.state = State::Exited;
                return Ok(());
            }
            let mut walk = Unwinder::new(space, &mut memory).walk(Registers::at(seen.pc, seen.sp));
            if self.subject.compare {
                walk.hash_contents(&mut memory);
            }
            let good = walk.end != End::Lost && !walk.doubtful;
            look.python = python.map(|(threads, id)| threads.sight(id, calls, &walk)).unwrap_or_default();
            (look.walk, look.call) = (Some(walk), call);
            let harmless = match look.state {
                State::Stopped => true,
                State::Sleeping => seen.call.is_some_and(|(number, _)| calls::survives_a_stop(number)),
                _ => false,
            };
            if good || !harmless || task.entry().ok() != Some(entry) {
                return Ok(());
            }
            return self.stop(task, id, look);
        }
        (look.state, look.call) = (State::Running, None);
        if let Found::Restless = found { Ok(()) } else { self.stop(task, id, look) }
    }

    fn stop(&mut self, task: Task, python_id: Option<u32>, look: &mut Look) -> Result<(), Failure> {
        let python = self.python_threads.as_ref().zip(python_id);
        let Some(space) = &self.subject.space else { return Ok(()) };
        for last in [false, true] {
            let far = self.subject.far_blocks.get(&task.tid).map_or(&[][..], Vec::as_slice);
            let copy = |registers: &Registers| {
                let top = space.maps.find(registers.sp()).map(|mapping| mapping.end);
                let calls = python.and_then(|(threads, id)| threads.calls(id, &mut remote(task)));
                (Memory::copy(task.tid, registers.sp(), top, far), calls)
            };
            let held = stop::hold(task, || self.beat(), copy)?;
            *lock(&self.progress).report.pause.get_or_insert_default() += held.pause;
            if held.was_stopped {
                look.state = State::Stopped;
            }
            let (mut memory, calls) = held.copy;
            let mut walk = Unwinder::new(space, &mut memory).walk(held.registers);
            let mut late = std::mem::take(&mut memory.late);
            late.retain(|&block| !space.is_code(block));
            if self.subject.compare {
                walk.hash_contents(&mut memory);
            }
            look.python = python.map(|(threads, id)| threads.sight(id, calls, &walk)).unwrap_or_default();
            look.walk = Some(walk);
            if late.is_empty() {
                break;
            }
            // Memory read after the release may have changed. Now that it is known which blocks
            // the walk needs, one more stop gets them all at the same moment.
            let far = self.subject.far_blocks.entry(task.tid).or_default();
            far.extend(late);
            far.drain(..far.len().saturating_sub(256));
            if last || task.entry().is_ok_and(|entry| entry.is_some()) {
                break;
            }
        }
        Ok(())
    }
}
