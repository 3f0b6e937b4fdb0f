//! The words for where a failure begins among sizes or versions.

use super::text::{Parts, rate};
use super::{Account, percent};
use rankle_hunt::ordered::{Answer, Boundary};

fn boundary_line(account: &Account, boundary: &Boundary) -> String {
    let outcome = |signature: Option<usize>| signature.map_or("passing", |at| &account.signatures[at]);
    let (first, last) = (*boundary.within.start(), *boundary.within.end());
    let range = match first == last {
        true => String::new(),
        false => format!("; it may be anywhere from {} to {}", account.label(first), account.label(last)),
    };
    let subject =
        account.commits.get(&boundary.at).map_or(String::new(), |(subject, _)| format!(" \"{subject}\""));
    let change = match boundary.at {
        0 => format!("{} from the start", outcome(boundary.after)),
        _ => format!("from {} to {}", outcome(boundary.before), outcome(boundary.after)),
    };
    let (noun, label) = (account.noun, account.label(boundary.at));
    format!("at {noun} {label}{subject}: {change} ({} sure{range})", percent(boundary.confidence))
}

fn rates(account: &Account, answer: &Answer) -> Vec<String> {
    let width = answer.tried.iter().map(|tried| account.labels[tried.at].len()).max().unwrap_or(0).max(4);
    let rows = answer.tried.iter().map(|tried| {
        let (size, trials) = (&account.labels[tried.at], tried.passed + tried.failed);
        match trials {
            0 => format!("{size:>width$}  set aside"),
            _ => format!(
                "{size:>width$}  {:<9}  {}",
                format!("{} of {trials}", tried.failed),
                rate(tried.rate)
            ),
        }
    });
    let heading =
        (!answer.tried.is_empty()).then(|| format!("{:>width$}  failed     rate (90% interval)", "size"));
    heading.into_iter().chain(rows).collect()
}

pub fn parts(account: &Account, answer: &Answer) -> Parts {
    let (noun, is_size) = (account.noun, account.noun == "size");
    let mut parts = Parts::default();
    parts.evidence.extend(answer.boundaries.iter().map(|boundary| boundary_line(account, boundary)));
    if is_size {
        parts.evidence.extend((!parts.evidence.is_empty()).then(String::new));
        parts.evidence.extend(rates(account, answer));
    }
    let Some(at) = answer.first_failing else {
        let last = answer.tried.iter().filter(|tried| tried.passed > 0).map(|tried| tried.at).max();
        let last = last.filter(|last| last + 1 < account.labels.len());
        return Parts { reach: last.map(|last| format!("{noun} {}", account.label(last))), ..parts };
    };
    let label = account.label(at);
    if !is_size {
        parts.evidence.push(format!("a failing {noun} fails in {} of its trials", rate(answer.rate)));
    }
    parts.verdict = match (is_size, at) {
        (true, 0) => format!("the job fails already at size {label}, the smallest that was given"),
        (true, _) => format!("the smallest failing size is {label}"),
        (false, 0) => format!("the job fails already with {noun} {label}, the oldest that was given"),
        (false, _) => format!("the first failing {noun} is {label}"),
    };
    if let Some(odd) = &answer.contradiction {
        parts.warnings.push(format!(
            "the trials contradict a threshold: {noun} {} fails, and {} passes too often to be failing too",
            account.label(odd.fails_at),
            account.label(odd.passes_at)
        ));
    }
    let mut unsure =
        answer.boundaries.iter().filter(|boundary| boundary.within.start() != boundary.within.end());
    let is_hidden = |boundary: &Boundary| {
        let near = boundary.within.start().saturating_sub(1)..=*boundary.within.end();
        answer.tried.iter().any(|tried| tried.passed + tried.failed == 0 && near.contains(&tried.at))
    };
    parts.next_steps.push(match account.commits.get(&at) {
        _ if unsure.any(is_hidden) => {
            format!("make the {noun}s that were set aside run, and hunt again with --fresh")
        }
        _ if at == 0 && !is_size => format!("hunt again from an older {noun}; if {label} is known to pass, see that its trial runs its own build"),
        _ if at == 0 && label != "1" => "hunt again from a smaller size".to_owned(),
        Some((_, true)) => format!("it is a merge; hunt in what it brought with --git {label}^1..{label}^2"),
        Some((_, false)) => format!("git show {label}"),
        None if is_size => {
            format!("find what the failure depends on at size {label}, with `rankle hunt settings`")
        }
        None => format!(
            "look at what changed from {} to {label}; `rankle diff` compares their records",
            account.label(at - 1)
        ),
    });
    let size = |at: usize| account.labels[at].parse::<u64>().ok().filter(|_| is_size);
    if let Some((below, failing)) = at.checked_sub(1).and_then(size).zip(size(at)).filter(|(a, b)| b - a > 1)
    {
        parts.next_steps.push(format!("no size between {below} and {failing} was tried; --sizes takes any"));
    }
    parts
}
