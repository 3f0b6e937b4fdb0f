//! Finds the values that a text gives to the names of secrets.

use super::SECRET_NAME;
use regex::bytes::{Regex, RegexBuilder};
use std::ops::Range;
use std::sync::LazyLock;

/// Words that are too rare or too short to hide the rest of a line of output for.
const MORE_NAMES: &str = concat!(
    r"(?i:(?:admin|db|ftp|mail|pg|proxy|root|smtp|sql|ssh|user)(?:pass|pwd?)|webhook|precondition_transports",
    r"|(?:^|[^a-z])(?:jwt|creds|passcode|(?:pat|sig|signature)$))",
);

pub fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the pattern is valid")
}

/// Whether a name is that of a secret, and the value is more than a switch or the place where one is kept.
pub fn is_secret(name: &str, value: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!("(?:{SECRET_NAME}|{MORE_NAMES})(?:$|[^A-Za-z])")));
    const SWITCHES: [&str; 8] = ["true", "false", "yes", "no", "on", "off", "none", "auto"];
    let is_switch = || {
        value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit())
            || SWITCHES.iter().any(|word| word.eq_ignore_ascii_case(value))
    };
    let is_place = || {
        let ends = ["file", "path", "dir", "root", "home", "sock"]
            .iter()
            .any(|end| name.to_ascii_lowercase().ends_with(end));
        name == "PWD" || ends && value.starts_with(['/', '.', '~'])
    };
    NAME.is_match(name.as_bytes()) && !is_switch() && !is_place()
}

/// Where a text gives a value to a secret's name, as in `--token x`, `'--token', 'x'`, `API_KEY=x`,
/// `"password": "x"` or a table's `| api_key | x |`.
pub fn settings(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let sets = r#"(?:\\?["']\]?)? *(?:: *(?:str|bytes) *=|=>|[=:]) *"#;
        pattern(&format!(r#"[\w.-]+(?:==|{sets}| \.{{3,}} +| *\| *|[ \t]+|["'], *|>)"#))
    });
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"^(?:\\"[^"]*"?|[bru]?"[^"]*"?|[bru]?'[^']*'?|\(["'][^)]*\)?|[^\s"'&;=](?:[^\s"'&;<]|<[^/\s])*)"#,
        )
    });
    let mut settled = 0;
    NAME.find_iter(text.as_bytes()).filter_map(move |found| {
        let (lead, rest) = (&text[found.range()], &text[found.end()..]);
        let (name, between) =
            lead.split_at(lead.find(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c))?);
        (found.start() >= settled && is_secret(name, "any")).then_some(())?;
        let value = &rest[VALUE.find(rest.as_bytes())?.range()];
        let bare = unquoted(value);
        // A colon may be part of a list or of a URL.
        let sets = match () {
            _ if between.contains('=') => true,
            _ if between.contains(':') => {
                let before = &text[..found.start()];
                !rest.starts_with('/') && !before.ends_with('/') && !is_prose(before, name, value)
            }
            _ if name.starts_with('-') => !bare.starts_with("--"),
            _ => is_mixed(bare),
        };
        (sets && is_secret(name, bare)).then(|| {
            settled = found.end() + value.len();
            (name, found.end()..settled)
        })
    })
}

pub fn unquoted(value: &str) -> &str {
    let quoted = value.strip_prefix(['b', 'r', 'u']).filter(|rest| rest.starts_with(['"', '\'']));
    quoted.unwrap_or(value).trim_matches(['"', '\'', '\\'])
}

/// Whether people choose what has this name, so that it may be a plain word.
fn is_chosen(name: &str) -> bool {
    static CHOSEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)passw|passphrase|\wpass$|pwd$|secret|api.?key|^-+token$"));
    CHOSEN.is_match(name.as_bytes())
}

/// `Unexpected token: EOF`, `memory key: Cannot allocate`, and the function of a failed assertion.
fn is_prose(before: &str, name: &str, value: &str) -> bool {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:[A-Z]{1,8}|[A-Za-z][a-z]{0,15}(?:[./][a-z]{1,16})*)[.,]?$"));
    let is_word = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_in_sentence =
        before.strip_suffix(' ').and_then(|before| before.rsplit(' ').next()).is_some_and(is_word);
    value == "Assertion"
        || is_in_sentence && is_word(name) && !is_chosen(name) && WORD.is_match(value.as_bytes())
}

/// Whether it is neither a word, nor a number, nor a place in the code.
fn is_mixed(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    value.len() >= 8
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
        && !value.starts_with("0x")
        && !value.contains(['.', ':', '(', '=', '/'])
}

/// The values that a line of a log gives to a secret's name, and that are secrets wherever they recur.
/// Those of `monitor_key: memory` and `Password: Permission denied` are not.
pub fn printed_secrets(line: &str) -> impl Iterator<Item = &str> {
    settings(line).filter_map(|(name, range)| {
        let value = unquoted(&line[range.clone()]);
        let opens_a_sentence = line[range.end..].starts_with(' ')
            && value
                .strip_prefix(char::is_uppercase)
                .is_some_and(|rest| rest.chars().all(char::is_lowercase));
        let is_code = value.starts_with(['<', ':', '(', '[', '{']) || value.starts_with("0x");
        let is_long = value.len() >= 20 && value.contains(char::is_numeric) && !value.starts_with('/');
        (!is_code && (is_mixed(value) || is_long || is_chosen(name) && !opens_a_sentence)).then_some(value)
    })
}
