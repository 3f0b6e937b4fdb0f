//! Replaces the folders in a path, and keeps what says which file of which software it is.

use crate::names::{Around, Names, Rarity};
use crate::survey::{Sort, Survey};
use crate::{pattern, words};
use regex::Regex;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

/// Below these, only the names of users, hosts and accounts are replaced.
const SYSTEM: &str = "/usr/lib /usr/bin/ /usr/sbin/ /usr/include/ /usr/share/ /usr/src/ /lib/ /lib64/ \
                      /usr/local/lib /usr/local/bin/ /usr/local/include/ /usr/local/cuda \
                      /bin/ /sbin/ /etc/ /proc/ /sys/ /dev/ /opt/cray/ /opt/intel/ /opt/nvidia/ /opt/rocm /rustc/";

/// Marks a folder that has been replaced already. It is a letter, and no text has it: an Egyptian sign.
const DONE: char = '\u{13000}';

/// Which folders of a path are replaced.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// None: it is below a system's folder, or among published packages.
    Public,
    /// Those that other paths have: it may be no path at all.
    Unsure,
    /// All after its first slash.
    Private,
    /// All.
    Remote,
}

pub fn is_system(path: &str) -> bool {
    SYSTEM.split(' ').any(|system| path.starts_with(system)) && !path.starts_with("/dev/shm/")
}

/// What is below such a folder is published.
pub fn holds_packages(above: &str, folder: &str) -> bool {
    let version =
        folder.strip_prefix("python3.").filter(|_| above.ends_with("lib/") || above.ends_with("lib64/"));
    ["site-packages", "dist-packages", "sysdeps"].contains(&folder)
        || version.is_some_and(|version| version.trim_end_matches('t').parse::<u8>().is_ok())
}

impl Survey {
    /// Whether many have such a folder: `build-debug`, `rank.3`, or `openmpi-4.1.5` with anything after it.
    pub(crate) fn is_anyones(&self, folder: &str) -> bool {
        // As people and projects are numbered.
        static ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[a-z]{1,2}|proj|project)[_-]?[0-9]{3}"));
        let folder = folder.to_lowercase();
        let is_release = folder.split_once('-').is_some_and(|(name, version)| {
            words::is_software(name) && version.starts_with(char::is_numeric) || version == "conduit"
        });
        is_release
            || !ID.is_match(&folder)
                && words::letters(&folder).all(|word| words::is_folder(word) || self.landmarks.contains(word))
    }
}

