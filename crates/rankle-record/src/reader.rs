//! Reads a record: whole, for `explain`, or as it grows, for the nodes of a live run.

use crate::folder::run_of;
use crate::inventory::{files_of, listed};
use crate::{Entry, Error, Stored, format, stream};
use rankle_model::fingerprint::Portrait;
use rankle_model::{Case, Examination, Framed, Lines, Progress, Reason, Run, Snapshot, counted};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// Follows a file that another node appends to.
pub struct Tail {
    pub path: PathBuf,
    offset: u64,
}

impl Tail {
    pub fn new(path: PathBuf) -> Tail {
        Tail { path, offset: format::HEADER as u64 }
    }

    /// The entries that have become whole since the last call. The file is opened anew each
    /// time, since that is when NFS drops what it has cached.
    pub fn read(&mut self) -> io::Result<Vec<Entry>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (entries, end) = format::decode(&bytes);
        self.offset += end as u64;
        Ok(entries)
    }
}

/// How much of a run is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Whole,
    /// Enough to find what it would. The fingerprint leaves the ranks' facts in the portrait, where runs
    /// share them, and a run in which nothing happened has no gauges.
    Verdict,
}

pub struct Opened {
    pub run: Run,
    /// What could not be read, in words for the user.
    pub losses: Vec<String>,
    /// A file of each other run in the same folder.
    pub other_runs: Vec<PathBuf>,
    /// One of its own.
    pub file: PathBuf,
}

/// Whether a file is named or begins as a record's files do.
pub fn is_record(file: &Path) -> bool {
    run_of(file).is_some() || begins_as_record(file)
}

