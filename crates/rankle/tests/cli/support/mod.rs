//! What the black-box tests and the benchmarks share: a place to run jobs, MPIs, and a view of `/proc`.

mod browser;
mod cluster;
mod guest;
mod job;
mod lab;
mod mpi;
mod process;
pub mod swarm;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use browser::{Browser, all_unlike};
pub use cluster::Cluster;
pub use guest::{AS_NOBODY, Guest};
pub use job::{Job, Outcome, Stdout};
pub use lab::Lab;
pub use mpi::Mpi;
pub use process::Process;

pub const RANKLE: &str = env!("CARGO_BIN_EXE_rankle");

/// Far longer than anything takes on a busy machine: it only keeps a failure from lasting for ever.
pub const DEADLINE: Duration = Duration::from_secs(50);

pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Finds a program's source: `hangs/…` and the like are examples, and a bare name is a fixture.
pub fn source(name: &str) -> PathBuf {
    let folder = match name.split_once('/') {
        Some((
            "cases" | "crashes" | "flaky" | "hangs" | "healthy" | "nodes" | "python" | "resources"
            | "runtimes",
            _,
        )) => "examples",
        Some(_) => "crates/rankle",
        None => "crates/rankle/tests/fixtures",
    };
    repository(folder).join(name)
}

/// A file or folder among those that `make test` installs for the user.
pub fn installed(path: &str) -> PathBuf {
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap_or_default()).join(".cache");
    let cache =
        std::env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty()).map_or_else(home, PathBuf::from);
    cache.join("rankle-test").join(path)
}

/// Polls until `check` yields a value, or the time is up.
pub fn poll<T>(limit: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let value = check();
        if value.is_some() || began.elapsed() > limit {
            return value;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|dir| dir.join(program).is_file())
}

pub fn is_root() -> bool {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// Returns `present`. If it is false, says that the test is skipped, or fails it in CI.
#[must_use]
pub fn have(present: bool, what: &str) -> bool {
    if !present {
        assert!(std::env::var_os("CI").is_none(), "CI may not skip tests, but lacks {what}");
        let thread = std::thread::current();
        // The test harness captures `eprintln!`, but not this.
        let _ = writeln!(std::io::stderr(), "SKIPPED {}: needs {what}", thread.name().unwrap_or_default());
    }
    present
}
