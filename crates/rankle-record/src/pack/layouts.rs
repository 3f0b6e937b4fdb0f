//! The order of the fields and variants of each packed type. A new one goes at the end of its list,
//! and none is ever moved or removed.

use super::{Input, Memory, Pack, ROOM, pack_counted};
use crate::Entry;
use rankle_model::fingerprint::{Deviation, Key, Portrait, Section, Trouble};
use rankle_model::*;

macro_rules! structures {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl Pack for $type {
            fn pack(&self, out: &mut Vec<u8>) {
                let $type { $($field),* } = self;
                let present = [$(!$field.is_blank()),*];
                present.iter().rfold(0, |bits, &is_there| bits << 1 | u64::from(is_there)).pack(out);
                $(if !$field.is_blank() { $field.pack(out) })*
            }

            fn unpack(input: &mut Input) -> Option<Self> {
                let mut bits = u64::unpack(input)?;
                $(
                    let $field = if bits & 1 == 1 { Pack::unpack(input)? } else { Pack::blank()? };
                    bits >>= 1;
                )*
                // Any further field is a newer rankle's.
                (bits == 0).then_some($type { $($field),* })
            }
        }
    )*};
}

structures! {
    Snapshot { host, round, quiet, trickle, ranks, table, crawl, frame_rows }
    RankState { rank, pid, state, phase, mpi, unprobed, parked, processes }
    Mpi { multiple, incomplete, threads, comms, receives }
    MpiThread { tid, calls, polls, completed, user_time, call }
    Call { name, polling, any, ops, window, target }
    Envelope { comm, peer, tag }
    Comm { id, rank, size, made_by, entered, history, channels, remote_size, side, lossy, locks, epochs }
    Collective { name, root }
    Channel { peer, class, sent, received, last_sent_tag }
    Process { pid, threads, tracer, problem }
    Thread { tid, name, samples, active_frame, advanced, holds_gil, awaits_gil }
    Sample { state, stack, syscall }
    Syscall { name, target }
    StackTable { frames, stacks }
    Stack { frames, truncated }
    Frame { function, file, line, module, start, address, inlined, signal, python, unread }
    Scene { step, at, size, failures, has_rhythm, signal, snapshot, clock, longest_gap, ends_hang }
    Clock { ahead, init }
    Failure {
        rank, pid, tid, at, cause, child, retried, stderr, spoke_at, stale, earlier, calls, resident, heap,
        core, in_handler, summons
    }
    PastCall { name, peer, site }
    Usage { host, step, occasion, began, at, gauges, accounts, requests, gpus, counters, kernel }
    Gauge { resource, holder, pid, ceiling, peak, points, mostly }
    Account { rank, pid, stock, tally, refused, dropped, untraced, sizes, sites, last }
    Tally { made, live, bytes, peak }
    Event { at, outcome, bytes }
    Portrait { step, at, size, hosts, common, deviations, first, trouble }
    Deviation { key, value, ranks }
    Key { section, name }
}

