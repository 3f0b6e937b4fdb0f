//! Counts messages into events, in memory that does not grow with the log.

use crate::message::Message;
use crate::remarks::Stretch;
use crate::signatures::{Catalogue, Fields, template};
use crate::{clock, groups};
use rankle_model::Kind;
use rankle_model::log::{Event, Log, Role, Speaker};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;

/// A repeat after more ordinary lines than this is another event: the job got over the first.
const PAUSE: u64 = 50;
/// The events of one signature that stay apart, half of them its first and half its last. Once
/// there are [`MANY`] events in all, it is [`FEW`].
const APART: usize = 32;
const MANY: usize = 1024;
const FEW: usize = 4;
/// The processes that are remembered, over all events. Each event remembers its first few regardless.
const SPEAKERS: usize = 500_000;
const FIRST_SPEAKERS: usize = 16;
const PEERS: usize = 4096;
const CONTEXT: usize = 40;

struct Tally {
    event: Event,
    before: Stretch,
    heard: FxHashSet<u64>,
    peers: FxHashMap<Speaker, u64>,
}

#[derive(Default)]
pub struct Events {
    by_signature: FxHashMap<usize, Vec<Tally>>,
    count: usize,
    speakers: usize,
    roster: FxHashSet<Speaker>,
    size: Option<u32>,
    pes_per_rank: Option<u32>,
    has_merged: bool,
    has_forgotten: bool,
}

impl Tally {
    /// Returns whether there was room for all.
    fn hear(&mut self, speakers: impl IntoIterator<Item = Speaker>, total: &mut usize) -> bool {
        for speaker in speakers {
            if *total >= SPEAKERS && self.heard.len() >= FIRST_SPEAKERS {
                return false;
            } else if self.heard.insert(FxBuildHasher.hash_one(&speaker)) {
                self.event.speakers.push(speaker);
                *total += 1;
            }
        }
        true
    }

    fn blame(&mut self, peers: impl IntoIterator<Item = (Speaker, u64)>) {
        for (peer, count) in peers {
            if self.peers.len() < PEERS || self.peers.contains_key(&peer) {
                *self.peers.entry(peer).or_default() += count;
            }
        }
    }
}

impl Events {
    /// `before` gives the text that came before the message.
    pub fn add(&mut self, catalogue: &Catalogue, mut message: Message, before: impl FnOnce() -> Stretch) {
        let (signature, role, fields) = (message.winner().signature, message.role(), message.fields());
        let speaker = groups::speaker(&fields);
        self.learn(&fields, &speaker, role);
        if matches!(role, Role::Fact | Role::Ignore) {
            return;
        }
        let says = template::fill(&signature.says, &fields, Some("?")).unwrap_or_default();
        let signal = groups::signal(&fields);
        let wording = [Some(&says), fields.get("message")]
            .map(|text| text.map(|text| Vec::from_iter(groups::shape(text))));
        let exact = ["operation", "sequence", "code", "kind"].map(|name| fields.get(name));
        // `assert(0)` reads the same wherever it stands.
        let site = fields.get("line").filter(|_| signature.kind == Some(Kind::Assertion));
        let identity = FxBuildHasher.hash_one((signature.number, role as u8, signal, wording, exact, site));
        let (place, remarks, peers) = (message.first().place, message.remarks_before, message.peers());
        let listed = Vec::from_iter(fields.get("ranks").into_iter().flat_map(|list| groups::ranks(list)));

        let tallies = self.by_signature.entry(signature.number).or_default();
        let is_repeat = |tally: &Tally| {
            let event = &tally.event;
            // rankle's own lines refer to each other by their order.
            event.identity == identity
                && !fields.contains_key("verdict")
                && event.last.source == place.source
                && remarks <= event.remarks_before.1 + PAUSE
        };
        let at = tallies.iter().rposition(is_repeat).unwrap_or_else(|| {
            let before = message.before.take().unwrap_or_else(before);
            let event = Event {
                identity,
                signature: signature.number as u32,
                producer: catalogue.producers[signature.file].name.clone(),
                role,
                scope: signature.scope,
                kind: fields.get("kind").and_then(|name| Kind::named(name)).or(signature.kind),
                says,
                advice: signature
                    .advice
                    .iter()
                    .filter_map(|step| template::fill(step, &fields, None))
                    .collect(),
                fields,
                signal,
                quotes: message.into_quotes(),
                first: place,
                last: place,
                remarks_before: (remarks, remarks),
                time: None,
                count: 0,
                speakers: Vec::new(),
                peers: Vec::new(),
                context: Vec::new(),
            };
            tallies.push(Tally { event, before, heard: FxHashSet::default(), peers: FxHashMap::default() });
            self.count += 1;
            tallies.len() - 1
        });
        let tally = &mut tallies[at];
        tally.event.count += 1;
        tally.event.last = tally.event.last.max(place);
        tally.event.remarks_before.1 = tally.event.remarks_before.1.max(remarks);
        tally.blame(peers.into_iter().map(|peer| (peer, 1)));
        // A pid is that of one of the ranks.
        let named = speaker.rank.zip(speaker.pid).filter(|(rank, _)| listed.contains(rank));
        let alone = (listed.is_empty() || named.is_some()).then(|| speaker.clone());
        let others = listed.into_iter().filter(|&rank| named.is_none_or(|named| named.0 != rank));
        let common = if named.is_some() { Speaker::default() } else { speaker.clone() };
        let speakers = others.map(|rank| Speaker { rank: Some(rank), ..common.clone() });
        self.has_forgotten |= !tally.hear(alone.into_iter().chain(speakers), &mut self.speakers);
        self.thin(signature.number);
    }

