//! What a trial that has ended counts as.

use crate::nodes::last_output;
use rankle_diagnose::Detail;
use rankle_diagnose::logs::{self, Seen};
use rankle_logs::Catalogue;
use rankle_model::fingerprint::{HIDDEN, Key, Section, builds};
use rankle_model::{Certainty, Fate, Kind, Report, Run, Seconds};
use rankle_runs::Outcome;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    /// With its signature.
    Failed(String),
    /// What was tried cannot be run, for this reason.
    SetAside(String),
    /// The trial was lost for a reason that says nothing of what was tried.
    Lost(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub verdict: Verdict,
    #[serde(default)]
    pub seconds: Seconds,
    #[serde(default)]
    pub nodes: u32,
    /// The variables that some ranks did not have as the trial meant them to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undelivered: Vec<String>,
    /// The build id of the ranks' executable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// The kind of a crash that the job got over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outlived: Option<String>,
}

impl From<Verdict> for Ending {
    fn from(verdict: Verdict) -> Ending {
        Ending { verdict, seconds: 0.0, nodes: 0, undelivered: Vec::new(), build: None, outlived: None }
    }
}

/// Why the hunt ended a trial itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    Interrupted,
    Budget,
    Timeout,
    /// `rankle run` had reported a hang or a crawl and spared the job.
    Stall,
}

impl Cut {
    pub fn reason(self) -> &'static str {
        match self {
            Cut::Interrupted => "it was interrupted or cancelled",
            Cut::Budget => "the budget ran out",
            Cut::Timeout | Cut::Stall => "timeout",
        }
    }
}

/// Whether a hang, a crawl or a wait for a dead node has been found and has not ended.
pub fn is_stalled(report: &Report) -> bool {
    report.findings.iter().any(|finding| !finding.kind.is_failure() || finding.kind == Kind::NodeFailure)
}

/// `is_job` says that the trial is a batch job, whose time limit is its own. `value` is what `{}` stood for.
pub fn verdict(
    run: &Run,
    mut report: Report,
    output: &Path,
    cut: Option<Cut>,
    is_job: bool,
    value: Option<&str>,
) -> Verdict {
    let fate = run.cutoff.as_ref().and_then(|cutoff| cutoff.fate).filter(|fate| fate.is_final());
    let is_out_of_time = is_job && fate == Some(Fate::TimeLimit);
    match (cut, fate) {
        (Some(cut @ (Cut::Timeout | Cut::Stall)), _) => {
            report.findings.retain(|finding| !matches!(finding.kind, Kind::Killed | Kind::TimeLimit));
            if report.findings.is_empty() {
                return Verdict::Failed(cut.reason().to_owned());
            }
        }
        _ if is_out_of_time && is_stalled(&report) => {}
        _ if is_out_of_time => {
            return Verdict::SetAside("it reached its time limit; ask --sbatch for more".to_owned());
        }
        (_, Some(Fate::Preempted)) => return Verdict::Lost("it was preempted".to_owned()),
        (_, Some(Fate::NodeFailure)) => return Verdict::Lost("a node failed".to_owned()),
        (Some(cut), _) => return Verdict::Lost(cut.reason().to_owned()),
        (_, Some(_)) => return Verdict::Lost(Cut::Interrupted.reason().to_owned()),
        (None, None) => {}
    }
    if run.exit_code != Some(0) && report.findings.is_empty() && !last_output(output).is_empty() {
        report = with_output(report, output);
    }
    if let Some(value) = value {
        let frames = report.findings.iter_mut().filter_map(|finding| finding.frame.as_mut());
        frames.for_each(|frame| frame.module = without_value(&frame.module, value));
    }
    let first = report.findings.first();
    let summary = || first.map_or(Cut::Interrupted.reason().to_owned(), |finding| finding.summary.clone());
    match (first.map(|finding| finding.kind), rankle_runs::outcome(run, &report)) {
        (Some(Kind::LaunchFailure), _) => Verdict::SetAside(format!("the launch failed: {}", summary())),
        _ if run.exit_code == Some(125) => {
            Verdict::SetAside("it could not start, or exited with 125".to_owned())
        }
        (None, _) if matches!(run.exit_code, Some(126 | 127)) => {
            Verdict::SetAside("it exited as a shell does that cannot find or start a command".to_owned())
        }
        (Some(Kind::NodeFailure), _) => Verdict::Lost(summary()),
        (_, Outcome::Passed) => Verdict::Passed,
        (_, Outcome::Failed(signature)) => Verdict::Failed(signature.text),
        // Neither the hunt nor the scheduler has ended it, and this is how a lack of memory looks.
        _ if run.exit_code == Some(137) => Verdict::Failed(Kind::Killed.name().to_owned()),
        _ => Verdict::Lost(summary()),
    }
}

/// A failure in a stripped binary is known by that file, and `solver-old` and `solver-new` are one program.
fn without_value(path: &str, value: &str) -> String {
    let word = regex::Regex::new(&format!(r"(^|[^[:alnum:]])v?{}($|[^[:alnum:]])", regex::escape(value)));
    word.map_or(path.to_owned(), |word| word.replace_all(path, "$1{}$2").into_owned())
}

/// A launcher that starts no rank says why only in its output.
fn with_output(report: Report, output: &Path) -> Report {
    let reading = rankle_logs::read(&Catalogue::load(&rankle_logs::site_folders()), &[output.to_owned()]);
    let Some(log) = reading.logs.first() else { return report };
    let mut report = logs::explain_with(report, Seen::Throughout, log, Detail::Folded);
    // A launcher's words on tearing a job down say less than the code that one of its ranks exited with.
    report
        .findings
        .retain(|finding| (finding.kind, finding.certainty) != (Kind::Killed, Certainty::Possible));
    report
}

/// A launcher may start ranks without the environment, or a script set a variable itself, and a setting
/// would then seem irrelevant. `withheld` are the settings that the trial was not to have.
pub fn undelivered(
    run: &Run,
    variables: &[(String, Option<String>)],
    withheld: &[(String, String)],
) -> Vec<String> {
    let print = &run.fingerprint;
    let is_amiss = |(name, meant): &&(String, Option<String>)| {
        let key = Key::new(Section::Variable, name);
        let others = print.exceptions.iter().filter(|odd| odd.key == key).map(|odd| odd.value.as_deref());
        let is_wrong = |value: Option<&str>| match (value, meant) {
            (None, meant) => meant.is_some(),
            (Some(value), _) if value.contains(HIDDEN) => false,
            // A launcher adds its own folders to a search path.
            (Some(value), Some(meant)) => !format!(":{value}:").contains(&format!(":{meant}:")),
            (Some(value), None) => withheld.iter().any(|other| (&other.0, &*other.1) == (name, value)),
        };
        !key.is_noise() && others.chain([print.get(Section::Variable, name)]).any(is_wrong)
    };
    let is_known = print.section(Section::Variable).next().is_some();
    variables.iter().filter(|_| is_known).filter(is_amiss).map(|(name, _)| name.clone()).collect()
}

pub fn build(run: &Run) -> Option<String> {
    Some(builds(run.fingerprint.get(Section::Binary, "executable")?).next()?.1?.to_owned())
}

pub fn outlived(report: &Report) -> Option<String> {
    use Kind::*;
    const CRASHES: [Kind; 7] = [
        InvalidMemoryAccess,
        ArithmeticError,
        IllegalInstruction,
        HeapCorruption,
        Assertion,
        UncaughtException,
        ApplicationAbort,
    ];
    let crash = report.warnings.iter().find(|warning| CRASHES.contains(&warning.kind))?;
    Some(crash.kind.name().to_owned())
}
