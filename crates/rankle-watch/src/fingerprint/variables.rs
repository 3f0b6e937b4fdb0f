//! Makes facts of a process's variables: as the user would have had them without rankle, and without secrets.

use crate::probe;
use crate::run::enter::OLD_GLIBC;
use crate::secrets::Secrets;
use rankle_model::fingerprint::{Fact, Key, Section, UNSET, module};
use std::collections::{BTreeMap, HashMap};

/// A longer value is cut here, in characters.
const LONGEST: usize = 32 << 10;
/// How many results are remembered.
const REMEMBERED: usize = 8192;

/// Of two with one name, the first counts, as for `getenv`.
pub fn pairs(bytes: &[u8]) -> BTreeMap<String, String> {
    let text = String::from_utf8_lossy(bytes);
    let pairs = text.rsplit('\0').filter_map(|pair| pair.split_once('='));
    pairs.filter_map(|(name, value)| Some((name.to_owned(), users(name, value)?))).collect()
}

/// A value without what rankle has added to it.
fn users(name: &str, value: &str) -> Option<String> {
    let is_export_list = name.ends_with("_EXPORT_ENV");
    if name.is_empty()
        || name.contains("RANKLE_")
        || name.ends_with("_agent") && value.contains("rankle_start")
    {
        return None;
    } else if !(value.contains(probe::NAME) || is_export_list && value.contains("RANKLE_")) {
        return Some(value.to_owned());
    }
    let separator = if is_export_list || name.ends_with("_CONTAINLIBS") { "," } else { ":" };
    let items = value.strip_suffix(OLD_GLIBC).unwrap_or(value).split(separator);
    let is_users =
        |item: &&str| !item.is_empty() && !item.contains(probe::NAME) && !item.starts_with("RANKLE_");
    let rest = Vec::from_iter(items.filter(is_users)).join(separator);
    if rest.is_empty() { is_export_list.then(|| "NONE".to_owned()) } else { Some(rest) }
}

/// Remembers what it has made of each variable, since a node's ranks have nearly the same.
#[derive(Default)]
pub struct Hider {
    secrets: Secrets,
    hidden: HashMap<(String, String), String>,
}

impl Hider {
    pub fn facts(&mut self, start: &[u8], now: Option<&[u8]>, arguments: &[String]) -> Vec<Fact> {
        let (start, now) = (pairs(start), now.map(pairs));
        let now = now.as_ref().unwrap_or(&start);
        let secrets = Secrets::new(start.clone().into_iter().chain(now.clone())).with_those_in(arguments);
        if secrets != self.secrets || self.hidden.len() > REMEMBERED {
            *self = Hider { secrets, hidden: HashMap::new() };
        }
        let changed = now.iter().filter(|(name, value)| start.get(*name) != Some(value));
        let all = start.iter().map(|pair| (Section::Variable, pair));
        let mut facts = Vec::new();
        for (section, (name, value)) in all.chain(changed.map(|pair| (Section::Changed, pair))) {
            let hidden = self.hidden.entry((name.clone(), value.clone())).or_insert_with(|| {
                let whole = self.secrets.variable(name, value);
                let mut rest = whole.chars();
                String::from_iter(rest.by_ref().take(LONGEST)) + rest.next().map_or("", |_| "…")
            });
            if (section, &**name) == (Section::Variable, "LOADEDMODULES") {
                facts.extend(hidden.split(':').filter(|loaded| !loaded.is_empty()).map(module));
            }
            facts.push((Key::new(section, self.secrets.path(name)), hidden.clone()));
        }
        let removed = start.keys().filter(|name| !now.contains_key(*name));
        facts.extend(
            removed.map(|name| (Key::new(Section::Changed, self.secrets.path(name)), UNSET.to_owned())),
        );
        facts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(start: &str, now: &str) -> Vec<String> {
        let [start, now] = [start, now].map(|text| text.replace(' ', "\0").into_bytes());
        let facts = Hider::default().facts(&start, Some(&now), &[]).into_iter();
        facts.map(|(key, value)| format!("{} {}={value}", key.section.name(), key.name)).collect()
    }

    #[test]
    fn what_rankle_has_added_is_left_out() {
        let all = "LD_PRELOAD=/c/rankle-probe-heap-1.so:libtool.so:/c/rankle-probe-2.so RANKLE_SOCKET=s \
                   OPENCL_LAYERS=/c/rankle-probe-2.so OMPI_RANKLE_ENTER=x SLURM_EXPORT_ENV=RANKLE_AGENT";
        assert_eq!(facts(all, all), ["variable LD_PRELOAD=libtool.so", "variable SLURM_EXPORT_ENV=NONE"]);
    }

    #[test]
    fn changes_are_apart_from_the_start() {
        assert_eq!(
            facts("A=1 B=1 C=1", "A=1 B=2 D=1")[3..],
            ["changed B=2", "changed D=1", "changed C=(unset)"]
        );
    }

    #[test]
    fn a_module_has_a_name_and_a_version() {
        let all = "gcc/12.2.0:mpi/openmpi/4.1.5/gcc:craype-x86-milan:tools/dev".split(':').map(module);
        assert_eq!(
            Vec::from_iter(all.map(|(key, version)| key.name + " " + &version)),
            ["gcc 12.2.0", "mpi/openmpi 4.1.5/gcc", "craype-x86-milan loaded", "tools dev"]
        );
    }
}
