//! Assertions on what rankle says, and the moves that several topics make with a job.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{DEADLINE, Job, Lab, Outcome, poll, source};

/// Watches a job into the record `record`, reports a stall soon, and ends the job.
pub const RUN_AND_KILL: &str = "rankle run --out record --stall-after 2s --on-hang kill --grace 1s";
/// The same, but leaves the job running.
pub const RUN_AND_REPORT: &str = "rankle run --out record --stall-after 2s";

/// The JSON that `explain` and `attach` print.
pub struct Report(pub Value);

impl Report {
    #[track_caller]
    pub fn parse(outcome: Outcome) -> Report {
        let outcome = outcome.expect_code(0);
        let json: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.transcript);
        assert_eq!(json["schema"], 1, "{json:#}");
        assert!(["findings", "warnings", "groups"].iter().all(|list| json[list].is_array()), "{json:#}");
        Report(json)
    }

    #[track_caller]
    pub fn of_record(lab: &Lab) -> Report {
        Report::parse(lab.run("rankle explain --json record"))
    }

    #[track_caller]
    pub fn finds_nothing(&self) -> &Self {
        assert_eq!(self.0["findings"], serde_json::json!([]), "{:#}", self.0);
        self
    }

    /// Checks one field of the first finding.
    #[track_caller]
    pub fn has(&self, field: &str, value: impl Into<Value>) -> &Self {
        assert_eq!(self.0["findings"][0][field], value.into(), "{field} in {:#}", self.0);
        self
    }

    #[track_caller]
    pub fn blames(&self, ranks: &str) -> &Self {
        self.finds("hang", ranks)
    }

    #[track_caller]
    pub fn finds(&self, kind: &str, ranks: &str) -> &Self {
        let finding = &self.0["findings"][0];
        let filled = |list: &str| finding[list].as_array().is_some_and(|list| !list.is_empty());
        assert!(filled("evidence") && filled("next_steps"), "no evidence or next step in {:#}", self.0);
        self.has("kind", kind).has("ranks", ranks)
    }

    /// Checks that the frame is the line of `file` marked `<- here: NAME`, or its only marked line.
    #[track_caller]
    pub fn at(&self, file: &str, name: &str, function: &str) -> &Self {
        let frame = &self.0["findings"][0]["frame"];
        let place = (frame["file"].as_str(), frame["line"].as_u64());
        assert_eq!(place, (file.rsplit('/').next(), Some(marked_line(file, name))), "{:#}", self.0);
        assert!(frame["function"].as_str().is_some_and(|name| name.contains(function)), "{:#}", self.0);
        self
    }

    /// Checks that the first finding's evidence has these words.
    #[track_caller]
    pub fn cites(&self, words: &str) -> &Self {
        let mut evidence = self.0["findings"][0]["evidence"].as_array().into_iter().flatten();
        assert!(
            evidence.any(|item| item["text"].as_str().unwrap().contains(words)),
            "no {words:?} in {:#}",
            self.0
        );
        self
    }

    #[track_caller]
    pub fn summary(&self) -> &str {
        self.0["findings"][0]["summary"].as_str().unwrap_or_else(|| panic!("no finding in {:#}", self.0))
    }
}

pub fn marked_line(file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(source(file)).unwrap();
    let marker = if name.is_empty() { "<- here".to_owned() } else { format!("<- here: {name} ") };
    let text = text.replace('\n', " \n");
    let lines: Vec<u64> =
        (1..).zip(text.lines()).filter(|(_, line)| line.contains(&marker)).map(|(n, _)| n).collect();
    assert_eq!(lines.len(), 1, "{file} should have one line marked {marker:?}");
    lines[0]
}

/// The first lines of the reports in a text.
pub fn headlines(text: &str) -> Vec<&str> {
    let is_verdict =
        |line: &&str| ["(proven)", "(likely)", "(possible)"].iter().any(|end| line.ends_with(end));
    text.lines().filter(is_verdict).filter(|line| !line.starts_with("warning: ")).collect()
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    let missing = Vec::from_iter(phrases.iter().filter(|phrase| !text.contains(**phrase)));
    assert!(missing.is_empty(), "no {missing:?} in:\n{text}");
}

/// Has rankle diagnose and end a hung job, and checks that `explain` repeats the verdict.
#[track_caller]
pub fn diagnose(lab: &Lab, job: &str) -> (Report, String) {
    let run = lab.run(&format!("{RUN_AND_KILL} -- {job}")).expect_code(124);
    let explained = lab.run("rankle explain record").expect_code(0);
    let first_line = explained.stdout.lines().next().unwrap_or_default();
    assert_eq!(headlines(&run.stderr), [first_line], "{}", run.transcript);
    let report = Report::of_record(lab);
    let certainty = report.0["findings"][0]["certainty"].as_str().unwrap_or_default();
    assert_eq!(first_line, format!("hang: {} ({certainty})", report.summary()));
    (report, run.stderr)
}

/// Waits until a verdict with these words is printed and on record. Others may come before it, as when
/// a job stalls while it starts.
#[track_caller]
pub fn until_found(lab: &Lab, job: &Job, words: &str) -> Report {
    job.until(&format!("a verdict with {words:?}"), || {
        headlines(&job.stderr()).iter().find(|line| line.contains(words))?;
        Some(Report::of_record(lab)).filter(|report| {
            report.0["findings"][0]["summary"].as_str().is_some_and(|text| text.contains(words))
        })
    })
}

/// Checks that a job ran to its end, and that rankle had nothing to say about it.
#[track_caller]
pub fn assert_healthy(lab: &Lab, run: Outcome) -> Outcome {
    let run = run.expect_code(0);
    let lines = |prefix: &str| run.stderr.lines().filter(|line| line.starts_with(prefix)).count();
    let quiet = headlines(&run.stderr).is_empty() && lines("warning: ") == 0 && lines("rankle: ") <= 1;
    assert!(quiet && run.stdout.contains("done"), "{}", run.transcript);
    Report::of_record(lab).finds_nothing();
    run
}

/// Lets a job go on that is blocked on `restart.fifo`.
#[track_caller]
pub fn release(lab: &Lab, job: &Job) {
    let open =
        || OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(lab.path("restart.fifo"));
    job.until("a reader of restart.fifo", || open().ok()).write_all(b"go\n").unwrap();
}

#[track_caller]
pub fn assert_all_processes_end(lab: &Lab) {
    let ended = poll(DEADLINE, || lab.processes().is_empty().then_some(()));
    let left: Vec<_> = lab.processes().into_iter().map(|process| process.arguments()).collect();
    assert!(ended.is_some(), "these outlived the job: {left:?}");
}

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.path()).collect();
    paths.sort();
    paths
}
