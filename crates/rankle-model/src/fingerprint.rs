//! What a run was: its launch line, shape, environment, binaries and system.

mod module;
mod noise;
mod portrait;

pub use module::module;
pub use portrait::{Bundles, Deviation, Fact, Portrait, Trouble, bundled};

use crate::RankSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    /// `--tag NAME=VALUE`, and the columns of an imported table.
    Tag,
    /// `command`, quoted as for a shell; `directory`; and `note`.
    Launch,
    /// `ranks`, `nodes`, `ranks-per-node` and `hosts`.
    Shape,
    /// `commit` of the working directory, and `changes` that are not committed.
    Git,
    /// A variable as a rank started with it.
    Variable,
    /// A variable that the rank has since set, changed or removed. A removed one reads [`UNSET`].
    Changed,
    /// A soft limit, such as `stack` or `memlock`.
    Limit,
    /// An environment module and its version.
    Module,
    /// `executable`, or a library's name without its version, such as `libucp.so`. The value is the real
    /// path, which has the version, and the build id: `/usr/lib/libucp.so.0.0.0 (build 3fa2c…)`.
    Binary,
    /// `mpi`, `ucx`, `libfabric`, `kernel`, `glibc`, `cpu`, and a device's model, driver and firmware.
    System,
}

impl Section {
    pub fn name(self) -> &'static str {
        match self {
            Section::Tag => "tag",
            Section::Launch => "launch",
            Section::Shape => "shape",
            Section::Git => "git",
            Section::Variable => "variable",
            Section::Changed => "changed",
            Section::Limit => "limit",
            Section::Module => "module",
            Section::Binary => "binary",
            Section::System => "system",
        }
    }
}

/// The value of a variable that a rank has removed.
pub const UNSET: &str = "(unset)";

/// What stands for a secret, or for the secret part of a value.
pub const HIDDEN: &str = "[hidden]";

/// Each path and build id in a value of [`Section::Binary`]. Two libraries of one name share a value.
pub fn builds(value: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    value.split(", ").map(|file| match file.strip_suffix(')').and_then(|file| file.rsplit_once(" (build ")) {
        Some((path, build)) => (path, Some(build)),
        None => (file, None),
    })
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub section: Section,
    pub name: String,
}

impl Key {
    pub fn new(section: Section, name: impl Into<String>) -> Key {
        Key { section, name: name.into() }
    }

    /// Whether it only tells one job, process or login from another, as a job id does.
    pub fn is_noise(&self) -> bool {
        matches!(self.section, Section::Variable | Section::Changed) && noise::is_identity(&self.name)
    }
}

/// A value that only some of the ranks have.
#[derive(Clone, Debug, PartialEq)]
pub struct Exception {
    pub key: Key,
    /// `None` when they lack it.
    pub value: Option<String>,
    pub ranks: RankSet,
    pub hosts: Vec<String>,
}

/// A section without any fact is unknown, not empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprint {
    /// What most ranks have.
    pub facts: BTreeMap<Key, String>,
    pub exceptions: Vec<Exception>,
}

impl Fingerprint {
    pub fn get(&self, section: Section, name: &str) -> Option<&str> {
        self.facts.get(&Key::new(section, name)).map(String::as_str)
    }

    /// Each name and value.
    pub fn section(&self, section: Section) -> impl Iterator<Item = (&str, &str)> {
        let facts = self.facts.range(Key::new(section, "")..);
        facts.take_while(move |fact| fact.0.section == section).map(|(key, value)| (&*key.name, &**value))
    }
}
