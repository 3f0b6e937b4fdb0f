//! Finds the user's additions to the table of known frames.

use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Every snapshot carries the rows, and no table that a person wrote is larger.
const LARGEST: u64 = 64 << 10;
/// More complaints than this mean that the file is something else.
const COMPLAINTS: usize = 5;

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Reads `$RANKLE_FRAMES`, or else `rankle/frames` in the user's configuration folder. Returns a
/// sentence for each fault; the rest of the file is used all the same.
pub fn load_frames() -> Vec<String> {
    let named = variable("RANKLE_FRAMES");
    let folder = || variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    let path = named.clone().or_else(|| Some(folder()?.join("rankle/frames")));
    let Some(path) = path.filter(|_| variable("RANKLE_DISABLE").is_none_or(|value| value == Path::new("0")))
    else {
        return Vec::new();
    };
    let faults = match read(&path) {
        Ok(text) => rankle_diagnose::frames::extend(&text),
        Err(error) if named.is_none() && (error.kind() == ErrorKind::NotFound || !path.exists()) => {
            Vec::new()
        }
        Err(error) => return vec![format!("cannot read the known frames in {}: {error}", path.display())],
    };
    let path = path.display();
    let mut complaints = Vec::from_iter(
        faults.iter().take(COMPLAINTS).map(|(line, fault)| format!("{path}:{line} is ignored: {fault}")),
    );
    if faults.len() > COMPLAINTS {
        complaints.push(format!("{} more lines of {path} are ignored", faults.len() - COMPLAINTS));
    }
    complaints
}

fn read(path: &Path) -> io::Result<String> {
    // Opening a named pipe would hold the job up, and reading /dev/stdin would take its input.
    let file = std::fs::OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if path == Path::new("/dev/null") {
        return Ok(String::new());
    } else if !metadata.is_file() {
        return Err(io::Error::other("it is not an ordinary file"));
    } else if metadata.len() > LARGEST {
        return Err(io::Error::other(format!("it is larger than {} KiB", LARGEST >> 10)));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
