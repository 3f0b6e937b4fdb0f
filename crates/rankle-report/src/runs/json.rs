//! The JSON of `runs` and `runs why`, schema 1. Fields may be added, and none is ever removed or changed.

use super::Answer;
use super::why::{condition, next_run, strength, summary};
use crate::Length;
use crate::json::printed;
use rankle_model::fingerprint::UNSET;
use rankle_runs::why::{Condition, Lead, Relation, SIGNIFICANT, Verdict};
use rankle_runs::{Recurrence, Table, label};
use rankle_sheet::dates::date;
use serde_json::{Map, Value, json};
use std::collections::HashMap;

fn value(text: &str) -> Value {
    if text == UNSET { Value::Null } else { text.into() }
}

fn failure(table: &Table, Recurrence { signature, rows, restarted }: &Recurrence) -> Value {
    json!({
        "id": signature.id(),
        "signature": signature.text,
        "kind": signature.kind.map(|kind| kind.name()),
        "count": rows.len(),
        "runs": Vec::from_iter(rows.iter().map(|&at| &table.rows[at].name)),
        "again_on_restart": restarted,
    })
}

pub fn table_json(table: &Table) -> String {
    let labels = Vec::from_iter(table.columns.iter().map(|column| label(&column.key)));
    let mut first = HashMap::new();
    let runs = Vec::from_iter(table.rows.iter().enumerate().map(|(at, row)| {
        let signature = row.outcome.signature();
        let earlier = signature
            .map(|signature| *first.entry(&signature.text).or_insert(at))
            .filter(|&first| first != at);
        let known = table
            .columns
            .iter()
            .zip(&labels)
            .filter_map(|(column, label)| Some((label.clone(), value(column.value(at)?))));
        let mut run = json!({
            "name": row.name,
            "path": row.path,
            "source": row.source.word(),
            "when": row.at.map(date),
            "job": row.job,
            "restart": row.job.as_ref().map(|_| row.restart),
            "outcome": row.outcome.word(),
            "kind": signature.and_then(|signature| Some(signature.kind?.name())),
            "signature": signature.map(|signature| &signature.text),
            "signature_id": signature.map(|signature| signature.id()),
            "same_as": earlier.map(|first| &table.rows[first].name),
            "seconds": row.seconds.map(|seconds| (seconds * 1e3).round() / 1e3),
            "note": Some(&row.note).filter(|note| !note.is_empty()),
        });
        run["factors"] = Map::from_iter(known).into();
        run
    }));
    let columns = table.columns.iter().enumerate().map(|(at, column)| {
        let with = (column.leader != at).then(|| &labels[column.leader]);
        json!({ "name": labels[at], "section": column.key.section.name(), "changes_with": with })
    });
    let failures = Vec::from_iter(table.recurrences().iter().map(|found| failure(table, found)));
    // `json!` would copy the rows.
    let parts = [
        ("schema", 1.into()),
        ("runs", runs.into()),
        ("columns", columns.collect()),
        ("failures", failures.into()),
    ];
    printed(&Value::Object(parts.into_iter().map(|(name, part)| (name.to_owned(), part)).collect()))
}

fn lead(table: &Table, lead: &Lead) -> Value {
    let (test, against) = match &lead.condition {
        Condition::Is(text) => ("=", value(text)),
        Condition::IsNot(text) => ("!=", value(text)),
        Condition::AtLeast(text) => (">=", value(text)),
        Condition::AtMost(text) => ("<=", value(text)),
        Condition::Since(at) => (">=", date(*at).into()),
        Condition::Until(at) => ("<=", date(*at).into()),
    };
    json!({
        "name": lead.key.map_or("time".to_owned(), label),
        "section": lead.key.map_or("time", |key| key.section.name()),
        "condition": condition(table, lead, Length::Whole),
        "test": test,
        "value": against,
        "runs": lead.counts.runs,
        "failed": lead.counts.failed,
        "other_runs": lead.counts.other_runs,
        "other_failed": lead.counts.other_failed,
        "p": lead.p,
        "strength": strength(lead),
    })
}

pub fn why_json(answer: &Answer) -> String {
    let Answer { table, why, failures } = answer;
    let other = |(relation, other): &(Relation, Lead)| {
        let mut other = lead(table, other);
        other["relation"] = match relation {
            Relation::Same => "same",
            Relation::Either => "either",
            Relation::Explained => "explained",
        }
        .into();
        other
    };
    let head = |head: &Lead| {
        let mut object = lead(table, head);
        object["confounded_with"] = head.confounded.iter().map(other).collect();
        object
    };
    let next = why.next.as_ref().map(|next| {
        let like = &table.rows[next.like].name;
        json!({
            "summary": next_run(next, like, Length::Whole).join(": "),
            "like": like,
            "set": Map::from_iter(next.set.iter().map(|(key, text)| (label(key), value(text)))),
            "repeats": next.repeats,
            "hunt": next.hunt,
        })
    });
    let (sure, weak): (Vec<&Lead>, Vec<&Lead>) = why.leads.iter().partition(|lead| lead.p <= SIGNIFICANT);
    printed(&json!({
        "schema": 1,
        "verdict": match why.verdict {
            Verdict::NoFailure => "no-failure",
            Verdict::NoPass => "no-pass",
            Verdict::NothingVaries => "nothing-varies",
            Verdict::TooFew => "too-few-runs",
            Verdict::Nothing => "nothing-found",
            Verdict::Found => "found",
        },
        "summary": summary(answer, Length::Whole),
        "failed": why.failed,
        "passed": why.passed,
        "left_out": why.left_out,
        "signatures": Vec::from_iter(failures.iter().map(|failure| &failure.signature.text)),
        "factors_tried": why.factors,
        "factors": Vec::from_iter(sure.into_iter().map(head)),
        "weak_factors": Vec::from_iter(weak.into_iter().map(head)),
        "next": next,
    }))
}
