//! A hunt's report for a person: the answer, the evidence, and what to do.

use super::{Account, Answer, Outcome, Stop, Trial, amount, ordered, percent, settings};
use crate::text::joined;
use rankle_hunt::Rate;
use rankle_model::counted;
use std::collections::HashSet;

/// The reasons for setting trials aside, and the open trials, that a screen has room for.
const ROOM: usize = 4;

/// What is particular to a kind of hunt.
#[derive(Default)]
pub struct Parts {
    pub verdict: String,
    /// If nothing has failed: the last size or version that has run, unless it ends the list.
    pub reach: Option<String>,
    pub evidence: Vec<String>,
    pub warnings: Vec<String>,
    pub next_steps: Vec<String>,
}

/// `30% (12 to 55%)`.
pub fn rate(rate: Rate) -> String {
    format!("{:.0}% ({:.0} to {:.0}%)", 100.0 * rate.likely, 100.0 * rate.low, 100.0 * rate.high)
}

fn parts(account: &Account) -> Parts {
    let mut parts = match &account.answer {
        Answer::Settings(answer) => settings::parts(account, answer),
        Answer::Ordered(answer) => ordered::parts(account, answer),
    };
    parts.warnings.extend(account.doubts.clone());
    // Only among versions is a change of signature part of the answer.
    if account.signatures.len() > 1 && matches!(account.noun, "setting" | "size") {
        let ways = account.signatures.len();
        parts.warnings.push(format!(
            "the trials failed in {ways} ways, and the answer takes them for one failure; `rankle runs why \
             --signature WORDS` looks at one"
        ));
    }
    let (passed, sure) =
        (account.count(|outcome| *outcome == Outcome::Passed), percent(account.answer.confidence()));
    parts.verdict = match (account.signatures.is_empty(), account.answer.is_decided()) {
        (true, _) if passed == 0 => "undecided: no trial has run to its end".to_owned(),
        (true, _) => format!(
            "no failure{}: it never showed in {}; a rate of up to {:.0}% is still plausible",
            parts.reach.as_ref().map_or(String::new(), |last| format!(" up to {last}")),
            counted(passed, "trial"),
            (100.0 * account.answer.rate().high).ceil()
        ),
        (false, true) => format!("{} ({sure} sure)", parts.verdict),
        (false, false) => format!("undecided: the best guess is that {} ({sure} sure)", parts.verdict),
    };
    // The probability takes each trial to be what it was meant to be.
    if !account.doubts.is_empty() || !account.undelivered.is_empty() {
        parts.verdict += "; but the trials are in doubt";
    }
    parts
}

fn tried(account: &Account, trial: &Trial) -> String {
    match (account.noun, Vec::from_iter(trial.point.iter().map(|&at| account.label(at))).join(" ")) {
        ("setting", none) if none.is_empty() => "no setting".to_owned(),
        ("setting", settings) => settings,
        (noun, label) => format!("{noun} {label}"),
    }
}

fn tally(account: &Account) -> Vec<String> {
    let mut counts = vec![
        format!("{} passed", account.count(|outcome| *outcome == Outcome::Passed)),
        format!("{} failed", account.count(|outcome| matches!(outcome, Outcome::Failed(_)))),
    ];
    let aside = account.count(|outcome| matches!(outcome, Outcome::SetAside(_)));
    counts.extend((aside > 0).then(|| format!("{aside} set aside")));
    let (trials, hours) = (counted(account.done(), "trial"), amount(account.node_hours()));
    let mut lines = vec![format!("{trials} in {hours} node-hours: {}", counts.join(", "))];
    for signature in &account.signatures {
        let mut trials =
            account.trials.iter().filter(|trial| trial.outcome == Outcome::Failed(signature.clone()));
        let count = trials.clone().count();
        let record = trials.find_map(|trial| trial.record.as_ref());
        let example = record.map_or(String::new(), |record| format!("; see `rankle explain {record}`"));
        lines.push(format!("{count} failed with {signature}{example}"));
    }
    let mut seen = HashSet::new();
    let unrun = Vec::from_iter(account.trials.iter().filter_map(|trial| match &trial.outcome {
        Outcome::SetAside(why) if seen.insert((&trial.point, why)) => {
            Some(format!("{} was set aside: {why}; see {}", tried(account, trial), trial.folder))
        }
        _ => None,
    }));
    let more = unrun.len().saturating_sub(ROOM);
    lines.extend(unrun.into_iter().take(ROOM));
    lines.extend((more > 0).then(|| format!("{more} more were set aside; see --json")));
    let open = account.trials.iter().filter(|trial| trial.outcome == Outcome::Open).take(ROOM);
    lines
        .extend(open.map(|trial| format!("trial {} has not ended: {}", trial.number, tried(account, trial))));
    lines
}

/// What to do about a hunt that has not finished.
fn going_on(account: &Account) -> Option<String> {
    let (resume, with) = match account.has_secrets {
        true => ("run its command again".to_owned(), " with"),
        false => (format!("rankle hunt resume {}", account.name), ""),
    };
    let asked = percent(account.asked);
    Some(match account.stop {
        _ if account.is_running => format!("wait: it still runs, until it is {asked} sure"),
        Some(Stop::Finished) => return None,
        Some(Stop::MaxTrials) => {
            format!("it reached --max-trials; {resume}{with} --max-trials {}", 2 * account.done())
        }
        Some(Stop::Budget) => {
            format!("the budget has no room for another trial; {resume}{with} --budget AMOUNT")
        }
        Some(Stop::Interrupted | Stop::Stuck) | None => resume,
    })
}

pub fn text(account: &Account) -> String {
    let Parts { verdict, reach, mut evidence, warnings, mut next_steps } = parts(account);
    if let Some(step) = going_on(account) {
        next_steps = vec![step];
    } else if let Some(last) = reach {
        next_steps = vec![format!("make what comes after {last} run, and hunt again with --fresh")];
    } else if account.signatures.is_empty() {
        next_steps = vec![
            "make the trials more like the run that failed; `rankle diff` compares their records".to_owned(),
            "if the job is a script, see that it exits with its program's status".to_owned(),
        ];
    }
    evidence.extend((!evidence.is_empty()).then(String::new));
    evidence.extend(tally(account));
    evidence.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    evidence.extend(next_steps.iter().map(|step| format!("next: {step}")));
    joined(
        [verdict, String::new()].into_iter().chain(evidence.iter().map(|line| format!("  {line}"))).collect(),
    )
}

pub fn list_text(accounts: &[Account]) -> String {
    let width = accounts.iter().map(|account| account.name.len()).max().unwrap_or(0);
    let lines = accounts.iter().flat_map(|account| {
        let (name, state, trials) = (&account.name, account.state(), counted(account.done(), "trial"));
        [
            format!("{name:<width$}  {state}, {trials}: {}", account.command),
            format!("{:width$}  {}", "", parts(account).verdict),
        ]
    });
    let none = accounts
        .is_empty()
        .then(|| "there is no hunt here; `rankle hunt --help` shows how to start one".to_owned());
    joined(lines.chain(none).collect())
}

pub fn summary(account: &Account) -> String {
    parts(account).verdict
}

pub fn warnings(account: &Account) -> Vec<String> {
    parts(account).warnings
}