    fn learn(&mut self, fields: &Fields, speaker: &Speaker, role: Role) {
        let number = |name: &str| fields.get(name)?.parse().ok().filter(|&count| count > 0);
        self.size = self.size.max(number("world"));
        self.pes_per_rank = self.pes_per_rank.or(number("pes_per_rank"));
        let ties = speaker.rank.is_some() && (speaker.host.is_some() || speaker.pid.is_some());
        if ties && matches!(role, Role::Fact | Role::Ignore) && self.roster.len() < SPEAKERS / 2 {
            self.roster.insert(speaker.clone());
        }
    }

    /// Counts an event from the middle of a signature's with an earlier one, if it has too many.
    fn thin(&mut self, signature: usize) {
        let Some(tallies) = self.by_signature.get_mut(&signature) else { return };
        if tallies.len() <= if self.count > MANY { FEW } else { APART } {
            return;
        }
        let middle = tallies.len() / 2;
        let gone = tallies.remove(middle);
        self.count -= 1;
        self.speakers -= gone.event.speakers.len();
        match tallies.iter_mut().find(|tally| tally.event.identity == gone.event.identity) {
            Some(kin) => {
                kin.event.count += gone.event.count;
                kin.blame(gone.peers);
                self.has_forgotten |= !kin.hear(gone.event.speakers, &mut self.speakers);
            }
            None => self.has_merged = true,
        }
    }

    /// Adds them to a log, which may have those of other threads.
    pub fn finish(self, catalogue: &Catalogue, log: &mut Log) {
        for Tally { mut event, before, peers, .. } in self.by_signature.into_values().flatten() {
            event.context = before.remarks(&catalogue.prefixes, CONTEXT);
            event.time = event.quotes.iter().find_map(|quote| clock::time_in(&quote.text));
            event.peers = peers.into_iter().collect();
            event.peers.sort();
            log.events.push(event);
        }
        log.events.sort_by_key(|event| (event.first, event.remarks_before, event.role, event.identity));
        log.roster.extend(self.roster);
        log.roster.sort();
        log.size = log.size.max(self.size);
        log.pes_per_rank = log.pes_per_rank.or(self.pes_per_rank);
        let notes = [
            (
                self.has_merged,
                "some messages have too many different wordings to keep; their first and last were read"
                    .to_owned(),
            ),
            (
                self.has_forgotten,
                format!("over {SPEAKERS} processes are named in messages; the later ones are not listed"),
            ),
        ];
        for (_, note) in notes.into_iter().filter(|note| note.0) {
            if !log.notes.contains(&note) {
                log.notes.push(note);
            }
        }
    }
}
