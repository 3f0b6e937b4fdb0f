//! How a run ended, in words that stay the same when the same failure comes again.

use rankle_model::{Kind, Report, Run};

/// The exit codes after SIGHUP, SIGINT, SIGKILL and SIGTERM.
const ENDED_FROM_OUTSIDE: [i32; 4] = [129, 130, 137, 143];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// `None` for an exit code that nothing explains.
    pub kind: Option<Kind>,
    /// `hang in limit_slopes`. It has no address, rank, host or line, and equal texts are one failure.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed(Signature),
    /// It was cancelled or ran out of time while it made progress, which says nothing either way.
    Stopped,
    /// It still runs, or rankle was killed.
    Unfinished,
}

pub fn outcome(run: &Run, report: &Report) -> Outcome {
    match (report.findings.first(), run.exit_code) {
        (Some(finding), _) if finding.kind == Kind::TimeLimit => Outcome::Stopped,
        (Some(finding), _) if finding.kind == Kind::Killed && finding.hosts.is_empty() => Outcome::Stopped,
        (Some(finding), _) => {
            let function = finding.frame.as_ref().and_then(|frame| frame.function.as_ref());
            let place = function.map_or(String::new(), |function| format!(" in {function}"));
            Outcome::Failed(Signature {
                kind: Some(finding.kind),
                text: format!("{}{place}", finding.kind.name()),
            })
        }
        (None, _) if !run.ended => Outcome::Unfinished,
        (None, Some(code)) if ENDED_FROM_OUTSIDE.contains(&code) => Outcome::Stopped,
        (None, Some(0) | None) => Outcome::Passed,
        (None, Some(code)) => Outcome::Failed(Signature { kind: None, text: format!("exit code {code}") }),
    }
}
