//! Replaces the folders in a path, and keeps what says which file of which software it is.

use crate::names::{Around, Names, Rarity};
use crate::survey::{Sort, is_in_path};
use crate::words;
use std::borrow::Cow;

/// Below these, only the names of users, hosts and accounts are replaced.
const SYSTEM: &str = "/usr/lib /usr/bin/ /usr/sbin/ /usr/include/ /usr/share/ /usr/src/ /lib/ /lib64/ \
                      /usr/local/lib /usr/local/bin/ /usr/local/include/ /usr/local/cuda \
                      /bin/ /sbin/ /etc/ /proc/ /sys/ /dev/ /opt/cray/ /opt/intel/ /opt/nvidia/ /opt/rocm /rustc/";

/// Marks a folder that has been replaced already. It is a letter, and no text has it: an Egyptian sign.
const DONE: char = '\u{13000}';

pub fn is_system(path: &str) -> bool {
    SYSTEM.split(' ').any(|system| path.starts_with(system)) && !path.starts_with("/dev/shm/")
}

/// What is below such a folder is published.
pub fn holds_packages(above: &str, folder: &str) -> bool {
    let version =
        folder.strip_prefix("python3.").filter(|_| above.ends_with("lib/") || above.ends_with("lib64/"));
    folder.ends_with("-packages") || version.is_some_and(|version| version.parse::<u8>().is_ok())
}

fn has_extension(name: &str) -> bool {
    let is_ending =
        |end: &str| (1..=6).contains(&end.len()) && end.chars().all(|c| c.is_alphanumeric() || c == '+');
    name.contains(".so") || name.rsplit_once('.').is_some_and(|(_, end)| is_ending(end))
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

    /// Whether many have such a folder: `build-debug`, `rank.3`, or `openmpi-4.1.5` with anything after it.
    fn is_anyones(&self, folder: &str) -> bool {
        let folder = folder.to_lowercase();
        let is_release = folder.split_once('-').is_some_and(|(name, version)| {
            words::is_software(name) && version.starts_with(char::is_numeric) || version == "conduit"
        });
        is_release
            || words::letters(&folder)
                .all(|word| words::is_folder(word) || self.known.landmarks.contains(word))
    }

    /// Appends a part of `text` that has a slash and no space.
    pub(crate) fn path(&mut self, text: &str, start: usize, end: usize, out: &mut String) {
        let span = text[start..end].trim_end_matches('.');
        let around = Around::of(text, start, end);
        let is_url = around.before.ends_with(':') && span.starts_with("//") && !span.starts_with("///");
        let rooted = ["-I", "-L"].iter().find_map(|option| span.strip_prefix(option)).unwrap_or(span);
        let is_sure = ["./", "../", "~"].iter().any(|start| rooted.starts_with(start))
            || around.before.ends_with(['$', '}'])
            // `/s` may follow a unit, and `</b>` is a tag.
            || rooted.starts_with('/') && rooted[1..].contains('/');
        let count = span.split('/').count();
        // `I/O` and `send/recv` are none.
        let may_be = is_sure || rooted.starts_with('/') || count > 2 || has_extension(span);
        let mut is_public = is_url || is_system(rooted);
        let is_run = around.after.starts_with(['(', '[']) || span.ends_with(']') || span.contains("+0x");

        let mut at = start;
        for (index, name) in span.split('/').enumerate() {
            let (from, is_last) = (at, index + 1 == count);
            at += name.len() + 1;
            out.push_str(if index > 0 { "/" } else { "" });
            if let Some(stand_in) = name.strip_prefix(DONE) {
                out.push_str(stand_in);
                continue;
            }
            let lower = name.to_lowercase();
            let is_folder = self.known.folders.contains(name);
            let is_file = is_last
                && (is_run
                    || text[..from].ends_with("/bin/")
                    || self.known.files.contains(name)
                    || has_extension(name) && !is_folder
                    || count == 2 && span.starts_with("./"));
            let is_private = may_be && !is_public && !is_file && (is_sure && index > 0 || is_folder);
            let is_whole = |&sort: &Sort| {
                let is_home = index == 1 && sort == Sort::User && name == "root" && span.starts_with('/');
                is_private && (is_home || !self.is_anyones(name)) || self.rarity(sort, &lower) == Rarity::Rare
            };
            let whole = self.sorts(&lower).find(is_whole);
            let mut named = String::new();
            self.word(text, from, from + name.len(), &mut named);
            match whole {
                Some(sort) => out.push_str(&self.stand_in(sort, &lower)),
                None if is_private
                    && name.chars().all(is_in_path)
                    && !self.is_anyones(&without_stand_ins(&named)) =>
                {
                    out.push_str(&self.stand_in(Sort::Folder, name))
                }
                None => out.push_str(&named),
            }
            is_public |= holds_packages(&text[..from], name);
        }
        out.push_str(&text[start + span.len()..end]);
    }
}

fn without_stand_ins(name: &str) -> String {
    static STAND_IN: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| crate::pattern(r"host-[a-z]+|account[0-9]|\.example\.org"));
    STAND_IN.replace_all(name, "").into_owned()
}
