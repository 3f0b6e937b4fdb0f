//! Reads and writes lists of hosts as Slurm and Flux do, and orders hosts as people count.

use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// More than any machine has. A slip such as `n[1-99999999999]` must not fill the memory.
pub const MOST: usize = 200_000;

/// The hosts of `gpu[01-03,07],rack[1-2]n[1-4] login`, each once.
pub fn expand(list: &str) -> Result<Vec<String>> {
    let (mut hosts, mut in_brackets) = (Vec::new(), false);
    let mut separates = |c: char| {
        in_brackets = c == '[' || in_brackets && c != ']';
        !in_brackets && (c == ',' || c.is_whitespace())
    };
    let marked = String::from_iter(list.chars().map(|c| if separates(c) { '\n' } else { c }));
    for pattern in marked.lines().filter(|pattern| !pattern.is_empty()) {
        let names = names(pattern, MOST - hosts.len()).with_context(|| {
            format!("{:?} is no host or list of hosts", String::from_iter(pattern.chars().take(80)))
        })?;
        hosts.extend(names);
    }
    let mut seen = HashSet::new();
    hosts.retain(|host| seen.insert(host.clone()));
    Ok(hosts)
}

fn names(pattern: &str, room: usize) -> Result<Vec<String>> {
    const FORM: &str = "write it like n[01-04,07]";
    ensure!(pattern.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '['), FORM);
    let (mut names, mut rest) = (vec![String::new()], pattern);
    loop {
        let (text, after) = rest.split_once('[').map_or((rest, None), |(text, after)| (text, Some(after)));
        ensure!(text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)), FORM);
        ensure!(names[0].len() + text.len() <= 255, "a name has 255 characters at most");
        ensure!(room > 0, "a list has {MOST} hosts at most");
        names.iter_mut().for_each(|name| name.push_str(text));
        let Some(after) = after else { return Ok(names) };
        let (ranges, after) = after.split_once(']').context(FORM)?;
        let mut numbers = Vec::new();
        for range in ranges.split(',').map(str::trim) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (Ok(from), Ok(to), ..=20) = (first.parse::<u64>(), last.parse::<u64>(), first.len()) else {
                bail!(FORM)
            };
            ensure!(from <= to, "{range} runs backwards");
            let count =
                (to - from).saturating_add(1 + numbers.len() as u64).saturating_mul(names.len() as u64);
            ensure!(count <= room as u64, "a list has {MOST} hosts at most");
            numbers.extend((from..=to).map(|number| format!("{number:00$}", first.len())));
        }
        names = names.iter().flat_map(|name| numbers.iter().map(move |n| format!("{name}{n}"))).collect();
        rest = after;
    }
}

/// `gpu[01-03,07],login`, as Slurm reads and writes it.
pub fn host_list<S: AsRef<str>>(hosts: impl IntoIterator<Item = S>) -> String {
    let mut families: BTreeMap<String, BTreeSet<(usize, Option<u64>)>> = BTreeMap::new();
    for host in hosts {
        let host = host.as_ref();
        let stem = host.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = host[stem.len()..].parse::<u32>().ok().map(u64::from);
        let stem = if number.is_some() { stem } else { host };
        families.entry(stem.to_owned()).or_default().insert((host.len() - stem.len(), number));
    }
    let mut names = Vec::new();
    for (stem, members) in families {
        // Each has its width, and its first and last number.
        let mut ranges: Vec<(usize, u64, u64)> = Vec::new();
        for &(width, number) in &members {
            match (number, ranges.last_mut()) {
                (None, _) => names.push(stem.clone()),
                (Some(number), Some((first_width, _, last)))
                    if number == *last + 1 && format!("{number:00$}", *first_width).len() == width =>
                {
                    *last = number
                }
                (Some(number), _) => ranges.push((width, number, number)),
            }
        }
        let spell = |&(width, first, last): &(usize, u64, u64)| match first == last {
            true => format!("{first:0width$}"),
            false => format!("{first:0width$}-{last:0width$}"),
        };
        match &ranges[..] {
            [] => {}
            [only] if only.1 == only.2 => names.push(stem + &spell(only)),
            _ => names.push(format!("{stem}[{}]", Vec::from_iter(ranges.iter().map(spell)).join(","))),
        }
    }
    names.join(",")
}

/// A key that puts `n9` before `n10`.
pub fn order(host: &str) -> Vec<(usize, Vec<u8>)> {
    let parts = host.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part.to_vec())).collect()
}

/// What `n2`, `N2` and `n2.site.org` have in common.
pub fn key(host: &str) -> String {
    let is_address = host.chars().all(|c| c.is_ascii_digit() || c == '.');
    host.split('.').next().filter(|_| !is_address).unwrap_or(host).to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(hosts: &str) -> String {
        host_list(hosts.split_whitespace())
    }

    #[test]
    fn hosts_fold_into_ranges_and_keep_their_zeros() {
        assert_eq!(list("n10 n9 n2 n1 n3 n2"), "n[1-3,9-10]");
        assert_eq!(list("gpu07 gpu099 gpu100 gpu08 login gpu"), "gpu,gpu[07-08,099-100],login");
        assert_eq!(list("n9 n010 x1c0s1b0n1 n2.site"), "n[9,010],n2.site,x1c0s1b0n1");
        assert_eq!(list(""), "");
    }

    #[test]
    fn lists_unfold_and_keep_their_zeros() {
        let hosts = expand("gpu[08-10,3], r[1-2]n[1-2]b login,gpu3").unwrap();
        assert_eq!(hosts.join(" "), "gpu08 gpu09 gpu10 gpu3 r1n1b r1n2b r2n1b r2n2b login");
        assert_eq!(expand(&host_list(&hosts)).unwrap().len(), hosts.len());
    }

    #[test]
    fn slips_are_refused() {
        for list in
            ["n[1-", "n[3-1]", "n[a]", "n]", "-x", "n;ls", "n[0-18446744073709551615]", "[1-999][1-999]"]
        {
            assert!(expand(list).is_err(), "{list}");
        }
    }

    #[test]
    fn numbers_are_in_order() {
        let mut hosts = ["n10", "m2", "n9", "n9b"];
        hosts.sort_by_key(|host| order(host));
        assert_eq!(hosts, ["m2", "n9", "n9b", "n10"]);
    }
}
