//! Finds the known names in a text, without harm to the words that only look like them.

use crate::survey::{Sort, Survey};
use crate::web::Address;
use crate::{MOST, Memo, pattern, words};
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::LazyLock;

/// A name has at most this many parts between its dots, dashes and underscores.
const PARTS: usize = 8;

/// How sure it is that a word which is spelled like a name is that name.
#[derive(Clone, Copy, PartialEq)]
pub enum Rarity {
    /// Anywhere, even as part of `run_alice.log`.
    Rare,
    /// Where it stands alone: `n1`, but not `total-vm`.
    Short,
    /// Only where the words around it say so: `USER=root`.
    Common,
}

pub struct Names {
    pub(crate) known: Survey,
    /// How the known names begin, by which most words are passed over at once.
    heads: FxHashSet<String>,
    numbers: FxHashMap<Sort, FxHashMap<String, usize>>,
    /// The fields of records, and the lists of hosts, with their stand-ins.
    pub(crate) fields: Memo<String>,
    pub(crate) lists: Memo<Option<(usize, String)>>,
}

/// What is on either side of a word.
#[derive(Clone, Copy)]
pub struct Around<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

impl<'a> Around<'a> {
    pub fn of(text: &'a str, start: usize, end: usize) -> Around<'a> {
        let from = (start.saturating_sub(40)..start).find(|&at| text.is_char_boundary(at)).unwrap_or(start);
        Around { before: &text[from..start], after: &text[end..] }
    }

    fn stands_alone(self) -> bool {
        let joins = |c: char| "-_.".contains(c);
        let goes_on =
            self.after.strip_prefix(joins).is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        let is_code = self.after.starts_with(['=', '(']) || self.after.starts_with("::");
        !(self.before.ends_with(joins) || self.before.ends_with("::") || goes_on || is_code)
    }

    fn announces(self, sort: Sort) -> bool {
        static BEFORE: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                r"(?:user|username|logname|userid)(?:=| *: +)|\buser |uid=\d+\(|~|/(?:home\d*|scratch\d*|users|mail)/",
                r"(?:account|cluster_?name|group|groupid|project|project_name|partition|qos|queue)(?:=| *: +)|--account | (?-i:-A) ?",
                r"(?:hosts?|host ?name|nodelist|nodename|_addr)(?:=| *: +)|\b(?:on node|on host|-host|-hosts) |, host | -w |@|/ompi\.",
            ]
            .map(|before| pattern(&format!(r#"(?i)(?:{before})["']?$"#)))
        });
        let is_prefix = || {
            let has_pid = self.after.strip_prefix(':').is_some_and(|pid| pid.starts_with(char::is_numeric));
            has_pid && (self.before.is_empty() || self.before.ends_with('['))
                || self.after.starts_with(": task")
        };
        let ends = !self.after.starts_with(['_', '-']) || sort == Sort::Host && self.after.starts_with("-0");
        ends && match sort {
            Sort::User => BEFORE[0].is_match(self.before) || self.after.starts_with('@'),
            Sort::Account => BEFORE[1].is_match(self.before),
            Sort::Host => BEFORE[2].is_match(self.before) || is_prefix(),
            Sort::Folder | Sort::Address => false,
        }
    }
}

fn head(word: &str) -> String {
    word.chars().flat_map(char::to_lowercase).take_while(|c| c.is_alphabetic()).collect()
}

impl From<Survey> for Names {
    fn from(known: Survey) -> Names {
        let hosts = Vec::from_iter(known.hosts.iter().cloned());
        let all = known.users.iter().chain(&known.accounts).chain(&known.owners).chain(&hosts);
        let heads = all.map(|name| head(name)).collect();
        let (numbers, fields, lists) = Default::default();
        let mut names = Names { known, heads, numbers, fields, lists };
        // In order, so that the stand-ins sort as the hosts do.
        hosts.iter().for_each(|host| drop(names.host(host)));
        names
    }
}

impl Names {
    /// From one, in the order in which they are met.
    pub(crate) fn number(&mut self, sort: Sort, name: &str) -> usize {
        let numbers = self.numbers.entry(sort).or_default();
        let next = numbers.len() + 1;
        match numbers.get(name) {
            Some(&number) => number,
            None if next > MOST => 0,
            None => *numbers.entry(name.to_owned()).or_insert(next),
        }
    }

    pub(crate) fn is_numbered(&self, sort: Sort, name: &str) -> bool {
        self.numbers.get(&sort).is_some_and(|numbers| numbers.contains_key(name))
    }

    pub(crate) fn rarity(&self, sort: Sort, name: &str) -> Rarity {
        let is_program = matches!(sort, Sort::Account | Sort::Folder) && self.known.file_words.contains(name);
        match name.len() {
            _ if words::is_common(name) || sort == Sort::Account && words::is_product(name) => Rarity::Common,
            ..4 if sort != Sort::Host && !name.contains(char::is_numeric) => Rarity::Common,
            ..4 => Rarity::Short,
            _ if is_program || self.known.code.contains(name) => Rarity::Common,
            // It is only guessed to be a name, and may be `hydro` as in `hydro.c`.
            _ if sort == Sort::Folder && name.chars().all(char::is_alphabetic) => Rarity::Short,
            _ => Rarity::Rare,
        }
    }

