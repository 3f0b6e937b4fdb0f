//! The verdict, and the other findings and warnings, each with its evidence and next steps.

use super::markup::{Html, html, list, section};
use super::sources::{Excerpts, quote};
use crate::names::Shortener;
use rankle_model::{Evidence, Finding, Report};

fn outcome(report: &Report) -> &str {
    if report.outcome.is_empty() { "no failure was found" } else { &report.outcome }
}

/// The whole name of its function stands below it.
fn summary(report: &Report, finding: &Finding) -> String {
    Shortener::of(report).apply(finding.summary.clone())
}

pub fn title(report: &Report) -> String {
    match report.findings.first() {
        Some(finding) => format!("{}: {}", finding.kind.name(), summary(report, finding)),
        None => outcome(report).to_owned(),
    }
}

pub fn verdict(report: &Report, excerpts: &Excerpts) -> Html {
    let Some(first) = report.findings.first() else {
        let warnings = (!report.warnings.is_empty())
            .then(|| html!(" <span>{}</span>", rankle_model::counted(report.warnings.len(), "warning")));
        return html!(
            r#"<header class="finding calm"><p class="chips"><b>no finding</b>{}</p><h1>{}</h1></header>"#,
            Html::from_iter(warnings),
            outcome(report),
        );
    };
    html!(r#"<header class="finding">{}</header>"#, told(report, first, 1, excerpts))
}

pub fn others(report: &Report, excerpts: &Excerpts) -> Html {
    let cards = |class, findings: &[Finding]| {
        let card =
            |finding| html!(r#"<div class="finding {}">{}</div>"#, class, told(report, finding, 3, excerpts));
        Html::from_iter(findings.iter().map(card))
    };
    Html::from_iter([
        section("bare", "Further findings", cards("further", report.findings.get(1..).unwrap_or_default())),
        section("bare", "Warnings", cards("warning", &report.warnings)),
    ])
}

/// `level` is that of its heading.
fn told(report: &Report, finding: &Finding, level: u8, excerpts: &Excerpts) -> Html {
    let place = finding.frame.iter().map(|frame| match frame.place() {
        Some(place) if frame.function.is_none() => html!("<code>{}</code>", place),
        Some(place) => html!("<code>{}</code> in <code>{}</code>", place, frame.name()),
        None => html!("<code>{}</code>", frame.name()),
    });
    let part = |title, items: Html| match items.0.is_empty() {
        true => items,
        false => html!(r#"<h{0} class="label">{1}</h{0}>{2}"#, level + 1, title, items),
    };
    html!(
        r#"<p class="chips"><b>{1}</b> <span>{2}</span></p><h{0}>{3}</h{0}>{4}<div class="reasons"><div>{5}{6}</div>{7}</div>"#,
        level,
        finding.kind.name(),
        finding.certainty.name(),
        summary(report, finding),
        list("where", place.chain(finding.process.iter().map(|process| html!("{}", process)))),
        part("Evidence", list("plain", finding.evidence.iter().map(evidence))),
        part("Next steps", list("steps", &finding.next_steps)),
        Html::from_iter(finding.frame.as_ref().and_then(|frame| quote(frame, excerpts))),
    )
}

fn evidence(Evidence { source, line, text }: &Evidence) -> Html {
    match line {
        Some(line) => html!("<cite>{}:{}</cite><samp>{}</samp>", source, line, text),
        None => html!("{}", text),
    }
}
