//! The fingerprints of many runs. They are nearly alike, so each fact is held once, under a number.

use rankle_diff::Noise;
use rankle_model::fingerprint::{Fact, Key, Section};
use rankle_model::{RankSet, Run, Shared};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::LazyCell;

/// Each run may have a bundle of its own, and those must not pile up.
const BUNDLES: usize = 4096;

/// The numbers of one run's facts, which mostly follow each other as ranks do.
pub type Facts = RankSet;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(Key, String)>", into = "Vec<(Key, String)>")]
pub struct Pool {
    pub(crate) facts: Vec<(Key, String)>,
    /// By value, both as it was and without its noise. `None` for a key that is all noise.
    numbers: FxHashMap<Key, Option<FxHashMap<String, u32>>>,
    /// By address, with their numbers. The reader of records gives the same bundle for the same bytes.
    bundles: FxHashMap<usize, (Shared<Vec<Fact>>, Vec<u32>)>,
}

impl From<Vec<(Key, String)>> for Pool {
    fn from(facts: Vec<(Key, String)>) -> Pool {
        let mut pool = Pool::default();
        for (number, (key, value)) in (0..).zip(&facts) {
            pool.numbers
                .entry(key.clone())
                .or_default()
                .get_or_insert_default()
                .insert(value.clone(), number);
        }
        Pool { facts, ..pool }
    }
}

impl From<Pool> for Vec<(Key, String)> {
    fn from(pool: Pool) -> Self {
        pool.facts
    }
}

impl Pool {
    /// The facts in a run's fingerprint and portrait, without what only tells one job from another.
    pub fn add(&mut self, run: &Run) -> Facts {
        let noise = LazyCell::new(|| Noise::of(&run.portrait.fingerprint(Vec::new())));
        let number =
            |pool: &mut Pool, key: &Key, value: &str| pool.number(key, value, || noise.steady(key, value));
        let own =
            run.fingerprint.facts.iter().chain(run.portrait.first.iter().map(|(key, value)| (key, value)));
        let mut numbers = Vec::from_iter(own.filter_map(|(key, value)| number(self, key, value)));
        if self.bundles.len() > BUNDLES {
            self.bundles.clear();
        }
        for bundle in &run.portrait.common {
            if !self.bundles.contains_key(&bundle.address()) {
                let known = bundle.iter().filter_map(|(key, value)| number(self, key, value)).collect();
                self.bundles.insert(bundle.address(), (bundle.clone(), known));
            }
            numbers.extend(&self.bundles[&bundle.address()].1);
        }
        numbers.into_iter().collect()
    }

    /// Forgets all but these runs' facts, which get new numbers.
    pub fn retain<'a>(&mut self, runs: impl Iterator<Item = &'a mut Facts>) {
        let (mut kept, mut moved) = (Vec::new(), vec![None; self.facts.len()]);
        for facts in runs {
            let renumber = |old: u32| {
                *moved[old as usize].get_or_insert_with(|| {
                    kept.push(self.facts[old as usize].clone());
                    kept.len() as u32 - 1
                })
            };
            *facts = facts.iter().map(renumber).collect();
        }
        *self = kept.into();
    }

    /// Taking the noise out of a value is slow, so that is done only for one that is new.
    pub(crate) fn number(&mut self, key: &Key, value: &str, steady: impl Fn() -> String) -> Option<u32> {
        if let Some(&known) =
            self.numbers.get(key).map_or(Some(None), |values| Some(values.as_ref()?.get(value)))?
        {
            return Some(known);
        }
        let is_factor = !key.is_noise() && (key.section, &*key.name) != (Section::Launch, "note");
        let values =
            self.numbers.entry(key.clone()).or_insert(is_factor.then(FxHashMap::default)).as_mut()?;
        let number = *values.entry(steady()).or_insert_with_key(|steady| {
            self.facts.push((key.clone(), steady.clone()));
            self.facts.len() as u32 - 1
        });
        values.insert(value.to_owned(), number);
        Some(number)
    }
}
