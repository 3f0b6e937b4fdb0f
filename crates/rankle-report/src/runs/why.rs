//! What goes with failure, in words: the verdict, each lead with its counts, and the run to do next.

use super::{Answer, columns, cut, heading, names, some, when};
use crate::Length;
use crate::text::joined;
use rankle_diagnose::shell_word;
use rankle_model::counted;
use rankle_model::fingerprint::{Key, UNSET};
use rankle_runs::Table;
use rankle_runs::why::{Condition, Counts, Lead, Next, Purpose, Relation, SIGNIFICANT, Verdict};

/// What a screen has room for: leads, those that may be chance among them, and the characters of a value.
const LEADS: usize = 5;
const WEAK: usize = 3;
const VALUE: usize = 60;

fn name(key: Option<&Key>) -> String {
    key.map_or("time".to_owned(), heading)
}

fn setting(key: &Key, value: &str) -> String {
    if value == UNSET { format!("{} unset", heading(key)) } else { format!("{}={value}", heading(key)) }
}

pub(super) fn condition(table: &Table, lead: &Lead, length: Length) -> String {
    let short = |value: &str| {
        let column = table.columns.iter().find(|column| Some(&column.key) == lead.key);
        let values = Vec::from_iter(column.iter().flat_map(|column| &column.values).map(String::as_str));
        match values.iter().position(|known| *known == value) {
            Some(at) if length == Length::Screen && value.len() > VALUE => {
                cut(&columns::differing(&values)[at], VALUE, length)
            }
            _ => value.to_owned(),
        }
    };
    let name = name(lead.key);
    match &lead.condition {
        Condition::Is(value) if value == UNSET => format!("{name} unset"),
        Condition::IsNot(value) if value == UNSET => format!("{name} set"),
        Condition::Is(value) => format!("{name}={}", short(value)),
        Condition::IsNot(value) => format!("{name} other than {}", short(value)),
        Condition::AtLeast(value) => format!("{name} ≥ {value}"),
        Condition::AtMost(value) => format!("{name} ≤ {value}"),
        Condition::Since(at) => format!("runs from {} on", when(*at)),
        Condition::Until(at) => format!("runs up to {}", when(*at)),
    }
}

pub(super) fn strength(lead: &Lead) -> &'static str {
    match lead.p {
        ..0.005 => "strong",
        ..=SIGNIFICANT => "likely",
        _ => "weak",
    }
}

pub(super) fn summary(Answer { table, why, .. }: &Answer, length: Length) -> String {
    let runs = why.failed + why.passed;
    match (why.verdict, why.leads.first()) {
        _ if table.rows.is_empty() => {
            "no runs yet; record some with `rankle run`, or use `rankle runs import`".to_owned()
        }
        (Verdict::NoFailure, _) => "no run has failed, so there is nothing to explain".to_owned(),
        (Verdict::NoPass, _) => {
            "no run has passed, so there is nothing to compare the failures with".to_owned()
        }
        (Verdict::Found, Some(lead)) => {
            let rivals = lead.confounded.iter().filter(|other| other.0 != Relation::Explained);
            let rivals = Vec::from_iter(rivals.map(|other| name(other.1.key)));
            let but = if rivals.is_empty() {
                String::new()
            } else {
                format!(", but that is confounded with {}", some(rivals.into_iter(), 2, Length::Screen))
            };
            format!("failure goes with {}{but}", condition(table, lead, length))
        }
        (Verdict::NothingVaries, _) => {
            "the runs that fail and those that pass differ in nothing that is recorded".to_owned()
        }
        (Verdict::TooFew, _) => {
            format!("{runs} runs, {} of them failed, are too few to tell any factor from chance", why.failed)
        }
        _ => "no factor goes with failure more than chance allows".to_owned(),
    }
}

fn lead_lines(table: &Table, lead: &Lead, length: Length) -> Vec<String> {
    let Counts { runs, failed, other_runs, other_failed } = lead.counts;
    let odds = if lead.p < 0.001 { "p < 0.001".to_owned() } else { format!("p = {:.3}", lead.p) };
    let strength = strength(lead).replace("weak", "may be chance");
    let what = condition(table, lead, length);
    let mut lines = vec![format!(
        "  {what}: {failed} of {runs} failed, against {other_failed} of {other_runs} others ({strength}, {odds})"
    )];
    for group in lead.confounded.chunk_by(|a, b| a.0 == b.0) {
        let others =
            some(group.iter().map(|other| cut(&condition(table, &other.1, length), 44, length)), 3, length);
        lines.push(match group[0].0 {
            Relation::Same => format!("    confounded, in every run, with {others}"),
            Relation::Either => format!("    confounded, in too many runs to tell them apart, with {others}"),
            Relation::Explained => format!("    it accounts for what goes with {others}"),
        });
    }
    lines
}

