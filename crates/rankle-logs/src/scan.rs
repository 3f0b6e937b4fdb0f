//! Goes through a file once. It skips from cue to cue, and reads line by line only near one.

use crate::blocks::{Blocks, LONGEST_LINE, line_end, line_start};
use crate::dress::Dress;
use crate::dumps::DumpReader;
use crate::events::Events;
use crate::input;
use crate::line::{Line, Listener};
use crate::message::Message;
use crate::prefix::Prefixes;
use crate::remarks::Stretch;
use crate::signatures::{Catalogue, Cues, Hit, Sighted};
use crate::traces::Traces;
use rankle_model::log::{Place, Quote, Role, Scope, Source, Speaker};
use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

/// After a message or a frame, this many lines are read whether or not they have a cue.
const ALERT: u32 = 48;
/// The messages that may be waiting for further lines at one time.
const OPEN: usize = 64;
/// How many of the latest messages and frames a [`Stretch`] may hold.
const KNOWN: usize = 256;
/// Open MPI's help texts stand between rules of dashes, and have at most this many lines.
const RULE: usize = 60;
const BOXED: u32 = 40;
/// A shorter line was not wrapped by a terminal or a help text.
const WRAPPED: usize = 50;
/// The last remarks that are kept of the first [`FULL_TAILS`] files, and of the others.
const TAIL: (usize, usize) = (40, 3);
const FULL_TAILS: usize = 16;

/// What one thread has gathered from its files.
#[derive(Default)]
pub struct Harvest {
    pub sources: Vec<(u32, Source)>,
    pub events: Events,
    pub traces: Traces,
    pub dumps: DumpReader,
    pub notes: Vec<String>,
    prefixes: Option<Prefixes>,
}

pub enum Trouble {
    /// It is not text, and none of it was read.
    Binary,
    /// It was read as far as this.
    Broken(io::Error),
}

struct Scan<'c, 'h> {
    catalogue: &'c Catalogue,
    harvest: &'h mut Harvest,
    /// By the file's name.
    writer: &'h Speaker,
    dress: Dress,
    place: Place,
    alert: u32,
    open: Vec<Message<'c>>,
    /// The last line that was a rule, and how many lines may yet belong to a help text below it.
    rule: Option<u64>,
    boxed: u32,
    /// The latest lines that are no remarks, and how many there have been.
    known: VecDeque<u64>,
    known_count: u64,
    /// Takes the messages in place of the harvest.
    kept: Option<Vec<Message<'c>>>,
}

impl Harvest {
    pub fn read(
        &mut self,
        catalogue: &Catalogue,
        source: u32,
        name: &str,
        writer: &Speaker,
        bytes: impl Read,
        listener: Option<Listener>,
    ) -> Result<(), Trouble> {
        let mut text = input::open(bytes).map_err(Trouble::Broken)?;
        let mut blocks = Blocks::default();
        blocks.fill(&mut text);
        if input::is_binary(&blocks.raw) {
            return Err(Trouble::Binary);
        }
        let most = if self.sources.len() < FULL_TAILS { TAIL.0 } else { TAIL.1 };
        let mut scan = Scan::new(catalogue, self, source, writer);
        scan.file(&mut blocks, &mut text, listener);
        let lines = scan.place.line - u64::from(blocks.text.last().is_none_or(|&last| last == b'\n'));
        let tail = scan.stretch(&blocks.text, scan.place).remarks(&catalogue.prefixes, most);
        let remarks = lines.saturating_sub(scan.known_count);
        self.sources.push((source, Source { name: name.to_owned(), lines, remarks, tail }));
        if blocks.has_cut {
            self.notes.push(format!(
                "{name} has lines longer than {} KiB, which were cut into pieces",
                LONGEST_LINE >> 10
            ));
        }
        blocks.error.map_or(Ok(()), |error| Err(Trouble::Broken(error)))
    }
}

/// The messages of a short text, before they are counted.
pub fn messages_in<'c>(catalogue: &'c Catalogue, text: &str) -> Vec<Message<'c>> {
    let (mut harvest, writer, mut blocks) = (Harvest::default(), Speaker::default(), Blocks::default());
    let mut scan = Scan { kept: Some(Vec::new()), ..Scan::new(catalogue, &mut harvest, 0, &writer) };
    let mut bytes = text.as_bytes();
    blocks.fill(&mut bytes);
    scan.file(&mut blocks, &mut bytes, None);
    scan.kept.unwrap_or_default()
}

