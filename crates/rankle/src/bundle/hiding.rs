//! Hides the secrets in a log's lines, and spares the code in them, on which a verdict rests.

use rankle_model::fingerprint::HIDDEN;
use rankle_model::log::Log;
use rankle_model::{Frame, Report};
use rankle_watch::{Secrets, is_secret, own_environment, printed_secrets};
use regex::{Captures, Regex};
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::LazyLock;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// As `env`, `export -p` and `set -x` print it. The value is the rest of the line.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^((?:\S{1,40}: |\++ )?(?:export |declare -x )?)([A-Z_][A-Za-z0-9_]*)=(.+)$"));

pub fn frames(log: &Log) -> impl Iterator<Item = &Frame> {
    let dumped = log.dumps.iter().flat_map(|dumps| &dumps.table.frames).map(|frame| &**frame);
    log.traces.iter().flat_map(|trace| &trace.frames).chain(dumped)
}

pub struct Hiding {
    secrets: Secrets,
    /// The values that the logs give to the names of secrets.
    printed: BTreeSet<String>,
    /// The words in the names of functions, which may be long enough to look random.
    functions: HashSet<String>,
    is_in_key: bool,
    /// The lines that have lost something.
    pub count: usize,
}

impl Default for Hiding {
    /// It knows the secrets of this process's environment.
    fn default() -> Hiding {
        let (printed, functions) = Default::default();
        Hiding { secrets: Secrets::new(own_environment()), printed, functions, is_in_key: false, count: 0 }
    }
}

impl Hiding {
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Keeps the functions in their backtraces from being taken for secrets.
    pub fn spare(&mut self, logs: &[Log]) {
        let functions = logs.iter().flat_map(frames).filter_map(|frame| frame.function.as_deref());
        let words = functions.flat_map(|name| name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        self.functions.extend(words.map(str::to_owned));
        self.renew();
    }

    /// A traceback's line of source may read `secret = read_secret`.
    fn renew(&mut self) {
        let printed = self.printed.iter().filter(|value| !self.functions.contains(*value));
        self.secrets = Secrets::new(own_environment()).with_values(printed.map(String::as_str));
    }

    pub fn learn_files(&mut self, files: &[PathBuf]) {
        for file in files {
            let learn = |block: &str| {
                block.split(['\n', '\r']).for_each(|line| self.learn(line));
                Ok(())
            };
            // What cannot be read has been reported.
            let _ = File::open(file).and_then(|file| rankle_logs::copy::blocks(file, learn));
        }
    }

    /// A secret that a line gives to a name is hidden wherever else it is.
    pub fn learn(&mut self, line: &str) {
        let variable = line.contains('=').then(|| VARIABLE.captures(line)).flatten().and_then(|found| {
            let value = found.get(3)?.as_str().trim_end().trim_matches(['"', '\'']);
            is_secret(&found[2], value).then_some(value)
        });
        // A variable's value is surer to be one, so the others leave room for it.
        let others = printed_secrets(line).map(|value| (value, Secrets::MOST_PRINTED / 2));
        for (value, room) in variable.map(|value| (value, Secrets::MOST_PRINTED)).into_iter().chain(others) {
            let is_wanted = value.len() >= Secrets::SHORTEST && self.printed.len() < room;
            if is_wanted && self.printed.insert(value.to_owned()) {
                self.renew();
            }
        }
    }

    /// Takes a line without its ending.
    pub fn line(&mut self, line: &str) -> String {
        static BASE64: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9+/=]+\s*$"));
        self.is_in_key &= !line.contains("-----END") && BASE64.is_match(line);
        let hidden = match self.secrets.text(line) {
            _ if self.is_in_key => BASE64.replace(line, HIDDEN).into_owned(),
            hidden => match line.contains('=').then(|| VARIABLE.captures(line)).flatten() {
                Some(found) if self.secrets.variable(&found[2], &found[3]) == HIDDEN => {
                    format!("{}{}={HIDDEN}", &found[1], &found[2])
                }
                _ if hidden == line => hidden,
                _ => self.around_code(&self.secrets.path(line)),
            },
        };
        self.is_in_key |= line.contains("-----BEGIN") && line.trim_end().ends_with("PRIVATE KEY-----");
        self.count += usize::from(hidden != line);
        hidden
    }

    /// Hides them in what reports quote from the logs. A record has none.
    pub fn reports(&mut self, logs: &[Log], reports: &mut [Report]) {
        self.spare(logs);
        for Report { findings, warnings, outcome, paths, .. } in
            reports.iter_mut().filter(|_| !logs.is_empty())
        {
            let quoted = findings.iter_mut().chain(warnings).flat_map(|finding| {
                let quoted = finding.evidence.iter_mut().map(|evidence| &mut evidence.text);
                quoted.chain([&mut finding.summary]).chain(&mut finding.next_steps)
            });
            let texts = quoted.chain([outcome]).chain(paths.iter_mut().map(|path| &mut path.note));
            texts.for_each(|text| *text = self.line(text));
        }
    }

