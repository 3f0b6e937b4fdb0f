//! The catalogue of known messages and prefixes, in the form that docs/signatures.md describes.

mod atoms;
mod cues;
mod entry;
mod examples;
mod files;
pub(crate) mod template;

pub(crate) use cues::Sighted;
pub(crate) use entry::{Pattern, Prefix, Signature};
pub use files::site_folders;

use crate::prefix::Prefixes;
use crate::{dumps, traces};
use atoms::Text;
use cues::{Cue, Searcher};
use rankle_model::log::{Role, Scope};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

/// The named groups of a match.
pub(crate) type Fields = BTreeMap<String, String>;

pub struct Producer {
    pub name: String,
    pub file: String,
    pub signatures: usize,
}

pub struct Catalogue {
    pub producers: Vec<Producer>,
    /// One sentence for each file or entry that was left out.
    pub faults: Vec<String>,
    pub(crate) prefixes: Prefixes,
    prefix_entries: Vec<Prefix>,
    signatures: Vec<Signature>,
    pub(crate) searcher: Searcher,
}

/// One signature's match on one line.
pub(crate) struct Hit<'c> {
    pub signature: &'c Signature,
    pub length: usize,
    pub fields: Fields,
}

/// What the literal text in a line announces.
pub(crate) struct Cues {
    pub backtrace: bool,
    patterns: Vec<(usize, usize)>,
}

impl Catalogue {
    /// The built-in files, and after them those in `folders`.
    pub fn load(folders: &[PathBuf]) -> Catalogue {
        let mut faults = Vec::new();
        Catalogue::of_files(files::read(folders, &mut faults), faults)
    }

    /// From each file's name and text, and the faults that were met in getting them.
    pub fn of_files(files: Vec<(String, String)>, mut faults: Vec<String>) -> Catalogue {
        let (mut producers, mut signatures, mut prefixes) = (Vec::new(), Vec::new(), Vec::new());
        for (name, text) in files {
            let file: entry::File = match toml::from_str(&text) {
                Ok(file) => file,
                Err(error) => {
                    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
                    faults.push(format!("{name}:{}: {}", before.split('\n').count(), error.message()));
                    continue;
                }
            };
            let earlier = signatures.len();
            for (count, table) in (1..).zip(file.signature) {
                match Signature::read(table, signatures.len(), producers.len()) {
                    Ok(signature) => signatures.push(signature),
                    Err(fault) => faults.push(format!("{name}, signature {count}: {fault}")),
                }
            }
            for (count, table) in (1..).zip(file.prefix) {
                match entry::Prefix::read(table, producers.len()) {
                    Ok(prefix) => prefixes.push(prefix),
                    Err(fault) => faults.push(format!("{name}, prefix {count}: {fault}")),
                }
            }
            producers.push(Producer {
                name: file.producer,
                file: name,
                signatures: signatures.len() - earlier,
            });
        }

        let triggers = traces::TRIGGERS.iter().chain(dumps::TRIGGERS);
        let mut cues = Vec::from_iter(triggers.map(|text| Cue {
            text: Text::exactly(text),
            pattern: None,
            wakes: true,
        }));
        for signature in &signatures {
            let wakes = signature.role != Role::Ignore || signature.more > 0;
            for (at, (_, atoms)) in signature.patterns.iter().enumerate() {
                let pattern = Some((signature.number, at));
                cues.extend(atoms.texts.iter().map(|text| Cue { text: text.clone(), pattern, wakes }));
            }
        }
        let (prefixes, prefix_entries) = (Prefixes::new(&prefixes, &mut faults), prefixes);
        Catalogue { producers, faults, prefixes, prefix_entries, signatures, searcher: Searcher::new(cues) }
    }

    /// The texts that every line is searched for, but for those that only overrule others.
    pub fn literal_texts(&self) -> BTreeSet<Vec<u8>> {
        self.searcher.cues.iter().filter(|cue| cue.wakes).map(|cue| cue.text.bytes()).collect()
    }

    /// Whether a wrapped line could hide a message that is announced. A form that carries any
    /// message is known by its start.
    pub(crate) fn may_wrap(&self, cues: &Cues) -> bool {
        let mut signatures = cues.patterns.iter().map(|&(number, _)| &self.signatures[number]);
        signatures.any(|one| one.scope != Scope::Any && !matches!(one.role, Role::Fact | Role::Ignore))
    }

    /// Each signature that is announced and matches one of the forms of a line.
    pub(crate) fn hits(&self, cues: &Cues, forms: &[&str]) -> Vec<Hit<'_>> {
        let mut hits: Vec<Hit> = Vec::new();
        for &(number, at) in &cues.patterns {
            let signature = &self.signatures[number];
            let Some((length, fields)) = forms.iter().find_map(|form| signature.patterns[at].0.find(form))
            else {
                continue;
            };
            if !fields.get("hint").is_some_and(|hint| is_hedged(forms[0], hint)) {
                hits.push(Hit { signature, length, fields });
            }
        }
        hits
    }

    /// The line that ends a Python traceback, whatever its class is called. It is only an error, since
    /// another process's `Epoch: 3` may have come between the frames.
    pub(crate) fn unknown_exception(&self, line: &str) -> Option<Hit<'_>> {
        static FORM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^([\w.<>]+)(?:: +(.+))?$").expect("the pattern is valid"));
        let found = FORM.captures(line.trim()).filter(|found| !found[1].ends_with("Exit"))?;
        let named = ["exception", "message"].into_iter().zip(found.iter().skip(1));
        let fields = named.filter_map(|(name, text)| Some((name.to_owned(), text?.as_str().to_owned())));
        let is_generic =
            |known: &&Signature| known.role == Role::Error && known.says.starts_with("raised {exception}");
        let signature = self.signatures.iter().find(is_generic)?;
        Some(Hit { signature, length: line.len(), fields: fields.collect() })
    }
}

/// Whether a line has a stock phrase only in advice or a tally, or tells of getting over it.
fn is_hedged(line: &str, hint: &str) -> bool {
    const BEFORE: [&str; 10] =
        ["if", "may", "might", "avoid", "prevent", "case", "info", "debug", "note", "hint"];
    let (before, after) = line.split_once(hint).unwrap_or_default();
    let is_a_check =
        after.split_whitespace().count() <= 2 && [": 0", "= 0", " ok"].iter().any(|end| after.ends_with(end));
    let is_hedge = |word: &str| BEFORE.iter().any(|hedge| word.eq_ignore_ascii_case(hedge));
    let line = line.to_ascii_lowercase();
    is_a_check
        || before.split([' ', ':', '[', ']', '(', ',']).any(is_hedge)
        || ["falling back", "retrying", "continuing", " instead"].iter().any(|words| line.contains(words))
}

impl Cues {
    pub fn new(sighted: &[Sighted]) -> Cues {
        let mut patterns = Vec::from_iter(sighted.iter().filter_map(|(_, cue)| cue.pattern));
        patterns.sort_unstable();
        patterns.dedup();
        Cues { backtrace: sighted.iter().any(|(_, cue)| cue.pattern.is_none()), patterns }
    }

    pub fn announce_a_message(&self) -> bool {
        !self.patterns.is_empty()
    }
}
