//! The versions of the kernel, the drivers and the libraries that parallel jobs depend on.

use rankle_gauges::versions::system;
use rankle_nodes::{Check, Status};
use std::path::{Path, PathBuf};

/// Each is a link to a file whose name has the whole version.
const LIBRARIES: &str = "libcuda.so.1 libnvidia-ml.so.1 libamdhip64.so libhsa-runtime64.so.1 libze_loader.so.1 \
                         libibverbs.so.1 librdmacm.so.1 libmlx5.so.1 libfabric.so.1 libcxi.so.1 libpsm2.so.2 \
                         libucp.so.0 libpmix.so.2 libmpi.so.12 libmpi.so.40 libmpich.so.12 libnccl.so.2 \
                         libstdc++.so.6 libgfortran.so.5";

pub fn check(root: &Path) -> Check {
    let mut versions = system(root);
    let searched = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let standard =
        [&format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH), "usr/lib64", "usr/lib", "opt/rocm/lib"];
    let folders = std::env::split_paths(&searched).chain(standard.map(|folder| root.join(folder)));
    versions.extend(libraries(&Vec::from_iter(folders)));
    // SAFETY: the function returns a C string that lasts.
    let glibc = unsafe { crate::library::owned(libc::gnu_get_libc_version()) };
    versions.extend(glibc.map(|version| ("glibc".to_owned(), version)));
    let Some(kernel) = versions.get("kernel") else {
        return Check::new(Status::Missed, "/proc cannot be read");
    };
    let seen = format!("kernel {kernel}, and {} more versions", versions.len() - 1);
    Check { versions, ..Check::new(Status::Pass, seen) }
}

fn libraries(folders: &[PathBuf]) -> impl Iterator<Item = (String, String)> {
    LIBRARIES.split(' ').filter_map(|name| {
        let file = folders.iter().find_map(|folder| folder.join(name).canonicalize().ok())?;
        let file = file.file_name()?.to_string_lossy().into_owned();
        Some((
            name.to_owned(),
            file.split_once(".so.").map_or(file.as_str(), |(_, version)| version).to_owned(),
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drivers_firmware_and_libraries_have_versions() {
        let root = crate::kernel::tree(&[
            ("proc/sys/kernel/osrelease", "6.1.0\n"),
            ("sys/module/nvidia/version", "550.54.15\n"),
            ("sys/class/infiniband/mlx5_0/fw_ver", "20.39.1002\n"),
            ("libucp.so.0.0.7", ""),
        ]);
        std::os::unix::fs::symlink("libucp.so.0.0.7", root.path().join("libucp.so.0")).unwrap();
        let folders = [root.path().to_owned()];
        let all = system(root.path()).into_iter().chain(libraries(&folders));
        assert_eq!(
            Vec::from_iter(all.map(|(name, version)| format!("{name} {version}"))),
            ["kernel 6.1.0", "mlx5_0 firmware 20.39.1002", "nvidia driver 550.54.15", "libucp.so.0 0.0.7"]
        );
    }
}
