//! What is kept of a sweep. Its serialised form is a stored format: a field may be added with a default.

use crate::{Judged, Versions};
use rankle_model::Seconds;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Bad,
    Flaky,
    #[default]
    Unknown,
    Good,
}

impl Standing {
    pub const ALL: [Standing; 4] = [Standing::Good, Standing::Bad, Standing::Flaky, Standing::Unknown];

    pub fn word(self) -> &'static str {
        ["bad", "flaky", "unknown", "good"][self as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub host: String,
    pub standing: Standing,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// An index into the sweep's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub versions: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sweep {
    /// What a spreadsheet calls it; otherwise its file's name.
    pub name: String,
    pub at: Option<Seconds>,
    /// The program that was the check; `None` for the built-in checks and for a spreadsheet.
    pub program: Option<String>,
    /// The spreadsheet's file name.
    pub imported_from: Option<String>,
    /// Most nodes have the same, so each set is here once.
    pub versions: Vec<Versions>,
    pub nodes: Vec<Entry>,
}

impl Sweep {
    pub fn of(judged: &Judged, name: String, at: Seconds, program: Option<String>) -> Sweep {
        let mut sweep = Sweep { name, at: Some(at), program, ..Sweep::default() };
        let mut places = std::collections::BTreeMap::new();
        for verdict in &judged.verdicts {
            let node = &verdict.node;
            let versions = (!node.versions.is_empty()).then(|| {
                *places.entry(&node.versions).or_insert_with(|| {
                    sweep.versions.push(node.versions.clone());
                    sweep.versions.len() - 1
                })
            });
            sweep.nodes.push(Entry {
                host: node.host.clone(),
                standing: verdict.standing,
                reason: verdict.reason.clone(),
                boot: node.identity.boot.clone(),
                job: node.identity.job.clone(),
                versions,
            });
        }
        sweep
    }

    pub fn count(&self, standing: Standing) -> usize {
        self.nodes.iter().filter(|entry| entry.standing == standing).count()
    }
}
