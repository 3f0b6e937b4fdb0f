//! Where each process is, in a form that can be held against another snapshot.

use super::{Shapes, activity};
use crate::Detail;
use crate::frames::Meaning;
use crate::job::{Job, RankView};
use crate::layers::{Layer, is_poll, layer};
use crate::thread::{Doing, ThreadView};
use rankle_model::log::{Dumps, Shot, Speaker};
use rankle_model::{Examination, Frame, RankSet};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

/// One thread, with its frames folded as in a report.
#[derive(Clone, Debug, Default)]
pub struct Stance {
    /// Equal in one snapshot for threads that are in the same place.
    pub shape: usize,
    /// Outermost first.
    pub frames: Rc<[Frame]>,
    /// `running`, `retries a send in UCX`; empty in an MPI call.
    pub activity: String,
    /// It runs the program's code, so its innermost line is chance.
    pub runs: bool,
    pub polls: bool,
    /// It retries a send, which a runtime's thread shows in no frame.
    pub sends: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Position {
    pub who: Speaker,
    /// The one that best says what the process does comes first. Idle helpers are left out.
    pub threads: Vec<Stance>,
    /// The debugger, or nothing for rankle's own stacks.
    pub tool: &'static str,
    /// Numbers that change when the process gets on, each where it is known: the MPI calls that it has
    /// made, and digests of its own frames' arguments and of their variables.
    pub odometers: [Option<u64>; 3],
}

/// The threads that count, by their place in the process.
fn telling<'v, 'a>(view: &'v RankView<'a>) -> impl Iterator<Item = (usize, &'v ThreadView<'a>)> {
    let is_lead = |thread: &ThreadView| view.lead().is_some_and(|lead| std::ptr::eq(lead, thread));
    let threads = view.threads.iter().enumerate();
    let others =
        threads.clone().filter(move |&(at, thread)| !is_lead(thread) && (at == 0 || !thread.is_helper()));
    threads.filter(move |(_, thread)| is_lead(thread)).chain(others)
}

fn stances(view: &RankView, shapes: &mut Shapes) -> Vec<Stance> {
    let stance = |(_, thread): (usize, &ThreadView)| {
        let (shape, frames) = shapes.of(thread, Detail::Folded);
        let waits = view.waits.iter().any(|wait| wait.0 == thread.thread.tid);
        let activity = if waits { String::new() } else { activity(view, thread, &[]) };
        // Python frames alone do not show whether the line waits in a call, and so have no activity.
        let runs = thread.doing == Doing::Running && !activity.is_empty();
        let polls = matches!(&thread.doing, Doing::Mpi(routine) if is_poll(routine));
        Stance { shape, frames, activity, runs, polls, sends: thread.is(Meaning::Sends) }
    };
    telling(view).filter(|(_, thread)| !thread.stack.is_empty()).map(stance).collect()
}

pub fn of_examination(examination: &Examination) -> Vec<Position> {
    let (job, mut shapes) = (Job::new(examination), Shapes::default());
    let position = |view: &RankView| {
        let calls = view.state.mpi.as_ref().map(|mpi| {
            mpi.threads.iter().map(|thread| u64::from(thread.calls) + u64::from(thread.completed)).sum()
        });
        let (rank, host, pid) = (Some(view.rank()), Some(view.host.into()), Some(view.state.pid));
        Position {
            who: Speaker { rank, host, pid, pe: None },
            threads: stances(view, &mut shapes),
            tool: "",
            odometers: [calls, None, None],
        }
    };
    job.ranks.iter().map(position).collect()
}

/// Of what the program's frames outside MPI show. `None` if they show nothing.
fn digest(dumps: &Dumps, shots: &[&Shot], marks: fn(&Shot) -> &[u16]) -> Option<u64> {
    let own = shots.iter().flat_map(|shot| {
        let frames = dumps.table.frames_of(shot.stack).into_iter().zip(marks(shot));
        let callers = frames.take_while(|(frame, _)| frame.mpi_call().is_none());
        callers.filter(|&(frame, &mark)| mark != 0 && layer(frame) == Layer::Program).map(|(_, mark)| mark)
    });
    let (own, mut hasher) = (Vec::from_iter(own), rustc_hash::FxHasher::default());
    own.hash(&mut hasher);
    (!own.is_empty()).then(|| hasher.finish())
}

pub fn of_dumps(dumps: &Dumps) -> Vec<Position> {
    let examination = crate::logs::dumps::examination(dumps, &RankSet::default());
    let (job, mut shapes) = (Job::new(&examination), Shapes::default());
    let position = |view: &RankView| {
        let dumped = &dumps.processes[view.rank() as usize];
        let take = dumped.takes.iter().rfind(|take| !take.threads.is_empty());
        let mut shots = Vec::from_iter(telling(view).filter_map(|(at, _)| take?.threads.get(at)));
        shots.sort_by_key(|shot| shot.tid);
        Position {
            who: dumped.speaker.clone(),
            threads: stances(view, &mut shapes),
            tool: take.map_or("", |take| take.tool),
            odometers: [
                None,
                digest(dumps, &shots, |shot| &shot.marks),
                digest(dumps, &shots, |shot| &shot.variables),
            ],
        }
    };
    job.ranks.iter().map(position).collect()
}
