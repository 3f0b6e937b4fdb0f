//! Python jobs: mpi4py, threads and the GIL, worker processes and PyOpenCL.
#![allow(dead_code)]

use std::path::Path;

use crate::support::{Mpi, have, installed};

const DEBIAN_PYTHON: &str = "/usr/bin/python3";

/// Debian's Python, if it has a package.
fn debian_python(package: &str) -> Option<String> {
    let present = Path::new("/usr/lib/python3/dist-packages").join(package).exists();
    have(present, &format!("Debian's python3-{package}")).then(|| DEBIAN_PYTHON.to_owned())
}

/// Open MPI, and an interpreter whose mpi4py is built for it.
pub fn mpi4py_on_openmpi() -> Option<(Mpi, String)> {
    Some((Mpi::openmpi()?, debian_python("mpi4py")?))
}

/// MPICH, and an interpreter whose mpi4py is built for it. The interpreter loads the MPI library of
/// its own environment, which is the same package as the launcher's.
pub fn mpi4py_on_mpich() -> Option<(Mpi, String)> {
    let python = installed("mpi4py-mpich/bin/python");
    let present = have(python.exists(), "conda-forge's mpi4py on MPICH; `make test` installs it");
    Some((Mpi::mpich4()?, present.then(|| python.display().to_string())?))
}
