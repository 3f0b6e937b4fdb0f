//! The report for a person: the verdict, the stacks, the evidence, and what to do.

use crate::names::Shortener;
use crate::tree;
use rankle_model::{Evidence, Finding, Report, counted};

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    /// One screen, however large the job.
    Screen,
    Whole,
}

/// Warnings that a screen has room for.
const WARNINGS: usize = 3;

/// The characters of a quoted line that a screen has room for.
const QUOTE: usize = 300;

/// Control characters, and those that turn the direction of writing.
pub fn drives_a_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from a job, with control characters spelled out so that they cannot drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if drives_a_terminal(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A finding's evidence and advice. Lines of a file come under its name, each with its number.
fn details(finding: &Finding, length: Length) -> Vec<String> {
    let width =
        finding.evidence.iter().filter_map(|evidence| evidence.line).max().unwrap_or(0).to_string().len();
    let (mut lines, mut file) = (Vec::new(), None);
    for Evidence { source, line, text } in &finding.evidence {
        let Some(number) = line else {
            lines.push(format!("  {text}"));
            continue;
        };
        if file.replace(source) != Some(source) {
            lines.push(format!("  {source}"));
        }
        let mut text = Vec::from_iter(text.replace('\t', "    ").chars());
        // The start says whose line it is, and the end often has the reason.
        if length == Length::Screen && text.len() > QUOTE {
            text.splice(QUOTE / 2..text.len() - QUOTE / 2, " … ".chars());
        }
        lines.push(format!("  {number:>width$} | {}", String::from_iter(text)));
    }
    lines.extend(finding.next_steps.iter().map(|step| format!("  next: {step}")));
    lines
}

pub fn text(report: &Report, length: Length) -> String {
    let shown = if length == Length::Whole { usize::MAX } else { WARNINGS };
    let warnings = report.warnings.iter().take(shown).map(|warning| ("warning", warning));
    let mut items = report.findings.iter().map(|finding| (finding.kind.name(), finding)).chain(warnings);
    let mut lines = Vec::new();
    if report.findings.is_empty() && !report.outcome.is_empty() {
        lines.push(format!("rankle: {}", report.outcome));
    }
    let first = items.next();
    if let Some((label, finding)) = first {
        lines.extend(heading(label, finding));
    }
    let tree = tree::lines(report, length);
    if !tree.is_empty() {
        lines.push(String::new());
        lines.extend(tree.into_iter().map(|line| format!("  {line}")));
    }
    if let Some((_, finding)) = first {
        lines.push(String::new());
        lines.extend(details(finding, length));
    }
    for (label, finding) in items {
        lines.push(String::new());
        lines.extend(heading(label, finding));
        if length == Length::Whole {
            lines.extend(details(finding, length));
        }
    }
    if report.warnings.len() > shown {
        lines.push(format!(
            "rankle: {}; see --verbose",
            counted(report.warnings.len() - shown, "more warning")
        ));
    }
    if length == Length::Whole {
        lines.extend(crate::peaks::requests(&report.peaks));
    }
    if report.findings.is_empty() || length == Length::Whole {
        lines.extend(crate::peaks::lines(&report.peaks, length == Length::Whole));
    }
    if length == Length::Whole {
        lines.extend(crate::fingerprint::lines(&report.fingerprint));
    }
    if let (Some(batch), Some(latest)) = (&report.batch, report.related.last()) {
        let others = counted(report.related.len(), "other run");
        lines.push(format!("rankle: this is {}, which has {others}; the latest is {latest}", batch.name()));
    }
    lines.extend(report.notes.iter().map(|note| format!("rankle: {note}")));
    if length == Length::Screen {
        let names = Shortener::of(report);
        lines = lines.into_iter().map(|line| names.apply(line)).collect();
    }
    joined(lines)
}

/// The lines as one text that is safe for a terminal.
pub(crate) fn joined(lines: Vec<String>) -> String {
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

fn heading(label: &str, finding: &Finding) -> Vec<String> {
    let verdict = format!("{label}: {} ({})", finding.summary, finding.certainty.name());
    let place = finding.frame.as_ref().map(|frame| match frame.place() {
        Some(place) if frame.function.is_none() && frame.module.is_empty() => place,
        Some(place) => format!("{place} in {}", frame.name()),
        None if frame.module.is_empty() || frame.address == 0 => frame.name(),
        None if frame.function.is_some() => {
            format!("{} ({}+{:#x})", frame.name(), frame.module_name(), frame.address)
        }
        None => format!("{}+{:#x}", frame.module_name(), frame.address),
    });
    let pointer: Vec<String> = place.into_iter().chain(finding.process.clone()).collect();
    std::iter::once(verdict)
        .chain((!pointer.is_empty()).then(|| format!("  --> {}", pointer.join("   "))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_text_cannot_drive_the_terminal() {
        let report = Report { notes: vec!["a\x1b[2Jb\nhang: forged\u{9b}".into()], ..Report::default() };
        assert_eq!(text(&report, Length::Screen), "rankle: a\\u{1b}[2Jb\\nhang: forged\\u{9b}\n");
    }
}
