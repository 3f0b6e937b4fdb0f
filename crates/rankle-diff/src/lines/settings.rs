//! The variables, modules and versions that a log prints.

use rankle_model::Fingerprint;
use rankle_model::fingerprint::{Key, Section, module};
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// Further names are left to be ordinary lines.
const MOST: usize = 5000;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// As `env`, `export -p`, `set -x`, `OMP_DISPLAY_ENV`, Cray MPICH, Intel MPI, `ulimit -a` and programs print it.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let front = r"(?:\++ )?(?:export |declare -x |\[host\] |PE 0: +|(?:\[0\] )?MPI startup\(\): )?";
    let limit = r"([a-zA-Z][a-zA-Z -]*?) +\((?:[a-z0-9 ]+, )?-[a-zA-Z]\) ";
    pattern(&format!(r"^(?:{front}([A-Za-z_][A-Za-z0-9_.]*)( *= +| +=|=)|{limit})"))
});
static NCCL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(NCCL_[A-Z0-9_]+) set by environment to (.*?)\.?$"));
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"((?:Open |Intel |CRAY )?[A-Za-z][A-Za-z0-9_+-]*) +(?:(?i:version) *[:=]? *v?|v)([0-9]+\.[0-9][A-Za-z0-9_.+-]*)",
    )
});
static MODULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^| )[0-9]+\) +([^ (<]+)"));

/// `None` is the section of a program's own parameters and results.
pub type Name = (Option<Section>, String);

#[derive(Default)]
pub struct Settings {
    /// A name that has had several values is the job's progress and no setting, and has none here.
    values: FxHashMap<Name, Option<String>>,
    /// The parameters that look typed though they have a decimal point, and came before any progress.
    decimals: FxHashSet<String>,
    /// A line has repeated. Until one does, nothing tells parameters from results.
    pub has_progress: bool,
    in_modules: bool,
}

fn unquoted(value: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

impl Settings {
    fn set(&mut self, section: Option<Section>, name: &str, value: &str) -> Option<Name> {
        let name = (section, name.to_owned());
        let is_full = self.values.len() >= MOST;
        match self.values.get_mut(&name) {
            // A script may add to a variable step by step, and its last value counts.
            Some(Some(known)) if section.is_some() && value.contains(':') => value.clone_into(known),
            Some(known) => drop(known.take_if(|known| known != value)),
            None if is_full => return None,
            None => {
                let is_typed = !self.has_progress && is_typed_decimal(&name.1, value);
                self.decimals.extend(is_typed.then(|| name.1.clone()));
                self.values.insert(name.clone(), Some(value.to_owned()));
            }
        }
        Some(name)
    }

    /// A script may list its modules before and after it swaps one.
    fn module(&mut self, loaded: &str) -> Option<Name> {
        let (key, version) = module(loaded);
        self.values.remove(&(Some(key.section), key.name.clone()));
        self.set(Some(key.section), &key.name, &version)
    }

    /// Returns the name of a setting that the line gives.
    pub fn read(&mut self, whole: &str, body: &str) -> Option<Name> {
        let line = body.trim();
        if std::mem::take(&mut self.in_modules) {
            let listed = MODULE.captures_iter(whole).filter_map(|found| self.module(&found[1])).last();
            self.in_modules = listed.is_some();
            if listed.is_some() {
                return listed;
            }
        }
        self.in_modules = line.starts_with("Currently Loaded Module");
        if line.contains("UCX_* env variable") {
            let words = line.split(' ').filter_map(|word| word.split_once('='));
            return words.filter_map(|(name, value)| self.set(Some(Section::Variable), name, value)).last();
        }
        if let Some(found) = ASSIGNMENT.is_match(line).then(|| ASSIGNMENT.captures(line)).flatten() {
            let (name, value) = (found.get(1).or(found.get(3))?.as_str(), unquoted(&line[found[0].len()..]));
            for loaded in value.split(':').filter(|loaded| name == "LOADEDMODULES" && !loaded.is_empty()) {
                self.module(loaded);
            }
            let is_capital = name.bytes().take(2).all(|c| c.is_ascii_uppercase() || c == b'_');
            let is_variable = is_capital && name.len() > 1
                || found.get(2).is_some_and(|sign| sign.len() == 1) && !is_measured(value);
            return self.set(is_variable.then_some(Section::Variable), name, value);
        }
        if let Some(found) = line.contains("set by env").then(|| NCCL.captures(line)).flatten() {
            return self.set(Some(Section::Variable), &found[1], &found[2]);
        }
        let found = VERSION.is_match(line).then(|| VERSION.captures(line)).flatten()?;
        self.set(Some(Section::System), &found[1].to_ascii_lowercase(), found[2].trim_end_matches('.'))
    }

    pub fn is_setting(&self, name: &Name) -> bool {
        self.values.get(name).and_then(Option::as_ref).is_some_and(|value| {
            name.0.is_some() || !is_measured(value) || self.has_progress && self.decimals.contains(&name.1)
        })
    }

    pub fn varying(&self) -> impl Iterator<Item = &String> {
        self.values.keys().filter(|name| !self.is_setting(name)).map(|name| &name.1)
    }

    pub fn changed_variables(&self) -> impl Iterator<Item = &String> {
        let is_changed = |name: &&Name| name.0 == Some(Section::Variable) && !self.is_setting(name);
        self.values.keys().filter(is_changed).map(|name| &name.1)
    }

    /// What belongs in a fingerprint, and the program's own parameters.
    pub fn settle(&self) -> (Fingerprint, BTreeMap<String, String>) {
        let (mut fingerprint, mut parameters) = (Fingerprint::default(), BTreeMap::new());
        for ((section, name), value) in self.values.iter().filter(|(name, _)| self.is_setting(name)) {
            let value = value.clone().unwrap_or_default();
            match section {
                Some(section) => fingerprint.facts.insert(Key::new(*section, name), value),
                None => parameters.insert(name.clone(), value),
            };
        }
        (fingerprint, parameters)
    }
}

/// Whether it is a result or a time, such as `12.73 s` or `1 t=0.5`, rather than something that was typed.
fn is_measured(value: &str) -> bool {
    let (number, rest) = value.split_once([' ', ',']).unwrap_or((value, ""));
    let number = number.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
    number.parse::<f64>().is_ok()
        && (number.contains('.') || rest.contains('=') || rest.starts_with(['s', 'm']))
}

/// `dt = 0.01`, but neither `setup_time = 1.25` nor `norm = 0.734918`.
fn is_typed_decimal(name: &str, value: &str) -> bool {
    let mantissa = value.split(['e', 'E']).next().unwrap_or(value);
    let digits = mantissa.trim_matches(['-', '0', '.']).replace('.', "");
    let is_time = ["time", "elapsed", "wall", "sec"].iter().any(|word| name.to_lowercase().contains(word));
    value.contains('.') && value.parse::<f64>().is_ok() && digits.len() <= 3 && !is_time
}