    /// What a name in lower case may be.
    pub(crate) fn sorts(&self, name: &str) -> impl Iterator<Item = Sort> + use<> {
        let Survey { users, accounts, hosts, owners, .. } = &self.known;
        let all =
            [(Sort::User, users), (Sort::Host, hosts), (Sort::Account, accounts), (Sort::Folder, owners)];
        all.map(|(sort, names)| names.contains(name).then_some(sort)).into_iter().flatten()
    }

    pub(crate) fn stand_in(&mut self, sort: Sort, name: &str) -> String {
        match sort {
            Sort::User => format!("user{}", self.number(sort, name)),
            Sort::Account => format!("account{}", self.number(sort, name)),
            Sort::Folder => format!("dir{}", self.number(sort, name)),
            Sort::Host | Sort::Address => self.host(name),
        }
    }

    /// The longest name that starts at `start`: where it ends, and its stand-in.
    fn name_at(&mut self, text: &str, start: usize, limit: usize) -> Option<(usize, String)> {
        let word = Some(&text[start..limit]).filter(|word| self.heads.contains(&head(word)))?;
        let breaks = word.char_indices().filter(|(_, c)| !c.is_alphanumeric()).map(|(at, _)| at);
        let lengths = Vec::from_iter(breaks.chain([word.len()]).take(PARTS));
        for &length in lengths.iter().rev().filter(|&&length| length <= 255) {
            let (name, around) = (word[..length].to_lowercase(), Around::of(text, start, start + length));
            let domain = self.domain(&word[length..]);
            let fits = |&sort: &Sort| match self.rarity(sort, &name) {
                Rarity::Rare => true,
                Rarity::Short if around.stands_alone() && !around.before.ends_with("/sys/") => true,
                Rarity::Short if name.ends_with(char::is_numeric) => {
                    around.after.starts_with(['.', '_', '-'])
                }
                _ => around.announces(sort) || sort == Sort::Host && domain > 0,
            };
            let fitting = Vec::from_iter(self.sorts(&name).filter(fits));
            match fitting
                .iter()
                .find(|&&sort| fitting.len() > 1 && around.announces(sort))
                .or(fitting.first())
            {
                Some(Sort::Host) if domain > 0 => {
                    return Some((start + length + domain, self.host(&name) + crate::network::DOMAIN));
                }
                Some(&sort) => return Some((start + length, self.stand_in(sort, &name))),
                None => {}
            }
        }
        self.sibling(word, lengths).map(|(length, stand_in)| (start + length, stand_in))
    }

    /// Appends a part of `text` that has no space or slash.
    pub(crate) fn word(&mut self, text: &str, start: usize, end: usize, out: &mut String) {
        let mut at = start;
        while at < end {
            let rest = &text[at..end];
            let gap = rest.find(char::is_alphanumeric).unwrap_or(rest.len());
            out.push_str(&rest[..gap]);
            at += gap;
            let found = (at < end)
                .then(|| self.network_at(text, at, end).or_else(|| self.name_at(text, at, end)))
                .flatten();
            let plain = text[at..end].find(|c: char| !c.is_alphanumeric()).map_or(end, |length| at + length);
            out.push_str(found.as_ref().map_or(&text[at..plain], |found| &found.1));
            at = found.map_or(plain, |found| found.0);
        }
    }

    /// The text with stand-ins. It keeps its lines.
    pub fn text(&mut self, text: &str) -> String {
        self.text_after("", text)
    }

    /// `lead` says what the text is, as `USER=` does.
    pub(crate) fn text_after(&mut self, lead: &str, text: &str) -> String {
        let text = self.without_ipv6(text);
        let text = format!("{lead}{}", self.without_odd_folders(text));
        let (mut out, mut from) = (String::with_capacity(text.len()), lead.len());
        for address in Address::all(&text, from) {
            self.spans(&text[..address.range().start], from, &mut out);
            self.web(&text, &address, &mut out);
            from = address.range().end;
        }
        self.spans(&text, from, &mut out);
        out
    }

    /// Appends the words and paths of a text that has no web address from there on.
    fn spans(&mut self, text: &str, mut from: usize, out: &mut String) {
        static SPAN: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[\w.@+~/-](?:[\w.@+~/-]|\[[0-9][0-9,:-]*\])*"));
        let mut is_in_path = false;
        while let Some(span) = SPAN.find_at(text, from) {
            let (gap, before) = (&text[from..span.start()], &text[..span.start()]);
            out.push_str(gap);
            // Folders are called `lr=0.1,n=4` and `%j` too.
            is_in_path &= gap.chars().all(|c| "=,%#&".contains(c));
            match span.as_str().contains('/') {
                true => is_in_path = self.path(text, span.range(), is_in_path, out),
                // A job or an environment is often called as its folder is.
                false
                    if ["NAME=", "_ENV=", "PROJECT="].iter().any(|label| before.ends_with(label))
                        && self.known.folders.contains(span.as_str()) =>
                {
                    self.private_path(text, span.range(), out)
                }
                false => self.word(text, span.start(), span.end(), out),
            }
            from = span.end();
        }
        out.push_str(&text[from..]);
    }
}
