//! Lets go of what no diagnosis reads while a record is still being read.
//!
//! Most of a long run's record is the gauges that each node writes in routine. A report shows only
//! the highest of each sort, so the rest are dropped, and those of the few nodes that turn out to
//! have had a peak are read again.

use crate::{Depth, Entry, format};
use rankle_model::{Failure, Gauge, Occasion, Shared, Usage};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// Where an entry is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub file: usize,
    pub offset: u64,
    pub length: usize,
}

/// One thread's share of the entries.
#[derive(Default)]
pub struct Thinning {
    kept: Vec<(Spot, Box<Entry>)>,
    /// By host, the usages that have lost their gauges.
    thinned: FxHashMap<String, Vec<Spot>>,
    /// The first gauge of each sort that is the highest, with its place and host.
    peaks: Vec<(Gauge, Spot, String)>,
    no_calls: Shared<Vec<rankle_model::PastCall>>,
}

impl Thinning {
    pub fn add(&mut self, spot: Spot, mut entry: Entry) {
        match &mut entry {
            Entry::Departed { .. } | Entry::Output { .. } => return,
            Entry::Scene(scene) => {
                // Only the calls of the first to fail are shown, which the launcher's victims never are.
                let victims = scene.failures.iter_mut().filter(|failure| Failure::is_teardown(failure));
                victims.for_each(|failure| failure.calls = self.no_calls.clone());
            }
            Entry::Usage(usage) => {
                usage.gauges.iter().for_each(|gauge| self.compare(gauge, spot, &usage.host));
                if matches!(usage.occasion, Occasion::Routine | Occasion::End) {
                    usage.gauges = Vec::new();
                    self.thinned.entry(usage.host.clone()).or_default().push(spot);
                    let Usage { accounts, requests, counters, .. } = &*usage;
                    if accounts.is_empty() && requests.is_empty() && counters.is_empty() {
                        return;
                    }
                }
            }
            _ => {}
        }
        self.kept.push((spot, Box::new(entry)));
    }

    fn compare(&mut self, gauge: &Gauge, spot: Spot, host: &str) {
        let peak = || (gauge.clone(), spot, host.to_owned());
        match self.peaks.iter_mut().find(|known| known.0.sort() == gauge.sort()) {
            Some(known) if (gauge.height(), known.1) > (known.0.height(), spot) => *known = peak(),
            Some(_) => {}
            None => self.peaks.push(peak()),
        }
    }

    /// All threads' entries in their order, with the gauges of the hosts that had a peak.
    pub fn join(
        shares: Vec<Thinning>,
        files: &[PathBuf],
        depth: Depth,
        losses: &mut Vec<String>,
    ) -> impl Iterator<Item = Entry> + use<> {
        let mut whole = Thinning::default();
        let is_event = |kept: &(Spot, Box<Entry>)| matches!(*kept.1, Entry::Scene(_) | Entry::Examined(_));
        let needs_peaks = depth == Depth::Whole || shares.iter().flat_map(|share| &share.kept).any(is_event);
        for (gauge, spot, host) in shares.iter().flat_map(|share| &share.peaks).filter(|_| needs_peaks) {
            whole.compare(gauge, *spot, host);
        }
        let read = |spot: Spot| {
            let mut bytes = vec![0; spot.length];
            File::open(&files[spot.file]).ok()?.read_exact_at(&mut bytes, spot.offset).ok()?;
            Some((spot, Box::new(format::decode(&bytes).0.pop()?)))
        };
        let mut missing = false;
        for mut share in shares {
            for spot in whole.peaks.iter().filter_map(|peak| share.thinned.remove(&peak.2)).flatten() {
                whole.kept.extend(read(spot).or_else(|| {
                    missing = true;
                    None
                }));
            }
            whole.kept.append(&mut share.kept);
        }
        losses.extend(
            missing.then(|| "the record changed while it was read, so peaks may be missing".to_owned()),
        );
        // Of two for one place, the one that was read again comes first.
        whole.kept.sort_by_key(|kept| kept.0);
        whole.kept.dedup_by_key(|kept| kept.0);
        whole.kept.into_iter().map(|kept| *kept.1)
    }
}
