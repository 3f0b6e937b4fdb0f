//! Gathers names from the places that say what they are: variables, home folders, prefixes and options.

use crate::paths::{holds_packages, is_system};
use crate::{MOST, pattern, words};
use rankle_model::{Frame, hosts};
use regex::Regex;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sort {
    User,
    Account,
    Host,
    Folder,
    Address,
}

/// What comes before a name, in any case. The labels of a record's fields are among it.
const LABELS: [(Sort, &str); 3] = [
    (Sort::User, r"(?:\w+_)?(?:user|username|logname)|userid|user name|--uid"),
    (
        Sort::Account,
        r"(?:\w+_)?(?:account|cluster_?name)|\w+_job_(?:partition|qos|reservation)|\w+_(?:job_group|project_name)|groupid|project",
    ),
    (
        Sort::Host,
        r"(?:\w+_)?(?:hostname|nodelist|nodename)|hosts?|\w+_(?:submit|sub|o|comm)_host|batchhost|lsb_hosts|master_addr|pbs_server|remotehost|local host",
    ),
];

/// Each has one group, which is a name by its place.
const PLACES: [(Sort, &str); 10] = [
    (Sort::User, r#"(?:/(?:home\d*|Users|users)(?:/\d+)?|/homes/\w|/global/u\d/\w|/var/mail)/([\w.-]*\w)"#),
    (Sort::User, r"\buid=\d+\(([\w.-]+)\)"),
    (Sort::User, r"/openmpi-sessions-([\w.-]+)@"),
    (Sort::Account, r"(?:\b(?:srun|sbatch|salloc|qsub)|#SBATCH|#PBS)(?: .*)? (?:-A ?|--account )([\w.-]+)"),
    (Sort::Host, r"\[(?:mpiexec|proxy:[0-9:]+)@([\w.-]+)\]"),
    (
        Sort::Host,
        r"(?:\b(?:srun|sbatch|salloc|mpirun|mpiexec)|#SBATCH)\b.* (?:-w|-H|--?hosts?|--nodelist) '?([\w.,:\[\]-]+)",
    ),
    (Sort::Host, r"\*\*\* (?:JOB|STEP) \S+ ON ([\w.-]+)"),
    // A PBS job is named for its server.
    (Sort::Host, r"(?:PBS_JOBID=|^id=|\bjob:? )\d+(?:\[\d*\])?\.([a-z]+[0-9.-][\w.-]*\w)"),
    (Sort::Host, r"/ompi\.([\w-]+)\.\d+"),
    // A word of code may have dots too, but seldom a number in its first part or such an ending.
    (
        Sort::Host,
        r"(?:^|[\s\[(=@'])([a-z][\w-]*\d[\w-]*(?:\.[a-z][\w-]*)+\.(?:[a-z]{2}|com|org|net)|[a-z][\w-]*(?:\.[a-z][\w-]*)+\.(?:edu|gov|mil))(?:$|[\s\]):,'])",
    ),
];

#[derive(Default)]
pub struct Survey {
    /// All in lower case, and hosts without their domains.
    pub(crate) users: BTreeSet<String>,
    pub(crate) accounts: BTreeSet<String>,
    pub(crate) hosts: BTreeSet<String>,
    pub(crate) domains: BTreeSet<String>,
    /// As they are spelled in absolute paths.
    pub(crate) folders: FxHashSet<String>,
    /// Those among them that have a space or the like, and so do not show where they end.
    pub(crate) odd_folders: BTreeSet<String>,
    /// The names of programs, libraries and source files.
    pub(crate) files: FxHashSet<String>,
    /// The words in the names of functions, and in those of the folders by which code is recognised.
    pub(crate) code: FxHashSet<String>,
    pub(crate) landmarks: FxHashSet<String>,
}

fn add(set: &mut BTreeSet<String>, name: &str) {
    if set.len() < MOST && (1..=255).contains(&name.len()) {
        set.insert(name.to_lowercase());
    }
}

pub fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || "_.@+~-".contains(c)
}

impl Survey {
    pub fn user(&mut self, name: &str) {
        add(&mut self.users, name);
    }

