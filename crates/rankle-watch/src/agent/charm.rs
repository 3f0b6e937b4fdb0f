//! Finds the ranks of Charm++'s own launcher.
//!
//! charmrun starts one process on each host, which forks the others and learns their numbers over
//! a socket. Their environments are all the same, so each number is read from the runtime's memory.

use crate::procfs::{self, Family, Process};
use object::{Object, ObjectSegment, ObjectSymbol};
use rankle_model::Rank;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

const NUMBER: &str = "_Cmi_mynode_global";
const COUNT: &str = "_Cmi_numnodes_global";

/// The first process of a launch on this node.
pub struct Seed {
    pub process: Process,
    /// The same on every node.
    pub launch: String,
    /// Where it and its forks have the two variables.
    addresses: Option<[u64; 2]>,
    /// How often it has been seen with its number.
    numbered: u32,
}

impl Seed {
    pub fn new(pid: u32) -> Option<Seed> {
        // A number, and then charmrun's address, port and pid.
        let environment = procfs::environment(pid)?;
        let words: Vec<&str> = environment.get("NETSTART")?.split_whitespace().collect();
        Some(Seed {
            process: Process::new(pid)?,
            launch: words.get(1..4)?.join(" "),
            addresses: None,
            numbered: 0,
        })
    }

    /// Whether it has the runtime in it, rather than being a script around that.
    pub fn is_runtime(&self) -> bool {
        self.addresses.is_some() || addresses(self.process.pid).is_some()
    }

    /// Whether its forks have had the time to get their numbers too.
    pub fn is_settled(&self) -> bool {
        self.numbered > 10
    }

    /// This process and its forks, each with its number and the job's size, once they have those.
    pub fn ranks(&mut self, family: &Family) -> Vec<(Process, Rank, u32)> {
        let pid = self.process.pid;
        self.addresses = self.addresses.or_else(|| addresses(pid));
        let Some(addresses) = self.addresses else { return Vec::new() };
        let program = |pid: u32| fs::read_link(format!("/proc/{pid}/exe")).ok();
        let forks = family.children(pid).into_iter().filter(|&child| program(child) == program(pid));
        let numbered = |pid: u32| {
            let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
            let [number, count] = addresses.map(|address| {
                let mut word = [0; 4];
                memory.read_exact_at(&mut word, address).ok().map(|()| u32::from_ne_bytes(word))
            });
            Some((Process::new(pid)?, number?, count?)).filter(|&(_, number, count)| number < count)
        };
        // Until the first has its number, the others are still being made.
        let Some(first) = numbered(pid) else { return Vec::new() };
        self.numbered += 1;
        std::iter::once(first).chain(forks.filter_map(numbered)).collect()
    }
}

/// In the executable, or else in a library of the runtime's.
fn addresses(pid: u32) -> Option<[u64; 2]> {
    let (maps, program) = (procfs::maps(pid), fs::read_link(format!("/proc/{pid}/exe")).ok()?);
    let mut starts = maps.lines().filter_map(|line| {
        let path = &line[line.find('/')?..];
        let is_first = line.split(' ').nth(2)?.bytes().all(|digit| digit == b'0');
        let wanted = program.as_os_str() == path
            || ["/libcharm", "/libconverse"].iter().any(|name| path.contains(name));
        (is_first && wanted).then_some((u64::from_str_radix(line.split('-').next()?, 16).ok()?, path))
    });
    starts.find_map(|(start, path)| {
        let cache = object::ReadCache::new(File::open(format!("/proc/{pid}/root{path}")).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let bias = start.wrapping_sub(file.segments().next()?.address() & !0xfff);
        let find = |name| {
            let mut symbols = file.dynamic_symbols().chain(file.symbols());
            let symbol = symbols.find(|symbol| symbol.is_definition() && symbol.name() == Ok(name))?;
            Some(bias.wrapping_add(symbol.address()))
        };
        Some([find(NUMBER)?, find(COUNT)?])
    })
}
