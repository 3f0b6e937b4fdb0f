//! The body of an issue, which answers what a maintainer would ask first.

mod page;
mod setting;

use crate::text::Length;
use page::{Form, Section, code, prose};
use rankle_model::fingerprint::Section as Facts;
use rankle_model::{Evidence, Finding, Report};
use serde::{Deserialize, Serialize};

/// With more branches than this, the tree has only the largest and the blamed.
const BRANCHES: usize = 40;

/// How the runs beside a failed one have ended, itself among them. A bundle's manifest stores it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recurrence {
    /// Those with the same signature.
    pub same: usize,
    pub runs: usize,
    pub passed: usize,
}

/// What is known besides the report.
#[derive(Default)]
pub struct Background {
    pub recurrence: Option<Recurrence>,
    /// The number of ranks, for a fingerprint that lacks it.
    pub size: Option<u32>,
    /// Without a record, the fingerprint is what the logs happen to print.
    pub has_record: bool,
}

fn headline(label: &str, finding: &Finding) -> String {
    format!("**{label}** ({}): {}", finding.certainty.name(), prose(&finding.summary))
}

fn verdict(report: &Report) -> Vec<String> {
    let Some(finding) = report.findings.first() else {
        return vec![format!("**No failure found:** {}", prose(&report.outcome))];
    };
    let place = finding.frame.as_ref().map(|frame| match frame.place() {
        Some(place) if frame.function.is_none() => code(&place),
        Some(place) => format!("{} in {}", code(&place), code(&frame.name())),
        None => code(&frame.name()),
    });
    let place = Vec::from_iter(place.into_iter().chain(finding.process.as_deref().map(prose))).join(", ");
    let mut lines = vec![headline(finding.kind.name(), finding)];
    if !place.is_empty() {
        lines.extend([String::new(), format!("Where: {place}")]);
    }
    lines
}

fn evidence(finding: &Finding) -> Vec<String> {
    let (mut lines, mut file) = (Vec::new(), None);
    for Evidence { source, line, text } in &finding.evidence {
        if line.is_some() && file.replace(source) != Some(source) {
            lines.push(source.clone());
        }
        lines.push(line.map_or_else(|| text.clone(), |line| format!("{line:>6} | {text}")));
    }
    lines
}

fn unknown(report: &Report, background: &Background) -> Vec<String> {
    let lacks = |section| report.fingerprint.section(section).next().is_none();
    let gaps = [
        (lacks(Facts::System), "The versions of MPI and of the system are unknown."),
        (lacks(Facts::Variable), "The job's variables are unknown."),
        (report.paths.is_empty() && !report.findings.is_empty(), "There are no stacks."),
        (
            !background.has_record,
            "There is no record of this run, so only what the job itself left is known. \
             `rankle run -- COMMAND` would record its launch line, versions, variables and stacks.",
        ),
    ];
    let gaps = gaps.into_iter().filter(|gap| gap.0).map(|gap| gap.1.to_owned());
    gaps.chain(report.notes.iter().map(|note| prose(note))).map(|gap| format!("- {gap}")).collect()
}

pub fn markdown(report: &Report, background: &Background) -> String {
    let (first, fingerprint) = (report.findings.first(), &report.fingerprint);
    let length = if report.paths.len() > BRANCHES { Length::Screen } else { Length::Whole };
    let others = report.findings.iter().skip(1).map(|finding| headline(finding.kind.name(), finding));
    let others = others.chain(report.warnings.iter().map(|warning| headline("warning", warning)));
    let steps = first.iter().flat_map(|first| &first.next_steps).map(|step| format!("- {}", prose(step)));
    let mut variables = setting::variables(fingerprint);
    if variables.is_empty() && background.has_record && fingerprint.section(Facts::Variable).next().is_some()
    {
        variables.push("# none is set for communication, GPUs, threads, allocators or loading".to_owned());
    }
    let cause = if first.is_some_and(|first| first.kind.is_failure()) { "First error" } else { "Evidence" };
    let sections = [
        ("Verdict", Form::Marked, 0, verdict(report)),
        ("The job", Form::Marked, 1, setting::job(report, background.size, background.recurrence)),
        (cause, Form::Fenced, 2, first.map(evidence).unwrap_or_default()),
        ("Merged stacks", Form::Fenced, 3, crate::tree::lines(report, length)),
        ("Versions", Form::Fenced, 4, setting::versions(fingerprint)),
        ("Relevant variables", Form::Fenced, 5, variables),
        ("Limits and libraries", Form::Collapsed, 9, setting::libraries(fingerprint)),
        ("Also seen", Form::Marked, 8, others.map(|other| format!("- {other}")).collect()),
        ("What to try", Form::Marked, 7, steps.collect()),
        ("What is unknown", Form::Marked, 6, unknown(report, background)),
    ];
    let sections = sections.map(|(title, form, priority, lines)| Section { title, form, priority, lines });
    format!("{}Written by rankle {}.\n", page::page(sections.into()), env!("CARGO_PKG_VERSION"))
}