/// The run to do, and what it will show. `like` is the name of the run to start from.
pub(super) fn next_run(next: &Next, like: &str, length: Length) -> [String; 2] {
    let settings = next.set.iter().map(|(key, value)| setting(key, value));
    let with =
        if next.set.is_empty() { String::new() } else { format!(" with {}", some(settings, 6, length)) };
    let list = |keys: &[Option<&Key>]| some(keys.iter().map(|key| name(*key)), 3, length);
    let passes =
        if next.repeats > 1 { format!("passes {} times", next.repeats) } else { "passes".to_owned() };
    let reason = match &next.purpose {
        Purpose::Separate(kept, changed) => {
            format!("if it fails, that points to {}; if it {passes}, to {}", list(kept), list(changed))
        }
        Purpose::Confirm { key, should_fail: true } => format!("if {} matters, it fails", heading(key)),
        Purpose::Confirm { key, .. } => format!("if {} matters, it {passes}", heading(key)),
        Purpose::Narrow(key) => {
            format!("that narrows down the {} at which failures begin, if it fails or {passes}", heading(key))
        }
        Purpose::Explore(key) => format!("that value of {} has been tried the least", heading(key)),
        Purpose::Repeat => {
            "no setting of yours goes with the failure; this shows whether it still comes".to_owned()
        }
    };
    [format!("run {like} again{with}"), reason]
}

pub fn why_text(answer: &Answer, is_usual: bool, length: Length) -> String {
    let Answer { table, why, failures } = answer;
    let mut lines = vec![summary(answer, length)];
    if table.rows.is_empty() {
        return joined(lines);
    }
    let mut basis = format!("  {} failed and {} passed", why.failed, why.passed);
    basis += &if why.left_out > 0 { format!("; {} left out", why.left_out) } else { String::new() };
    basis += &if why.leads.is_empty() {
        String::new()
    } else {
        format!("; p allows for the {} tried", counted(why.factors, "factor"))
    };
    lines.push(basis);
    lines.extend(match failures {
        [] => None,
        [only] => Some(format!(
            "  the failure is {} {}",
            only.signature.id(),
            cut(&only.signature.text, 100, length)
        )),
        _ => Some(format!("  these are {} different failures; --signature ID looks at one", failures.len())),
    });
    // Beside what is significant, what may be chance only distracts.
    let sure = why.leads.iter().filter(|lead| lead.p <= SIGNIFICANT).count();
    let shown = if length == Length::Whole {
        why.leads.len()
    } else if sure > 0 {
        sure.min(LEADS)
    } else {
        WEAK
    };
    lines.extend((!why.leads.is_empty()).then(String::new));
    lines.extend(why.leads.iter().take(shown).flat_map(|lead| lead_lines(table, lead, length)));
    let rest = why.leads.len().saturating_sub(shown);
    lines.extend((rest > 0).then(|| format!("  and {}; see --verbose", counted(rest, "weaker lead"))));

    let names = names(table, is_usual);
    if let Some(next) = &why.next {
        let [run, reason] = next_run(next, names[next.like], length);
        lines.extend([String::new(), format!("next: {run}"), format!("  {reason}")]);
        lines.extend(next.hunt.iter().map(|line| format!("or: {line}")));
        let (passed, failed) = next.pair;
        if next.hunt.is_none() && [passed, failed].iter().all(|&at| table.rows[at].path.is_some()) {
            lines.push(format!(
                "or: rankle diff {} {}",
                shell_word(names[passed]),
                shell_word(names[failed])
            ));
        }
    } else if why.verdict == Verdict::NoPass {
        lines.push("next: find a run that passes, as a smaller one or an older version may; see `rankle hunt --help`".to_owned());
    } else if why.verdict != Verdict::NoFailure {
        lines.push(
            "next: vary something, as `rankle hunt` does; --tag NAME=VALUE records what rankle cannot see"
                .to_owned(),
        );
    }
    joined(lines)
}
