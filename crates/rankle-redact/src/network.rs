//! Hosts, lists of them, domains, and mail and IP addresses.

use crate::names::{Around, Names, Rarity};
use crate::survey::Sort;
use crate::{pattern, words};
use rankle_model::hosts;
use regex::{Captures, Regex};
use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

pub const DOMAIN: &str = ".example.org";
/// The start of a range that is set aside for tests.
const ADDRESSES: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);

fn stem(host: &str) -> &str {
    host.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// `a` to `z`, and then `aa`.
fn lettered(number: usize) -> String {
    let Some(rest) = number.checked_sub(1) else { return String::new() };
    format!("{}{}", lettered(rest / 26), (b'a' + (rest % 26) as u8) as char)
}

/// Where each label of a dotted name at the start of a word ends.
fn label_ends(word: &str) -> impl Iterator<Item = usize> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b".-".contains(byte);
    let name = &word[..word.bytes().take(255).take_while(is_in_name).count()];
    name.match_indices('.').map(|found| found.0).chain([name.len()]).take(10)
}

impl Names {
    /// A host keeps its number, so that lists and neighbours stay what they were: `gpu07` is `host-a07`.
    pub(crate) fn host(&mut self, name: &str) -> String {
        format!("host-{}{}", lettered(self.number(Sort::Host, stem(name))), &name[stem(name).len()..])
    }

    /// The whole of what an address says is a host.
    pub(crate) fn site(&mut self, site: &str) -> String {
        let site = site.to_lowercase();
        let (name, domain) = site.split_once('.').unwrap_or((&site, ""));
        let is_anyones = domain.is_empty() && words::is_common(name) && !self.known.hosts.contains(name);
        match self.address(&site, 0).or_else(|| self.in_known_domain(&site)) {
            Some((length, stand_in)) if length == site.len() => stand_in,
            _ if is_anyones
                || name == "localhost"
                || name.starts_with('[')
                || !site.contains(char::is_alphabetic) =>
            {
                site
            }
            _ => self.host(name) + if domain.is_empty() { "" } else { DOMAIN },
        }
    }

    /// A host that nothing has called one, but which is named as the known ones are.
    pub(crate) fn sibling(&mut self, word: &str, lengths: Vec<usize>) -> Option<(usize, String)> {
        let names = lengths.into_iter().rev().map(|length| &word[..length]);
        let name =
            names.filter(|name| name.len() >= 4 && stem(name).len() + 2 <= name.len()).find(|name| {
                let from = stem(name).to_owned();
                let mut family = self.known.hosts.range(from..).take(64);
                self.is_numbered(Sort::Host, stem(name))
                    && family.any(|host| stem(host) == stem(name) && host.len() == name.len())
            })?;
        let domain = self.domain(&word[name.len()..]);
        Some((name.len() + domain, self.host(name) + if domain > 0 { DOMAIN } else { "" }))
    }

    /// The length of the domain, with its dot, in what follows a host.
    pub(crate) fn domain(&self, rest: &str) -> usize {
        let Some(name) = rest.strip_prefix('.') else { return 0 };
        let is_domain = |domain: &str| {
            let last = domain.rsplit_once('.').map(|(_, last)| last);
            self.known.domains.contains(&domain.to_ascii_lowercase())
                || domain.starts_with(char::is_alphabetic) && last.is_some_and(words::ends_domain)
        };
        label_ends(name).filter(|&end| is_domain(&name[..end])).last().map_or(0, |end| end + 1)
    }

    /// An address, a list of hosts, or a name in a known domain: where it ends, and its stand-in.
    pub(crate) fn network_at(&mut self, text: &str, start: usize, limit: usize) -> Option<(usize, String)> {
        let (word, before) = (&text[start..limit], Around::of(text, start, limit).before);
        let is_first =
            !before.strip_suffix(['.', '-']).is_some_and(|rest| rest.ends_with(char::is_alphanumeric));
        // No name is longer, and a longer word must not be searched from each of its parts.
        let short = &word[..(0..=word.len().min(300)).rfind(|&at| word.is_char_boundary(at)).unwrap_or(0)];
        let is_dotted = is_first && short.contains('.');
        let found = (is_dotted.then(|| self.address(text, start)).flatten())
            .or_else(|| self.mail(short))
            .or_else(|| short.contains('[').then(|| self.list(word)).flatten())
            .or_else(|| is_dotted.then(|| self.in_known_domain(short)).flatten());
        found.map(|(length, stand_in)| (start + length, stand_in))
    }

