//! Scans a job's output for `--progress` and for its last line, and tells the agent.

use crate::link::{Link, Message};
use regex::bytes::Regex;
use std::sync::LazyLock;
use std::time::Instant;

/// Of a longer line, only this much is kept and matched.
const LONGEST: usize = 8192;
/// Characters of the last line that a report quotes.
const QUOTED: usize = 100;
/// As a word of its own, or as the end of a name such as `API_KEY`.
const SECRET_NAME: &str = r"(?:(?:^|[^A-Za-z])(?i-u:(?:api|access|auth|private|secret)?(?:token|key)|secrets?|pass(?:word|wd|phrase)?|pwd?|credentials?|auth|authorization|bearer|cookie))";

pub struct Lines {
    pattern: Option<Regex>,
    link: Option<Link>,
    /// The line that has not ended yet.
    partial: Vec<u8>,
    /// That line has matched already, as a progress bar does before its end.
    counted: bool,
    last: Option<(Vec<u8>, Instant)>,
    matches: u64,
}

impl Lines {
    pub fn new(pattern: Option<Regex>, socket: &str) -> Lines {
        Lines {
            pattern,
            link: Link::connect(socket).ok(),
            partial: Vec::new(),
            counted: false,
            last: None,
            matches: 0,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n' || byte == b'\r') {
            let text = piece.strip_suffix(b"\n").or(piece.strip_suffix(b"\r"));
            let room = LONGEST - self.partial.len();
            self.partial.extend(text.unwrap_or(piece).iter().take(room));
            // rankle's own reports share a file with the job's stderr, and quote its output.
            let own = [&b"rankle: "[..], b"  last output, ", b"warning: the job went on"]
                .iter()
                .any(|s| self.partial.starts_with(s));
            if !own
                && !self.counted
                && self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(&self.partial))
            {
                (self.matches, self.counted) = (self.matches + 1, true);
            }
            if !own && !self.partial.trim_ascii().is_empty() {
                self.last = Some((self.partial.clone(), Instant::now()));
            }
            if text.is_some() || room == 0 && self.pattern.is_some() {
                self.partial.clear();
                self.counted = false;
            }
        }
    }

    pub fn tell(&self, message: &Message) {
        if let Some(link) = &self.link {
            let _ = link.send(message, None);
        }
    }

    /// Forgets the unfinished line, after some output was skipped.
    pub fn skip(&mut self) {
        self.partial.clear();
    }

    /// Tells the agent what is new, if it has room to hear.
    pub fn report(&mut self) {
        let (Some(link), Some((line, at))) = (&self.link, &self.last) else { return };
        let last_line = Some(quotable(
            &String::from_utf8_lossy(line),
            std::env::vars_os().filter_map(|(k, v)| Some((k.into_string().ok()?, v.into_string().ok()?))),
        ));
        if link
            .send(
                &Message::Output { matches: self.matches, last_line, ago: at.elapsed().as_secs_f64() },
                None,
            )
            .is_ok()
        {
            (self.matches, self.last) = (0, None);
        }
    }
}

/// A line as the record may hold it: short, and without anything that looks like a secret.
fn quotable(line: &str, environment: impl Iterator<Item = (String, String)>) -> String {
    static PATTERNS: LazyLock<[regex::Regex; 3]> = LazyLock::new(|| {
        // From a secret's name on; credentials in a URL; a long word of mixed letters and digits.
        let hidden = format!(r"({SECRET_NAME})[^A-Za-z].*|(://)[^/@ ]*@|[A-Za-z0-9+]{{20,}}");
        [hidden, format!("{SECRET_NAME}(?:$|[^A-Za-z])"), r"\x1b\[[0-9;?]*[A-Za-z]".to_owned()]
            .map(|pattern| regex::Regex::new(&pattern).expect("the pattern is valid"))
    });
    let [hidden, secret_name, colour] = &*PATTERNS;
    let mut line = colour.replace_all(line.trim(), "").into_owned();
    for (_, value) in
        environment.filter(|(name, value)| value.len() >= 6 && name != "PWD" && secret_name.is_match(name))
    {
        line = line.replace(&value, "[hidden]");
    }
    let line = hidden.replace_all(&line, |found: &regex::Captures| match (found.get(1), found.get(2)) {
        (Some(name), _) => format!("{} [hidden]", name.as_str()),
        (_, Some(_)) => "://[hidden]@".to_owned(),
        _ if found[0].chars().any(|c| c.is_ascii_digit())
            && found[0].chars().any(|c| c.is_ascii_alphabetic()) =>
        {
            "[hidden]".to_owned()
        }
        _ => found[0].to_owned(),
    });
    line.chars().take(QUOTED).chain((line.chars().count() > QUOTED).then_some('…')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_not_quoted() {
        let quote = |line| quotable(line, [("DB_PASS".to_owned(), "hunter22".to_owned())].into_iter());
        assert_eq!(quote("\x1b[1mstep 1480 t=0.2871\x1b[0m"), "step 1480 t=0.2871");
        assert_eq!(quote("using Password: abc def"), "using Password [hidden]");
        assert_eq!(quote("GET https://ann:pw@host/x"), "GET https://[hidden]@host/x");
        assert_eq!(quote("logged in with hunter22"), "logged in with [hidden]");
        assert_eq!(quote("got ghx_0123456789abcdefghijABCDEFGHIJ"), "got ghx_[hidden]");
        assert_eq!(quote("id AKIAIOSFODNN7EXAMPLE"), "id [hidden]");
        assert_eq!(quote("Auth: Basic dXNl"), "Auth [hidden]");
        assert_eq!(quote("API_KEY=1"), "API_KEY [hidden]");
        for harmless in ["tokens/s: 1234 loss 0.3", "monkey patch 5 of 9", "tests passed: 4"] {
            assert_eq!(quote(harmless), harmless);
        }
    }

    #[test]
    fn a_line_counts_once_however_it_is_cut() {
        let mut lines = Lines::new(Some(Regex::new(r"^step \d").unwrap()), "");
        for piece in ["st", "ep 1", "0 done\r\nbeat\nstep 2\rstep 3"] {
            lines.feed(piece.as_bytes());
        }
        assert_eq!(lines.matches, 3);
    }
}
