//! Gathers names from the places that say what they are: variables, home folders, prefixes and options.

use crate::paths::{holds_packages, is_system};
use crate::web::{Address, is_public};
use crate::{MOST, Memo, pattern, words};
use rankle_model::{Frame, hosts};
use regex::{Regex, RegexSet};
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
    (Sort::User, r"(?:\w+_)?(?:user|username|logname)|userid|user name|job_owner|\w+_entity|--uid"),
    (
        Sort::Account,
        r"(?:\w+_)?(?:account|cluster_?name|system_?name|qos)|(?:\w+_job|sbatch|salloc)_(?:partition|reservation)|(?:lsb|pbs|pbs_o)_queue|\w+_(?:job_group|project_name)|groupid|project",
    ),
    (
        Sort::Host,
        r"(?:\w+_)?(?:host ?name|nodelist|nodename)|hosts?|(?-i:[A-Z_]+_HOST|\w+_(?:submit|sub|o|comm|exec)_host)|batchhost|lsb_hosts|master_addr|pbs_server|remotehost|local host",
    ),
];

/// Stands for a launcher's options in [`PLACES`]. What follows the program's name is the program's.
const OPTIONS: &str = r#"(?: +(?:--?[a-z]*(?:mca|env) +[^ ]+ +[^ ]+|--?[A-Za-z_-]+[ =] *(?:"[^"]*"|'[^']*'|[^ -][^ ]*)|-[^ ]+))*? +"#;

/// Each has one group, which is a name by its place.
const PLACES: [(Sort, &str); 26] = [
    (
        Sort::User,
        r#"(?:/(?:home\d*|Users|users)(?:/\d{1,5}|/users)?|/homes/\w|/global/u\d/\w|/var/mail)/([\w.-]*\w)"#,
    ),
    (Sort::User, r"\buid=\d+\(([\w.-]+)\)"),
    (Sort::User, r"(?:^|[\s=:'])~([a-z][\w.-]*)/"),
    (Sort::User, r"GIT_(?:AUTHOR|COMMITTER)_NAME=(.+)"),
    (Sort::User, r"\bby user <([\w.-]+)>"),
    // A mail address of one word may be `support`.
    (Sort::User, r"\b([A-Za-z]+[0-9._][\w.-]*)@[A-Za-z][\w.-]*\.[A-Za-z]{2,3}\b"),
    // A shell's prompt has both.
    (Sort::User, r"\[([\w.-]+)@[\w.-]+ [^\s\]]+\][$#]"),
    (Sort::Host, r"\[[\w.-]+@([\w.-]+) [^\s\]]+\][$#]"),
    (Sort::User, r"\bssh ([\w.-]+)@"),
    (Sort::User, r"/openmpi-sessions-([\w.-]+)@"),
    (Sort::Account, r"(?:\b(?:srun|sbatch|salloc|qsub)|#SBATCH|#PBS)OPTIONS(?:-A ?|--account )([\w.-]+)"),
    (Sort::Account, r"(?:\b(?:srun|sbatch|salloc)|#SBATCH)OPTIONS(?:-p ?|--partition[ =])([\w.-]+)"),
    (Sort::Account, r"(?:\b(?:bsub|qsub|sbatch|salloc)|#BSUB|#PBS|#SBATCH)OPTIONS-[Pq] ([\w.-]+)"),
    (Sort::Account, r"\b(?:Partition|Reservation)=([\w.-]+)"),
    (Sort::Account, r"(?:\bgid=\d+\(|\bin (?:cluster|queue) <)([\w.-]+)[)>]"),
    (
        Sort::Folder,
        r"(?:/p?scratch\d*(?:/sd/\w|/\d+)?|/work\d*/\d+|/glade/work|/nobackup\w*|(?:^|[^\w/])/u)/([\w.-]*\w)",
    ),
    (Sort::Host, r"\b(?:from host|on host\(s\)) <(?:\d+\*)?([\w.-]+)>"),
    (Sort::Host, r"\[(?:mpiexec|proxy:[0-9:]+)@([\w.-]+)\]"),
    (
        Sort::Host,
        r"(?:\b(?:srun|sbatch|salloc|mpirun|mpiexec)[\w.]*|#SBATCH)OPTIONS(?:-w|-H|--?hosts?|--nodelist) '?([\w.,:\[\]-]+)",
    ),
    (Sort::Host, r"\*\*\* (?:JOB|STEP) \S+ ON ([\w.-]+)"),
    (Sort::Host, r"([\w.-]+):\d+:\d+ \[\d+\] (?:NCCL|[\w/]+\.cc:)"),
    (Sort::Host, r"\] on node ([\w.-]+)"),
    // A PBS job is named for its server.
    (Sort::Host, r"(?:PBS_JOBID=|^id=|\bjob:? )\d+(?:\[\d*\])?\.([a-z]+[0-9.-][\w.-]*\w)"),
    (Sort::Host, r"\bssh [\w.-]+@([\w.-]+)"),
    (Sort::Host, r"\bDISPLAY=([\w.-]+):\d"),
    (Sort::Host, r"/ompi\.([\w-]+)\.\d+"),
];

