//! Reads what each path holds, and diagnoses it.

use super::issue::Printed;
use super::sorting::{self, Sorted, cannot_read};
use super::symbols;
use crate::bundle::Unpacked;
use crate::{complain, detail, diagnose};
use anyhow::Result;
use rankle_diagnose::logs::{self, Seen};
use rankle_logs::line::Listener;
use rankle_logs::{Catalogue, Reading};
use rankle_model::log::Log;
use rankle_model::{Report, Run, counted};
use rankle_record::Opened;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// More complaints than this have one cause.
const COMPLAINTS: usize = 10;

#[derive(Default)]
pub struct Request<'a> {
    /// With none, the newest record is read.
    pub paths: &'a [PathBuf],
    pub exes: &'a [PathBuf],
    pub debug_dirs: &'a [PathBuf],
    pub verbose: bool,
    /// With one, only the newest job's logs are read.
    pub listener: Option<Listener<'a>>,
    /// The settings that the logs print are wanted.
    pub printed: bool,
    /// What comes from a pipe must be there to be read again.
    pub spool: bool,
}

/// The files that were read, other than records and cores.
pub struct Files {
    pub logs: Vec<PathBuf>,
    pub flight: Vec<PathBuf>,
    /// Those from bundles and pipes exist as long as these do.
    pub unpacked: Vec<Unpacked>,
}

impl Files {
    /// The text without the temporary folders.
    pub fn plain(&self, text: &str) -> String {
        self.unpacked.iter().fold(text.to_owned(), |text, unpacked| unpacked.plain(&text))
    }
}

pub struct Loaded {
    pub records: Vec<(PathBuf, Opened)>,
    pub cores: Option<Run>,
    pub logs: Vec<Log>,
    pub reports: Vec<Report>,
    pub files: Files,
    /// If it was wanted, and the logs are of one job that has no record.
    pub printed: Option<Printed>,
    /// Something could not be read, and the user has been told.
    pub has_failed: bool,
}

pub fn load(
    Request { paths, exes, debug_dirs, verbose, listener, printed, spool }: Request,
) -> Result<Loaded> {
    let paths = &Vec::from_iter(paths.iter().map(|path| crate::runs::records::locate(path)));
    let mut sorted = if paths.is_empty() { sorting::newest_record()? } else { sorting::sort(paths, spool) };
    sorted.cores.binaries.extend(exes.iter().cloned());
    let (mut loaded, failures) = read(sorted, paths, listener, printed);
    take_the_named_record(&mut loaded);
    warn(&loaded);
    for log in &mut loaded.logs {
        symbols::resolve(log, exes, debug_dirs)?;
    }
    judge(&mut loaded, verbose);

    failures.iter().take(COMPLAINTS).for_each(|failure| complain(&loaded.files.plain(failure)));
    if failures.len() > COMPLAINTS {
        complain(&format!("cannot read {}", counted(failures.len() - COMPLAINTS, "more file")));
    }
    Ok(Loaded { has_failed: !failures.is_empty(), ..loaded })
}

