//! A hunt's folder, `$RANKLE_DIR/hunts/NAME`. docs/hunt.md has its layout.
//!
//! Only the hunt appends to the journal, and each trial writes only in its own folder.

use super::arguments::Limits;
use super::lease::{self, Lease, State};
use super::plan::{Plan, Point};
use super::verdict::Ending;
use crate::complain;
use crate::nodes::child::is_interrupted;
use anyhow::{Context, Result, bail, ensure};
use rankle_report::hunt::Stop;
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const VERSION: u32 = 1;

/// The journal's first line.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    rankle_hunt: u32,
    /// Without its secrets.
    pub plan: Plan,
    /// A checksum of the plan with them, if it has any.
    pub secrets: Option<u16>,
}

impl Head {
    pub fn new(plan: &Plan) -> Result<Head> {
        let (stored, text) =
            (plan.without_secrets(), serde_json::to_vec(plan).context("cannot store the hunt")?);
        let secrets = (stored != *plan).then(|| crc32fast::hash(&text) as u16);
        Ok(Head { rankle_hunt: VERSION, plan: stored, secrets })
    }
}

/// Each further line. Trials count from one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Started(Limits),
    /// It comes before the trial's build and its launch. `job` is the name that its batch job will have.
    Chosen {
        trial: usize,
        point: Point,
        job: Option<String>,
    },
    /// The place of a version, and whether its build is whole now.
    Built {
        at: usize,
        is_whole: bool,
    },
    Ended {
        trial: usize,
        ending: Ending,
    },
    Stopped(Stop),
}

#[derive(Clone)]
pub struct Store {
    pub name: String,
    pub folder: PathBuf,
}

pub fn records() -> PathBuf {
    let folder = rankle_watch::records_folder();
    std::path::absolute(&folder).unwrap_or(folder)
}

impl Store {
    pub fn named(name: &str) -> Store {
        Store { name: name.to_owned(), folder: records().join("hunts").join(name) }
    }

    /// Oldest first.
    pub fn all() -> Vec<Store> {
        let entries = fs::read_dir(records().join("hunts")).into_iter().flatten().flatten();
        let mut all =
            Vec::from_iter(entries.filter_map(|entry| Some(Store::named(entry.file_name().to_str()?))));
        all.retain(|store| store.folder.is_dir());
        all.sort_by_key(Store::number);
        all
    }

