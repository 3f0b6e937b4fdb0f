//! The kind of a line: what is left of it without numbers, times, addresses, ranks and hosts.

use crate::Noise;

/// Lines that agree this far are of one kind.
const LONGEST: usize = 200;

/// Words that go with a number, and change with it.
fn is_measure(word: &str) -> bool {
    matches!(word, "ns" | "us" | "ms" | "s" | "sec" | "min" | "h" | "AM" | "PM")
        || matches!(word, "B" | "kB" | "KB" | "MB" | "GB" | "TB" | "KiB" | "MiB" | "GiB" | "TiB")
}

fn is_date(word: &str) -> bool {
    const NAMES: &str = "MonTueWedThuFriSatSunJanFebMarAprMayJunJulAugSepOctNovDec";
    word.len() == 3 && NAMES.as_bytes().chunks(3).any(|name| name == word.as_bytes())
}

/// Each word with a digit becomes `#`, and so does a whole run of them, such as a list of ranks.
pub fn mask(line: &str, host: Option<&str>, kind: &mut String) {
    let plain = line.contains("/tmp").then(|| Noise::default().mask(line, "").replace(['{', '}'], "0"));
    let mut rest = plain.as_deref().unwrap_or(line).trim();
    let is_letter = |c: char| c.is_alphanumeric();
    kind.clear();
    // Where the last `#` ends, while only punctuation has followed it.
    let mut number_end = None;
    while !rest.is_empty() && kind.len() < LONGEST {
        let gap;
        (gap, rest) = rest.split_at(rest.find(is_letter).unwrap_or(rest.len()));
        // Padding and rules vary with the width of what they surround.
        for c in gap.chars().map(|c| if c.is_whitespace() { ' ' } else { c }).take(LONGEST) {
            if !kind.ends_with(c) {
                kind.push(c);
            }
        }
        let own_host =
            host.filter(|host| rest.strip_prefix(host).is_some_and(|after| !after.starts_with(is_letter)));
        let end = own_host.map(str::len).filter(|&end| end > 0);
        let word;
        (word, rest) = rest.split_at(end.or_else(|| rest.find(|c| !is_letter(c))).unwrap_or(rest.len()));
        let varies = end.is_some() || word.bytes().any(|c| c.is_ascii_digit()) || is_date(word);
        match number_end {
            Some(end) if varies || is_measure(word) => kind.truncate(end),
            _ if varies => {
                kind.truncate(kind.trim_end_matches([' ', '-', '+']).len());
                kind.push_str(if kind.ends_with(is_letter) { " #" } else { "#" });
                number_end = Some(kind.len());
            }
            _ => {
                kind.extend(word.chars().take(LONGEST));
                number_end = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    fn kind(line: &str) -> String {
        let mut kind = String::new();
        super::mask(line, Some("login-a"), &mut kind);
        kind
    }

    #[test]
    fn lines_that_differ_in_numbers_are_of_one_kind() {
        for (one, two) in [
            ("step    9 e=-1.5e-03 took 80 ms", "step 1480 e= 2.25 took 1.2 s"),
            ("ranks 1,2,7 on nid00012 at 0x7ffe10", "ranks 4 on login-a at 0x55aa"),
            ("began Mon Mar  2 10:00:01 2026", "began Tue Apr 14 09:10:11 2026"),
            ("wrote /tmp/tmp.abcdefghij/out", "wrote /tmp/tmp.Qa8zRtxx01/out"),
        ] {
            assert_eq!(kind(one), kind(two));
        }
        assert_ne!(kind("residual 1e-3"), kind("residual nan"));
        assert_eq!(kind("rank 3: naïve step 12 failed"), "rank #: naïve step # failed");
    }
}
