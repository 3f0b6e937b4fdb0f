//! The JSON report, schema 1. Fields may be added, and none is ever removed or changed.

use crate::text::drives_a_terminal;
use rankle_model::{Finding, Frame, Report};
use serde_json::{Value, json};

/// How long ranks were held while their stacks were copied, in microseconds.
pub struct Pauses {
    pub median: u64,
    pub max: u64,
}

pub fn json(report: &Report, pauses: Option<Pauses>) -> String {
    let mut object = whole(report);
    if let Some(Pauses { median, max }) = pauses {
        object["pause_us"] = json!({ "median": median, "max": max });
    }
    printed(&object)
}

/// For `--notify`: the first finding's fields, beside those of the report that it leads.
pub fn notice(report: &Report, record: &std::path::Path) -> String {
    let mut object = report.findings.first().map_or(json!({}), finding);
    for (name, value) in whole(report).as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
    object["record"] = record.to_string_lossy().into();
    printed(&object)
}

fn whole(report: &Report) -> Value {
    let job = report.batch.as_ref().map(|batch| {
        json!({
            "scheduler": batch.scheduler.name().to_ascii_lowercase(),
            "id": batch.id,
            "array": batch.array.as_ref().map(|array| &array.0),
            "task": batch.array.as_ref().map(|array| array.1),
            "restarts": batch.restarts,
            "related": report.related,
        })
    });
    let groups = report.groups.iter().map(|group| {
        json!({
            "ranks": group.ranks.to_string(),
            "count": group.ranks.len() + group.unranked,
            "frames": Vec::from_iter(group.frames.iter().map(frame)),
        })
    });
    json!({
        "schema": 1,
        "findings": Vec::from_iter(report.findings.iter().map(finding)),
        "warnings": Vec::from_iter(report.warnings.iter().map(finding)),
        "groups": Vec::from_iter(groups),
        "notes": report.notes,
        "resources": crate::peaks::json(&report.peaks),
        "outcome": Some(&report.outcome).filter(|_| report.findings.is_empty()),
        "job": job,
        "fingerprint": crate::fingerprint::json(&report.fingerprint),
    })
}

pub fn printed(object: &Value) -> String {
    // JSON may hold these as they are, but a terminal would obey them.
    let escape = |c: char| match c != '\n' && drives_a_terminal(c) {
        true => format!("\\u{:04x}", c as u32),
        false => c.to_string(),
    };
    let text = format!("{object:#}\n");
    if text.contains(|c| c != '\n' && drives_a_terminal(c)) {
        text.chars().map(escape).collect()
    } else {
        text
    }
}

fn finding(finding: &Finding) -> Value {
    let evidence =
        finding.evidence.iter().map(|e| json!({ "source": e.source, "line": e.line, "text": e.text }));
    json!({
        "kind": finding.kind.name(),
        "certainty": finding.certainty.name(),
        "summary": finding.summary,
        "ranks": finding.ranks.to_string(),
        "hosts": finding.hosts,
        "frame": finding.frame.as_ref().map(frame),
        "evidence": Vec::from_iter(evidence),
        "next_steps": finding.next_steps,
    })
}

pub fn frame(frame: &Frame) -> Value {
    json!({
        "function": frame.name(),
        "file": frame.file.as_deref().and_then(|file| file.rsplit('/').next()),
        "line": frame.line,
        "path": frame.file,
        "module": Some(frame.module_name()).filter(|name| !name.is_empty()),
    })
}