/// Also returns what could not be read. The only reports as yet are those on flight-recorder dumps.
pub fn read(
    mut sorted: Sorted,
    named: &[PathBuf],
    listener: Option<Listener>,
    wants_printed: bool,
) -> (Loaded, Vec<String>) {
    let mut failures = std::mem::take(&mut sorted.failures);
    let flight = rankle_flight::explain(&sorted.flight);
    failures.extend(flight.unreadable.iter().map(|(path, why)| cannot_read(path, why)));

    // All the cores are one job, whichever paths they came by.
    let cores = rankle_watch::read_cores(&sorted.cores);
    let matters = |path: &PathBuf| cores.run.is_none() || named.contains(path);
    let unreadable = cores.unreadable.iter().filter(|(path, _)| matters(path));
    failures.extend(unreadable.map(|(path, why)| cannot_read(path, why)));

    let jobs = HashSet::<String>::from_iter(
        sorted.logs.iter().filter(|_| wants_printed).filter_map(|file| rankle_logs::job_in_name(file, false)),
    );
    let mut printed = (wants_printed && sorted.records.is_empty() && jobs.len() < 2).then(Printed::default);
    let reading = match &mut printed {
        Some(printed) => read_logs(&sorted.logs, Some(&mut |line| printed.hear(line))),
        None => read_logs(&sorted.logs, listener),
    };
    failures.extend(reading.unreadable.iter().map(|(path, why)| cannot_read(path, why)));
    failures.extend(unused(named, &sorted, &reading));

    let Reading { mut logs, binary, .. } = reading;
    let binary = HashSet::<PathBuf>::from_iter(binary);
    sorted.logs.retain(|file| !binary.contains(file));
    let files = Files { logs: sorted.logs, flight: sorted.flight, unpacked: sorted.unpacked };
    for Log { sources, notes, .. } in &mut logs {
        let texts = sources.iter_mut().map(|source| &mut source.name).chain(notes);
        texts.for_each(|text| *text = files.plain(text));
    }
    let (records, reports) = (sorted.records, flight.reports);
    (Loaded { records, cores: cores.run, logs, reports, files, printed, has_failed: false }, failures)
}

pub fn judge(Loaded { records, cores, logs, reports, files, .. }: &mut Loaded, verbose: bool) {
    reports.splice(..0, records.iter().map(|(_, opened)| explain_record(opened, files, verbose)));
    reports.extend(cores.iter().map(|run| diagnose(run, verbose)));
    match (&reports[..], &logs[..]) {
        ([_], [log]) => {
            let watched = records.first().map(|(_, opened)| opened).filter(|opened| !opened.run.attached);
            let mut known = reports.remove(0);
            let fingerprint = std::mem::take(&mut known.fingerprint);
            let report = match watched {
                Some(opened)
                    if opened.run.exit_code == Some(0)
                        && known.findings.is_empty()
                        && naming(&opened.file, log, files).is_some() =>
                {
                    logs::explain_with_success(known, log, detail(verbose))
                }
                Some(_) => logs::explain_with(known, Seen::Throughout, log, detail(verbose)),
                None => logs::explain_with(known, Seen::Afterwards, log, detail(verbose)),
            };
            reports.push(Report { fingerprint, ..report });
        }
        // With several runs or several jobs' logs, nothing says which belong together.
        (_, all) => reports.extend(all.iter().map(|log| logs::explain(log, detail(verbose)))),
    }
}

/// If `rankle run` has printed this record's name into the log, whether it had a report.
fn naming(record: &Path, log: &Log, files: &Files) -> Option<bool> {
    let folder = std::path::absolute(record).ok()?.with_file_name("");
    // A bundle's record has lost its folder.
    let is_packed = files.unpacked.iter().any(|unpacked| unpacked.has(record));
    let own =
        logs::records(log).filter(|(path, _)| is_packed || Path::new(path).file_name() == folder.file_name());
    own.map(|(_, has_report)| has_report).max()
}

/// Of a folder with several runs, the newest may be another job's than the log is, or a later step's.
fn take_the_named_record(Loaded { records, logs, files, .. }: &mut Loaded) {
    let ([(_, opened)], [log]) = (&mut records[..], &logs[..]) else { return };
    let Some((named, _)) = logs::records(log).last() else { return };
    let runs = opened.other_runs.iter().chain([&opened.file]);
    match runs.filter_map(|file| Some((file, naming(file, log, files)?))).max_by_key(|run| run.1) {
        Some((file, _)) if *file == opened.file => {}
        Some((file, _)) => match rankle_record::open(file) {
            Ok(other) => {
                *opened = other;
                rankle_watch::complete_lines(&mut opened.run);
            }
            Err(error) => complain(&format!("warning: {error}")),
        },
        None => complain(&format!("warning: the log names the record {named}, so this may be another job's")),
    }
}

