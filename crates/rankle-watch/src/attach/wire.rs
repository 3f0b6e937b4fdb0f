//! What scouts say.

use super::Sampled;
use rankle_cluster::wire::{self, Line};
use rankle_model::fingerprint::Fact;
use rankle_model::{Shared, Snapshot};
use rankle_record::Step;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};

#[derive(Serialize, Deserialize)]
pub enum News {
    Found(Vec<Launch>),
    /// The samples are still being taken.
    Busy,
    Sampled(Vec<(Step, Sampled)>),
}

/// One node's share of a launch, and its first round.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub id: Step,
    /// Slurm's steps that its ranks are in. Under `mpirun`, some may be in the batch script's.
    pub steps: BTreeSet<String>,
    pub program: String,
    pub size: u32,
    pub first: Snapshot,
}

#[derive(Default)]
pub struct Receiver {
    lines: wire::Receiver,
    /// Thousands of nodes have much the same facts.
    bundles: HashSet<Shared<Vec<Fact>>>,
}

impl Receiver {
    /// The node and its message, if this line completes one.
    pub fn take(&mut self, line: &str) -> Option<(String, News)> {
        let Line::From(node, mut news) = self.lines.take(line) else { return None };
        if let News::Sampled(all) = &mut news {
            let portraits = all.iter_mut().filter_map(|(_, sampled)| sampled.portrait.as_mut());
            portraits.for_each(|portrait| portrait.share(&mut self.bundles));
        }
        Some((node, news))
    }
}