#[derive(Default)]
pub struct Survey {
    /// All in lower case, and hosts without their domains.
    pub(crate) users: BTreeSet<String>,
    pub(crate) accounts: BTreeSet<String>,
    pub(crate) hosts: BTreeSet<String>,
    pub(crate) domains: BTreeSet<String>,
    /// Folders that are probably called after a person or a project: `/scratch/NAME`, `github.com/NAME`.
    pub(crate) owners: BTreeSet<String>,
    /// As they are spelled in absolute paths.
    pub(crate) folders: FxHashSet<String>,
    /// Those among them that have a space or the like, and so do not show where they end.
    pub(crate) odd_folders: BTreeSet<String>,
    /// The names of programs, libraries and source files.
    pub(crate) files: FxHashSet<String>,
    pub(crate) file_words: FxHashSet<String>,
    /// The words in the names of functions and in known messages.
    pub(crate) code: FxHashSet<String>,
    /// The words in the names of the folders by which code is recognised.
    pub(crate) landmarks: FxHashSet<String>,
    /// The fields of records, and the lists of hosts.
    pub(crate) seen: Memo<()>,
}

fn add(set: &mut BTreeSet<String>, name: &str) {
    if set.len() < MOST && (1..=255).contains(&name.len()) {
        set.insert(name.to_lowercase());
    }
}

fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || "_.@+~-".contains(c)
}

impl Survey {
    pub fn user(&mut self, name: &str) {
        add(&mut self.users, name);
    }

    /// One host, with or without its domain, or a list of them.
    pub fn host(&mut self, list: &str) {
        static SLOTS: LazyLock<Regex> = LazyLock::new(|| pattern(r":\d+"));
        if self.seen.get(list).is_some() {
            return;
        }
        self.seen.keep(list, ());
        for host in hosts::expand(&SLOTS.replace_all(list, "")).unwrap_or_default() {
            let (name, domain) = host.split_once('.').unwrap_or((&host, ""));
            // Conda's HOST is a compiler's target.
            if name.contains(char::is_alphabetic) && name != "localhost" && !name.contains("-linux") {
                add(&mut self.hosts, name);
                self.domain(domain);
            }
        }
    }

    fn domain(&mut self, domain: &str) {
        let labels = Vec::from_iter(domain.split('.'));
        let is_registered = labels.last().is_some_and(|last| words::ends_domain(last));
        if is_registered || labels.len() > 1 {
            add(&mut self.domains, domain);
        }
        if is_registered && labels.len() > 2 {
            add(&mut self.domains, &labels[labels.len() - 2..].join("."));
        }
    }

    /// A name on the web. Its first part is a node's name only if it is numbered: `lammps.sandia.gov` has none.
    pub(crate) fn site(&mut self, site: &str) {
        let site = site.to_lowercase();
        match site.split_once('.') {
            _ if is_public(&site) => {}
            Some((_, domain)) if words::ends_domain(domain) => self.domain(&site),
            Some((name, domain)) if !name.contains(char::is_numeric) => self.domain(domain),
            _ => self.host(&site),
        }
    }

