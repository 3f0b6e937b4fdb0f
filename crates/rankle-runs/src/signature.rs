//! A failure's name: its kind, its function, and the words that tell it from others of that kind.
//!
//! It is drawn from what a record and a log have in common, which is mostly the program's own words.

use rankle_model::{Finding, Frame, Kind};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// A message is known by this many of its first words.
const WORDS: usize = 14;

/// These come and go with the size that they follow.
const UNITS: [&str; 12] = ["b", "byte", "bytes", "kb", "kib", "mb", "mib", "gb", "gib", "tb", "tib", "s"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Signature {
    /// `None` for an exit code that nothing explains.
    pub kind: Option<Kind>,
    /// `hang in limit_slopes`. It has no address, rank, host or line, and equal texts are one failure.
    pub text: String,
}

impl From<String> for Signature {
    fn from(text: String) -> Signature {
        Signature { kind: text.split([' ', ':']).next().and_then(Kind::named), text }
    }
}

impl From<Signature> for String {
    fn from(signature: Signature) -> String {
        signature.text
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

impl Signature {
    /// Six hex digits that stand for the text.
    pub fn id(&self) -> String {
        format!("{:06x}", crc32fast::hash(self.text.as_bytes()) >> 8)
    }

    pub(crate) fn of_kind(kind: Kind) -> Signature {
        Signature { kind: Some(kind), text: kind.name().to_owned() }
    }

    pub(crate) fn of(finding: &Finding) -> Signature {
        let frame = place(finding);
        let function = frame.and_then(function);
        let place = function.clone().or_else(|| frame.and_then(module));
        let place = place.map_or(String::new(), |place| format!(" in {place}"));
        let detail = detail(finding, function.is_some()).filter(|detail| !detail.is_empty());
        let detail = detail.map_or(String::new(), |detail| format!(": {detail}"));
        Signature { kind: Some(finding.kind), text: format!("{}{place}{detail}", finding.kind.name()) }
    }

    /// Where in its binary a frame without a name is. That holds for one build only.
    pub(crate) fn offset(finding: &Finding) -> Option<u64> {
        let nameless = place(finding).filter(|frame| function(frame).is_none() && !frame.module.is_empty());
        nameless.map(|frame| frame.start).filter(|&start| start != 0)
    }
}

/// The frame, unless such a failure finds a rank wherever it happens to be.
fn place(finding: &Finding) -> Option<&Frame> {
    let anywhere = [Kind::Killed, Kind::NodeFailure, Kind::NetworkError, Kind::RegistrationExhaustion];
    finding.frame.as_ref().filter(|_| !anywhere.contains(&finding.kind))
}

/// Without what the compiler adds, and template arguments, which every tool spells in its own way.
fn function(frame: &Frame) -> Option<String> {
    static ADDED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\.(?:isra|constprop|part|cold|lto_priv|llvm|_omp_fn|omp_outlined|specialized|__uniq|[0-9])[.0-9]*| \[clone [^\]]*\]|\[abi:[a-z0-9]+\]",
        )
    });
    let name = frame.function.as_deref().filter(|name| *name != "??" && !name.contains("+0x"))?;
    if frame.python || name.starts_with('<') || name.contains("operator") {
        return Some(name.to_owned());
    }
    let mut depth = 0;
    let is_outside = |c: &char| {
        depth += i32::from(*c == '<') - i32::from(*c == '>');
        depth == 0 && *c != '>'
    };
    Some(ADDED.replace_all(name, "").chars().filter(is_outside).collect())
}

/// `libucp.so` for `libucp.so.0.0.0`, and `solver` for `solver-1.8`.
fn module(frame: &Frame) -> Option<String> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?:-[vr]?[0-9]+(?:-|$)|[-_.][vr]?[0-9]+\.[0-9]|[0-9]+\.[0-9]|\.cpython-).*")
    });
    let name = frame.module_name();
    let (stem, ending) = match name.split_once(".so.").map(|parts| parts.0).or(name.strip_suffix(".so")) {
        Some(stem) => (stem, ".so"),
        None => (name, ""),
    };
    Some(VERSION.replace(stem, "").into_owned() + ending).filter(|name| !name.is_empty())
}