impl Names {
    pub(crate) fn without_odd_folders<'a>(&mut self, mut text: Cow<'a, str>) -> Cow<'a, str> {
        let found = self.known.odd_folders.iter().rev().filter(|folder| text.contains(&**folder));
        for folder in Vec::from_iter(found.cloned()) {
            let stand_in = self.stand_in(Sort::Folder, &folder);
            text = text.replace(&format!("/{folder}"), &format!("/{DONE}{stand_in}")).into();
        }
        text
    }

    /// Appends a part of `text` that has a slash and no space. It `goes_on` from a path that a character such
    /// as `=` has cut. Returns whether it ends within a private path.
    pub(crate) fn path(&mut self, text: &str, span: Range<usize>, goes_on: bool, out: &mut String) -> bool {
        let (around, path) = (Around::of(text, span.start, span.end), &text[span.clone()]);
        // An option such as `-I` may be attached.
        let rooted = path.strip_prefix('-').map_or(path, |rest| rest.trim_start_matches(char::is_alphabetic));
        let is_sure = goes_on
            || ["./", "..", "~"].iter().any(|start| rooted.starts_with(start))
            || around.before.ends_with(['$', '}', '\\'])
            // `/s` may follow a unit, and `</b>` is a tag.
            || rooted.starts_with('/') && (rooted[1..].contains('/') || around.before.ends_with('='));
        let reach = match is_sure {
            _ if is_system(rooted) => Reach::Public,
            true => Reach::Private,
            false => Reach::Unsure,
        };
        self.parts(text, span, reach, out) == Reach::Private
    }

    /// Appends the path of an address, whose first part is as private as the others.
    pub(crate) fn private_path(&mut self, text: &str, span: Range<usize>, out: &mut String) {
        let reach = if is_system(&text[span.clone()]) { Reach::Public } else { Reach::Remote };
        self.parts(text, span, reach, out);
    }

    fn parts(&mut self, text: &str, span: Range<usize>, mut reach: Reach, out: &mut String) -> Reach {
        let (path, after) = (text[span.clone()].trim_end_matches('.'), &text[span.end..]);
        let (count, last) = (path.split('/').count(), path.rsplit('/').next().unwrap_or(path));
        // `I/O` and `send/recv` are none, nor is a module such as `hypre/2.28-foss`.
        let is_version = last.starts_with(char::is_numeric) && last.contains('.');
        let may_be = path.starts_with('/')
            || words::is_file(last)
            || !is_version && (count > 2 || path.split('/').all(|name| self.known.folders.contains(name)));
        let has_line = after.strip_prefix(':').is_some_and(|line| line.starts_with(char::is_numeric));
        let is_run = after.starts_with(['(', '[']) || path.ends_with(']') || path.contains("+0x");
        // What is straight below the top of a file system is someone's folder, however it ends.
        let is_top = count == 3 && path.starts_with('/') && path.split('/').any(words::is_root);

        let mut at = span.start;
        for (index, name) in path.split('/').enumerate() {
            let (from, is_last) = (at, index + 1 == count);
            at += name.len() + 1;
            out.push_str(if index > 0 { "/" } else { "" });
            let is_folder = self.known.folders.contains(name);
            let is_file = is_last
                && (is_run
                    || ["/bin/", "/./"].iter().any(|folder| text[..from].ends_with(folder))
                    || self.known.files.contains(name)
                    || (words::is_file(name) || has_line && name.contains('.')) && !is_folder && !is_top
                    || count == 2 && path.starts_with("./"));
            if holds_packages(&text[..from], name) {
                reach = Reach::Public;
            }
            let is_private = !is_file
                && match reach {
                    Reach::Public => false,
                    Reach::Unsure => may_be && is_folder,
                    Reach::Private => index > 0 || is_folder,
                    Reach::Remote => true,
                };
            let is_home = index == 1 && name == "root" && path.starts_with('/');
            self.part(text, from..from + name.len(), is_private, is_home, out);
            if index > 0 && words::is_root(name) && !is_last {
                reach = Reach::Private;
            }
        }
        out.push_str(&text[span.start + path.len()..span.end]);
        reach
    }

    fn part(&mut self, text: &str, span: Range<usize>, is_private: bool, is_home: bool, out: &mut String) {
        let name = &text[span.clone()];
        if let Some(stand_in) = name.strip_prefix(DONE) {
            return out.push_str(stand_in);
        }
        let lower = name.to_lowercase();
        let is_whole = |&sort: &Sort| {
            is_private && (is_home && sort == Sort::User || !self.known.is_anyones(name))
                || self.rarity(sort, &lower) == Rarity::Rare
        };
        if let Some(sort) = self.sorts(&lower).find(is_whole) {
            return out.push_str(&self.stand_in(sort, &lower));
        }
        let mut named = String::new();
        self.word(text, span.start, span.end, &mut named);
        if is_private && !self.known.is_anyones(&without_stand_ins(&named)) {
            named = self.stand_in(Sort::Folder, name);
        }
        out.push_str(&named);
    }
}

fn without_stand_ins(name: &str) -> String {
    static STAND_IN: LazyLock<Regex> = LazyLock::new(|| pattern(r"host-[a-z]+|account[0-9]|\.example\.org"));
    STAND_IN.replace_all(name, "").into_owned()
}
