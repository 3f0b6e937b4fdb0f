//! Sorts old logs into runs, and makes a row of each.

use crate::explain::{catalogue, resolve};
use anyhow::{Result, bail};
use rankle_diagnose::Detail;
use rankle_diff::Digest;
use rankle_logs::line::Line;
use rankle_logs::{job_in_name, naming};
use rankle_model::Finding;
use rankle_model::fingerprint::Key;
use rankle_runs::{Imported, Outcome, Row};
use rankle_watch::{Secrets, printed_secrets};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const STREAMS: [&str; 4] = ["out", "err", "stdout", "stderr"];
/// As much of a line as a record keeps.
const LINE: usize = 1000;

/// Its name's parts between dots, without that of its packing.
fn parts(file: &Path) -> Vec<String> {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").trim_end_matches(".zst").split('.').map(str::to_owned).collect()
}

pub fn is_named_as_log(file: &Path) -> bool {
    job_in_name(file, false).is_some()
        || parts(file).iter().any(|part| part == "log" || STREAMS.contains(&&**part))
}

/// `good_131072.out` and `bad_131072.out` are two runs, as are two of `20260301`.
fn is_size_or_day(job: &str) -> bool {
    let is_size = job.parse::<u64>().is_ok_and(|size| size % 1024 == 0 || size % 10_000 == 0);
    is_size || job.len() == 8 && rankle_runs::sheet::is_date(job)
}

/// The files of one run have the same job in their names, or are its ranks', or its stdout and stderr.
/// Each run comes under a path that stays the same when it is imported again.
fn runs(files: &[PathBuf]) -> BTreeMap<(PathBuf, Option<String>), Vec<PathBuf>> {
    let files = BTreeSet::from_iter(files.iter().flat_map(std::path::absolute));
    let files = Vec::from_iter(files.iter().map(PathBuf::as_path));
    let mut runs: BTreeMap<_, Vec<PathBuf>> = BTreeMap::new();
    for (file, writer) in files.iter().zip(naming::speakers(&files)) {
        let (is_a_ranks, mut name) = (writer.rank.or(writer.pid).is_some(), parts(file));
        let is_slurms = name[0].starts_with("slurm");
        let job = job_in_name(file, is_a_ranks).filter(|job| is_slurms || !is_size_or_day(job));
        name.pop_if(|last| STREAMS.contains(&&**last));
        let mut place =
            file.with_file_name(if job.is_some() || is_a_ranks { String::new() } else { name.join(".") });
        // Open MPI and torchrun give each rank a folder.
        if is_a_ranks && name.iter().all(|part| STREAMS.contains(&&**part) || part == "log") {
            place.pop();
        }
        runs.entry((place, job)).or_default().push(file.to_path_buf());
    }
    runs
}

/// With those that a log prints under their names, which its last words may repeat.
pub fn with_printed(secrets: Secrets, digest: &Digest) -> Secrets {
    let variables = digest.variables().map(|(name, value)| (name.into(), value.into()));
    let printed = BTreeSet::from_iter(digest.texts().flat_map(printed_secrets));
    secrets.with_those_of(variables).with_values(printed.into_iter().take(Secrets::MOST_PRINTED))
}

/// As a record hides them, so that the signatures of the two agree.
pub fn hide(finding: &mut Finding, secrets: &Secrets) {
    finding.evidence.iter_mut().for_each(|evidence| evidence.text = secrets.hide(&evidence.text, LINE));
    let (deed, words) = finding.summary.split_at(finding.summary.find(": ").unwrap_or(finding.summary.len()));
    finding.summary = secrets.text(deed) + &secrets.hide(words, LINE);
}

/// Each run, with the file that stands for it. One that is not `named` needs a sign of being a log.
pub fn read(files: &[PathBuf], named: &[PathBuf], secrets: &Secrets) -> Result<Vec<(PathBuf, Imported)>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let named = BTreeSet::from_iter(named.iter().flat_map(std::path::absolute));
    let (catalogue, mut rows) = (catalogue(), Vec::new());
    for ((place, job), files) in runs(files) {
        let mut digest = Digest::default();
        let mut listener = |line: &Line| digest.add(line.place, line.whole, line.body, None);
        let mut reading = rankle_logs::read_aloud(&catalogue, &files, &mut listener);
        if let Some((file, why)) = reading.unreadable.first() {
            bail!("cannot import {}: {why}", file.display());
        } else if let Some(file) = reading.binary.iter().find(|file| named.contains(*file)) {
            bail!("cannot import {}: it is not text; name a log, or a table saved as CSV", file.display());
        }
        let Some(mut log) = reading.logs.pop() else { continue };
        digest.finish(&log);
        resolve(&mut log, &[], &[])?;
        let mut report = rankle_diagnose::logs::explain(&log, Detail::Folded);
        let telling = report.findings.first().and_then(|finding| finding.evidence.first());
        let telling = files.iter().find(|file| telling.is_some_and(|line| file.ends_with(&line.source)));
        let secrets = with_printed(secrets.clone(), &digest);
        report.findings.iter_mut().for_each(|finding| hide(finding, &secrets));
        let row = Row::of_log(&log, &report);
        let is_log = |file: &PathBuf| named.contains(file) || is_named_as_log(file);
        if row.outcome == Outcome::Unfinished && !files.iter().any(is_log) {
            continue;
        }
        let is_folder = job.is_none() && files.len() > 1 && place.is_dir();
        let path = if is_folder { &place } else { telling.unwrap_or(&files[0]) }.display().to_string();
        let written = files.iter().filter_map(|file| file.metadata().ok()?.modified().ok()).max();
        let written =
            written.and_then(|at| Some(at.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs() as f64));
        let row = Row { name: path.clone(), path: Some(path), at: row.at.or(written), job, ..row };
        let hidden = |(key, value): (Key, String)| {
            (format!("{}:{}", key.section.name(), key.name), secrets.variable(&key.name, &value))
        };
        let ranks = log.size.map(|ranks| ("ranks".to_owned(), ranks.to_string()));
        let factors = digest.factors(row.job.as_deref()).into_iter().map(hidden).chain(ranks).collect();
        let run = Imported { row, factors, has_environment: digest.has_environment() };
        rows.push((if is_folder { place } else { files[0].clone() }, run));
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_size_or_a_day_in_two_names_is_no_job() {
        let count = |names: [&str; 2]| super::runs(&names.map(Into::into)).len();
        assert_eq!(count(["good_131072.out", "bad_131072.out"]), 2);
        assert_eq!(count(["good-20260301.out", "bad-20260301.out"]), 2);
        assert_eq!(count(["good_131072.out", "good_131072.err"]), 1);
        assert_eq!(count(["output_48213.out", "errors_48213.err"]), 1);
    }
}
