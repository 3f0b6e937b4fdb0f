//! Reads many files on several threads, and gives one log for each job.

use crate::dumps::DumpReader;
use crate::line::Listener;
use crate::scan::{Harvest, Trouble};
use crate::signatures::Catalogue;
use crate::traces::Traces;
use crate::{naming, search};
use rankle_model::log::{Log, Source, Speaker};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// A login node is shared.
const THREADS: usize = 4;
/// Files that have the same trouble each have a note, up to this many.
const NOTES: usize = 8;

#[derive(Default)]
pub struct Reading {
    /// The job with the highest number first.
    pub logs: Vec<Log>,
    /// What could not be read, or not to its end, and why.
    pub unreadable: Vec<(PathBuf, String)>,
    pub binary: Vec<PathBuf>,
}

type Input<'a> = (&'a Path, Speaker);

/// `-` is standard input.
pub fn read(catalogue: &Catalogue, paths: &[PathBuf]) -> Reading {
    let mut reading = Reading::default();
    for (job, inputs) in by_job(paths) {
        let log = read_job(catalogue, &inputs, &mut reading, None);
        reading.logs.extend(log.map(|log| Log { job, ..log }));
    }
    reading
}

/// Reads only the job with the highest number, and every line of it. A pipe can be read just once, so
/// that is done in the same pass.
pub fn read_aloud(catalogue: &Catalogue, paths: &[PathBuf], listener: Listener) -> Reading {
    let mut reading = Reading::default();
    if let Some((job, inputs)) = by_job(paths).next() {
        let log = read_job(catalogue, &inputs, &mut reading, Some(listener));
        reading.logs.extend(log.map(|log| Log { job, ..log }));
    }
    reading
}

fn by_job(paths: &[PathBuf]) -> impl Iterator<Item = (Option<String>, Vec<Input<'_>>)> {
    let paths = Vec::from_iter(paths.iter().map(PathBuf::as_path));
    let mut jobs: BTreeMap<(usize, Option<String>), Vec<Input>> = BTreeMap::new();
    for (path, writer) in paths.iter().zip(naming::speakers(&paths)) {
        let job = search::job_in_name(path, writer.rank.or(writer.pid).is_some());
        jobs.entry((job.as_ref().map_or(0, String::len), job)).or_default().push((path, writer));
    }
    // Files that name no job belong to the only one that is named.
    if jobs.keys().filter(|job| job.1.is_some()).count() == 1 {
        jobs = BTreeMap::from([((0, None), jobs.into_values().rev().flatten().collect())]);
    }
    jobs.into_iter().rev().map(|((_, job), inputs)| (job, inputs))
}

/// One log that is at hand. `None` if it is not text.
pub fn read_one(catalogue: &Catalogue, name: &str, bytes: impl Read) -> Option<Log> {
    let mut harvest = Harvest::default();
    let _ = harvest.read(catalogue, 0, name, &Speaker::default(), bytes, None);
    gather(catalogue, vec![harvest], 1)
}

fn read_job(
    catalogue: &Catalogue,
    inputs: &[Input],
    reading: &mut Reading,
    listener: Option<Listener>,
) -> Option<Log> {
    // Each thread has a fixed share, so that the result does not depend on their speeds.
    let share = inputs.len().div_ceil(if listener.is_some() { 1 } else { THREADS });
    let work = |part: usize, mut listener: Option<Listener>| {
        let (mut harvest, mut troubles) = (Harvest::default(), Vec::new());
        for (source, (path, writer)) in (0..).zip(inputs).skip(part * share).take(share) {
            let listener = listener.as_mut().map(|listener| listener as Listener);
            let outcome = if *path == Path::new("-") {
                harvest.read(catalogue, source, "stdin", writer, std::io::stdin(), listener)
            } else {
                let name = path.display().to_string();
                let file = File::open(path).map_err(Trouble::Broken);
                file.and_then(|file| harvest.read(catalogue, source, &name, writer, file, listener))
            };
            troubles.extend(outcome.err().map(|trouble| (path.to_path_buf(), trouble)));
        }
        (harvest, troubles)
    };
    let parts = std::thread::scope(|scope| {
        // A user at their limit of processes gets no thread, and the work is done here.
        let spawn = |part| (part, std::thread::Builder::new().spawn_scoped(scope, move || work(part, None)));
        let threads = Vec::from_iter((1..inputs.len().div_ceil(share)).map(spawn));
        let first = work(0, listener);
        let rest = threads.into_iter().map(|(part, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => work(part, None),
        });
        Vec::from_iter(std::iter::once(first).chain(rest))
    });
    let (harvests, troubles): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    for (path, trouble) in troubles.into_iter().flatten() {
        match trouble {
            Trouble::Binary => reading.binary.push(path),
            Trouble::Broken(error) => reading.unreadable.push((path, error.to_string())),
        }
    }
    let mut log = gather(catalogue, harvests, inputs.len())?;
    let named = inputs.iter().map(|input| &input.1).filter(|writer| writer.rank.is_some());
    log.roster.extend(named.cloned());
    Some(log)
}

/// `None` if none of the `count` files could be read.
fn gather(catalogue: &Catalogue, harvests: Vec<Harvest>, count: usize) -> Option<Log> {
    let mut log = Log { sources: vec![Source::default(); count], ..Log::default() };
    let (mut traces, mut dumps, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for harvest in harvests {
        harvest.sources.into_iter().for_each(|(at, source)| log.sources[at as usize] = source);
        harvest.events.finish(catalogue, &mut log);
        traces.push(harvest.traces);
        dumps.push(harvest.dumps);
        notes.extend(harvest.notes);
    }
    log.notes.extend(notes.into_iter().take(NOTES));
    log.traces = Traces::finish(traces, &mut log.notes);
    log.dumps = DumpReader::finish(dumps, &log.sources, &mut log.notes);
    log.sources.iter().any(|source| !source.name.is_empty()).then_some(log)
}
