//! What a list such as `PATH` has gained, lost or reordered.

use crate::{Noise, SIDES};
use rankle_model::fingerprint::Key;
use std::collections::HashSet;

fn is_list(name: &str, value: &str) -> bool {
    let paths = value.split(':').filter(|entry| entry.starts_with('/') && !entry.starts_with("//")).count();
    value.contains(':') && (paths > 1 || name.ends_with("PATH"))
}

/// `None` unless it is a list, and empty if the two differ only in repeats and noise.
pub fn gist(key: &Key, values: [&str; 2], noises: [&Noise; 2]) -> Option<Vec<String>> {
    values.iter().any(|value| is_list(&key.name, value)).then_some(())?;
    let plain = values.map(|value| HashSet::<&str>::from_iter(value.split(':')));
    // Each entry once, with what it is compared by. An empty one stands for the working directory.
    let lists = [0, 1].map(|at| {
        let mut seen = HashSet::new();
        let entries = values[at].split(':').map(|entry| {
            let steady =
                if plain[1 - at].contains(entry) { entry.into() } else { noises[at].steady(key, entry) };
            (if entry.is_empty() { "(an empty entry)" } else { entry }, steady)
        });
        Vec::from_iter(entries.filter(|entry| seen.insert(entry.1.clone())))
    });
    let sets = lists.each_ref().map(|list| HashSet::<&String>::from_iter(list.iter().map(|entry| &entry.1)));
    let mut gist = Vec::new();
    let [a, b] = [0, 1].map(|at| {
        let (shared, own): (Vec<_>, Vec<_>) =
            lists[at].iter().partition(|entry| sets[1 - at].contains(&entry.1));
        gist.extend(own.iter().map(|entry| format!("only {} has {}", SIDES[at], entry.0)));
        shared
    });
    let swapped = a.iter().zip(&b).find(|(a, b)| a.1 != b.1);
    gist.extend(swapped.map(|(a, b)| format!("reordered: B has {} before {}", b.0, a.0)));
    Some(gist)
}
