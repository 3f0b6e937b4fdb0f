//! `rankle diff`: reads both paths as `explain` does, and prints what differs.

use crate::explain::{Loaded, Request, load};
use crate::runs::logs::{hide, with_printed};
use crate::runs::records::locate;
use crate::{FAILED, print, tell};
use anyhow::{Context, Result, ensure};
use rankle_diagnose::positions::{self, Position};
use rankle_diff::{Digest, Side};
use rankle_logs::line::Line;
use rankle_model::fingerprint::{Section, builds};
use rankle_model::log::Log;
use rankle_model::{Report, Run};
use rankle_record::Opened;
use rankle_report::Length;
use rankle_report::diff::Subject;
use rankle_runs::Outcome;
use rankle_watch::Secrets;
use std::path::{Path, PathBuf};

/// Show what differs between two runs, machines, logs or stack snapshots
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankle diff rankle-runs/GOOD rankle-runs/BAD    settings, libraries and resources of two runs
  rankle diff slurm-41.out slurm-42.out.gz        the lines and settings that only one log has
  rankle diff stacks-first stacks-second          which ranks have moved, and which stand still

To compare two machines, make a record on each with `rankle run --out DIR -- COMMAND`.")]
pub struct Diff {
    /// A record or its name in `rankle runs`, a log, stack dumps, a folder of them, or - for standard input
    #[arg(value_name = "A")]
    a: PathBuf,
    /// The same, to compare it with
    #[arg(value_name = "B")]
    b: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show every difference in full, and the noise
    #[arg(long)]
    verbose: bool,
}

/// What one path holds.
struct Input {
    name: String,
    record: Option<Opened>,
    cores: Option<Run>,
    report: Report,
    outcome: Outcome,
    digest: Option<Digest>,
    positions: Vec<Position>,
}

/// Whether it has little but stacks, whose lines are no output of the job.
fn is_snapshot(log: &Log) -> bool {
    let (remarks, lines) =
        log.sources.iter().fold((0, 0), |sum, file| (sum.0 + file.remarks, sum.1 + file.lines));
    log.dumps.is_some() && 2 * remarks < lines
}

impl Input {
    fn read(path: &PathBuf) -> Result<Input> {
        let mut digest = Digest::default();
        let mut listener =
            |line: &Line| digest.add(line.place, line.whole, line.body, line.speaker.host.as_deref());
        let request = Request {
            paths: std::slice::from_ref(path),
            listener: Some(&mut listener),
            ..Request::default()
        };
        let Loaded { mut records, cores, mut logs, reports, has_failed, .. } = load(request)?;
        if has_failed {
            std::process::exit(FAILED);
        }
        let mut report = reports
            .into_iter()
            .next()
            .with_context(|| format!("{} has nothing to compare", path.display()))?;
        let (record, log) = (records.pop().map(|record| record.1), logs.pop());
        let name = match (&record, log.as_ref().and_then(|log| log.job.as_ref())) {
            (Some(record), _) if !record.other_runs.is_empty() => record.file.display().to_string(),
            (None, Some(job)) if path.is_dir() => format!("job {job}, the newest in {}", path.display()),
            _ => path.display().to_string(),
        };
        let mut looks = record.iter().flat_map(|record| &record.run.examinations);
        let positions = match (
            looks.rfind(|look| look.ended_after.is_none()),
            log.as_ref().and_then(|log| log.dumps.as_ref()),
        ) {
            (Some(examination), _) => positions::of_examination(examination),
            (None, Some(dumps)) => positions::of_dumps(dumps),
            (None, None) => Vec::new(),
        };
        log.iter().for_each(|log| digest.finish(log));
        let secrets = with_printed(Secrets::default(), &digest);
        digest
            .hide(|name, text| name.map_or_else(|| secrets.text(text), |name| secrets.variable(name, text)));
        let outcome = match (record.as_ref().map(|record| &record.run).or(cores.as_ref()), &log) {
            (None, Some(log)) => {
                report.findings.iter_mut().for_each(|finding| hide(finding, &secrets));
                rankle_runs::log_outcome(log, &report)
            }
            (run, _) => rankle_runs::outcome(run.unwrap_or(&Run::default()), &report),
        };
        let digest = log.filter(|log| !is_snapshot(log)).map(|_| digest);
        Ok(Input { name, record, cores, report, outcome, digest, positions })
    }

    fn run(&self) -> Option<&Run> {
        self.record.as_ref().map(|record| &record.run).or(self.cores.as_ref())
    }

    /// The build id of the binary in which it has failed.
    fn blamed_build(&self) -> Option<&str> {
        let module = &rankle_runs::failure(&self.report)?.frame.as_ref()?.module;
        let binaries = self.run()?.fingerprint.section(Section::Binary);
        binaries.flat_map(|(_, value)| builds(value)).find(|(path, _)| path == module)?.1
    }

    fn side(&self) -> Side<'_> {
        Side {
            report: &self.report,
            record: self.run(),
            log: self.digest.as_ref(),
            positions: &self.positions,
        }
    }

    fn subject(&self) -> Subject<'_> {
        let watched = self.record.as_ref().map(|record| &record.run).filter(|run| !run.attached);
        Subject {
            name: self.name.clone(),
            kind: match (watched, &self.digest) {
                (Some(_), _) => "record",
                (None, Some(_)) => "log",
                (None, None) if !self.positions.is_empty() => "snapshot",
                (None, None) => "other",
            },
            outcome: Some(&self.outcome)
                .filter(|&outcome| watched.is_some() || *outcome != Outcome::Unfinished),
            finding: rankle_runs::failure(&self.report).or(self.report.findings.first()),
            lasted: watched.and_then(|run| rankle_runs::time_to_failure(run, &self.outcome)),
            hosts: self.run().map_or(&[], |run| &run.hosts),
        }
    }
}

pub fn diff(Diff { a, b, json, verbose }: Diff) -> Result<()> {
    ensure!(
        a != Path::new("-") || b != a,
        "standard input can be only one of the two; put the other in a file"
    );
    let mut inputs = [Input::read(&locate(&a))?, Input::read(&locate(&b))?];
    if inputs[0].blamed_build().is_some_and(|build| Some(build) == inputs[1].blamed_build()) {
        for Input { outcome, report, .. } in &mut inputs {
            *outcome = rankle_runs::located(std::mem::take(outcome), report);
        }
    }
    let mut comparison = rankle_diff::compare(inputs.each_ref().map(Input::side));
    let file = |input: &Input| input.record.as_ref()?.file.canonicalize().ok();
    if file(&inputs[0]).is_some_and(|one| Some(one) == file(&inputs[1])) {
        comparison.notes.push("A and B are one and the same run; `rankle runs` lists the others".to_owned());
    }
    let subjects = inputs.each_ref().map(Input::subject);
    match (json, verbose) {
        (true, _) => print(&rankle_report::diff::json(&subjects, &comparison, verbose)),
        (false, true) => tell(&rankle_report::diff::text(&subjects, &comparison, Length::Whole)),
        (false, false) => tell(&rankle_report::diff::text(&subjects, &comparison, Length::Screen)),
    }
}
