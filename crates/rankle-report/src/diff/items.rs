//! One difference, or a family of them, as a few lines.

use crate::Length;
use rankle_diff::{Difference, SIDES};
use rankle_model::counted;
use std::collections::HashMap;

/// The characters of a value and of a line that a screen has room for, and of two values that share a line with their name.
const VALUE: usize = 130;
const QUOTE: usize = 200;
const INLINE: usize = 56;
/// The lines below one difference.
const DETAILS: usize = 4;
/// Fewer than this are no family, and of a family this many are named.
const FAMILY: usize = 3;

/// Its start, or else the part around the character at `focus`.
pub fn cut(text: &str, focus: usize, length: Length) -> String {
    let count = text.chars().count();
    if length == Length::Whole || count <= VALUE {
        return text.to_owned();
    }
    let from = focus.saturating_sub(VALUE / 2).min(count - VALUE);
    let dots = |is_cut: bool| if is_cut { "…" } else { "" };
    let part = String::from_iter(text.chars().skip(from).take(VALUE));
    format!("{}{part}{}", dots(from > 0), dots(from + VALUE < count))
}

/// A log's line. Its start says whose it is, and its end often has the reason.
pub fn quote(line: &str, length: Length) -> String {
    let mut text = Vec::from_iter(line.trim().chars());
    if length == Length::Screen && text.len() > QUOTE {
        text.splice(QUOTE / 2..text.len() - QUOTE / 2, " … ".chars());
    }
    String::from_iter(text)
}

fn title(difference: &Difference, what: &str) -> String {
    let why = if difference.why.is_empty() { String::new() } else { format!("   ({})", difference.why) };
    format!("  {:<9} {what}{why}", difference.section)
}

fn single(difference: &Difference, length: Length) -> Vec<String> {
    let [a, b] = difference.values.each_ref().map(|value| match value.as_deref() {
        None if difference.section == "changed" => "(unchanged)",
        None if difference.section == "site" => "(little or none)",
        None => "(none)",
        Some("") => "(empty)",
        Some(value) => value,
    });
    let name = cut(&difference.name, 0, length);
    let mut below = Vec::from_iter(difference.gist.iter().map(|line| quote(line, length)));
    let head = match difference.section {
        "line" => format!("  {}", difference.why),
        _ if !below.is_empty() => title(difference, &name),
        _ if a.len() + b.len() <= INLINE => title(difference, &format!("{name}: {a} → {b}")),
        _ => {
            let fork = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
            below.extend(
                [a, b].iter().zip(SIDES).map(|(value, side)| format!("{side}: {}", cut(value, fork, length))),
            );
            title(difference, &name)
        }
    };
    below.extend(difference.details.iter().map(|line| cut(line, 0, length)));
    if length == Length::Screen && below.len() > DETAILS + 1 {
        let more = below.drain(DETAILS..).count();
        below.push(format!("and {more} more"));
    }
    let indent = if difference.section == "line" { 4 } else { 14 };
    std::iter::once(head).chain(below.iter().map(|line| format!("{:indent$}{line}", ""))).collect()
}

/// Each item's lines, and how many differences it stands for. A family takes its first member's place.
pub fn items(differences: &[&Difference], length: Length) -> Vec<(Vec<String>, usize)> {
    let mut families: HashMap<&String, Vec<&str>> = HashMap::new();
    for difference in differences.iter().filter(|_| length == Length::Screen) {
        difference
            .family
            .iter()
            .for_each(|family| families.entry(family).or_default().push(&difference.name));
    }
    families.retain(|_, names| names.len() >= FAMILY);
    let item = |difference: &&Difference| {
        let family = difference.family.as_ref().and_then(|family| Some((family, families.get(family)?)));
        let Some((family, names)) = family else { return Some((single(difference, length), 1)) };
        (names[0] == difference.name).then(|| {
            let rest = names.len() - FAMILY;
            let rest = if rest > 0 { format!(" and {}", counted(rest, "other")) } else { String::new() };
            let head = format!("  {:<9} {} {}", difference.section, names.len(), cut(family, 0, length));
            (vec![head, format!("{:14}{}{rest}", "", names[..FAMILY].join(", "))], names.len())
        })
    };
    differences.iter().filter_map(item).collect()
}
