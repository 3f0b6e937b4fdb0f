//! What `/proc` says about processes. Any of them may vanish at any moment.

use nix::time::{ClockId, clock_gettime};
use rankle_model::State;
use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A process's variables as the kernel gives them. Few are wanted, so they are not parsed.
#[derive(Default)]
pub struct Environment(Vec<u8>);

impl Environment {
    /// From `NAME=VALUE` pairs that each end with a zero byte.
    pub fn new(pairs: &[u8]) -> Environment {
        Environment([b"\0", pairs].concat())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let key = [b"\0", name.as_bytes(), b"="].concat();
        let value = &self.0[memchr::memmem::find(&self.0, &key)? + key.len()..];
        std::str::from_utf8(value.split(|&byte| byte == 0).next()?).ok()
    }

    pub fn pairs(&self) -> Vec<(String, String)> {
        let text = String::from_utf8_lossy(&self.0);
        let pairs = text.split('\0').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stat {
    pub name: String,
    pub state: State,
    pub parent: u32,
    /// In bytes.
    pub resident: u64,
    user_ticks: u64,
    threads: u32,
    started: u64,
}

/// Files in `/proc` have no length, so `fs::read` would begin with a few bytes at a time.
pub fn read(pid: u32, file: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8192);
    fs::File::open(format!("/proc/{pid}/{file}")).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub fn text(pid: u32, file: &str) -> Option<String> {
    read(pid, file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub fn stat(pid: u32) -> Option<Stat> {
    parse_stat(&text(pid, "stat")?)
}

/// The CPU time that a thread has used outside the kernel, in seconds.
pub fn user_time(pid: u32, tid: u32) -> Option<f64> {
    // Linux has had 100 ticks a second in /proc on all the architectures that rankle runs on.
    Some(parse_stat(&text(pid, &format!("task/{tid}/stat"))?)?.user_ticks as f64 / 100.0)
}

/// How long a process has lived, in seconds.
pub fn age(pid: u32) -> Option<f64> {
    let now = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
    Some(now.as_secs_f64() - stat(pid)?.started as f64 / 100.0)
}

fn page_size() -> u64 {
    // SAFETY: sysconf takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// What `wait` will give the parent of a process that has died, until it asks.
pub fn exit_status(process: Process) -> Option<i32> {
    let line = text(process.pid, "stat")?;
    parse_stat(&line).filter(|stat| stat.started == process.started && stat.state == State::Exited)?;
    line.rsplit_once(") ")?.1.split_whitespace().nth(49)?.parse().ok()
}

pub fn control_groups(pid: u32) -> String {
    text(pid, "cgroup").unwrap_or_default()
}

fn parse_stat(line: &str) -> Option<Stat> {
    let (head, tail) = line.rsplit_once(") ")?;
    let fields: Vec<&str> = tail.splitn(23, ' ').collect();
    Some(Stat {
        name: head.split_once('(')?.1.to_owned(),
        state: State::from_letter(fields.first()?),
        parent: fields.get(1)?.parse().ok()?,
        resident: fields.get(21)?.trim().parse::<u64>().ok()? * page_size(),
        user_ticks: fields.get(11)?.parse().ok()?,
        threads: fields.get(17)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
    })
}

/// A process, told from any later one that gets its pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub started: u64,
}

impl Process {
    pub fn new(pid: u32) -> Option<Process> {
        stat(pid).map(|stat| Process { pid, started: stat.started })
    }

    /// `None` once all its threads have exited.
    pub fn stat(self) -> Option<Stat> {
        stat(self.pid)
            .filter(|stat| stat.started == self.started && (stat.state != State::Exited || stat.threads > 1))
    }

    pub fn is_alive(self) -> bool {
        self.stat().is_some()
    }

    pub fn signal(self, signal: i32) {
        if self.is_alive() {
            // SAFETY: kill takes no pointer.
            unsafe { libc::kill(self.pid as i32, signal) };
        }
    }
}

pub fn environment(pid: u32) -> Option<Environment> {
    read(pid, "environ").map(|pairs| Environment::new(&pairs))
}

pub fn arguments(pid: u32) -> Vec<String> {
    text(pid, "cmdline").unwrap_or_default().split('\0').map(str::to_owned).collect()
}

/// The subcommand, if this process is a rankle.
pub fn rankle_role(pid: u32) -> Option<String> {
    let identity =
        |pid: u32| fs::metadata(format!("/proc/{pid}/exe")).ok().map(|file| (file.dev(), file.ino()));
    let is_this = || identity(pid).is_some_and(|file| Some(file) == identity(std::process::id()));
    (stat(pid)?.name == "rankle" || is_this()).then_some(())?;
    arguments(pid).into_iter().nth(1)
}

/// Those that this user has started, also where they are setuid or not dumpable.
pub fn own_processes() -> impl Iterator<Item = u32> {
    let user = nix::unistd::getuid().as_raw();
    numbers_in("/proc").filter(move |&pid| status_numbers(pid, "Uid").first() == Some(&user))
}

pub fn threads(pid: u32) -> impl Iterator<Item = u32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

/// A field of the `status` of a process or a thread.
pub fn status_numbers(pid: u32, field: &str) -> Vec<u32> {
    let status = text(pid, "status").unwrap_or_default();
    let values = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    values.unwrap_or_default().split_whitespace().filter_map(|value| value.parse().ok()).collect()
}

pub fn maps(pid: u32) -> String {
    text(pid, "maps").unwrap_or_default()
}

/// What processes have read and written, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Io {
    /// Writes of any kind, also through a mapping, and reads that reached storage.
    pub substantial: u64,
    pub read: u64,
    pub read_calls: u64,
}

impl Io {
    pub fn combine(self, other: Io, with: fn(u64, u64) -> u64) -> Io {
        Io {
            substantial: with(self.substantial, other.substantial),
            read: with(self.read, other.read),
            read_calls: with(self.read_calls, other.read_calls),
        }
    }

    pub fn bytes(self) -> u64 {
        self.substantial.saturating_add(self.read)
    }

    /// Whether it is no more than a monitor's look at `/proc`, or a wait for a flag in a file.
    pub fn is_trickle(self) -> bool {
        self.substantial == 0 && self.read < (512 * self.read_calls).max(4096)
    }
}

pub fn io(pid: u32) -> Option<Io> {
    let counters = text(pid, "io")?;
    let value = |name: &str| {
        counters.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")?.parse::<u64>().ok())
    };
    let substantial = value("wchar")? + value("write_bytes")? + value("read_bytes")?;
    Some(Io { substantial, read: value("rchar")?, read_calls: value("syscr")? })
}

/// Its network namespace, which is also that of the agent's socket.
pub fn network(pid: u32) -> Option<PathBuf> {
    namespace(pid, "net")
}

pub fn namespace(pid: u32, kind: &str) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok()
}

fn numbers_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn open_descriptors() -> Vec<i32> {
    numbers_in("/proc/self/fd").map(|descriptor| descriptor as i32).collect()
}

/// Who is whose child, at about one moment.
pub struct Family {
    /// Only on a kernel that does not list each thread's children.
    by_parent: Option<HashMap<u32, Vec<u32>>>,
}

impl Family {
    pub fn now() -> Family {
        let by_parent = (!Path::new("/proc/thread-self/children").exists()).then(|| {
            let mut by_parent: HashMap<u32, Vec<u32>> = HashMap::new();
            for (pid, stat) in numbers_in("/proc").filter_map(|pid| Some((pid, stat(pid)?))) {
                by_parent.entry(stat.parent).or_default().push(pid);
            }
            by_parent
        });
        Family { by_parent }
    }

    pub fn children(&self, pid: u32) -> Vec<u32> {
        if let Some(by_parent) = &self.by_parent {
            return by_parent.get(&pid).cloned().unwrap_or_default();
        }
        let lists = threads(pid).filter_map(|tid| text(pid, &format!("task/{tid}/children")));
        lists
            .flat_map(|list| {
                list.split_whitespace().filter_map(|child| child.parse().ok()).collect::<Vec<_>>()
            })
            .collect()
    }

    /// A process and its descendants, parents first, without what lies below those that `enter` refuses.
    pub fn walk(&self, root: u32, mut enter: impl FnMut(u32) -> bool) -> Vec<u32> {
        let mut tree = vec![root];
        let mut next = 0;
        while let Some(&pid) = tree.get(next) {
            if enter(pid) {
                tree.extend(self.children(pid));
            }
            next += 1;
        }
        tree
    }

    pub fn tree(&self, root: u32) -> Vec<u32> {
        self.walk(root, |_| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_fields() {
        let stat = parse_stat("7 (a) R 1 (b) T 42 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 991 0 0\n").unwrap();
        assert_eq!(
            stat,
            Stat {
                name: "a) R 1 (b".into(),
                state: State::Stopped,
                parent: 42,
                resident: 0,
                user_ticks: 0,
                threads: 3,
                started: 991
            }
        );
    }
}
