//! The words for which settings a job needs.

use super::text::{Parts, rate};
use super::{Account, Outcome, Trial};
use rankle_hunt::Rate;
use rankle_hunt::settings::{Answer, Condition, Shape};
use rankle_model::counted;

/// The differences that cannot be tried, that a screen has room for.
const UNTRIED: usize = 8;

fn list(account: &Account, places: &[usize], joint: &str) -> String {
    Vec::from_iter(places.iter().map(|&at| account.label(at))).join(joint)
}

/// `with A=1 and without B=1`. `joints` come between the settings that it has, and those that it lacks.
fn condition(account: &Account, Condition { with, without }: &Condition, joints: [&str; 2]) -> String {
    let sides = [("with", with), ("without", without)].into_iter().zip(joints);
    let sides = sides.filter(|((_, places), _)| !places.is_empty());
    Vec::from_iter(sides.map(|((word, places), joint)| format!("{word} {}", list(account, places, joint))))
        .join(" and ")
}

/// The likeliest rule as a sentence.
fn verdict(account: &Account, Answer { safe_when: ways, .. }: &Answer) -> String {
    let Some(Condition { without: harmful, .. }) = ways.first() else {
        return "the job fails whichever of the settings it has".to_owned();
    };
    // Whether a setting does harm then depends on the others.
    if ways.iter().any(|way| way.without != *harmful) {
        if ways.iter().all(|way| way.with.is_empty() && way.without.len() == 1) {
            let all = Vec::from_iter(ways.iter().map(|way| way.without[0]));
            return format!("the job fails only with {} together", list(account, &all, " and "));
        }
        let ways = Vec::from_iter(ways.iter().map(|way| condition(account, way, [" and ", " or "])));
        return format!("the job passes {}", ways.join(", or else "));
    }
    let sets = Vec::from_iter(ways.iter().map(|way| list(account, &way.with, " and ")));
    let needs = match &ways[..] {
        [none] if none.with.is_empty() => "the job passes with no setting".to_owned(),
        [both] if both.with.len() == 2 => format!("the job needs both {}", sets[0]),
        [_] => format!("the job needs {}", sets[0]),
        _ if ways.iter().all(|way| way.with.len() == 1) => {
            format!("the job needs either {}", sets.join(" or "))
        }
        _ => format!("the job needs either {}", sets.join(", or ")),
    };
    match harmful.len() {
        0 => needs,
        1 => format!("{needs}, and {} makes it fail", list(account, harmful, "")),
        _ => format!("{needs}, and each of {} makes it fail", list(account, harmful, " and ")),
    }
}

/// The number of trials that the likeliest rule calls safe, and how often they may yet fail.
pub fn when_safe(account: &Account, answer: &Answer) -> Option<(usize, Rate)> {
    let is_stray = |trial: &&Trial| {
        let has = |at: &usize| trial.point.contains(at);
        let is_met = |way: &Condition| way.with.iter().all(has) && !way.without.iter().any(has);
        matches!(trial.outcome, Outcome::Failed(_)) && answer.safe_when.iter().any(is_met)
    };
    let failed = account.trials.iter().filter(is_stray).count();
    (answer.safe_passes > 0).then(|| (answer.safe_passes + failed, Rate::of(answer.safe_passes, failed)))
}

pub fn parts(account: &Account, answer: &Answer) -> Parts {
    let list = |places: &[usize], joint: &str| list(account, places, joint);
    let verdict = verdict(account, answer);
    let mut parts = Parts { verdict, warnings: answer.doubts.clone(), ..Parts::default() };
    if answer.shape != Shape::NeverFailed {
        let row = |name: &str, places: &[usize]| {
            (!places.is_empty()).then(|| format!("{name:<12}{}", list(places, "  ")))
        };
        parts.evidence.extend(row("necessary", &answer.necessary));
        parts.evidence.extend(answer.sufficient.iter().filter_map(|set| row("sufficient", set)));
        let others = [
            ("harmful", &answer.harmful),
            ("irrelevant", &answer.irrelevant),
            ("undecided", &answer.undecided),
        ];
        parts.evidence.extend(others.iter().filter_map(|(name, places)| row(name, places)));
        parts.evidence.push(format!(
            "{:<12}in {} of the trials whose settings can fail",
            "fails",
            rate(answer.rate)
        ));
        parts.evidence.extend(when_safe(account, answer).map(|(trials, rate)| {
            let (passed, most) = (answer.safe_passes, (100.0 * rate.high).ceil());
            let trials = counted(trials, "other");
            format!(
                "{:<12}in {passed} of {trials}, where a rate of up to {most}% is still plausible",
                "passes"
            )
        }));
    }
    if answer.shape == Shape::NothingHelps && answer.rate.likely < 1.0 {
        parts.warnings.push("a setting may still make the failure rarer; that was not measured".to_owned());
    }
    if !answer.unusable.is_empty() {
        let names = list(&answer.unusable, " or ");
        parts.warnings.push(format!("no trial with {names} could be run, so the answer leaves that out"));
    }
    if !account.undelivered.is_empty() {
        parts.warnings.push(format!(
            "some ranks did not have {} as the trial set it, so the answer may be wrong; see that no script sets \
             that, and that the launcher passes it on, as `mpirun -x NAME` does",
            account.undelivered.join(", ")
        ));
    }
    if !account.untried.is_empty() {
        let shown = account.untried.len().min(UNTRIED);
        let more = if shown < account.untried.len() { ", and more" } else { "" };
        let names = account.untried[..shown].join(", ");
        parts.warnings.push(format!("the two runs also differ in what cannot be tried: {names}{more}"));
    }
    let simplest = answer.safe_when.iter().min_by_key(|way| (way.with.len(), way.without.len()));
    parts.next_steps.extend(match (answer.shape, simplest) {
        (Shape::NothingHelps, _) => Some("try other settings, or `rankle hunt versions`".to_owned()),
        (_, Some(way)) if answer.decided => {
            Some(format!("run the job {}", condition(account, way, [" "; 2])))
        }
        _ => None,
    });
    parts
}
