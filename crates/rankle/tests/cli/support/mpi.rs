//! The MPI installations to test on, and how to compile with each.

use std::path::Path;
use std::process::Command;

use super::{Lab, have, installed, on_path};

pub struct Mpi {
    #[allow(dead_code, reason = "the benchmarks print it")]
    pub name: &'static str,
    pub mpirun: String,
    /// For C, C++ and Fortran.
    compilers: [String; 3],
    link_flags: Vec<String>,
    launch_flags: &'static str,
}

impl Mpi {
    pub fn openmpi() -> Option<Mpi> {
        Self::system("Open MPI", "openmpi", "open-mpi")
    }

    pub fn mpich() -> Option<Mpi> {
        Self::system("MPICH", "mpich", "HYDRA")
    }

    pub fn openmpi5() -> Option<Mpi> {
        // Its TCP transport floods stderr on a machine with only a loopback interface.
        Some(Mpi { launch_flags: "--mca btl self,sm", ..Self::conda("Open MPI 5", "openmpi5", "")? })
    }

    pub fn mpich4() -> Option<Mpi> {
        Self::conda("conda-forge's MPICH 4", "mpich4", "")
    }

    pub fn standard_abi() -> Option<Mpi> {
        Self::conda("MPICH 5 (standard ABI)", "mpich5", "_abi")
    }

    /// For tests that are not about the MPI. Open MPI is preferred because its waiting ranks yield the core.
    pub fn any() -> Option<Mpi> {
        match ["openmpi", "mpich"].into_iter().find(|family| on_path(&format!("mpirun.{family}"))) {
            Some(family) => Some(Self::on_path("the system's MPI", &format!(".{family}"))),
            None if on_path("mpicc") && on_path("mpirun") => Some(Self::on_path("the MPI on PATH", "")),
            None => Self::openmpi5(),
        }
    }

    /// Debian's build of a family, or else the user's own `mpirun` if its version text shows that family.
    fn system(name: &'static str, family: &str, version_text: &str) -> Option<Mpi> {
        if on_path(&format!("mpicc.{family}")) {
            return Some(Self::on_path(name, &format!(".{family}")));
        }
        let version = Command::new("mpirun").arg("--version").output().map(|o| o.stdout).unwrap_or_default();
        let found = on_path("mpicc") && String::from_utf8_lossy(&version).contains(version_text);
        have(found, name).then(|| Self::on_path(name, ""))
    }

    fn on_path(name: &'static str, suffix: &str) -> Mpi {
        let compilers = ["mpicc", "mpicxx", "mpifort"].map(|tool| format!("{tool}{suffix}"));
        Mpi { name, mpirun: format!("mpirun{suffix}"), compilers, link_flags: Vec::new(), launch_flags: "" }
    }

    fn conda(name: &'static str, folder: &str, suffix: &str) -> Option<Mpi> {
        let prefix = installed(folder).display().to_string();
        let mpi = Mpi {
            name,
            mpirun: format!("{prefix}/bin/mpirun"),
            compilers: ["mpicc", "mpicxx", "mpifort"].map(|tool| format!("{prefix}/bin/{tool}{suffix}")),
            link_flags: vec![format!("-Wl,-rpath,{prefix}/lib")],
            launch_flags: "",
        };
        have(Path::new(&mpi.mpirun).exists(), &format!("{name}; `make test` installs it")).then_some(mpi)
    }

    /// Compiles a [`super::source`] into the lab, and returns the program's relative path.
    pub fn build(&self, lab: &Lab, source: &str, flags: &[&str]) -> String {
        let language = match source.rsplit('.').next() {
            Some("cpp") => 1,
            Some("F90") => 2,
            _ => 0,
        };
        let mut compiler = lab.command(&self.compilers[language]);
        // conda-forge's wrappers name conda's own compilers, which are not installed.
        if Path::new(&self.mpirun).is_absolute() {
            for family in ["OMPI", "MPICH"] {
                for (variable, tool) in [("CC", "gcc"), ("CXX", "g++"), ("FC", "gfortran")] {
                    compiler.env(format!("{family}_{variable}"), tool);
                }
            }
        }
        compiler.args(&self.link_flags);
        lab.build_with(compiler, source, flags)
    }

    /// Builds a source and returns the shell words that launch it.
    pub fn job(&self, lab: &Lab, ranks: u32, source: &str, arguments: &str) -> String {
        format!("{} {} {arguments}", self.launcher(ranks), self.build(lab, source, &[]))
    }

    pub fn launcher(&self, ranks: u32) -> String {
        format!("'{}' {} -n {ranks}", self.mpirun, self.launch_flags)
    }
}
