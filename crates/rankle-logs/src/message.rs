//! One message: a line that signatures match, and the further lines that belong to it.

use crate::groups;
use crate::line::Line;
use crate::remarks::Stretch;
use crate::signatures::{Fields, Hit, Pattern, Signature};
use rankle_model::log::{Quote, Role, Scope, Speaker};

/// A verdict has no room for more.
const QUOTES: usize = 6;
/// However many lines other processes write meanwhile, a message is over after this many.
const PATIENCE: u64 = 200;

/// What a line adds to a message, from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Heading,
    Reason,
    Words,
    Detail,
}

pub struct Message<'c> {
    pub hits: Vec<Hit<'c>>,
    /// For each hit, the quote of its line.
    quoted: Vec<usize>,
    quotes: Vec<(Worth, Quote)>,
    /// By the first line's prefixes.
    speaker: Speaker,
    opener: &'c Signature,
    /// How many further lines it may yet have.
    left: usize,
    /// What `with` has captured, one for each line.
    details: Vec<Fields>,
    /// The first further line that says something.
    sequel: Option<String>,
    pub remarks_before: u64,
    /// What came before it, once that is no longer in reach.
    pub before: Option<Stretch>,
    /// Where it starts in the block.
    pub offset: usize,
}

/// Whether a match stands even on a line that is otherwise harmless.
fn is_decisive(hit: &Hit) -> bool {
    hit.signature.scope == Scope::Exact && matches!(hit.signature.role, Role::Fatal | Role::Ruling)
}

fn is_benign(role: Role) -> bool {
    matches!(role, Role::Harmless | Role::Ignore)
}

fn best<'h, 'c>(hits: &'h [Hit<'c>]) -> Option<(usize, &'h Hit<'c>)> {
    let is_overruled = !hits.iter().any(is_decisive);
    let merit = |hit: &Hit| {
        let Signature { role, scope, number, .. } = *hit.signature;
        let standing = match role {
            Role::Harmless | Role::Ignore if is_overruled => 2,
            Role::Harmless | Role::Ignore | Role::Fact => 0,
            _ => 1,
        };
        // Among forms that carry any message, one that is fatal says the most.
        let carrier = scope == Scope::Any && !matches!(role, Role::Error | Role::Warning);
        (standing, scope, carrier, hit.length, number)
    };
    hits.iter().enumerate().rev().max_by_key(|(_, hit)| merit(hit))
}

impl<'c> Message<'c> {
    /// `None` without a hit.
    pub fn new(hits: Vec<Hit<'c>>, line: &Line, remarks_before: u64, offset: usize) -> Option<Message<'c>> {
        let winner = best(&hits)?.1.signature;
        let longer = hits.iter().map(|hit| hit.signature).filter(|_| !is_benign(winner.role));
        let opener = longer
            .chain([winner])
            .max_by_key(|signature| (signature.more > 0, signature.number == winner.number))?;
        Some(Message {
            quoted: vec![0; hits.len()],
            hits,
            quotes: vec![(Worth::Heading, line.quote())],
            speaker: line.speaker.clone(),
            opener,
            left: opener.more,
            details: Vec::new(),
            sequel: None,
            remarks_before,
            before: None,
            offset,
        })
    }

    pub fn first(&self) -> &Quote {
        &self.quotes[0].1
    }

    pub fn is_over(&self, line: u64) -> bool {
        self.left == 0 || line.saturating_sub(self.first().place.line) > PATIENCE
    }

    pub fn is_from(&self, line: &Line) -> bool {
        // A message of several lines that is written at once has its prefix on the first alone.
        self.speaker.may_be(line.speaker) && (line.speaker.rank.is_none() || self.speaker.rank.is_some())
    }

    /// Adds the rest of its first line, which was wrapped.
    pub fn wraps_into(&mut self, rest: Quote) {
        self.quotes.push((Worth::Words, rest));
    }

    /// Takes a line with its hits, if it is a further line of this message. `is_frame` says that it is
    /// part of a backtrace. Unless it is the `last` that could, it leaves what it has been told
    /// already to another process's message.
    pub fn take(&mut self, line: &Line, hits: &mut Vec<Hit<'c>>, is_frame: bool, last: bool) -> bool {
        if self.left == 0 || !self.is_from(line) {
            return false;
        }
        let (opener, text) = (self.opener, line.body.trim());
        let find = |pattern: &Pattern| pattern.find(text).or_else(|| pattern.find(line.labelled));
        let details = Vec::from_iter(opener.with.iter().filter_map(find).map(|found| found.1));
        let is_repeat = hits.iter().any(|hit| hit.signature.number == opener.number);
        let is_another = opener.only || best(hits).is_some_and(|(_, hit)| self.is_another(hit));
        let ends = opener.until.as_ref().is_some_and(|until| until.find(text).is_some());
        if ends && opener.only && details.is_empty() {
            self.left = 0;
            return false;
        }
        let is_expected = !details.is_empty() || ends && is_benign(opener.role);
        if !is_expected && (is_another || is_repeat) {
            self.left -= usize::from(!is_repeat);
            return false;
        }
        let is_new = |name: &String| {
            name.starts_with("peer") || !self.details.iter().any(|known| known.contains_key(name))
        };
        let mut names = details.iter().flat_map(Fields::keys);
        if !last && names.clone().next().is_some() && !names.any(is_new) {
            return false;
        }
        self.left = if ends { 0 } else { self.left - 1 };
        if is_benign(opener.role) {
            return true;
        }
        hits.retain(|hit| !is_benign(hit.signature.role) && !opener.only);
        let speaks = !is_frame && !ends && text.contains(char::is_alphabetic);
        let is_sequel = speaks && self.sequel.is_none() && opener.with.is_empty();
        if is_sequel {
            self.sequel = Some(text.to_owned());
        }
        let lacks_words = opener.says.contains("{message}") && !self.winner().fields.contains_key("message");
        // Where nothing marks the end, only the first lines are surely its own.
        let is_within = opener.until.is_some() || opener.with.is_empty() && self.quotes.len() < QUOTES / 2;
        let worth = match () {
            _ if details.iter().any(|fields| fields.contains_key("message")) => Some(Worth::Reason),
            _ if is_sequel && lacks_words => Some(Worth::Reason),
            _ if !hits.is_empty() => Some(Worth::Words),
            _ if !details.is_empty() => {
                (!opener.only || details.iter().any(|fields| !fields.is_empty())).then_some(Worth::Detail)
            }
            _ => (speaks && is_within).then_some(Worth::Words),
        };
        self.quotes.extend(worth.map(|worth| (worth, line.quote())));
        self.quoted.extend(hits.iter().map(|_| self.quotes.len() - 1));
        self.hits.append(hits);
        self.details.extend(details);
        self.speaker.learn(line.speaker);
        true
    }

    /// Whether a line with this match starts a message of its own.
    fn is_another(&self, hit: &Hit) -> bool {
        let (opener, signature) = (self.opener, hit.signature);
        match signature.role {
            Role::Report | Role::Ruling => true,
            _ if opener.role == Role::Fact => signature.more > 0,
            Role::Abort => true,
            _ if is_benign(opener.role) => is_decisive(hit),
            _ if signature.number == opener.number || signature.more > 0 => true,
            Role::Teardown | Role::Finished | Role::Harmless | Role::Warning => true,
            Role::Fatal if opener.role == Role::Abort => false,
            Role::Fatal => opener.role != Role::Fatal || opener.scope >= signature.scope,
            Role::Error | Role::Victim => {
                matches!(opener.role, Role::Warning | Role::Teardown | Role::Ruling | Role::Finished)
            }
            Role::Fact | Role::Ignore => false,
        }
    }

    pub fn winner(&self) -> &Hit<'c> {
        best(&self.hits).expect("a message has a hit").1
    }

