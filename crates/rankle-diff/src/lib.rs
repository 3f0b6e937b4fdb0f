//! What differs between two runs, without I/O.
//!
//! This crate is internal to rankle and has no stable interface.

mod noise;
mod suspicion;

pub use noise::Noise;
pub use suspicion::{Suspicion, bearing, suspicion};

use rankle_model::Fingerprint;
use rankle_model::fingerprint::Key;
use std::collections::BTreeSet;

/// A fact that two runs do not share. `None` is a run that lacks it.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub key: Key,
    pub a: Option<String>,
    pub b: Option<String>,
}

/// Most suspicious first, and without noise.
pub fn changes(a: &Fingerprint, b: &Fingerprint) -> Vec<Change> {
    let noises = [a, b].map(Noise::of);
    let keys = BTreeSet::from_iter(a.facts.keys().chain(b.facts.keys()).filter(|key| !key.is_noise()));
    let change =
        |key: &Key| Change { key: key.clone(), a: a.facts.get(key).cloned(), b: b.facts.get(key).cloned() };
    let is_real = |Change { key, a, b }: &Change| {
        a != b && a.as_ref().map(|a| noises[0].steady(key, a)) != b.as_ref().map(|b| noises[1].steady(key, b))
    };
    let mut changes = Vec::from_iter(keys.into_iter().map(change).filter(is_real));
    changes.sort_by_key(|change| std::cmp::Reverse(suspicion(&change.key).weight));
    changes
}
