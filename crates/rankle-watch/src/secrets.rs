//! Hides what looks like a secret in a line of a job's output, before it reaches a record.

mod named;
mod values;

pub use named::{is_secret, printed_secrets};

use regex::{Captures, Regex};
use std::sync::LazyLock;

/// The end of any name, such as `PGPASSWORD`, or a short word that must stand apart, as in `API_KEY`.
const SECRET_NAME: &str = r"(?i-u:passw(?:or)?ds?|passphrase|secrets?|token|credentials?|(?:api|access|account|auth|encryption|licen[cs]e|master|private|secret|signing)_?keys?)|(?:^|[^A-Za-z])(?i-u:key|pass|pwd?|auth|authorization|bearer|cookie|(?:curl|wget)[ \x22\x27][ -~]*-u(?:ser)?)";

static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    // From a secret's name on; credentials in a URL; a long word of mixed letters and digits.
    let hidden = format!(r"({SECRET_NAME})[^A-Za-z].*|(://)\S*@|[A-Za-z0-9+]{{20,}}");
    let place =
        r#"^[^"]{0,24}File "[^"@?]*", line \d+, in \S+$|^\S+: \S+:\d+: [^"]+: Assertion `[^"]*' failed\.$"#
            .to_owned();
    [hidden, r"\x1b\[[0-9;?]*[A-Za-z]".to_owned(), place]
        .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
});

pub fn own_environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// The values of the variables whose names are those of secrets.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// A shorter value would be found by chance.
    pub const SHORTEST: usize = 6;

    pub fn new(environment: impl Iterator<Item = (String, String)>) -> Secrets {
        Secrets::default().with_those_of(environment)
    }

    pub fn with_those_of(mut self, variables: impl Iterator<Item = (String, String)>) -> Secrets {
        self.extend(variables.filter(|(name, value)| is_secret(name, value)).map(|pair| pair.1));
        self
    }

    /// The longest come first, since one may hold another.
    fn extend(&mut self, values: impl Iterator<Item = String>) {
        self.0.extend(values.filter(|value| value.len() >= Self::SHORTEST));
        self.0.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.0.dedup();
    }

    /// The line without colours or secrets, cut after `most` characters.
    pub fn hide(&self, line: &str, most: usize) -> String {
        let [hidden, colour, place] = &*PATTERNS;
        let mut line = self.path(&colour.replace_all(line, ""));
        let mixed = |word: &str| {
            word.chars().any(|c| c.is_ascii_digit()) && word.chars().any(|c| c.is_ascii_alphabetic())
        };
        // A traceback's file and function are what any stack shows, and may well be `get_token`. An
        // assertion without a string is only code, too.
        if !place.is_match(&line) {
            let replace = |found: &Captures| match (found.get(1), found.get(2)) {
                (Some(name), _) => format!("{} [hidden]", name.as_str()),
                (_, Some(_)) => "://[hidden]@".to_owned(),
                _ if mixed(&found[0]) => "[hidden]".to_owned(),
                _ => found[0].to_owned(),
            };
            line = hidden.replace_all(&line, replace).into_owned();
        }
        line.chars().take(most).chain((line.chars().count() > most).then_some('…')).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_not_quoted() {
        let secrets = Secrets::new([("DB_PASS".to_owned(), "hunter22".to_owned())].into_iter());
        let quote = |line| secrets.hide(line, 100);
        assert_eq!(quote("\x1b[1mstep 1480 t=0.2871\x1b[0m"), "step 1480 t=0.2871");
        assert_eq!(quote("using Password: abc def"), "using Password [hidden]");
        assert_eq!(quote("GET https://ann:pw@host/x"), "GET https://[hidden]@host/x");
        assert_eq!(quote("logged in with hunter22"), "logged in with [hidden]");
        assert_eq!(quote("got ghx_0123456789abcdefghijABCDEFGHIJ"), "got ghx_[hidden]");
        assert_eq!(quote("id AKIAIOSFODNN7EXAMPLE"), "id [hidden]");
        assert_eq!(quote("Auth: Basic dXNl"), "Auth [hidden]");
        assert_eq!(quote("API_KEY=1"), "API_KEY [hidden]");
        for line in [
            "PGPASSWORD=s3c",
            r#"{"clientSecret": "s3c"}"#,
            "sessionToken=s3c",
            "API_KEYS=s3c",
            "curl -s -u ann:s3c host",
            "['curl', '-u', 'ann:s3c']",
            "postgres://ann:a/b@s3c@db",
        ] {
            assert!(!quote(line).contains("s3c"), "{}", quote(line));
        }
        for harmless in [
            "tokens/s: 1234 loss 0.3",
            "monkey patch 5 of 9",
            "tests passed: 4",
            "lex: lex.c:3: next_token: Assertion `token != NULL' failed.",
            r#"  File "/a/auth.py", line 3, in get_token"#,
        ] {
            assert_eq!(quote(harmless), harmless);
        }
    }
}