    pub(crate) fn owner(&mut self, name: &str) {
        let name = name.to_lowercase();
        if !words::is_file(&name) && !self.is_anyones(&name) {
            add(&mut self.owners, &name);
        }
    }

    fn name(&mut self, sort: Sort, name: &str) {
        // A switch, a pointer, a size or a time.
        static VALUE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?i-u)^(?:true|false|yes|no|on|off|none|auto|0x[0-9a-f]+|[0-9.]+(?:[kmgt]?i?b|[mun]?s))$",
            )
        });
        match sort {
            _ if VALUE.is_match(name) || words::is_attribute(name) => {}
            Sort::User => name.split([' ', '"', '\'']).for_each(|word| self.user(word)),
            Sort::Account => add(&mut self.accounts, name),
            Sort::Folder => self.owner(name),
            Sort::Host | Sort::Address => self.host(name),
        }
    }

    /// A name that is one of its words is replaced only where it is announced, as a diagnosis may rest on them.
    pub fn code(&mut self, text: &str) {
        self.code.extend(text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase));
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
                value.split(' ').filter(|word| !word.contains('/')).for_each(|word| self.code(word));
                if !value.contains('/') {
                    return;
                }
            }
            "host" => return self.host(value),
            "file" | "module" | "program" | "executable" => {
                let path = value.split(" (build ").next().unwrap_or(value);
                let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
                self.files.insert(name.to_owned());
                self.file_words.extend(words::letters(name).map(str::to_lowercase));
                self.whole_path(folder);
            }
            // Here a word with a slash is a path, though a relative one.
            "command" | "changes" => {
                let is_relative = |word: &&str| word.contains('/') && !word.starts_with('/');
                let paths = value.split(|c: char| c != '/' && !is_in_path(c)).filter(is_relative);
                for path in paths.filter(|path| !path.contains("//")) {
                    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
                    let is_file = words::is_file(name) || folder == "." || folder.ends_with("bin");
                    self.whole_path(&format!("/{}", if is_file { folder } else { path }));
                }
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
                let value = format!(r#"(?:=["']?|["']: *["'])({name})| *: +({name})\s*$"#);
                (sort, format!(r"(?:^|[^\w.])(?i-u:{label})(?:{value})"))
            });
            let placed = PLACES.map(|(sort, place)| (sort, place.replace("OPTIONS", OPTIONS)));
            let ascii = |text: &str| text.replace(r"\b", r"(?-u:\b)");
            labelled.into_iter().chain(placed).map(|(sort, text)| (sort, pattern(&ascii(&text)))).collect()
        });
        static ANY: LazyLock<RegexSet> = LazyLock::new(|| {
            let mut all = regex::RegexSetBuilder::new(ALL.iter().map(|(_, place)| place.as_str()));
            all.size_limit(64 << 20).dfa_size_limit(16 << 20).build().expect("the patterns are valid")
        });
        static FOLDER: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"File "(/[^"]*)/|(?:^|[^\w/.~-])((?:/[\w.@+~-]+)+)/"#));
        static DOTTED: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?-u)[A-Za-z0-9][\w-]*(?:\.[A-Za-z][\w-]*)+"));
        for (sort, place) in
            ANY.is_match(text).then(|| ANY.matches(text)).into_iter().flatten().map(|at| &ALL[at])
        {
            for found in place.captures_iter(text) {
                found.iter().skip(1).flatten().for_each(|name| self.name(*sort, name.as_str()));
            }
        }
        for found in FOLDER.captures_iter(text) {
            found.iter().skip(1).flatten().for_each(|folder| self.whole_path(folder.as_str()));
        }
        Address::all(text, 0).for_each(|address| self.address(text, &address));
        for name in DOTTED.find_iter(text).filter(|name| !text[..name.start()].ends_with('/')) {
            let port =
                text[name.end()..].strip_prefix(':').map(|rest| rest.bytes().take_while(u8::is_ascii_digit));
            let has_port = port.is_some_and(|digits| digits.count() >= 4);
            if words::is_site(name.as_str(), has_port) && !text[name.end()..].starts_with('(') {
                self.site(name.as_str());
            }
        }
    }
}
