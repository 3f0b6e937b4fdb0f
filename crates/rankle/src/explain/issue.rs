//! `explain --markdown`: gathers what an issue says besides the report.

use super::load::{Loaded, catalogue};
use super::recurrence::recurrence;
use crate::bundle::Hiding;
use rankle_diff::Digest;
use rankle_logs::line::Line;
use rankle_model::Fingerprint;
use rankle_model::log::Log;
use rankle_report::Background;
use std::collections::HashSet;
use std::path::PathBuf;

/// What a job's logs print of its variables, modules and versions, and so of its secrets.
#[derive(Default)]
pub struct Printed {
    digest: Digest,
    hiding: Hiding,
}

impl Printed {
    pub fn hear(&mut self, line: &Line) {
        self.digest.add(line.place, line.whole, line.body, line.speaker.host.as_deref());
        self.hiding.learn(line.whole);
    }

    /// Which of several jobs the issue is about is known only when all have been read.
    fn of_one(loaded: &Loaded, log: Option<&Log>) -> Printed {
        let sources = log.iter().flat_map(|log| &log.sources);
        let names = HashSet::<&String>::from_iter(sources.map(|source| &source.name));
        let is_its = |file: &PathBuf| names.contains(&loaded.files.plain(&file.to_string_lossy()));
        let (own, others): (Vec<_>, Vec<_>) = loaded.files.logs.iter().cloned().partition(is_its);
        let mut printed = Printed::default();
        if !own.is_empty() {
            rankle_logs::read_aloud(&catalogue(), &own, &mut |line| printed.hear(line));
        }
        printed.hiding.learn_files(&others);
        printed
    }
}

fn fingerprint(mut digest: Digest, log: &Log, hiding: &Hiding) -> Fingerprint {
    digest.finish(log);
    let mut fingerprint = digest.into_fingerprint();
    let variables = fingerprint.facts.iter().map(|(key, value)| (key.name.clone(), value.clone()));
    let secrets = hiding.secrets().clone().with_those_of(variables);
    fingerprint.facts.iter_mut().for_each(|(key, value)| *value = secrets.variable(&key.name, value));
    fingerprint
}

pub fn markdown(loaded: &mut Loaded) -> String {
    let (recurrence, reports) = (recurrence(loaded), std::mem::take(&mut loaded.reports));
    let heard = loaded.printed.take();
    let leading = reports.iter().position(|report| !report.findings.is_empty()).unwrap_or(0);
    // The logs' reports come last, unless the only log was merged with the only other report.
    let log = (leading + loaded.logs.len()).checked_sub(reports.len()).and_then(|at| loaded.logs.get(at));
    let mut report = rankle_diagnose::combine(reports);
    let wanted = log.filter(|_| report.fingerprint.facts.is_empty());
    let Printed { digest, mut hiding } = heard.unwrap_or_else(|| Printed::of_one(loaded, wanted));
    if let Some(log) = wanted {
        report.fingerprint = fingerprint(digest, log, &hiding);
    }
    hiding.reports(&loaded.logs, std::slice::from_mut(&mut report));

    let run = loaded.records.get(leading).map(|(_, opened)| &opened.run);
    let examined = run.into_iter().flat_map(|run| &run.examinations).map(|look| look.case.size).max();
    let size = examined.filter(|&size| size > 0).or(log.and_then(|log| log.size));
    rankle_report::markdown(&report, &Background { recurrence, size, has_record: run.is_some() })
}
