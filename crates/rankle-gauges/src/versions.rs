//! The versions of a node's kernel, drivers and firmware, and the models of its processors.

use crate::files::{self, entries};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

const MODULES: &str = "nvidia nvidia_peermem amdgpu i915 mlx5_core mlx4_core hfi1 efa cxi_ss1 cxi_core lustre mmfs26 xpmem gdrdrv";

fn text(path: PathBuf) -> String {
    files::text(&path).unwrap_or_default().trim().to_owned()
}

/// `root` is `/`, except in tests.
pub fn system(root: &Path) -> BTreeMap<String, String> {
    let release = text(root.join("etc/os-release"));
    let system = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let mut versions = BTreeMap::from([
        ("kernel".to_owned(), text(root.join("proc/sys/kernel/osrelease"))),
        ("system".to_owned(), system.unwrap_or_default().trim_matches('"').to_owned()),
    ]);
    for module in MODULES.split(' ') {
        versions
            .insert(format!("{module} driver"), text(root.join("sys/module").join(module).join("version")));
    }
    for (adapter, folder) in sorted(root.join("sys/class/infiniband")) {
        // Many sites name an adapter after its address, and cards of two makes have unrelated numbers.
        let board = Some(text(folder.join("board_id"))).filter(|board| !board.is_empty());
        versions.insert(format!("{} firmware", board.unwrap_or(adapter)), text(folder.join("fw_ver")));
    }
    versions.retain(|_, version| !version.is_empty());
    versions
}

/// `cpu`, `gpu` and `gpu firmware`. Where a node's GPUs differ, each value is there once.
pub fn processors(root: &Path) -> BTreeMap<String, String> {
    let value = |line: &str, name: &str| {
        Some(line.strip_prefix(name)?.trim_start().strip_prefix(':')?.trim().to_owned())
    };
    // To list all the cores, the kernel would interrupt each.
    let cores =
        std::fs::File::open(root.join("proc/cpuinfo")).map(|file| BufReader::with_capacity(512, file));
    let mut first_core = cores.into_iter().flat_map(|file| file.lines().map_while(Result::ok).take(12));
    let cpu = first_core.find_map(|line| value(&line, "model name").or_else(|| value(&line, "CPU part")));
    let mut found = Vec::from_iter(cpu.map(|model| ("cpu", model)));
    for (_, folder) in entries(&root.join("proc/driver/nvidia/gpus")) {
        for line in text(folder.join("information")).lines() {
            found.extend(value(line, "Model").map(|model| ("gpu", model)));
            found.extend(value(line, "Video BIOS").map(|version| ("gpu firmware", version)));
        }
    }
    for (_, card) in entries(&root.join("sys/bus/pci/drivers/amdgpu")) {
        found.push(("gpu", text(card.join("product_name"))));
        found.push(("gpu firmware", text(card.join("vbios_version"))));
    }
    // NVIDIA's driver has question marks for a GPU that is not in use.
    found.retain(|(_, value)| !value.is_empty() && !value.starts_with('?') && value != "Unknown");
    found.sort();
    found.dedup();
    let join = |same: &[(&str, String)]| {
        (same[0].0.to_owned(), Vec::from_iter(same.iter().map(|one| &*one.1)).join(", "))
    };
    found.chunk_by(|a, b| a.0 == b.0).map(join).collect()
}

fn sorted(folder: PathBuf) -> BTreeMap<String, PathBuf> {
    entries(&folder).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alike_gpus_are_named_once() {
        let tree = files::Tree::new();
        tree.write("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 1\nmodel name\t: AMD EPYC 7763\n");
        for (bus, bios) in [("03", "92.00.19.00.10"), ("41", "??.??.??.??.??")] {
            let text = format!("Model: \t\t NVIDIA A100\nIRQ:   \t\t 40\nVideo BIOS: \t {bios}\n");
            tree.write(&format!("proc/driver/nvidia/gpus/0000:{bus}:00.0/information"), text);
        }
        assert_eq!(
            Vec::from_iter(processors(tree.root()).into_iter().map(|(name, value)| name + ": " + &value)),
            ["cpu: AMD EPYC 7763", "gpu: NVIDIA A100", "gpu firmware: 92.00.19.00.10"]
        );
    }
}
