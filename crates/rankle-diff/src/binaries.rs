//! How two builds of a program or a library differ, and which of them differ for one reason.

use crate::facts::MOOT;
use crate::{Difference, SIDES};

/// The folder, and the build if that is known.
fn parts(value: &str) -> (&str, Option<&str>) {
    let (path, build) = value.rsplit_once(" (").map_or((value, None), |(path, build)| (path, Some(build)));
    (path.rsplit_once('/').map_or("", |(folder, _)| folder), build)
}

/// Two folders without the names that both end in.
fn prefixes<'a>(mut a: &'a str, mut b: &'a str) -> (&'a str, &'a str) {
    while let (Some(one), Some(two)) = (a.rsplit_once('/'), b.rsplit_once('/'))
        && one.1 == two.1
        && !one.0.is_empty()
        && !two.0.is_empty()
    {
        (a, b) = (one.0, two.0);
    }
    (a, b)
}

pub fn weigh(difference: &mut Difference) {
    // A process may have two libraries of one name, which then share a value.
    if difference.values.iter().flatten().any(|value| value.contains(", /")) {
        return;
    }
    let family = match difference.values.each_ref().map(|value| value.as_deref().map(parts)) {
        [Some(a), Some(b)] => {
            let (from, to) = prefixes(a.0, b.0);
            if a.1.is_some() && a.1 == b.1 {
                (difference.weight, difference.why) = (MOOT, "the same build under another path".to_owned());
                format!("libraries are the same builds, under {from} in A and {to} in B")
            } else if from == to {
                format!("libraries in {} are other builds", a.0)
            } else {
                format!("libraries come from {from} in A and from {to} in B")
            }
        }
        [a, b] => {
            // A library is loaded for a reason, which is among the other differences.
            difference.weight -= 12;
            format!(
                "libraries in {} are loaded only in {}",
                a.or(b).unwrap_or_default().0,
                SIDES[usize::from(a.is_none())]
            )
        }
    };
    difference.family = Some(family).filter(|_| difference.name != "executable");
}
