//! `rankle enter`: what `mpirun` and Apptainer become for a moment, when the probe finds itself in them.
//! Each would drop the probe's variables, and gets others that carry them across.

mod apptainer;
mod open_mpi;

pub use apptainer::OLD_GLIBC;

use super::NOT_STARTED;
use super::command::Inheritance;
use rankle_shm::Gate;
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The user's settings of the probe and the agent.
pub const SETTINGS: [&str; 4] = ["RANKLE_NO_SITES", "RANKLE_CUPTI", "RANKLE_NVML", "RANKLE_FRAMES"];

/// `arguments` begin with the name that the program was given. Returns only if it cannot be started.
pub fn enter(program: &Path, arguments: &[OsString]) -> i32 {
    let mut command = Command::new(Path::new(".").join(program));
    let (name, arguments) = arguments.split_first().map_or((program.as_os_str(), arguments), |(a, b)| (a, b));
    command
        .arg0(name)
        .args(arguments)
        .env(text(rankle_shm::ENTERED_VARIABLE), std::process::id().to_string());
    Inheritance::take().pass_to(&mut command, None);
    let words = Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy().into_owned()));
    let real = program.canonicalize().unwrap_or_default();
    match program.file_name().and_then(|name| Gate::of(name.as_bytes())) {
        Some(Gate::Mpirun) => drop(open_mpi::prepare(&mut command, &real, &words)),
        Some(Gate::Apptainer) => drop(apptainer::prepare(&mut command, &real, &words)),
        None => {}
    }
    eprintln!("rankle: cannot start {}: {}", program.display(), command.exec());
    NOT_STARTED
}

pub fn text(name: &'static CStr) -> &'static str {
    name.to_str().unwrap_or_default()
}

fn variable(name: impl AsRef<OsStr>) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The settings in those of the files that can be read, without comments.
fn settings_in(files: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    // Reading a pipe would take its text from the program.
    let texts = files.into_iter().filter(|file| file.is_file()).filter_map(|file| std::fs::read(file).ok());
    let lines = |text: Vec<u8>| {
        Vec::from_iter(String::from_utf8_lossy(&text).lines().map(|line| line.trim().to_owned()))
    };
    texts.flat_map(lines).filter(|line| !line.starts_with('#')).collect()
}
