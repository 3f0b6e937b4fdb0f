//! The simulated nodes' fingerprints: alike, but for each rank's GPU and each node's scratch folder.

use super::{BEGAN, STEP, Swarm};
use rankle_model::fingerprint::{Bundles, Deviation, Key, Portrait, Section, Trouble, bundled};
use rankle_record::Entry;

const GPUS: u32 = 4;

/// As many as on a machine with a few dozen modules loaded.
pub fn facts() -> Bundles {
    let hash = |number: u64| format!("{:016x}", (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let variables = (0..200).map(|number| {
        let name = format!("{}_ROOT_{number}", char::from(b'A' + (number % 26) as u8));
        (Key::new(Section::Variable, name), format!("/opt/spack/linux-zen3/gcc-12.3.0/{}", hash(number)))
    });
    let libraries = (200..290).map(|number| {
        let file = format!("/usr/lib64/lib{number}.so.1 (build {}{})", hash(number), hash(number + 90));
        (Key::new(Section::Binary, format!("lib{number}.so")), file)
    });
    let gpu = (Key::new(Section::Variable, "CUDA_VISIBLE_DEVICES"), "0".to_owned());
    bundled(variables.chain(libraries).chain([gpu]).collect())
}

impl Swarm {
    pub fn portrait(&self, node: u32, trouble: Trouble) -> Entry {
        let mut common = self.facts.clone();
        let at = common.iter().position(|bundle| bundle[0].0.name.starts_with('Z')).unwrap();
        common[at].push((Key::new(Section::Variable, "Z_SCRATCH"), format!("/local/{}", self.host(node))));
        let gpu = |gpu: u32| Deviation {
            key: Key::new(Section::Variable, "CUDA_VISIBLE_DEVICES"),
            value: Some(gpu.to_string()),
            ranks: self.ranks(node).filter(|rank| rank % GPUS == gpu).collect(),
        };
        Entry::Portrait(Portrait {
            step: STEP,
            at: BEGAN,
            size: self.size(),
            hosts: vec![(self.host(node), self.ranks(node).collect())],
            common,
            deviations: (1..GPUS).map(gpu).collect(),
            first: Vec::new(),
            trouble,
        })
    }
}
