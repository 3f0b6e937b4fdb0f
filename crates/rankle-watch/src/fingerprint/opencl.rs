//! What OpenCL would find on a node. To ask OpenCL itself would load each maker's driver and start its devices.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// What `each` makes of a folder's entries, each value once.
fn listed(folder: PathBuf, each: impl Fn(&str, PathBuf) -> Option<String>) -> String {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let values =
        BTreeSet::from_iter(entries.filter_map(|entry| each(entry.file_name().to_str()?, entry.path())));
    Vec::from_iter(values).join(", ")
}

/// The library that an ICD file names. A link is followed, since the real file's name has the release.
fn driver(root: &Path, file: &Path) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let library = text.lines().next().map(str::trim).filter(|library| !library.is_empty())?;
    let real = |path: PathBuf| Some(path.canonicalize().ok()?.file_name()?.to_str()?.to_owned());
    let folders = ["usr/lib64".to_owned(), format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH)];
    // A path may lead to a shared file system, which thousands of nodes should not each ask.
    let mut local = folders.iter().filter(|_| !library.contains('/'));
    Some(local.find_map(|folder| real(root.join(folder).join(library))).unwrap_or_else(|| library.to_owned()))
}

/// `1002:740F (amdgpu)`. The kernel has these at hand, and does not wake the device for them.
fn device(node: &Path) -> Option<String> {
    let text = fs::read_to_string(node.join("device/uevent")).ok()?;
    let value = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
    Some(format!("{} ({})", value("PCI_ID=")?, value("DRIVER=")?))
}

/// `opencl drivers` and `gpu ids`. `root` is `/`, except in tests.
pub fn installed(root: &Path) -> BTreeMap<String, String> {
    let drivers = listed(root.join("etc/OpenCL/vendors"), |name, file| {
        name.ends_with(".icd").then(|| driver(root, &file))?
    });
    let devices = listed(root.join("sys/class/drm"), |name, node| {
        name.starts_with("renderD").then(|| device(&node))?
    });
    let facts = [("opencl drivers", drivers), ("gpu ids", devices)].into_iter();
    facts.filter(|fact| !fact.1.is_empty()).map(|(name, value)| (name.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drivers_and_devices_are_read_from_their_files() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(installed(root.path()), BTreeMap::new());
        for (name, text) in [
            ("etc/OpenCL/vendors/nvidia.icd", "libnvidia-opencl.so.1\n"),
            ("etc/OpenCL/vendors/amdocl64.icd", "/opt/rocm-6.0.2/lib/libamdocl64.so"),
            ("etc/OpenCL/vendors/intel.icd.off", "libigdrcl.so"),
            ("usr/lib64/libnvidia-opencl.so.535.104.05", ""),
            ("sys/class/drm/card0/device/uevent", "DRIVER=ast\nPCI_ID=1A03:2000\n"),
            ("sys/class/drm/renderD128/device/uevent", "DRIVER=amdgpu\nPCI_ID=1002:740F\n"),
            ("sys/class/drm/renderD129/device/uevent", "DRIVER=amdgpu\nPCI_ID=1002:740F\n"),
        ] {
            let file = root.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        let link = root.path().join("usr/lib64/libnvidia-opencl.so.1");
        std::os::unix::fs::symlink("libnvidia-opencl.so.535.104.05", link).unwrap();
        assert_eq!(
            Vec::from_iter(installed(root.path()).into_iter().map(|(name, value)| name + ": " + &value)),
            [
                "gpu ids: 1002:740F (amdgpu)",
                "opencl drivers: /opt/rocm-6.0.2/lib/libamdocl64.so, libnvidia-opencl.so.535.104.05"
            ]
        );
    }
}
