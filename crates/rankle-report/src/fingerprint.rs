//! A run's fingerprint: all of it as JSON, and a few lines for the terminal.

use rankle_model::fingerprint::{Section, builds};
use rankle_model::{Fingerprint, counted};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The characters of a line's value that are shown.
const WIDTH: usize = 400;

/// `null` for a report on anything but a record that has one.
pub fn json(fingerprint: &Fingerprint) -> Value {
    if fingerprint.facts.is_empty() {
        return Value::Null;
    }
    let mut sections = json!({});
    for (key, value) in &fingerprint.facts {
        sections[key.section.name()][&key.name] = value.as_str().into();
    }
    let exceptions = fingerprint.exceptions.iter().map(|exception| {
        json!({
            "section": exception.key.section.name(),
            "name": exception.key.name,
            "value": exception.value,
            "ranks": exception.ranks.to_string(),
            "hosts": exception.hosts,
        })
    });
    sections["exceptions"] = exceptions.collect();
    sections
}

pub fn lines(fingerprint: &Fingerprint) -> Vec<String> {
    let one = |section, name| fingerprint.get(section, name).unwrap_or_default().to_owned();
    let all = |section, between: &str| {
        let facts = fingerprint.facts.iter().filter(|(key, _)| key.section == section && !key.is_noise());
        Vec::from_iter(facts.map(|(key, value)| format!("{}{between}{value}", key.name))).join(", ")
    };
    let count = |section| fingerprint.section(section).count();
    let number = |name| fingerprint.get(Section::Shape, name)?.parse().ok();
    let shape = number("ranks").map(|ranks| match number("nodes") {
        Some(nodes) => {
            format!(
                "{} on {}: {}",
                counted(ranks, "rank"),
                counted(nodes, "node"),
                one(Section::Shape, "hosts")
            )
        }
        None => counted(ranks, "rank"),
    });
    let binaries = fingerprint.get(Section::Binary, "executable").map(|executable| {
        let files = fingerprint.section(Section::Binary).flat_map(|(_, value)| builds(value)).count();
        format!("{executable}, and {}", counted(files - 1, "shared object"))
    });
    let variables = Some(count(Section::Variable)).filter(|&count| count > 0);
    let varying = BTreeSet::from_iter(fingerprint.exceptions.iter().map(|exception| &*exception.key.name));
    let rows = [
        ("command", one(Section::Launch, "command")),
        ("directory", one(Section::Launch, "directory")),
        ("note", one(Section::Launch, "note")),
        ("tags", all(Section::Tag, "=")),
        ("shape", shape.unwrap_or_default()),
        ("commit", one(Section::Git, "commit")),
        ("changes", one(Section::Git, "changes")),
        ("program", binaries.unwrap_or_default()),
        ("system", all(Section::System, " ")),
        ("modules", all(Section::Module, "/")),
        ("limits", all(Section::Limit, " ")),
        (
            "variables",
            variables.map_or(String::new(), |count| format!("{count} at the start; --json has them")),
        ),
        ("set later", all(Section::Changed, "=")),
        ("not alike", Vec::from_iter(varying).join(", ")),
    ];
    let rows = rows.into_iter().filter(|row| !row.1.is_empty()).map(|(label, value)| {
        let mut rest = value.chars();
        let shown = String::from_iter(rest.by_ref().take(WIDTH));
        format!("  {label:<10} {shown}{}", rest.next().map_or("", |_| "…"))
    });
    let heading = (!fingerprint.facts.is_empty()).then(|| [String::new(), "fingerprint:".to_owned()]);
    heading.into_iter().flatten().chain(rows).collect()
}