    pub fn role(&self) -> Role {
        let winner = self.winner().signature;
        let dies = |hit: &Hit| matches!(hit.signature.role, Role::Fatal | Role::Abort | Role::Report);
        match winner.role {
            Role::Error if self.hits.iter().any(dies) => Role::Fatal,
            Role::Warning if winner.kind.is_some() && self.hits.iter().any(dies) => Role::Fatal,
            role => role,
        }
    }

    /// The groups of all its matches and prefixes. The winner's count most, and then those of `with`.
    pub fn fields(&self) -> Fields {
        let own = self.details.iter().chain(self.hits.iter().map(|hit| &hit.fields)).rev();
        let all = own.chain([&self.winner().fields]).flatten();
        let mut fields = Fields::from_iter(all.map(|(name, value)| (name.clone(), value.clone())));
        if !self.winner().fields.contains_key("hint") {
            fields.remove("hint");
        }
        let mut speaker = self.speaker.clone();
        // A launcher's or scheduler's line comes from, or through, a process that it is not about.
        let is_about_ranks = fields.contains_key("rank") || fields.contains_key("ranks");
        match self.role() {
            Role::Report | Role::Ruling if is_about_ranks => speaker = Speaker::default(),
            Role::Report => speaker.pid = None,
            Role::Ruling => speaker = Speaker { host: speaker.host, ..Speaker::default() },
            _ => {}
        }
        for (name, value) in groups::of_speaker(&speaker) {
            fields.entry(name).or_insert(value);
        }
        if let Some(sequel) = &self.sequel {
            fields.entry("message".to_owned()).or_insert_with(|| sequel.clone());
        }
        fields
    }

    pub fn peers(&self) -> Vec<Speaker> {
        let mut peers = Vec::from_iter(
            self.hits.iter().map(|hit| &hit.fields).chain(&self.details).flat_map(groups::peers),
        );
        peers.sort();
        peers.dedup();
        peers
    }

    /// The line that gives the reason, and then in their order the others that tell the most.
    pub fn into_quotes(mut self) -> Vec<Quote> {
        let matched = best(&self.hits).map(|(at, _)| self.quoted[at]).filter(|&at| at > 0);
        let reason = self.quotes.iter().position(|quote| quote.0 == Worth::Reason);
        let decisive = self.quotes.remove(matched.or(reason).unwrap_or(0)).1;
        self.quotes.sort_by_key(|quote| quote.0);
        self.quotes.truncate(QUOTES - 1);
        self.quotes.sort_by_key(|quote| quote.1.place);
        std::iter::once(decisive).chain(self.quotes.into_iter().map(|quote| quote.1)).collect()
    }
}