    /// `auth.c:12` and `cache::key::get` look like settings, and a mangled name looks random.
    fn around_code(&self, line: &str) -> String {
        const CODE: &str = r"(?:^|[\s(<'\[])_[ZR][A-Z0-9]\w+|\w+(?:::~?\w+)+|[\w-]+\.(?:[cfhF]|cc|cpp|cxx|hpp|cu|[fF]90|py|rs|go|jl):\d+|(\w{20,})";
        static PLAIN: LazyLock<Regex> = LazyLock::new(|| pattern(CODE));
        // A list of arguments must keep its form.
        static ARGUMENTS: LazyLock<Regex> =
            LazyLock::new(|| pattern(&format!(r"{CODE}|\w+=(?:0x[0-9a-f]{{1,16}}\b|<optimized out>)|, |\)")));
        static FRAME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"#\d+ .* \(\w+=.*\)|^[^"']*\w\(\w+=[^"']*$"#));
        static STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(\w+)(=0x[0-9a-f]+ ")([^"]*)"#));
        let string = |found: &Captures| {
            format!("{}{}{}", &found[1], &found[2], self.secrets.variable(&found[1], &found[3]))
        };
        let line = STRING.replace_all(line, string);
        let (mut hidden, mut from) = (String::new(), 0);
        for found in if FRAME.is_match(&line) { &ARGUMENTS } else { &PLAIN }.captures_iter(&line) {
            let is_code = found.get(1).is_none_or(|word| self.functions.contains(word.as_str()));
            if let Some(code) = found.get(0).filter(|_| is_code) {
                hidden.extend([&self.secrets.text(&line[from..code.start()]), code.as_str()]);
                from = code.end();
            }
        }
        hidden + &self.secrets.text(&line[from..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rankle_model::log::Trace;

    #[test]
    fn secrets_go_and_code_stays() {
        let code = [
            "./a(_ZN5hydro4GridIdE7advanceERKNS_5StateEi+0x1f)[0x40]",
            "#3  0x01 in cache::key::get (key=0x7ffc10, n=3) at auth.c:12",
        ];
        let secrets = [
            ("export DB_PASSWORD=open sesame", "export DB_PASSWORD=[hidden]"),
            ("cannot log in with open sesame", "cannot log in with [hidden]"),
            (
                "#0  f (token=0x40 \"abc\", key=987) at a.c:1",
                "#0  f (token=0x40 \"[hidden]\", key=[hidden]) at a.c:1",
            ),
            ("api_key: firstword", "api_key: [hidden]"),
            ("+ ./train --token secondword", "+ ./train --token [hidden]"),
            ("refused firstword and secondword", "refused [hidden] and [hidden]"),
            ("> Authorization: Bearer 9f8e7d6c5b4a", "> Authorization: [hidden] [hidden]"),
            ("Password: Permission denied", "Password: [hidden] denied"),
            ("PermissionError: Permission denied", "PermissionError: Permission denied"),
            (
                r#"{"token": "hunterZ22", "db_password": "Sunshine"}"#,
                r#"{"token": [hidden], "db_password": [hidden]}"#,
            ),
            ("refused hunterZ22 and Sunshine", "refused [hidden] and [hidden]"),
            ("monitor_key: memory", "monitor_key: [hidden]"),
            ("CUDA out of memory", "CUDA out of memory"),
            ("max_token=131072 sort_key=density", "max_token=[hidden] sort_key=[hidden]"),
            (r#"{"key": "cells in"}"#, r#"{"key": [hidden]}"#),
            ("131072 cells in check_density", "131072 cells in check_density"),
            ("-----BEGIN RSA PRIVATE KEY-----", "[hidden]"),
            ("/short/line+of/it==", "[hidden]"),
            ("-----END RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"),
            ("done", "done"),
        ];
        let mut hiding = Hiding::default();
        for (line, hidden) in secrets.into_iter().chain(code.map(|line| (line, line))) {
            hiding.learn(line);
            assert_eq!(hiding.line(line), hidden);
        }
        (0..300).for_each(|step| hiding.learn(&format!("step 1 batch_key=sample{step:03}")));
        hiding.learn("export DB_PASSWORD=late-comer");
        assert_eq!(hiding.line("refused late-comer"), "refused [hidden]");

        let mut hiding = Hiding::default();
        hiding.learn("    self.secret = read_secret");
        let frames = vec![Frame { function: Some("read_secret".to_owned()), ..Frame::default() }];
        hiding.spare(&[Log { traces: vec![Trace { frames, ..Trace::default() }], ..Log::default() }]);
        assert_eq!(hiding.line("line 3, in read_secret"), "line 3, in read_secret");
    }
}
