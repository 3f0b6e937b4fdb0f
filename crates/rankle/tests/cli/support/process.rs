//! A process as `/proc` shows it. Every question about one that has gone gets an empty answer.

use std::fs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(pub i32);

impl Process {
    pub fn all() -> impl Iterator<Item = Process> {
        numbered_entries("/proc").into_iter().map(Process)
    }

    pub fn read(self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/{file}", self.0)).unwrap_or_default())
            .into_owned()
    }

    pub fn variable(self, name: &str) -> Option<String> {
        let environ = self.read("environ");
        environ.split('\0').find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    pub fn arguments(self) -> Vec<String> {
        self.read("cmdline").split_terminator('\0').map(str::to_owned).collect()
    }

    /// The base name of the executable.
    pub fn program(self) -> String {
        let path = fs::read_link(format!("/proc/{}/exe", self.0)).unwrap_or_default();
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn rank(self) -> Option<u32> {
        self.variable("OMPI_COMM_WORLD_RANK").or_else(|| self.variable("PMI_RANK"))?.parse().ok()
    }

    pub fn threads(self) -> Vec<Process> {
        numbered_entries(&format!("/proc/{}/task", self.0)).into_iter().map(Process).collect()
    }

    /// The first word of a field in `/proc/PID/status`.
    pub fn status(self, field: &str) -> String {
        let status = self.read("status");
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.and_then(|value| value.split_whitespace().next()).unwrap_or_default().to_owned()
    }

    pub fn is_traced(self) -> bool {
        !matches!(self.status("TracerPid").as_str(), "" | "0")
    }

    /// User and system time, with that of waited-for children, in clock ticks.
    pub fn ticks(self) -> u64 {
        let stat = self.read("stat");
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        after_name.split_whitespace().skip(11).take(4).filter_map(|n| n.parse::<u64>().ok()).sum()
    }

    /// How often the main thread has left its core while it could still run, as when it yields.
    pub fn turns(self) -> u64 {
        self.status("nonvoluntary_ctxt_switches").parse().unwrap_or_default()
    }

    pub fn signal(self, signal: i32) {
        // SAFETY: kill touches no memory.
        unsafe { libc::kill(self.0, signal) };
    }

    pub fn signal_group(self, signal: i32) {
        // SAFETY: killpg touches no memory.
        unsafe { libc::killpg(self.0, signal) };
    }
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
