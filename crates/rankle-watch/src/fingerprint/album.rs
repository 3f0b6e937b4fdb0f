//! The latest reading of each of a launch's ranks on this node, and the portrait that they make.

use super::binaries::Binaries;
use super::launch::Shell;
use super::process::{Reading, limits};
use super::{opencl, variables, versions};
use crate::agent::member::Member;
use crate::agent::roster::ALONE;
use crate::secrets::Secrets;
use crate::session;
use rankle_model::fingerprint::{Fact, Key, Portrait, Section, Trouble, bundled};
use rankle_model::{Rank, Seconds, Shared};
use rankle_record::Step;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

/// How long a device's driver gets to say what its firmware is.
const DRIVERS: Duration = Duration::from_millis(400);

/// What all readings on a node have in common, so that it is worked out and kept once.
pub struct Reader {
    hider: variables::Hider,
    bundles: HashSet<Shared<Vec<Fact>>>,
    versions: HashMap<(String, Option<String>), Option<Fact>>,
    system: Vec<Fact>,
    pending: Receiver<BTreeMap<String, String>>,
    patience: Duration,
}

impl Reader {
    pub fn new() -> Reader {
        let ((found, pending), root) = (mpsc::channel(), Path::new("/"));
        let _ = std::thread::Builder::new().name("versions".into()).spawn(move || {
            let _ = found.send(rankle_gauges::versions::system(root));
            let _ = found.send(opencl::installed(root));
            found.send(rankle_gauges::versions::processors(root))
        });
        let (hider, bundles, versions, system) = Default::default();
        Reader { hider, bundles, versions, system, pending, patience: DRIVERS }
    }

    /// For a run in which no rank could be read.
    pub fn shell(&mut self, shell: &Shell) -> Portrait {
        let (facts, first) = self.facts(&shell.environment, None, &shell.arguments, &shell.limits);
        let hosts = vec![(session::host(), 0.into())];
        Portrait { step: ALONE, hosts, common: bundled(facts), first, ..Portrait::default() }
    }

    /// All but the binaries, and apart from them the variables that only name the process.
    fn facts(
        &mut self,
        start: &[u8],
        now: Option<&[u8]>,
        arguments: &[String],
        text: &str,
    ) -> (BTreeMap<Key, String>, Vec<Fact>) {
        while let Ok(versions) = self.pending.recv_timeout(self.patience) {
            let fact = |(name, version)| (Key::new(Section::System, name), version);
            self.system.extend(versions.into_iter().map(fact));
        }
        self.patience = Duration::ZERO;
        let (names, settings): (Vec<Fact>, Vec<Fact>) =
            self.hider.facts(start, now, arguments).into_iter().partition(|fact| fact.0.is_noise());
        (settings.into_iter().chain(limits(text)).chain(self.system.clone()).collect(), names)
    }

    fn portrait(&mut self, rank: Rank, reading: &Reading) -> Portrait {
        let (mut facts, mut first) =
            self.facts(&reading.start, reading.now.as_deref(), &reading.arguments, &reading.limits);
        let secrets = Secrets::new(variables::pairs(&reading.start).into_iter());
        facts.extend(super::binaries::facts(&reading.binaries).map(|(key, path)| (key, secrets.path(&path))));
        // Other ranks are told from the first by their build ids, and thousands of nodes read no file.
        if rank == 0 {
            for binary in &reading.binaries {
                let known = self.versions.entry((binary.path.clone(), binary.build.clone()));
                first.extend(known.or_insert_with(|| versions::of(binary)).clone());
            }
        } else {
            first.clear();
        }
        let hosts = vec![(session::host(), rank.into())];
        let mut portrait = Portrait { hosts, common: bundled(facts), first, ..Portrait::default() };
        portrait.share(&mut self.bundles);
        portrait
    }
}

/// A rank, and the process that stands for it.
#[derive(Clone)]
pub struct Sitter {
    pub launched_as: Rank,
    pub rank: Rank,
    pub pid: u32,
    pub role: Role,
    /// As [`Member::first_limits`].
    pub first_limits: Option<(u32, Arc<str>)>,
}

/// A reading gives way only to one of at least the same role.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Role {
    /// The process that the launcher has started, which may be a script.
    Root,
    /// A command that such a script has run for some time.
    Command,
    Mpi,
}

impl Sitter {
    pub fn of(member: &Member) -> Sitter {
        let role = if member.phase() == rankle_model::Phase::Unknown { Role::Root } else { Role::Mpi };
        Sitter {
            first_limits: member.first_limits.clone(),
            launched_as: member.launched_as,
            rank: member.rank(),
            pid: member.main().pid,
            role,
        }
    }
}

struct Page {
    sitter: Sitter,
    reading: Reading,
    /// Made when it is first wanted, so that no rank waits for it.
    portrait: Option<Portrait>,
}

#[derive(Default)]
pub struct Album {
    pub step: Step,
    pub size: u32,
    pub trouble: Trouble,
    at: Seconds,
    /// A script may rebuild a file between two launches.
    binaries: Binaries,
    /// By the number that the launcher gave the rank.
    pages: BTreeMap<Rank, Page>,
    told: Option<Portrait>,
}

impl Album {
    pub fn new(step: Step) -> Album {
        Album { step, at: session::now(), ..Album::default() }
    }

    /// A process that has gone keeps its earlier reading.
    pub fn add(&mut self, sitter: Sitter) {
        let old = self.pages.get(&sitter.launched_as);
        if old.is_some_and(|old| old.sitter.role > sitter.role) {
            return;
        }
        let last = old
            .filter(|old| old.sitter.pid == sitter.pid && old.sitter.rank == sitter.rank)
            .map(|old| &old.reading);
        let Some(mut reading) = Reading::take(sitter.pid, last, &mut self.binaries, sitter.rank == 0) else {
            return;
        };
        if let Some((_, limits)) = sitter.first_limits.as_ref().filter(|first| first.0 == sitter.pid) {
            reading.limits = limits.to_string();
        }
        if let Some(last) = last {
            reading.now = reading.now.or_else(|| last.now.clone().filter(|_| last.start == reading.start));
            if *last == reading {
                return;
            }
        }
        self.pages.insert(sitter.launched_as, Page { sitter, reading, portrait: None });
    }

    /// The portrait, unless it is the same as at the last call.
    pub fn news(&mut self, reader: &mut Reader) -> Option<Portrait> {
        let Album { step, at, size, trouble, .. } = *self;
        let ranks = self.pages.values_mut().map(|Page { sitter, reading, portrait }| {
            portrait.get_or_insert_with(|| reader.portrait(sitter.rank, reading)).clone()
        });
        let mut whole = Portrait { step, at, size, trouble, ..Portrait::merge(ranks.collect())? };
        whole.share(&mut reader.bundles);
        reader.bundles.retain(|bundle| Arc::strong_count(&bundle.0) > 1);
        (self.told.replace(whole.clone()).as_ref() != Some(&whole)).then_some(whole)
    }
}
