//! One test's private folder and processes. Most tests wait for a threshold to pass, so as many labs run
//! at once as there are cores.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use tempfile::TempDir;

use super::{DEADLINE, Job, Outcome, Process, RANKLE, Stdout, poll};

/// Everything that a lab starts inherits this variable, so it finds its own processes and no others.
const MARKER: &str = "TEST_JOB_MARKER";

/// Lets Open MPI run as root, with more ranks than cores.
const OPEN_MPI_SETTINGS: [(&str, &str); 5] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

static CORES: RwLock<()> = RwLock::new(());

pub struct Lab {
    folder: TempDir,
    _share: Option<RwLockReadGuard<'static, ()>>,
    _all: Option<RwLockWriteGuard<'static, ()>>,
}

impl Lab {
    pub fn new() -> Lab {
        let mut lab = Lab::idle();
        lab._share = Some(CORES.read().unwrap_or_else(PoisonError::into_inner));
        lab
    }

    /// For a job whose verdict depends on its speed, which another job's spinning ranks would change.
    pub fn alone() -> Lab {
        let mut lab = Lab::idle();
        lab._all = Some(CORES.write().unwrap_or_else(PoisonError::into_inner));
        lab
    }

    /// For a test that mostly waits, and whose ranks sleep. It runs even beside a lab that is alone.
    pub fn idle() -> Lab {
        let folder = tempfile::Builder::new().prefix("lab.").tempdir().expect("a temporary folder");
        let lab = Lab { folder, _share: None, _all: None };
        for name in ["bin", "tmp"] {
            fs::create_dir(lab.path(name)).unwrap();
        }
        std::os::unix::fs::symlink(RANKLE, lab.path("bin/rankle")).unwrap();
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A command that runs in the lab with `rankle` on its path, and leaves its litter there.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap_or_default());
        command.current_dir(self.folder.path()).env(MARKER, self.folder.path()).env("PATH", path);
        command.envs(OPEN_MPI_SETTINGS).env("XDG_CACHE_HOME", self.path("cache"));
        // hwloc would load PoCL into every rank, with its threads and its handler that hides SIGFPE.
        command.env("HWLOC_COMPONENTS", "-opencl");
        command.env_remove("RANKLE_DIR").env_remove("RANKLE_DISABLE");
        // A killed Open MPI would leave these in /tmp and /dev/shm.
        for name in ["TMPDIR", "OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_btl_sm_backing_directory"] {
            command.env(name, self.path("tmp"));
        }
        command
    }

    /// One command, written as for a shell. The shell replaces itself, so the pid is the command's own.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.command("sh");
        command.arg("-c").arg(format!("exec {line}"));
        command
    }

    pub fn start(&self, line: &str) -> Job {
        Job::start(self, self.shell(line), Stdout::File)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.start(line).wait()
    }

    /// Compiles a [`super::source`] that does not use MPI, and returns the program's relative path.
    pub fn build(&self, source: &str, flags: &[&str]) -> String {
        self.build_with(self.command("cc"), source, flags)
    }

    /// With `-shared` among the flags, `x.c` becomes `./libx.so`.
    pub fn build_with(&self, mut compiler: Command, source: &str, flags: &[&str]) -> String {
        let source = super::source(source);
        let stem = source.file_stem().unwrap().to_string_lossy();
        let output = if flags.contains(&"-shared") { format!("./lib{stem}.so") } else { format!("./{stem}") };
        compiler.args(["-O2", "-g", "-fPIC", "-pthread", "-o", &output]).arg(&source).args(flags);
        if source.extension().is_some_and(|extension| extension == "c") {
            // Before glibc 2.34, dlsym is in a library of its own.
            compiler.arg("-ldl");
        }
        Job::start(self, compiler, Stdout::File).wait().expect_code(0);
        output
    }

    /// Every live process that this lab started, however it detached itself.
    pub fn processes(&self) -> Vec<Process> {
        let marker = self.folder.path().to_str();
        Process::all().filter(|process| process.variable(MARKER).as_deref() == marker).collect()
    }

    pub fn running(&self, program: &str) -> Vec<Process> {
        self.processes().into_iter().filter(|process| process.program() == program).collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // In rounds, because a launcher may start a rank between the listing and its own death.
        poll(DEADLINE, || {
            let left = self.processes();
            left.iter().for_each(|process| process.signal(libc::SIGKILL));
            left.is_empty().then_some(())
        });
    }
}