fn warn(Loaded { records, logs, files, .. }: &Loaded) {
    for (path, opened) in records {
        opened.losses.iter().for_each(|loss| complain(&format!("warning: {}", files.plain(loss))));
        if let Some(other) = opened.other_runs.last() {
            let (path, count) = (path.display(), opened.other_runs.len() + 1);
            complain(&format!(
                "{path} holds {count} runs, and this is the newest; the one before is {}",
                other.display()
            ));
        }
    }
    if let ([(_, opened)], [_]) = (&records[..], &logs[..]) {
        let named = files.logs.iter().find_map(|path| rankle_logs::job_in_name(path, false));
        let pair = opened.run.batch.as_ref().zip(named);
        if let Some((batch, job)) = pair.filter(|(batch, job)| !batch.is_called(job)) {
            complain(&format!(
                "warning: the record is of {}, but the log is named for job {job}",
                batch.name()
            ));
        }
    }
}

pub fn catalogue() -> Catalogue {
    let catalogue = Catalogue::load(&rankle_logs::site_folders());
    catalogue.faults.iter().take(COMPLAINTS).for_each(|fault| complain(&format!("warning: {fault}")));
    catalogue
}

fn read_logs(paths: &[PathBuf], listener: Option<Listener>) -> Reading {
    if paths.is_empty() {
        return Reading::default();
    }
    let catalogue = catalogue();
    match listener {
        Some(listener) => rankle_logs::read_aloud(&catalogue, paths, listener),
        None => rankle_logs::read(&catalogue, paths),
    }
}

fn explain_record(opened: &Opened, files: &Files, verbose: bool) -> Report {
    let mut report = diagnose(&opened.run, verbose);
    let related = opened.run.batch.iter().flat_map(|batch| rankle_record::related(&opened.file, batch));
    report.related = related.map(|file| files.plain(&file.to_string_lossy())).collect();
    if !opened.losses.is_empty() && report.findings.is_empty() {
        report.outcome = "what is left of the record shows no failure, hang or slowdown".to_owned();
    }
    report
}

/// What is wrong with each named path that gave nothing.
fn unused(named: &[PathBuf], sorted: &Sorted, reading: &Reading) -> Vec<String> {
    let impostor = |path: &Path| sorted.cores.impostors.iter().find(|(file, _)| file.starts_with(path));
    let explain = |path: &Path, why: &str| {
        impostor(path).map_or(cannot_read(path, why), |(file, why)| cannot_read(file, why))
    };
    let binary = HashSet::<&PathBuf>::from_iter(&reading.binary);
    let has_cores = !sorted.cores.cores.is_empty();
    let mut complaints = Vec::new();
    let is_unpacked = |file: &&PathBuf| sorted.unpacked.iter().any(|unpacked| unpacked.has(file));
    for path in named.iter().chain(reading.binary.iter().filter(is_unpacked)) {
        let is_program = sorted.cores.binaries.contains(path);
        let is_empty_core =
            sorted.cores.impostors.iter().any(|(file, _)| file == path) && !sorted.logs.contains(path);
        if binary.contains(path) && (path == Path::new("-") || is_unpacked(&path)) {
            complaints
                .push(cannot_read(path, "it is not text; a record, bundle or core must be named as a file"));
        } else if binary.contains(path) || is_empty_core {
            complaints.push(explain(path, "it is neither text, a record nor a core; if it is packed other than with gzip or zstd, unpack it"));
        } else if is_program && !has_cores {
            complaints.push(cannot_read(
                path,
                "it is a program; to get lines for a log's addresses, name it with --exe",
            ));
        }
    }
    for folder in &sorted.plain_folders {
        let has_log = sorted.logs.iter().any(|file| file.starts_with(folder) && !binary.contains(file));
        let serves_cores = has_cores && sorted.cores.binaries.iter().any(|file| file.starts_with(folder));
        if !has_log && !serves_cores {
            complaints.push(explain(
                folder,
                "it has no log, stack dump, record, core file or flight-recorder dump; a bundle must be named itself",
            ));
        }
    }
    complaints
}