fn detail(finding: &Finding, has_function: bool) -> Option<String> {
    static CONDITION: LazyLock<Regex> = LazyLock::new(|| pattern(r"[Aa]ssertion [`'](.+)['`] failed"));
    static CHECK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:AssertionError|runtime error):? ?(.*)"));
    static THROWN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"throwing an instance of '([^']+)'|^(?:raised|threw) (\S+)$"));
    static RAISED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([A-Za-z_.]+(?:Error|Exception)):"));
    static MPI_ERROR: LazyLock<Regex> = LazyLock::new(|| pattern(r"(MPI_ERR_[A-Z_]+)"));
    static ROUTINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"MPI_[A-Z][a-z_]+"));

    let (deed, words) = sentence(finding);
    let find = |pattern: &Regex| {
        let mut texts = [&deed].into_iter().chain(finding.evidence.iter().map(|evidence| &evidence.text));
        let found = texts.find_map(|text| pattern.captures(text))?;
        Some(found.iter().skip(1).flatten().next()?.as_str().to_owned())
    };
    let shape = |text: &str| shape(text, &finding.hosts);
    let said = finding.evidence.first().filter(|evidence| evidence.source == "stderr");
    let message = words.or(said.map(|evidence| evidence.text.as_str())).map(shape);
    let message = message.filter(|message| message.contains(char::is_alphabetic));
    match finding.kind {
        // Which calls the others wait in depends on how many they are.
        Kind::Hang | Kind::Slowdown => finding.frame.is_none().then(|| {
            let routines =
                BTreeSet::from_iter(ROUTINE.find_iter(&finding.summary).map(|found| found.as_str()));
            Vec::from_iter(routines).join(", ")
        }),
        Kind::GpuOutOfMemory | Kind::HostOutOfMemory | Kind::AbsurdAllocation => None,
        Kind::RegistrationExhaustion | Kind::HeapCorruption | Kind::NodeFailure => None,
        Kind::ArithmeticError | Kind::IllegalInstruction => None,
        Kind::InvalidMemoryAccess => {
            ["SIGBUS", "out of stack"].into_iter().find(|mark| deed.contains(mark)).map(str::to_owned)
        }
        // A condition is source code, and its numbers are part of it.
        Kind::Assertion => find(&CONDITION)
            .or_else(|| Some(deed.split('`').nth(1)?.to_owned()))
            .or_else(|| find(&CHECK).as_deref().map(shape))
            .or(message),
        Kind::UncaughtException => match (find(&THROWN).or_else(|| find(&RAISED)), message) {
            (Some(name), Some(message)) if !has_function => Some(format!("{name}: {message}")),
            (name, _) => name.or_else(|| Some(shape(&deed))),
        },
        Kind::ApplicationAbort if message.is_none() && deed.starts_with("exited") => Some(deed),
        Kind::ApplicationAbort => message.or_else(|| Some(shape(&deed))),
        // Only some MPIs print the error before they end the process.
        Kind::MpiUsageError if has_function => None,
        Kind::MpiUsageError => find(&MPI_ERROR).or_else(|| Some(shape(&deed))),
        _ => Some(shape(&deed)),
    }
}

/// What the summary says that the blamed did, and the program's words that it quotes.
fn sentence(finding: &Finding) -> (String, Option<&str>) {
    static SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:(?:after the hang|in [^,]+), )*(?:a child process of )?",
            r"(?:ranks? [0-9,…-]+|a (?:child )?process|[0-9]+ processes|the job)(?:, ranks? [^ ]+ among them,)?",
            r"(?: on (?:[0-9]+ hosts|[^ ]+))? ",
        ))
    });
    let summary = &*finding.summary;
    let of_a_job = summary.split_once(": ").filter(|(job, _)| job.starts_with("job "));
    let summary = of_a_job.map_or(summary, |(_, rest)| rest);
    let (head, words) = summary.split_once(": ").map_or((summary, None), |(head, words)| (head, Some(words)));
    let mut head = head.to_owned();
    if let Some(frame) = &finding.frame {
        let name = frame.name();
        head = head.trim_start_matches(&format!("in {name}, ")).replace(&format!(" in {name}"), "");
    }
    let head = SUBJECT.replace(&head, "");
    let end = [", ", "; ", " ("].into_iter().filter_map(|mark| head.find(mark)).min();
    (head[..end.unwrap_or(head.len())].to_owned(), words.and_then(|words| words.split("; the ").next()))
}