pub(crate) fn begins_as_record(file: &Path) -> bool {
    let mut start = [0; format::MAGIC.len()];
    // Reading from a pipe would take its text away.
    let begins = file.is_file() && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    begins && start == *format::MAGIC
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Opens the run that a file belongs to, or the newest run in a record or a folder of records.
pub fn open(path: &Path) -> Result<Opened, Error> {
    let io = |cause| Error::Io { path: path.to_owned(), cause };
    if !fs::metadata(path).map_err(io)?.is_dir() {
        let files = run_of(path).map_or(Vec::new(), |run| files_of(parent(path), run));
        return read(
            &if files.is_empty() { vec![path.to_owned()] } else { files },
            stream::threads(),
            Depth::Whole,
        );
    }
    let (mut runs, records) = listed(path).map_err(io)?;
    if runs.is_empty() {
        runs.extend(records.iter().flat_map(|record| listed(record).unwrap_or_default().0));
    }
    runs.sort_by_key(|run| run.modified);
    let newest = runs.pop().ok_or_else(|| Error::NotARecord(path.to_owned()))?;
    let other_runs = runs.into_iter().filter_map(|run| run.files.into_iter().next()).collect();
    Ok(Opened { other_runs, ..newest.open(Depth::Whole)? })
}

impl Stored {
    /// Opens a run that was [`listed`], which may have ended and been joined since.
    pub fn open(&self, depth: Depth) -> Result<Opened, Error> {
        // Starting a thread takes longer than reading a small record.
        let threads = if self.bytes > 64 << 10 { stream::threads() } else { 1 };
        let opened = read(&self.files, threads, depth);
        if self.has_parts() && self.files.iter().any(|file| !file.exists()) {
            let files = files_of(&self.folder.path, &self.folder.run);
            return if files.is_empty() { opened } else { read(&files, threads, depth) };
        }
        opened
    }
}

fn read(files: &[PathBuf], threads: usize, depth: Depth) -> Result<Opened, Error> {
    let mut losses = Vec::new();
    let entries = stream::read(files, threads, depth, &mut losses)?;
    let run = assemble(entries, depth, &mut losses);
    Ok(Opened { run, losses, other_runs: Vec::new(), file: files[0].clone() })
}

fn assemble(entries: impl Iterator<Item = Entry>, depth: Depth, losses: &mut Vec<String>) -> Run {
    let mut run = Run::default();
    let mut rounds: HashMap<u32, Vec<Snapshot>> = HashMap::new();
    let (mut cases, mut resumed, mut hosts) = (Vec::new(), HashMap::new(), BTreeSet::new());
    let (mut lines, mut launch, mut portraits) = (Lines::default(), Vec::new(), Vec::new());
    let mut courses = Vec::new();
    for entry in entries {
        match entry {
            Entry::Start { program, attached, batch, at, .. } => {
                (run.program, run.attached, run.batch, run.began) = (program, attached, batch, Some(at))
            }
            Entry::Launch(facts) => launch.extend(facts),
            Entry::Portrait(portrait) => portraits.push(portrait),
            Entry::Pulse(pulse) => {
                hosts.extend((!run.ended).then(|| pulse.host.clone()));
                courses.extend(Some(pulse).filter(|pulse| !pulse.course.is_empty()));
            }
            Entry::Withdrawn { round } => cases.retain(|case: &Case| case.round != round),
            Entry::Silent(silences) => run.silences = silences,
            Entry::Cutoff(cutoff) => run.cutoff = Some(cutoff),
            Entry::Snapshot(snapshot) => rounds.entry(snapshot.round).or_default().push(snapshot),
            Entry::Examined(case) => {
                // A stall that was recorded ahead of a time limit is told again at its end.
                cases.retain(|known| known.round != case.round);
                cases.push(case);
            }
            Entry::Scene(scene) => run.scenes.push(scene),
            Entry::Usage(usage) => run.usage.push(usage),
            Entry::Lines(lookups) => lines.add(lookups),
            Entry::Resumed { round, after } => drop(resumed.insert(round, after)),
            Entry::Note(note) if !run.notes.contains(&note) => run.notes.push(note),
            Entry::End { exit_code, hosts, at } => {
                (run.exit_code, run.hosts, run.finished, run.ended) = (exit_code, hosts, at, true)
            }
            _ => {}
        }
    }
    if run.hosts.is_empty() {
        run.hosts.extend(hosts);
    }
    if !run.ended {
        losses.push(
            "the record has no end: the job still runs, rankle was killed, or the end is lost".to_owned(),
        );
    }
    for case in cases {
        // An answer that came too late for the verdict stays out of it here too.
        let silent = HashSet::<&String>::from_iter(case.silent.iter().map(|(host, _)| host));
        let mut take = |round: u32| {
            let mut snapshots = rounds.remove(&round).unwrap_or_default();
            snapshots.retain(|snapshot| !silent.contains(&snapshot.host));
            snapshots
        };
        let (first, second) = (take(case.round.wrapping_sub(1)), take(case.round));
        let missing = (2 * case.delays.len()).saturating_sub(first.len() + second.len());
        if missing > 0 {
            losses.push(format!(
                "{} lost, so the verdict may be weaker than it was",
                counted(missing, "snapshot")
            ));
        }
        let ended_after = resumed.get(&case.round).copied();
        run.examinations.push(Examination { case, first, second, ended_after });
    }
    run.portrait = Portrait::of_run(portraits).unwrap_or_default();
    // The launcher has a course too, while it has no ranks.
    courses.retain(|pulse| pulse.step == run.portrait.step || run.portrait.hosts.is_empty());
    if let Some(pulse) = courses.into_iter().max_by_key(|pulse| (pulse.at * 1e3) as u64) {
        let stalls = run.examinations.iter().filter(|seen| seen.case.step == Some(pulse.step));
        let threshold = stalls.rev().find_map(|seen| match seen.case.reason {
            Reason::Stall { threshold, pattern: false, .. } => Some(threshold),
            _ => None,
        });
        run.progress = Progress { host: pulse.host, course: pulse.course, threshold };
    }
    run.fingerprint = match depth {
        Depth::Whole => run.portrait.fingerprint(launch),
        Depth::Verdict => {
            let (size, hosts) = (run.portrait.size, run.portrait.hosts.clone());
            Portrait { size, hosts, ..Portrait::default() }.fingerprint(launch)
        }
    };
    run.complete(&lines);
    run
}
