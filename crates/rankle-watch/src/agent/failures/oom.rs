//! The kernel's counts of the processes that it has killed for want of memory.

use crate::procfs;
use rankle_model::Oom;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const NODE: &str = "/proc/vmstat";
/// A kill explains a death for between one and two of these. A large process takes long to die.
const PERIOD: Duration = Duration::from_secs(30);

/// The files of a memory control group, in version 2 and version 1: its counts, and its limit.
const FILES: [(&str, &str); 2] =
    [("memory.events", "memory.max"), ("memory.oom_control", "memory.limit_in_bytes")];

struct Counter {
    /// Kills up to this count are old, or have explained a death.
    spent: u64,
    at_refresh: u64,
}

#[derive(Default)]
pub struct OomKills {
    /// Each process's file of counts.
    groups: HashMap<u32, PathBuf>,
    counters: HashMap<PathBuf, Counter>,
    refreshed: Option<Instant>,
}

fn count(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// The file of counts of the innermost memory group in a text like `/proc/PID/cgroup`.
fn group(root: &Path, memberships: &str) -> Option<PathBuf> {
    memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), FILES[0].0),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), FILES[1].0),
            _ => return None,
        };
        let mut folders = Path::new(path.trim_start_matches('/')).ancestors();
        folders.find_map(|folder| Some(mount.join(folder).join(file)).filter(|file| count(file).is_some()))
    })
}

/// The tightest limit from a group up. Version 1 spells "none" as a huge number.
fn limit(counts: &Path) -> Option<u64> {
    let files = counts.ancestors().skip(1).flat_map(|folder| FILES.map(|files| folder.join(files.1)));
    files
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
        .min()
        .filter(|&bytes| bytes < 1 << 60)
}

impl OomKills {
    pub fn follow(&mut self, pid: u32) {
        self.add(pid, group(Path::new("/sys/fs/cgroup"), &procfs::control_groups(pid)));
    }

    fn add(&mut self, pid: u32, group: Option<PathBuf>) {
        for file in group.iter().cloned().chain([NODE.into()]) {
            if !self.counters.contains_key(&file)
                && let Some(now) = count(&file)
            {
                self.counters.insert(file, Counter { spent: now, at_refresh: now });
            }
        }
        self.groups.extend(group.map(|group| (pid, group)));
    }

    pub fn refresh(&mut self, followed: impl Fn(u32) -> bool) {
        if self.refreshed.get_or_insert_with(Instant::now).elapsed() < PERIOD {
            return;
        }
        self.refreshed = None;
        self.groups.retain(|&pid, _| followed(pid));
        self.counters.retain(|file, counter| {
            counter.spent = counter.spent.max(counter.at_refresh);
            count(file).map(|now| counter.at_refresh = now).is_some()
        });
    }

    /// Puts a death down to a recent kill, if one has not explained another death.
    pub fn explain(&mut self, pid: u32) -> Option<Oom> {
        let mut spend = |file: &Path| {
            let counter = self.counters.get_mut(file)?;
            let fresh = count(file)? > counter.spent;
            counter.spent += fresh as u64;
            Some(fresh)
        };
        let group = self.groups.get(&pid);
        // A scheduler may have removed the group already.
        match group.and_then(|group| spend(group)) {
            Some(fresh) => fresh.then(|| {
                spend(Path::new(NODE));
                Oom { limit: group.and_then(|group| limit(group)), in_group: true }
            }),
            None => spend(Path::new(NODE))?.then(Oom::default),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_kill_explains_one_death_in_either_version() {
        for (memberships, top, (counts, most)) in [
            ("0::/job/task\n", "job", FILES[0]),
            ("3:cpu:/x\n2:memory:/job/task\n0::/\n", "memory/job", FILES[1]),
        ] {
            let root = tempfile::tempdir().unwrap();
            let (job, task) = (root.path().join(top), root.path().join(top).join("task"));
            fs::create_dir_all(&task).unwrap();
            fs::write(job.join(most), "4096\n").unwrap();
            fs::write(task.join(most), "9223372036854771712\n").unwrap();
            fs::write(task.join(counts), "oom_kill_disable 0\noom_kill 3\n").unwrap();
            let mut kills = OomKills::default();
            [1, 2].into_iter().for_each(|pid| kills.add(pid, group(root.path(), memberships)));
            assert_eq!(kills.explain(1), None);
            fs::write(task.join(counts), "oom_kill 4\n").unwrap();
            assert_eq!(kills.explain(1), Some(Oom { limit: Some(4096), in_group: true }));
            assert_eq!(kills.explain(2), None);
        }
    }
}