/// A message with `#` for each number, address, path and host, and without who said it.
fn shape(message: &str, hosts: &[String]) -> String {
    let mut words: Vec<&str> = Vec::new();
    for word in message.split(|c: char| c.is_whitespace() || c == '=').filter(|word| !word.is_empty()) {
        let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_host = hosts.iter().any(|host| bare.split('.').next() == Some(host));
        let is_nan = ["nan", "inf", "nil"].iter().any(|number| bare.eq_ignore_ascii_case(number));
        let varies = is_host || is_nan || word.contains(|c: char| c.is_ascii_digit() || c == '/');
        let follows_number = words.last() == Some(&"#");
        match words[..] {
            [] if varies || bare.is_empty() => {}
            // A log's signatures take this for no part of the message.
            [] if ["error:", "fatal:"].iter().any(|label| word.eq_ignore_ascii_case(label)) => {}
            [only] if only.eq_ignore_ascii_case("fatal") && word.eq_ignore_ascii_case("error:") => {
                words.clear()
            }
            [only] if varies && ["rank", "task", "process"].contains(&&*only.to_lowercase()) => words.clear(),
            _ if follows_number && (varies || UNITS.contains(&&*bare.to_lowercase())) => {}
            _ if varies => words.push("#"),
            [] => words.push(word.trim_start_matches(['[', '('])),
            _ => words.push(word),
        }
    }
    words.truncate(WORDS);
    words.join(" ").chars().take(160).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rankle_model::{Certainty, Evidence};

    fn text(kind: Kind, function: Option<&str>, summary: &str, said: &str) -> String {
        let frame = |name: &str| match name.strip_prefix('/') {
            Some(_) => Frame { module: name.into(), start: 0x1305, ..Frame::default() },
            None => Frame { function: Some(name.into()), ..Frame::default() },
        };
        let finding = Finding {
            kind,
            certainty: Certainty::Likely,
            summary: summary.into(),
            ranks: Default::default(),
            hosts: vec!["head".into()],
            frame: function.map(frame),
            process: None,
            evidence: vec![Evidence::new(if said.is_empty() { "probe" } else { "stderr" }, said.into())],
            next_steps: Vec::new(),
            spare: None,
        };
        Signature::of(&finding).text
    }

    #[test]
    fn a_message_loses_what_varies() {
        for (summary, said) in [
            ("rank 3 called MPI_Abort, in the main loop", "rank 3: no room for 12.5 MiB on head in /tmp/a"),
            ("job 41: 2 processes on n1 called MPI_Abort: no room for 1 byte on n1 in /x", ""),
            ("ranks 0-7,9 called MPI_Abort", "[0] no room for 0x7f00 bytes on n2.site in ./b"),
        ] {
            let text = text(Kind::ApplicationAbort, None, summary, said);
            assert_eq!(text, "application-abort: no room for # on # in #");
        }
    }

    #[test]
    fn conditions_types_and_exit_codes_tell_failures_apart() {
        let assertion = |said| text(Kind::Assertion, Some("f"), "rank 1 failed an assertion in f", said);
        assert_eq!(assertion("a: a.c:9: f: Assertion `n > 0' failed."), "assertion in f: n > 0");
        assert_eq!(assertion("b: a.c:12: f: Assertion `n > 1' failed."), "assertion in f: n > 1");
        let raised = |summary| text(Kind::UncaughtException, Some("f"), summary, "");
        assert_eq!(raised("rank 3 raised KeyError in f: 3"), "uncaught-exception in f: KeyError");
        assert_eq!(raised("in f, rank 0 raised OSError, at start-up"), "uncaught-exception in f: OSError");
        let exited =
            text(Kind::ApplicationAbort, None, "rank 1 exited early with code 3; the job went on", "");
        assert_eq!(exited, "application-abort: exited early with code 3");
    }

    #[test]
    fn a_place_has_no_address_version_or_clone() {
        let crash = |place| text(Kind::InvalidMemoryAccess, Some(place), "rank 1 died of SIGSEGV", "");
        assert_eq!(crash("/lib/libucp.so.0.0.0"), "invalid-memory-access in libucp.so");
        assert_eq!(crash("Grid<std::pair<int, int> >::step.isra.0"), "invalid-memory-access in Grid::step");
        for (place, name) in [
            ("/solver-1.8", "solver"),
            ("/solver_v2.1.x", "solver"),
            ("/solver_3d", "solver_3d"),
            ("/libc-2.28.so", "libc.so"),
            ("/libmkl_avx512.so.2", "libmkl_avx512.so"),
            ("/_grid.cpython-311-x86_64-linux-gnu.so", "_grid.so"),
            ("contained.3925", "contained"),
        ] {
            assert_eq!(crash(place), format!("invalid-memory-access in {name}"));
        }
        assert_eq!(crash("<module>"), "invalid-memory-access in <module>");
    }
}