/// A variant is its number and then its fields.
macro_rules! choices {
    ($($type:ident {
        $($number:literal $variant:ident $(($inner:ident))? $({ $($field:ident),* })?),*
    })*) => {$(
        impl Pack for $type {
            fn pack(&self, out: &mut Vec<u8>) {
                match self {$(
                    $type::$variant $(($inner))? $({ $($field),* })? => {
                        out.push($number);
                        $($inner.pack(out);)?
                        $($($field.pack(out);)*)?
                    }
                )*}
            }

            fn unpack(input: &mut Input) -> Option<Self> {
                match input.take(1)?[0] {
                    $($number => {
                        $(let $inner = Pack::unpack(input)?;)?
                        $($(let $field = Pack::unpack(input)?;)*)?
                        Some($type::$variant $(($inner))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

choices! {
    State { 0 Running, 1 Sleeping, 2 Uninterruptible, 3 Stopped, 4 Traced, 5 Exited }
    Phase { 0 Unknown, 1 Script, 2 Loaded, 3 Initializing, 4 Running, 5 Finalizing, 6 Finalized }
    Op { 0 Send(envelope), 1 Receive(envelope), 2 Collective { comm, number, name }, 3 Opaque }
    Occasion { 0 Routine, 1 Forecast, 2 Failure, 3 Stall, 4 End }
    Holder { 0 Rank(rank), 1 Group(path), 2 User, 3 Node, 4 Device(name) }
    Resource {
        0 Memory, 1 AddressSpace, 2 Data, 3 Locked, 4 Pinned, 5 Mappings, 6 Descriptors, 7 Threads,
        8 SharedMemory, 9 Registrations, 10 RegisteredMemory, 11 Communicators, 12 Requests, 13 GpuMemory
    }
    Outcome { 0 Asked, 1 Granted, 2 Refused, 3 Released }
    Section { 0 Tag, 1 Launch, 2 Shape, 3 Git, 4 Variable, 5 Changed, 6 Limit, 7 Module, 8 Binary, 9 System }
    Trouble { 0 None, 1 Stall, 2 Failure }
}

/// What is rare or small is a text of JSON.
macro_rules! as_json {
    ($($type:ty),*) => {$(
        impl Pack for $type {
            fn pack(&self, out: &mut Vec<u8>) {
                pack_counted(&serde_json::to_vec(self).unwrap_or_default(), out);
            }

            fn unpack(input: &mut Input) -> Option<Self> {
                serde_json::from_slice(input.counted()?).ok()
            }
        }
    )*};
}

as_json!(Crawl, Target, [u32; 3], Cause, HeapFault, Stock, Site, Request, Gpu, Counter, KernelMessage);

/// `None` for a kind of entry that is not packed.
pub fn pack(entry: &Entry) -> Option<Vec<u8>> {
    fn tagged(kind: u8, value: &impl Pack) -> Vec<u8> {
        let mut out = vec![kind];
        value.pack(&mut out);
        out
    }
    Some(match entry {
        Entry::Snapshot(snapshot) => tagged(0, snapshot),
        Entry::Departed { step, snapshot } => {
            let mut out = tagged(1, step);
            snapshot.pack(&mut out);
            out
        }
        Entry::Scene(scene) => tagged(2, scene),
        Entry::Usage(usage) => tagged(3, usage),
        Entry::Launch(facts) => tagged(4, facts),
        Entry::Portrait(portrait) => tagged(5, portrait),
        _ => return None,
    })
}

pub fn unpack(bytes: &[u8], memory: &mut Memory) -> Option<Entry> {
    let input = &mut Input { bytes, memory, room: ROOM };
    let entry = match input.take(1)?[0] {
        0 => Entry::Snapshot(Pack::unpack(input)?),
        1 => Entry::Departed { step: Pack::unpack(input)?, snapshot: Pack::unpack(input)? },
        2 => Entry::Scene(Pack::unpack(input)?),
        3 => Entry::Usage(Pack::unpack(input)?),
        4 => Entry::Launch(Pack::unpack(input)?),
        5 => Entry::Portrait(Pack::unpack(input)?),
        _ => return None,
    };
    input.bytes.is_empty().then_some(entry)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format;

    /// Those of real runs, which were stored as JSON.
    fn samples() -> Vec<(Entry, Vec<u8>)> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../rankle/tests/records");
        let files = ["", "-crash", "-resources"].map(|name| format!("{folder}/version-1{name}.rankle"));
        let entries = files.iter().flat_map(|file| format::decode(&std::fs::read(file).unwrap()).0);
        entries.filter_map(|entry| pack(&entry).map(|bytes| (entry, bytes))).collect()
    }

    #[test]
    fn entries_come_back_as_they_were_and_share_what_is_alike() {
        let (samples, memory) = (samples(), &mut Memory::default());
        assert!(samples.len() > 20);
        let mut callers = Vec::new();
        for (entry, bytes) in samples {
            let unpacked = unpack(&bytes, memory).unwrap();
            assert_eq!(unpacked, entry);
            if let Entry::Snapshot(snapshot) = unpacked {
                callers.extend(snapshot.table.frames.first().cloned());
            }
        }
        assert!(matches!(&callers[..], [one, other] if one.address() == other.address()));
    }

    #[test]
    fn wrong_bytes_are_turned_down_or_read_as_something() {
        let memory = &mut Memory::default();
        for (_, mut bytes) in samples() {
            for at in (0..bytes.len()).step_by(bytes.len() / 40 + 1) {
                assert_eq!(unpack(&bytes[..at], memory), None);
                bytes[at] ^= 0xff;
                unpack(&bytes, memory);
                bytes[at] ^= 0xff;
            }
        }
    }
}
