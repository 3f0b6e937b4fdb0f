//! The whole numbers that a line says in so many words, such as the job's size.

use crate::Difference;
use regex::Regex;
use std::sync::LazyLock;

/// `on 64 MPI ranks`, and `Grid size: 512` at the end of a line.
static COUNT: LazyLock<Regex> = LazyLock::new(|| {
    let size = "ranks?|tasks?|process(?:es|ors?)?|procs|PEs|nodes?|hosts?|threads?|GPUs?|cores?";
    let counted = format!(r"(?:^|[ (])(?<count>[0-9]+) +(?<noun>(?:MPI |OpenMP )?(?:{size}))\b");
    let labelled = r"(?<label>\b[a-z][a-z _-]*[a-z]) *: +(?<value>[0-9]+) *$";
    Regex::new(&format!("(?i-u){counted}|{labelled}")).expect("the pattern is valid")
});

/// What is labelled with one of these only tells one job from another.
const IDENTITIES: [&str; 10] =
    ["id", "job", "jobid", "pid", "ppid", "process", "port", "rank", "time", "timestamp"];

fn counts(line: &str) -> impl Iterator<Item = (&str, &str)> {
    COUNT.captures_iter(line).filter_map(|found| {
        let either = |one, other| Some(found.name(one).or(found.name(other))?.as_str());
        let is_identity = |word: &str| IDENTITIES.iter().any(|known| word.eq_ignore_ascii_case(known));
        let is_noise =
            found.name("label").is_some_and(|label| label.as_str().split([' ', '_', '-']).any(is_identity));
        either("noun", "label").zip(either("count", "value")).filter(|_| !is_noise)
    })
}

/// Of two lines of one kind.
pub fn differences([a, b]: [&str; 2]) -> impl Iterator<Item = Difference> {
    counts(a).zip(counts(b)).filter(|(a, b)| a.0 == b.0 && a.1 != b.1).map(|(a, b)| Difference {
        section: "printed",
        name: a.0.to_owned(),
        values: [a.1, b.1].map(|value| Some(value.to_owned())),
        weight: 46,
        ..Difference::default()
    })
}
