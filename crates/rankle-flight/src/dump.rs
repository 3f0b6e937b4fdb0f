//! One rank's dump, from a pickle or from JSON. A pickle is read as data: nothing in it is run.

use std::collections::{BTreeMap, HashMap};

use rankle_model::{Frame, RankSet};
use serde::Deserialize;

/// Of each group's entries, this many are kept from the first unfinished one on, and at the end.
const KEPT: usize = 16;

/// Whether a file that starts with these bytes is a dump.
pub fn begins(head: &[u8]) -> bool {
    let has = |key: &str| memchr::memmem::find(head, key.as_bytes()).is_some();
    matches!(head.trim_ascii_start().first(), Some(0x80 | b'{'))
        && (has("pg_config") || has("collective_seq_id"))
}

#[derive(Deserialize)]
struct RawDump {
    #[serde(default)]
    entries: Vec<RawEntry>,
    pg_config: BTreeMap<String, RawGroup>,
}

#[derive(Deserialize)]
struct RawGroup {
    /// A list, as text.
    ranks: String,
}

#[derive(Deserialize)]
struct RawEntry {
    record_id: u64,
    /// Its name and its description.
    process_group: (String, String),
    collective_seq_id: u64,
    is_p2p: bool,
    /// `nccl:all_reduce`, `nccl:send 0->1`.
    profiling_name: String,
    state: String,
    retired: bool,
    #[serde(default)]
    input_sizes: Vec<Vec<u64>>,
    #[serde(default)]
    input_dtypes: Vec<String>,
    /// Innermost first. JSON has none.
    #[serde(default)]
    frames: Vec<RawFrame>,
}

#[derive(Deserialize)]
struct RawFrame {
    name: String,
    filename: String,
    line: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Completed,
    Pending,
    /// gloo's last entry reads the same after success and after a timeout.
    Unknown,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupName {
    pub backend: String,
    pub name: String,
    pub description: String,
}

pub struct Entry {
    pub group: GroupName,
    /// Its number among the group's collectives, from 1. `None` for a send or a receive.
    pub number: Option<u64>,
    pub operation: String,
    /// `4 Float`, where all ranks must give the same.
    pub data: Option<String>,
    pub outcome: Outcome,
    /// The Python frames, outermost first.
    pub frames: Vec<Frame>,
}

pub struct Dump {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The recorder has overwritten its oldest entries.
    pub wrapped: bool,
    /// By the group's name. gloo gives all its groups the empty name, so that only one is left.
    pub members: BTreeMap<String, RankSet>,
}

impl Dump {
    pub fn parse(bytes: &[u8]) -> Result<Dump, String> {
        let raw: Result<RawDump, String> = match bytes.first() {
            Some(0x80) => match crate::pickle::read(bytes) {
                Some(value) => serde_json::from_value(value).map_err(|error| error.to_string()),
                None => Err("the pickle is cut short, or holds more than data".to_owned()),
            },
            _ => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
        };
        let raw =
            raw.map_err(|why| format!("it is not a whole flight-recorder dump that rankle knows: {why}"))?;
        let ranks =
            |list: &str| serde_json::from_str::<Vec<u32>>(list).unwrap_or_default().into_iter().collect();
        let members = raw.pg_config.into_iter().map(|(name, group)| (name, ranks(&group.ranks))).collect();
        let wrapped = raw.entries.first().is_some_and(|first| first.record_id > 0);
        let count = raw.entries.len();
        let entries = raw.entries.into_iter().enumerate().map(|(at, raw)| Entry::new(raw, at + 1 == count));
        Ok(Dump { entries: thin_out(entries.collect()), wrapped, members })
    }

    pub fn collectives<'a>(&'a self, group: &'a GroupName) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.entries.iter().filter(move |entry| entry.group == *group && entry.number.is_some())
    }

    /// The operation that it waits for, or else its last.
    pub fn current(&self) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.outcome == Outcome::Pending).or(self.entries.last())
    }
}

impl Entry {
    fn new(raw: RawEntry, last: bool) -> Entry {
        let (backend, operation) = raw.profiling_name.split_once(':').unwrap_or(("", &raw.profiling_name));
        let outcome = match (raw.state.as_str(), raw.retired) {
            ("completed", _) => Outcome::Completed,
            (_, false) => Outcome::Pending,
            // gloo has no events to give a state, nor has an operation inside a coalesced batch.
            _ if last => Outcome::Unknown,
            _ => Outcome::Completed,
        };
        let elements =
            |shape: &Vec<u64>| shape.iter().fold(1, |count: u64, &size| count.saturating_mul(size));
        let data = raw.input_sizes.iter().map(elements).zip(&raw.input_dtypes);
        let data = data.map(|(count, kind)| format!("{count} {kind}")).collect::<Vec<_>>().join(", ");
        let frame = |raw: RawFrame| Frame {
            function: Some(raw.name),
            file: Some(raw.filename),
            line: u32::try_from(raw.line).ok(),
            python: true,
            ..Frame::default()
        };
        let python = raw.frames.into_iter().rev().filter(|frame| frame.filename.ends_with(".py"));
        let (name, description) = raw.process_group;
        Entry {
            group: GroupName { backend: backend.to_owned(), name, description },
            number: Some(raw.collective_seq_id).filter(|_| !raw.is_p2p),
            data: Some(data)
                .filter(|data| !data.is_empty() && ["all_reduce", "broadcast"].contains(&operation)),
            operation: operation.to_owned(),
            outcome,
            frames: python.map(frame).collect(),
        }
    }
}

/// Drops what no verdict needs, since a job may have thousands of dumps with thousands of entries.
fn thin_out(mut entries: Vec<Entry>) -> Vec<Entry> {
    // A group's operations complete in order, and a coalesced batch has its state in its last entry.
    let mut later: HashMap<(GroupName, bool), (usize, bool)> = HashMap::new();
    let mut keep = vec![false; entries.len()];
    for (entry, keep) in entries.iter_mut().zip(&mut keep).rev() {
        let (count, completed) = later.entry((entry.group.clone(), entry.number.is_some())).or_default();
        if *completed && entry.group.backend != "gloo" && entry.number.is_some() {
            entry.outcome = Outcome::Completed;
        }
        (*count, *completed) = (*count + 1, *completed || entry.outcome == Outcome::Completed);
        *keep = *count <= KEPT;
    }
    let mut pending: HashMap<GroupName, usize> = HashMap::new();
    let wanted = |(entry, keep): (Entry, bool)| {
        let count = pending.entry(entry.group.clone()).or_default();
        *count += usize::from(entry.outcome == Outcome::Pending);
        (keep || entry.outcome == Outcome::Pending && *count <= KEPT).then_some(entry)
    };
    entries.into_iter().zip(keep).filter_map(wanted).collect()
}
