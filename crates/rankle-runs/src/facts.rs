//! The fingerprints of many runs. They are nearly alike, so each fact is held once, under a number.

use rankle_diff::Noise;
use rankle_model::fingerprint::{Key, Section};
use rankle_model::{Fingerprint, RankSet};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::LazyCell;

/// The numbers of one run's facts, which mostly follow each other as ranks do.
pub type Facts = RankSet;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(Key, String)>", into = "Vec<(Key, String)>")]
pub struct Pool {
    pub(crate) facts: Vec<(Key, String)>,
    /// By value, both as it was and without its noise. `None` for a key that is all noise.
    numbers: FxHashMap<Key, Option<FxHashMap<String, u32>>>,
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
    /// Leaves out what only tells one job from another.
    pub fn add(&mut self, fingerprint: &Fingerprint) -> Facts {
        let noise = LazyCell::new(|| Noise::of(fingerprint));
        let number = |(key, value): (&Key, &String)| self.number(key, value, || noise.steady(key, value));
        fingerprint.facts.iter().filter_map(number).collect()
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
