//! A diff for a person: how each ended, and then what differs.

use super::items::{cut, items, quote};
use super::{Subject, is_same_failure};
use crate::{Length, printable};
use rankle_diff::{Comparison, Crowd, Difference, Motion, SIDES, Stacks};
use rankle_model::{counted, host_list, span};
use rankle_runs::Outcome;

/// The lines that stacks and differences share on a screen.
const ROOM: usize = 27;

/// A heading, and items that each stand for some number of things.
type Block = (String, Vec<(Vec<String>, usize)>);

fn verdict(subjects: &[Subject; 2], comparison: &Comparison) -> String {
    let outcomes = subjects.each_ref().map(|subject| subject.outcome);
    let failed = outcomes.map(|outcome| matches!(outcome, Some(Outcome::Failed(_))));
    let at = usize::from(failed[1]);
    let ending = match is_same_failure(subjects) {
        Some(true) if subjects.iter().all(|subject| subject.finding.is_none()) => {
            "both fail with the same exit code; ".to_owned()
        }
        Some(true) => "both show the same failure; ".to_owned(),
        Some(false) => "they fail in different ways; ".to_owned(),
        None if failed[at] && outcomes[1 - at] == Some(&Outcome::Passed) => {
            format!("only {} fails; ", SIDES[at])
        }
        None if failed[at] => format!("only {} shows a failure; ", SIDES[at]),
        None if outcomes == [Some(&Outcome::Passed); 2] => "both passed; ".to_owned(),
        None => String::new(),
    };
    match (comparison.differences.len(), &comparison.stacks) {
        (_, Some(stacks)) if stacks.is_one_job => format!("rankle: {}", motion(stacks)),
        (0, _) if comparison.compared.is_empty() => format!("rankle: {ending}nothing else can be compared"),
        (0, _) => format!("rankle: {ending}no differences in {}", comparison.compared.join(", ")),
        (count, _) => format!("rankle: {ending}{}", counted(count, "difference")),
    }
}

fn motion(stacks: &Stacks) -> String {
    let count = |motions: &[Motion]| -> usize {
        stacks.crowds.iter().filter(|crowd| motions.contains(&crowd.motion)).map(|crowd| crowd.count).sum()
    };
    let counts =
        [count(&[Motion::Moved, Motion::Advanced]), count(&[Motion::Loops]), count(&[Motion::Still])];
    let words = [("has moved", "have moved"), ("loops", "loop"), ("stands still", "stand still")];
    let (whole, moves) = (counts.iter().sum::<usize>(), counts.iter().zip(words).filter(|pair| *pair.0 > 0));
    let parts =
        Vec::from_iter(moves.map(|(&count, (one, many))| (count, if count == 1 { one } else { many })));
    match parts[..] {
        [(1, verb)] => format!("the process {verb}"),
        [(_, verb)] => format!("all {whole} processes {verb}"),
        _ => {
            let parts = Vec::from_iter(parts.iter().map(|(count, verb)| format!("{count} {verb}")));
            format!("of {whole} processes, {}", parts.join(", "))
        }
    }
}

fn ending(subject: &Subject, side: &str, length: Length) -> Vec<String> {
    let after =
        |word: &str| subject.lasted.map_or(String::new(), |lasted| format!(" {word} {}", span(lasted)));
    let how = match &subject.outcome {
        Some(Outcome::Failed(signature)) => format!("{}{}", signature.text, after("after")),
        Some(Outcome::Passed) => format!("passed{}", after("in")),
        Some(Outcome::Stopped) => format!("was stopped from outside{}", after("after")),
        Some(Outcome::Unfinished) => "has not ended".to_owned(),
        None => "shows no failure".to_owned(),
    };
    let hosts =
        if subject.hosts.is_empty() { String::new() } else { format!(", on {}", host_list(subject.hosts)) };
    let head = format!("  {side}  {}: {}", subject.name, cut(&(how + &hosts), 0, length));
    let summary = subject
        .finding
        .map(|finding| format!("     {} ({})", cut(&finding.summary, 0, length), finding.certainty.name()));
    std::iter::once(head).chain(summary).collect()
}

