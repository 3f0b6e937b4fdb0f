//! The words for which settings a job needs.

use super::Account;
use super::text::{Parts, rate};
use rankle_hunt::settings::{Answer, Shape};

/// The differences that cannot be tried, that a screen has room for.
const UNTRIED: usize = 8;

pub fn parts(account: &Account, answer: &Answer) -> Parts {
    let list = |places: &[usize], joint: &str| {
        Vec::from_iter(places.iter().map(|&at| account.label(at))).join(joint)
    };
    let sets =
        Vec::from_iter(answer.sufficient.iter().filter(|set| !set.is_empty()).map(|set| list(set, " and ")));
    let needs = match &answer.sufficient[..] {
        [] => "the settings matter, in a way that is not yet known".to_owned(),
        _ if sets.is_empty() => "the job passes with no setting".to_owned(),
        [both] if both.len() == 2 => format!("the job needs both {}", sets[0]),
        [_] => format!("the job needs {}", sets[0]),
        several if several.iter().all(|set| set.len() == 1) => {
            format!("the job needs either {}", sets.join(" or "))
        }
        _ => format!("the job needs either {}", sets.join(", or ")),
    };
    let verdict = match (answer.shape, &answer.harmful[..]) {
        (Shape::NothingHelps, _) => "the job fails whichever of the settings it has".to_owned(),
        (_, []) => needs,
        (_, [_]) => format!("{needs}, and {} makes it fail", list(&answer.harmful, "")),
        (_, harmful) => format!("{needs}, and {} do harm", list(harmful, " and ")),
    };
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
    }
    if !account.undelivered.is_empty() {
        parts.warnings.push(format!(
            "some ranks did not get {}, so the answer may be wrong; have the launcher pass that on, as `mpirun -x \
             NAME` and `srun --export=ALL` do",
            account.undelivered.join(", ")
        ));
    }
    if !account.untried.is_empty() {
        let shown = account.untried.len().min(UNTRIED);
        let more = if shown < account.untried.len() { ", and more" } else { "" };
        let names = account.untried[..shown].join(", ");
        parts.warnings.push(format!("the two runs also differ in what cannot be tried: {names}{more}"));
    }
    parts.next_steps.extend(match (answer.shape, answer.sufficient.iter().min_by_key(|set| set.len())) {
        (Shape::NothingHelps, _) => Some("try other settings, or `rankle hunt versions`".to_owned()),
        (_, Some(set)) if answer.decided => {
            let with = (!set.is_empty()).then(|| format!("with {}", list(set, " ")));
            let without =
                (!answer.harmful.is_empty()).then(|| format!("without {}", list(&answer.harmful, " ")));
            with.into_iter()
                .chain(without)
                .reduce(|a, b| format!("{a}, and {b}"))
                .map(|how| format!("run the job {how}"))
        }
        _ => None,
    });
    parts
}