    /// One host, with or without its domain, or a list of them.
    pub fn host(&mut self, list: &str) {
        static SLOTS: LazyLock<Regex> = LazyLock::new(|| pattern(r":\d+"));
        for host in hosts::expand(&SLOTS.replace_all(list, "")).unwrap_or_default() {
            let (name, domain) = host.split_once('.').unwrap_or((&host, ""));
            let last = host.rsplit('.').next().unwrap_or_default();
            // Conda's HOST is a compiler's target.
            if !name.contains(char::is_alphabetic) || name == "localhost" || name.contains("-linux") {
                continue;
            }
            add(&mut self.hosts, name);
            if words::ends_domain(last) && domain.contains('.') {
                add(&mut self.domains, domain);
                let labels = Vec::from_iter(domain.split('.'));
                add(&mut self.domains, &labels[labels.len() - 2..].join("."));
            } else if words::ends_domain(last) || domain.contains('.') {
                add(&mut self.domains, domain);
            }
        }
    }

    fn name(&mut self, sort: Sort, name: &str) {
        match sort {
            Sort::User => self.user(name),
            Sort::Account => add(&mut self.accounts, name),
            _ => self.host(name),
        }
    }

    /// A diagnosis knows libraries by the paths in these rules, so their folders must stay.
    pub fn landmarks(&mut self, rules: &str) {
        let paths = rules.split_whitespace().filter(|word| word.contains('/'));
        self.landmarks.extend(paths.flat_map(words::letters).map(str::to_lowercase));
    }

    pub fn frame(&mut self, frame: &Frame) {
        frame.function.iter().for_each(|function| self.field("function", function));
        frame.file.iter().for_each(|file| self.field("file", file));
        self.field("module", &frame.module);
    }

    /// A variable, or a field of a record.
    pub fn field(&mut self, label: &str, value: &str) {
        match label {
            "function" => {
                let parts = value.split(|c: char| !c.is_alphanumeric());
                return self.code.extend(parts.map(str::to_lowercase));
            }
            "host" => return self.host(value),
            "file" | "module" | "program" | "executable" => {
                let path = value.split(" (build ").next().unwrap_or(value);
                self.files.extend(path.rsplit('/').next().map(str::to_owned));
                self.whole_path(path.rsplit_once('/').map_or("", |(folder, _)| folder));
            }
            "directory" | "PWD" | "HOME" => self.whole_path(value),
            _ => {}
        }
        if label == "HOME" {
            value.rsplit('/').find(|name| !name.is_empty()).into_iter().for_each(|name| self.user(name));
        }
        self.text(&format!("{label}={value}"));
    }

    /// A folder, all of whose characters are known to belong to it.
    pub fn whole_path(&mut self, folder: &str) {
        let is_own = folder.starts_with('/') && !is_system(folder);
        let mut at = 0;
        for name in folder.split('/').filter(|_| is_own) {
            if holds_packages(&folder[..at], name) {
                break;
            }
            at += name.len() + 1;
            if self.folders.len() < MOST && !self.folders.contains(name) {
                self.folders.insert(name.to_owned());
                if !name.chars().all(is_in_path) && self.odd_folders.len() < 100 {
                    self.odd_folders.insert(name.to_owned());
                }
            }
        }
    }

    /// Any one line.
    pub fn text(&mut self, text: &str) {
        static ALL: LazyLock<Vec<(Sort, Regex)>> = LazyLock::new(|| {
            let labelled = LABELS.map(|(sort, label)| {
                // Prose has colons too, so after one the name must be all that is left.
                let name = r"[\w.,\[\]-]*[\w\]]";
                let value = format!(r#"=["']?({name})| *: +({name})\s*$"#);
                (sort, format!(r"(?:^|[^\w.])(?i-u:{label})(?:{value})"))
            });
            let placed = PLACES.map(|(sort, place)| (sort, place.to_owned()));
            let ascii = |text: &str| text.replace(r"\b", r"(?-u:\b)");
            labelled.into_iter().chain(placed).map(|(sort, text)| (sort, pattern(&ascii(&text)))).collect()
        });
        static FOLDER: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"File "(/[^"]*)/|(?:^|[^\w/.~-])((?:/[\w.@+~-]+)+)/"#));
        for (sort, place) in ALL.iter().filter(|(_, place)| place.is_match(text)) {
            for found in place.captures_iter(text) {
                found.iter().skip(1).flatten().for_each(|name| self.name(*sort, name.as_str()));
            }
        }
        for found in FOLDER.captures_iter(text) {
            found.iter().skip(1).flatten().for_each(|folder| self.whole_path(folder.as_str()));
        }
    }
}
