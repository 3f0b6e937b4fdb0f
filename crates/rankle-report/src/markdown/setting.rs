//! What an issue says of the job and its surroundings.

use super::Recurrence;
use super::page::{code, prose};
use rankle_diff::suspicion;
use rankle_model::fingerprint::{Key, Section, UNSET};
use rankle_model::{Fingerprint, Report, counted};
use std::cmp::Reverse;

/// From this weight on, a variable or a library is one that maintainers ask about.
const RELEVANT: u8 = 55;

fn scale(report: &Report, size: Option<u32>) -> Option<String> {
    let shape = |name| report.fingerprint.get(Section::Shape, name);
    let number = |name| shape(name)?.parse::<usize>().ok();
    let Some(ranks) = number("ranks").or(size.map(|size| size as usize)) else {
        let seen =
            report.groups.iter().map(|group| &group.ranks).chain(report.findings.iter().map(|f| &f.ranks));
        let numbered = seen.filter_map(|ranks| Some(ranks.ranges().last()?.1 as usize + 1)).max();
        // Backtraces and dumps may not say whose they are.
        let traced = report.groups.iter().map(|group| group.ranks.len() + group.unranked).max();
        return Some(format!("unknown, but at least {}", counted(numbered.max(traced)?, "rank")));
    };
    let Some(nodes) = number("nodes") else {
        return Some(format!("{}, on an unknown number of nodes", counted(ranks, "rank")));
    };
    let each = shape("ranks-per-node").filter(|_| nodes > 1);
    let each = each.map_or(String::new(), |each| format!(", {} on each", prose(each)));
    let hosts = shape("hosts").map_or(String::new(), |hosts| format!(" ({})", code(hosts)));
    Some(format!("{} on {}{hosts}{each}", counted(ranks, "rank"), counted(nodes, "node")))
}

pub fn job(report: &Report, size: Option<u32>, recurrence: Option<Recurrence>) -> Vec<String> {
    let fact = |section, name| report.fingerprint.get(section, name);
    let recurs = recurrence.map(|Recurrence { same, runs, passed }| {
        let otherwise = runs.saturating_sub(same).saturating_sub(passed);
        format!("{same} of {runs} runs failed this way; {passed} passed, and {otherwise} ended otherwise")
    });
    let tags =
        report.fingerprint.section(Section::Tag).take(20).map(|(name, value)| format!("{name}={value}"));
    let tags = Vec::from_iter(tags).join(" ");
    // These are asked for, so it is said when they are unknown.
    let mut asked =
        vec![("Launch line", fact(Section::Launch, "command").map(code)), ("Scale", scale(report, size))];
    if !report.findings.is_empty() {
        asked.push((
            "How often",
            recurs.or(Some("unknown; there is no other run to compare with".to_owned())),
        ));
    }
    let others = [
        ("Job", report.batch.as_ref().map(|batch| prose(&batch.name()))),
        ("Program", fact(Section::Binary, "executable").map(code)),
        ("Commit", fact(Section::Git, "commit").map(code)),
        ("Uncommitted", fact(Section::Git, "changes").map(code)),
        ("Tags", (!tags.is_empty()).then(|| code(&tags))),
        ("Note", fact(Section::Launch, "note").map(prose)),
    ];
    let rows = asked.into_iter().chain(others.into_iter().filter(|row| row.1.is_some()));
    rows.map(|(label, value)| format!("- **{label}:** {}", value.as_deref().unwrap_or("unknown"))).collect()
}

/// The most suspicious first.
fn facts<'a>(fingerprint: &'a Fingerprint, sections: &[Section], least: u8) -> Vec<(&'a Key, &'a String)> {
    let is_wanted =
        |key: &Key| sections.contains(&key.section) && !key.is_noise() && suspicion(key).weight >= least;
    let mut facts = Vec::from_iter(fingerprint.facts.iter().filter(|fact| is_wanted(fact.0)));
    facts.sort_by_cached_key(|fact| Reverse(suspicion(fact.0).weight));
    facts
}

pub fn versions(fingerprint: &Fingerprint) -> Vec<String> {
    let system = facts(fingerprint, &[Section::System], 0)
        .into_iter()
        .map(|(key, value)| format!("{}: {value}", key.name));
    let modules =
        fingerprint.section(Section::Module).map(|(name, version)| format!("module {name}/{version}"));
    system.chain(modules).collect()
}

pub fn libraries(fingerprint: &Fingerprint) -> Vec<String> {
    let all = facts(fingerprint, &[Section::Binary], RELEVANT)
        .into_iter()
        .filter(|fact| fact.0.name != "executable");
    let limits = fingerprint.section(Section::Limit).map(|(name, value)| format!("limit {name}: {value}"));
    limits.chain(all.map(|fact| fact.1.clone())).collect()
}

/// What the job has set by itself comes first, since the user cannot know of it.
pub fn variables(fingerprint: &Fingerprint) -> Vec<String> {
    let changed = facts(fingerprint, &[Section::Changed], 0).into_iter();
    let changed = changed.filter(|(key, value)| *value != UNSET || suspicion(key).weight >= RELEVANT).map(
        |(key, value)| {
            let was = fingerprint.get(Section::Variable, &key.name).unwrap_or("unset");
            format!("{}={value}  # changed while the job ran; at first {was}", key.name)
        },
    );
    let set = facts(fingerprint, &[Section::Variable], RELEVANT).into_iter();
    let odd = fingerprint
        .exceptions
        .iter()
        .filter(|odd| !odd.key.is_noise() && suspicion(&odd.key).weight >= RELEVANT);
    let odd = odd.map(|odd| {
        let (value, ranks) = (odd.value.as_deref().unwrap_or("(none)"), odd.ranks.brief());
        format!("{}={value}  # this {} only on ranks {ranks}", odd.key.name, odd.key.section.name())
    });
    changed.chain(set.map(|(key, value)| format!("{}={value}", key.name))).chain(odd).collect()
}
