//! Hunts as JSON. docs/hunt.md lists the fields.

use super::{Account, Answer, Outcome, Trial, text};
use rankle_hunt::{Rate, ordered, settings};
use serde_json::{Value, json};

fn rate(rate: Rate) -> Value {
    json!({"likely": rate.likely, "low": rate.low, "high": rate.high})
}

fn labels<'a>(account: &'a Account, places: &[usize]) -> Vec<&'a String> {
    places.iter().map(|&at| &account.labels[at]).collect()
}

fn of_settings(account: &Account, answer: &settings::Answer) -> Value {
    let condition = |way: &settings::Condition| json!({"with": labels(account, &way.with), "without": labels(account, &way.without)});
    json!({
        "necessary": labels(account, &answer.necessary),
        "harmful": labels(account, &answer.harmful),
        "irrelevant": labels(account, &answer.irrelevant),
        "undecided": labels(account, &answer.undecided),
        "sufficient": Vec::from_iter(answer.sufficient.iter().map(|set| labels(account, set))),
        "passes_when": Vec::from_iter(answer.safe_when.iter().map(condition)),
        "remaining_rate": super::settings::when_safe(account, answer).map(|(_, remaining)| rate(remaining)),
        "unusable": labels(account, &answer.unusable),
        "untried": account.untried,
    })
}

fn of_ordered(account: &Account, answer: &ordered::Answer) -> Value {
    let (label, signature) = (|at: usize| &account.labels[at], |at: usize| &account.signatures[at]);
    let boundaries = answer.boundaries.iter().map(|boundary| {
        json!({
            "at": label(boundary.at),
            "confidence": boundary.confidence,
            "within": [label(*boundary.within.start()), label(*boundary.within.end())],
            "before": boundary.before.map(signature),
            "after": boundary.after.map(signature),
        })
    });
    let tried = answer.tried.iter().map(|tried| {
        json!({
            "value": label(tried.at),
            "passed": tried.passed,
            "failed": tried.failed,
            "set_aside": tried.set_aside,
            "rate": (tried.passed + tried.failed > 0).then(|| rate(tried.rate)),
        })
    });
    let contradiction = answer.contradiction.as_ref();
    json!({
        "first_failing": answer.first_failing.map(label),
        "boundaries": Vec::from_iter(boundaries),
        "tried": Vec::from_iter(tried),
        "contradiction": contradiction.map(|odd| json!({"fails_at": label(odd.fails_at), "passes_at": label(odd.passes_at)})),
    })
}

fn of_trial(account: &Account, trial: &Trial) -> Value {
    let (outcome, detail) = match &trial.outcome {
        Outcome::Open => ("open", None),
        Outcome::Passed => ("passed", None),
        Outcome::Failed(signature) => ("failed", Some(signature)),
        Outcome::SetAside(why) => ("set-aside", Some(why)),
        Outcome::Lost(why) => ("lost", Some(why)),
    };
    json!({
        "trial": trial.number,
        "tried": labels(account, &trial.point),
        "outcome": outcome,
        "detail": detail,
        "seconds": trial.seconds,
        "record": trial.record,
        "folder": trial.folder,
    })
}

/// The fields of all, in their order.
fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = |object| if let Value::Object(fields) = object { fields } else { Default::default() };
    Value::Object(objects.into_iter().flat_map(fields).collect())
}

fn of_hunt(account: &Account) -> Value {
    let head = json!({"hunt": account.name, "state": account.state(), "summary": text::summary(account)});
    let answer = match &account.answer {
        Answer::Settings(answer) => of_settings(account, answer),
        Answer::Ordered(answer) => of_ordered(account, answer),
    };
    let has_run = account.count(|outcome| matches!(outcome, Outcome::Passed | Outcome::Failed(_))) > 0;
    let rest = json!({
        "trials": account.done(),
        "confidence": account.answer.confidence(),
        "decided": account.answer.is_decided(),
        "rate": has_run.then(|| rate(account.answer.rate())),
        "node_hours": account.node_hours(),
        "signatures": account.signatures,
        "warnings": text::warnings(account),
        "log": Vec::from_iter(account.trials.iter().map(|trial| of_trial(account, trial))),
    });
    merged([head, answer, rest])
}

pub fn document(fields: Value) -> String {
    crate::json::printed(&merged([json!({"schema": 1}), fields]))
}

pub fn json(account: &Account) -> String {
    document(of_hunt(account))
}

pub fn list_json(accounts: &[Account]) -> String {
    document(json!({"hunts": Vec::from_iter(accounts.iter().map(of_hunt))}))
}