fn crowd(crowd: &Crowd, is_one_job: bool, length: Length) -> Vec<String> {
    let what = match (crowd.motion, &crowd.places) {
        (Motion::Moved, _) if is_one_job => "moved",
        (Motion::Moved, _) => "elsewhere",
        (Motion::Advanced, _) => "went on",
        (Motion::Loops, _) => "looping",
        (Motion::Still, _) => "still",
        (Motion::Alike, _) => "alike",
        (Motion::Unmatched, [Some(_), _]) => "only in A",
        (Motion::Unmatched, _) => "only in B",
    };
    let place = |at: usize| crowd.places[at].as_ref().map(|place| cut(place, usize::MAX / 2, length));
    let head = format!("  {what:<9} {}", crowd.who);
    if crowd.motion != Motion::Moved {
        return vec![format!("{head}: {}", place(1).or(place(0)).unwrap_or_default())];
    }
    let side = |at: usize| {
        let alone = if crowd.is_only_here[at] {
            format!("   (none is here in {})", SIDES[1 - at])
        } else {
            String::new()
        };
        format!("{:14}{}: {}{alone}", "", SIDES[at], place(at).unwrap_or_default())
    };
    vec![head, side(0), side(1)]
}

fn blocks(comparison: &Comparison, length: Length) -> Vec<Block> {
    let of = |wanted: fn(&str) -> bool| -> Vec<&Difference> {
        comparison.differences.iter().filter(|difference| wanted(difference.section)).collect()
    };
    let (lines, others) =
        (of(|section| section == "line"), of(|section| !["line", "stack"].contains(&section)));
    let mut blocks = vec![
        ("from A to B, most suspicious first".to_owned(), items(&others, length)),
        ("lines, errors first".to_owned(), items(&lines, length)),
    ];
    if lines.first().map(|line| line.weight) > others.first().map(|other| other.weight) {
        blocks.reverse();
    }
    if let Some(stacks) = &comparison.stacks {
        let mut crowds = Vec::from_iter(&stacks.crowds);
        // The few that stay behind say more than the many that go on.
        crowds
            .sort_by_key(|known| (known.motion == Motion::Alike, known.count, known.motion < Motion::Loops));
        let crowds = crowds.iter().map(|known| (crowd(known, stacks.is_one_job, length), 1)).collect();
        blocks.insert(if stacks.is_one_job { 0 } else { 2 }, ("stacks".to_owned(), crowds));
    }
    blocks.retain(|block| !block.1.is_empty());
    blocks
}

pub fn text(subjects: &[Subject; 2], comparison: &Comparison, length: Length) -> String {
    let mut lines = vec![verdict(subjects, comparison)];
    lines.extend(subjects.iter().zip(SIDES).flat_map(|(subject, side)| ending(subject, side, length)));
    let mut blocks = blocks(comparison, length);
    if length == Length::Whole && !comparison.noise.is_empty() {
        blocks.push(("noise".to_owned(), items(&Vec::from_iter(&comparison.noise), length)));
    }
    let needs =
        Vec::from_iter(blocks.iter().map(|block| 3 + block.1.iter().map(|item| item.0.len()).sum::<usize>()));
    let mut room = if length == Length::Whole { usize::MAX } else { ROOM };
    for (at, (heading, items)) in blocks.into_iter().enumerate() {
        // Each later block is left an equal share, or less if it needs less.
        let spared: usize = needs[at + 1..].iter().map(|&need| need.min(ROOM / needs.len())).sum();
        let (start, mut hidden) = (lines.len(), 0);
        lines.extend([String::new(), format!("{heading}:")]);
        for (index, (item, count)) in items.into_iter().enumerate() {
            if index == 0 || hidden == 0 && lines.len() - start + item.len() < room.saturating_sub(spared) {
                lines.extend(item);
            } else {
                hidden += count;
            }
        }
        lines.extend((hidden > 0).then(|| format!("  and {hidden} more; see --verbose")));
        room = room.saturating_sub(lines.len() - start);
    }
    if let Some(parting) = &comparison.parting {
        lines.extend([String::new(), "where they part:".to_owned()]);
        lines.extend(parting.iter().zip(SIDES).map(|(parting, side)| {
            let (line, verb) = (&parting.line, if parting.ends { "ends" } else { "goes on" });
            format!("  {side} {verb} at {}: {}", line.at, quote(&line.text, length))
        }));
    }
    let mut notes = comparison.notes.clone();
    if let Some(stacks) =
        comparison.stacks.as_ref().filter(|stacks| stacks.is_one_job && !stacks.shows_progress)
        && stacks.crowds.iter().any(|crowd| crowd.motion == Motion::Still)
    {
        notes.push(
            "a process that came back to the same call looks still; gdb's `bt full` shows its counters"
                .into(),
        );
    }
    if length == Length::Screen && !comparison.noise.is_empty() {
        let count = counted(comparison.noise.len(), "value");
        notes.push(format!("left out as noise, like job ids: {count}; see --verbose"));
    }
    lines.extend(notes.first().map(|_| String::new()));
    lines.extend(notes.iter().map(|note| format!("rankle: {note}")));
    lines.iter().map(|line| printable(line.replace('\t', "    ").trim_end()) + "\n").collect()
}
