//! The JSON of `diff`, schema 1. Fields may be added, and none is ever removed or changed.

use super::{Subject, is_same_failure};
use crate::json::printed;
use rankle_diff::{Comparison, Crowd, Difference, Parting};
use rankle_runs::Outcome;
use serde_json::{Value, json};

fn subject(subject: &Subject) -> Value {
    let outcome = subject.outcome.map_or("unknown", Outcome::word);
    let signature = subject.outcome.and_then(Outcome::signature).map(|signature| &signature.text);
    json!({
        "name": subject.name,
        "kind": subject.kind,
        "outcome": outcome,
        "signature": signature,
        "summary": subject.finding.map(|finding| &finding.summary),
        "seconds": subject.lasted,
        "hosts": subject.hosts,
    })
}

fn difference(difference: &Difference) -> Value {
    let Difference { section, name, values: [a, b], amounts, why, gist, details, family, .. } = difference;
    json!({
        "section": section,
        "name": name,
        "a": a,
        "b": b,
        "amounts": (*amounts != [None, None]).then(|| json!({ "a": amounts[0], "b": amounts[1] })),
        "why": Some(why).filter(|why| !why.is_empty()),
        "details": Vec::from_iter(gist.iter().chain(details)),
        "family": family,
    })
}

fn crowd(crowd: &Crowd) -> Value {
    json!({
        "motion": crowd.motion.name(),
        "who": crowd.who,
        "ranks": crowd.ranks.to_string(),
        "count": crowd.count,
        "a": crowd.places[0],
        "b": crowd.places[1],
    })
}

fn parting(Parting { line, ends }: &Parting) -> Value {
    json!({ "source": line.source, "line": line.line, "text": line.text, "ends": ends })
}

/// With `verbose`, the noise is listed and not only counted.
pub fn json(subjects: &[Subject; 2], comparison: &Comparison, verbose: bool) -> String {
    let stacks = comparison.stacks.as_ref().map(|stacks| {
        json!({ "same_job": stacks.is_one_job, "groups": Vec::from_iter(stacks.crowds.iter().map(crowd)) })
    });
    printed(&json!({
        "schema": 1,
        "a": subject(&subjects[0]),
        "b": subject(&subjects[1]),
        "same_failure": is_same_failure(subjects),
        "compared": comparison.compared,
        "differences": Vec::from_iter(comparison.differences.iter().map(difference)),
        "left_out": comparison.noise.len(),
        "noise": verbose.then(|| Vec::from_iter(comparison.noise.iter().map(difference))),
        "stacks": stacks,
        "parting": comparison.parting.as_ref().map(|[a, b]| json!({ "a": parting(a), "b": parting(b) })),
        "notes": comparison.notes,
    }))
}