    fn number(&self) -> u32 {
        self.name.rsplit('-').next().and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    /// The one that would be made next.
    pub fn next(kind: &str) -> Store {
        let first = Store::all().last().map_or(0, Store::number).saturating_add(1);
        // The records of a hunt may outlast its folder.
        let mut stores = (first..=u32::MAX).map(|number| Store::named(&format!("{kind}-{number}")));
        stores.find(|store| !store.record(1).exists()).unwrap_or_else(|| Store::named(kind))
    }

    pub fn create(head: &Head) -> Result<Store> {
        loop {
            let store = Store::next(head.plan.space.kind());
            let made = fs::create_dir_all(records().join("hunts"));
            match made.map(|()| DirBuilder::new().mode(0o700).create(&store.folder)) {
                Ok(Err(error)) if error.kind() == ErrorKind::AlreadyExists && store.folder.is_dir() => {}
                made => {
                    made.and_then(|made| made).with_context(|| {
                        format!(
                            "cannot make {}; set RANKLE_DIR to a folder that you can write",
                            store.folder.display()
                        )
                    })?;
                    return store.write(&serde_json::to_string(head)?).map(|()| store);
                }
            }
        }
    }

    fn journal(&self) -> PathBuf {
        self.folder.join("journal.json")
    }

    pub fn trial(&self, trial: usize) -> TrialFolder {
        TrialFolder(self.folder.join("trials").join(trial.to_string()))
    }

    pub fn record(&self, trial: usize) -> PathBuf {
        records().join(format!("{}-trial-{trial}", self.name))
    }

    /// They are hidden, so that no search of the records or of the user's checkout enters them.
    pub fn trees(&self) -> PathBuf {
        self.folder.join(".trees")
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.journal().metadata().ok()?.modified().ok()
    }

    /// A line begins with its break, so that a torn one does not take the next with it.
    pub fn append(&self, entry: &Entry) -> Result<()> {
        self.write(&format!("\n{}", serde_json::to_string(entry)?))
    }

    fn write(&self, text: &str) -> Result<()> {
        let file = File::options().append(true).create(true).open(self.journal());
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", self.journal().display()))
    }

    pub fn read(&self) -> Result<(Head, impl Iterator<Item = Entry> + use<>)> {
        #[derive(Deserialize)]
        struct Version {
            rankle_hunt: u32,
        }
        ensure!(self.folder.is_dir(), "there is no hunt {}; `rankle hunt status` lists them", self.name);
        let read = || {
            let mut lines = BufReader::new(File::open(self.journal())?).split(b'\n');
            let first = lines.next().context("it is empty")??;
            let version = serde_json::from_slice::<Version>(&first)?.rankle_hunt;
            ensure!(
                version <= VERSION,
                "it has format {version}; use the rankle that wrote it, or a later one"
            );
            let lines = lines.collect::<Result<Vec<_>, _>>()?.into_iter();
            Ok((serde_json::from_slice(&first)?, lines.filter_map(|line| serde_json::from_slice(&line).ok())))
        };
        read().with_context(|| format!("cannot read {}", self.journal().display()))
    }

    /// Each start of the hunt has the next of these.
    fn leases(&self) -> impl Iterator<Item = PathBuf> {
        (1..).map(|start: u32| self.folder.join(format!(".lease-{start}")))
    }

    pub fn is_running(&self) -> bool {
        self.leases()
            .take_while(|path| path.exists())
            .last()
            .is_some_and(|path| lease::state(&path).is_held())
    }

    pub fn hold(&self) -> Result<Lease> {
        for path in self.leases() {
            let taken = Lease::take(&path).with_context(|| format!("cannot write {}", path.display()))?;
            match taken {
                Some(lease) => return Ok(lease),
                None => self.outwait(&path)?,
            }
        }
        unreachable!("the leases have no end")
    }

    /// Fails if the lease's holder lives.
    fn outwait(&self, path: &std::path::Path) -> Result<()> {
        let (name, mut first) = (&self.name, None);
        loop {
            let place = match lease::state(path) {
                State::Untaken | State::Ended => return Ok(()),
                State::Here(process) => format!("as process {}", process.pid),
                State::Elsewhere(host, beat) if first.is_some_and(|first| first != beat) => {
                    format!("on {host}")
                }
                State::Elsewhere(host, beat) => {
                    if first.replace(beat).is_none() {
                        let most = lease::STALE.as_secs();
                        complain(&format!(
                            "waiting up to {most}s to see whether {name} still runs on {host}"
                        ));
                    }
                    ensure!(!is_interrupted(), "interrupted");
                    std::thread::sleep(Duration::from_secs(1));
                    continue;
                }
            };
            bail!(
                "this hunt is already running, {place}; `rankle hunt status {name}` shows how far it has come"
            );
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TrialFolder(pub PathBuf);

impl TrialFolder {
    /// What `{trial}` stands for.
    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    pub fn output(&self) -> PathBuf {
        self.0.join("output.log")
    }

    pub fn build_log(&self) -> PathBuf {
        self.0.join("build.log")
    }

    /// Whoever takes this runs the trial.
    pub fn lease(&self) -> PathBuf {
        self.0.join(".lease")
    }

    /// It is there from the start, since NFS remembers for a while that a file is missing.
    pub fn result(&self) -> PathBuf {
        self.0.join("result.json")
    }

    pub fn ending(&self) -> Option<Ending> {
        serde_json::from_slice(&fs::read(self.result()).ok()?).ok()
    }
}