fn line_feeds(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

impl<'c, 'h> Scan<'c, 'h> {
    fn new(catalogue: &'c Catalogue, harvest: &'h mut Harvest, source: u32, writer: &'h Speaker) -> Self {
        Scan {
            catalogue,
            harvest,
            writer,
            dress: Dress::default(),
            place: Place { source, line: 1 },
            alert: ALERT,
            open: Vec::new(),
            rule: None,
            boxed: 0,
            known: VecDeque::new(),
            known_count: 0,
            kept: None,
        }
    }

    /// `blocks` has been filled once.
    fn file(&mut self, blocks: &mut Blocks, text: &mut impl Read, mut listener: Option<Listener>) {
        blocks.advance();
        self.dress = Dress::of(&crate::input::text(&blocks.text[..blocks.text.len().min(LONGEST_LINE)]));
        loop {
            if let Some(listener) = &mut listener {
                self.recite(&input::text(&blocks.text[blocks.start..]), listener);
            }
            self.block(&blocks.text, blocks.start);
            if blocks.has_ended {
                break;
            }
            let mut open = std::mem::take(&mut self.open);
            for message in open.iter_mut().filter(|message| message.before.is_none()) {
                message.before = Some(self.stretch(&blocks.text[..message.offset], message.first().place));
            }
            self.open = open;
            blocks.fill(text);
            blocks.advance();
        }
        self.close(&blocks.text, |_| true);
        self.harvest.traces.end_file();
        self.harvest.dumps.end_file();
    }

    fn recite(&self, block: &str, listener: Listener) {
        for (line, pieces) in (self.place.line..).zip(block.split('\n')) {
            for whole in pieces.split('\r').filter(|piece| !piece.trim_ascii().is_empty()) {
                let labelled = self.dress.strip(whole);
                let (body, speaker) = self.catalogue.prefixes.strip(labelled);
                listener(&Line {
                    place: Place { line, ..self.place },
                    whole,
                    labelled,
                    body,
                    speaker: &speaker,
                });
            }
        }
    }

    fn block(&mut self, text: &[u8], mut at: usize) {
        let sighted = self.catalogue.searcher.find(text, at);
        let mut ahead = &sighted[..];
        while at < text.len() {
            if self.alert == 0 && self.open.is_empty() {
                let cue = ahead.iter().find(|(_, cue)| cue.wakes);
                let start = cue.map_or(text.len(), |cue| at + line_start(&text[at..], cue.0 - at));
                ahead = &ahead[ahead.partition_point(|cue| cue.0 < start)..];
                self.place.line += line_feeds(&text[at..start]);
                if text[at..start].trim_ascii_end().ends_with(&[b'-'; RULE]) {
                    self.rule = Some(self.place.line - 1);
                }
                at = start;
            }
            let (end, next) = line_end(text, at);
            let within;
            (within, ahead) = ahead.split_at(ahead.iter().take_while(|cue| cue.0 < next).count());
            if end > at || text[end..next].ends_with(b"\n") {
                self.line(text, at..end, next, within);
            }
            self.place.line += u64::from(text[end..next].ends_with(b"\n"));
            at = next;
        }
    }

    /// `next` is where the next line starts.
    fn line(
        &mut self,
        text: &[u8],
        Range { start: at, end }: Range<usize>,
        next: usize,
        sighted: &[Sighted],
    ) {
        self.alert = self.alert.saturating_sub(1);
        let whole = input::text(&text[at..end]);
        let labelled = self.dress.strip(&whole);
        let (body, mut speaker) =
            self.harvest.prefixes.get_or_insert_with(|| self.catalogue.prefixes.clone()).strip(labelled);
        speaker.learn(self.writer);
        let line = Line { place: self.place, whole: &whole, labelled, body, speaker: &speaker };
        let cues = Cues::new(sighted);
        let find = |scan: &Self| scan.hits(&cues, &line, &text[next..]);
        // Most cues among ordinary lines are ordinary words.
        let early = (self.alert == 0 && self.open.is_empty() && !cues.backtrace).then(|| find(self));
        if early.as_ref().is_some_and(|(hits, _)| hits.is_empty()) {
            return;
        } else if !self.harvest.traces.is_runtimes_gdb(&line) && self.harvest.dumps.offer(&line) {
            self.alert = ALERT;
            return self.mark_known();
        }
        let is_frame = self.harvest.traces.offer(&line);
        let (mut hits, wrapped) = early.unwrap_or_else(|| find(self));
        if hits.is_empty() && self.harvest.traces.raised_at == Some(line.place) {
            hits.extend(self.catalogue.unknown_exception(body));
        }
        if is_frame {
            // A frame may quote source that has any words, but another rank's message may be glued to it.
            hits.retain(|hit| is_glued(hit, &line));
        }
        let is_telling = hits.iter().any(|hit| !matches!(hit.signature.role, Role::Fact | Role::Ignore));
        let is_vague =
            hits.iter().all(|hit| hit.signature.scope == Scope::Any && hit.signature.role == Role::Error);
        if is_frame || cues.backtrace || is_telling {
            self.alert = ALERT;
        }
        let remarks_before = (self.place.line - 1).saturating_sub(self.known_count);
        let rivals = self.open.iter().rposition(|message| message.is_from(&line));
        let mut open = self.open.iter_mut().enumerate();
        let is_further =
            open.any(|(at, message)| message.take(&line, &mut hits, is_frame, Some(at) == rivals));
        let is_boxed = self.is_boxed(&line, is_telling && !is_vague);
        let mut is_known =
            is_further || is_frame || is_boxed || self.alert > 0 && !body.contains(char::is_alphanumeric);
        if let Some(mut message) = Message::new(hits, &line, remarks_before, at).filter(|_| !is_further) {
            // A library's chatter is no sign that the job has gone on.
            is_known |= message.role() != Role::Fact && (message.role() != Role::Ignore || self.alert > 0);
            if let Some(text) = wrapped {
                message.wraps_into(Quote { place: Place { line: self.place.line + 1, ..self.place }, text });
            }
            self.open.push(message);
        }
        if is_known {
            self.mark_known();
        }
        let (number, mut excess) = (self.place.line, self.open.len().saturating_sub(OPEN));
        self.close(text, |message| message.is_over(number) || std::mem::take(&mut excess) > 0);
    }

    /// With them the next line, if one of them needs it.
    fn hits(&self, cues: &Cues, line: &Line, rest: &[u8]) -> (Vec<Hit<'c>>, Option<String>) {
        if !cues.announce_a_message() {
            return (Vec::new(), None);
        }
        let body = line.body.trim_start();
        let forms = [body, line.labelled];
        let mut hits = self.catalogue.hits(cues, &forms[..1 + usize::from(body.len() < line.labelled.len())]);
        let is_settled =
            hits.iter().any(|hit| hit.signature.scope == Scope::Exact && hit.signature.role != Role::Fact);
        if is_settled || line.labelled.len() < WRAPPED || !self.catalogue.may_wrap(cues) {
            return (hits, None);
        }
        let next = crate::input::text(&rest[..line_end(rest, 0).0]);
        let (following, writer) = self.catalogue.prefixes.strip(self.dress.strip(&next));
        let joined = [format!("{body} {}", following.trim_start()), format!("{body}{following}")];
        let mut wrapped = self.catalogue.hits(cues, &[&joined[0], &joined[1]]);
        // The next line's own message is not this line's.
        wrapped.retain(|hit| {
            writer.may_be(line.speaker)
                && hits.iter().all(|known| known.signature.number != hit.signature.number)
                && hit.signature.patterns.iter().all(|pattern| pattern.0.find(following).is_none())
        });
        let next = (!wrapped.is_empty()).then(|| next.into_owned());
        hits.append(&mut wrapped);
        (hits, next)
    }

    /// Whether a line is part of a help text, which `is_known` to a signature if this is its start.
    fn is_boxed(&mut self, line: &Line, is_known: bool) -> bool {
        if line.body.len() >= RULE && line.body.bytes().all(|byte| byte == b'-') {
            (self.rule, self.boxed) = (Some(line.place.line), 0);
        } else if is_known && self.rule == Some(line.place.line - 1) {
            self.boxed = BOXED;
        }
        self.boxed = self.boxed.saturating_sub(1);
        self.boxed > 0
    }

    fn mark_known(&mut self) {
        if self.known.back() != Some(&self.place.line) {
            self.known_count += 1;
            self.known.push_back(self.place.line);
            if self.known.len() > KNOWN {
                self.known.pop_front();
            }
        }
    }

    fn stretch(&self, before: &[u8], end: Place) -> Stretch {
        Stretch::new(before, end, &self.known, self.dress)
    }

    fn close(&mut self, text: &[u8], mut is_over: impl FnMut(&Message) -> bool) {
        for message in self.open.extract_if(.., |message| is_over(message)) {
            let (offset, place) = (message.offset, message.first().place);
            let before = || Stretch::new(&text[..offset], place, &self.known, self.dress);
            match &mut self.kept {
                Some(kept) => kept.push(message),
                None => self.harvest.events.add(self.catalogue, message, before),
            }
        }
    }
}

fn is_glued(hit: &Hit, line: &Line) -> bool {
    let is_source = line.body.starts_with("    ") && !line.body.contains('^');
    match hit.signature.role {
        Role::Ruling | Role::Report | Role::Fact => true,
        Role::Fatal | Role::Abort => !is_source,
        _ => false,
    }
}