    fn address(&mut self, text: &str, start: usize) -> Option<(usize, String)> {
        static VERSION: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?i)(?:version|release|firmware|driver|fw_ver)\W*$|\w/$|==$"));
        let length = text[start..].bytes().take(20).take_while(|&c| c.is_ascii_digit() || c == b'.').count();
        let digits = text[start..start + length].trim_end_matches('.');
        let address: Ipv4Addr = digits.parse().ok()?;
        let Around { before, after } = Around::of(text, start, start + digits.len());
        let label =
            before.split_whitespace().next_back().filter(|_| before.ends_with(' ')).unwrap_or_default();
        let is_version = address.octets()[0] < 10
            || VERSION.is_match(before)
            || !label.contains(['_', '=', '/'])
                && words::letters(&label.to_lowercase()).any(words::is_software);
        let has_port = after.strip_prefix(':').is_some_and(|port| port.starts_with(char::is_numeric));
        (!matches!(address.octets()[0], 0 | 127 | 255) && (has_port || !is_version)).then(|| {
            let number = self.number(Sort::Address, digits) as u32;
            (digits.len(), Ipv4Addr::from_bits(ADDRESSES.to_bits() + number).to_string())
        })
    }

    pub(crate) fn without_ipv6<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?i-u)\b(?:[23][0-9a-f]{3}|f[cd][0-9a-f]{2}|fe80)(?::[0-9a-f]{0,4}){1,6}:[0-9a-f]{1,4}\b",
            )
        });
        ADDRESS.replace_all(text, |found: &Captures| match found[0].parse::<Ipv6Addr>() {
            Ok(address) => format!("2001:db8::{:x}", self.number(Sort::Address, &address.to_string()) as u16),
            Err(_) => found[0].to_owned(),
        })
    }

    fn mail(&mut self, word: &str) -> Option<(usize, String)> {
        let (user, rest) = word.split_once('@').filter(|(user, _)| !user.contains('['))?;
        let is_domain =
            |&end: &usize| rest[..end].rsplit_once('.').is_some_and(|(_, last)| words::ends_domain(last));
        let end =
            label_ends(rest).filter(is_domain).last().filter(|_| rest.starts_with(char::is_alphabetic))?;
        let (name, is_host) = (user.to_lowercase(), self.known.hosts.contains(&hosts::key(rest)));
        // Launchers call themselves `mpiexec@HOST`, and a licence server is `PORT@HOST`.
        if is_host && words::is_common(&name) || !name.contains(char::is_alphabetic) {
            return None;
        }
        let stand_in = self.stand_in(Sort::User, &name);
        Some(match is_host {
            true => (user.len(), stand_in),
            false => (user.len() + 1 + end, format!("{stand_in}@{}", &DOMAIN[1..])),
        })
    }

    /// `n[01-04]`, unless it is an array with an index.
    fn list(&mut self, word: &str) -> Option<(usize, String)> {
        // No list has more brackets, and a word that has must not be read to its end from each of them.
        let word = &word[..word.match_indices(']').nth(5).map_or(word.len(), |(at, _)| at + 1)];
        let lead = word[..word.find('[')?].to_lowercase();
        self.known.hosts.range(lead.clone()..).next().filter(|host| host.starts_with(&lead))?;
        self.lists.get(word).unwrap_or_else(|| {
            let list = self.new_list(word, &lead);
            self.lists.keep(word, list)
        })
    }

    fn new_list(&mut self, word: &str, lead: &str) -> Option<(usize, String)> {
        let close = word.rfind(']')? + 1;
        let end = word[close..].find(|c: char| !c.is_alphanumeric()).map_or(word.len(), |more| close + more);
        let members = hosts::expand(&word[..end].to_lowercase()).unwrap_or_default();
        let is_index = members.len() == 1 && self.rarity(Sort::Host, lead) != Rarity::Rare;
        if !is_index && members.iter().any(|host| self.known.hosts.contains(host)) {
            let domain = self.domain(&word[end..]);
            let list = hosts::host_list(members.iter().map(|host| self.host(host)));
            return Some((end + domain, list + if domain > 0 { DOMAIN } else { "" }));
        }
        // Open MPI writes `gpu[2:1-4]`.
        let is_family = self.is_numbered(Sort::Host, stem(lead)) && lead.is_ascii();
        (is_family && (self.rarity(Sort::Host, lead) == Rarity::Rare || word.contains(':')))
            .then(|| (lead.len(), self.host(lead)))
    }

    fn in_known_domain(&mut self, word: &str) -> Option<(usize, String)> {
        let ends = Vec::from_iter(label_ends(word).filter(|_| !self.known.domains.is_empty()));
        let starts = std::iter::once(0).chain(ends.iter().map(|end| end + 1));
        let is_known = |start: usize, end: usize| {
            start < end
                && word[start..end].contains('.')
                && self.known.domains.contains(&word[start..end].to_ascii_lowercase())
        };
        let found = |start| Some((start, *ends.iter().rfind(|&&end| is_known(start, end))?));
        match starts.filter_map(found).next()? {
            (0, end) => Some((end, DOMAIN[1..].to_owned())),
            (_, end) => Some((end, self.host(&word[..ends[0]].to_ascii_lowercase()) + DOMAIN)),
        }
    }
}
