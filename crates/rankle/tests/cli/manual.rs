//! The manual's examples are run, and its links followed.
//!
//! In a `console` block, each line after `$ ` is a command, and the lines below it must all be in its output,
//! in that order. A page's blocks share a folder, which has `examples`.

use crate::support::{Job, Lab, Stdout, have, on_path, repository};
use regex::{Captures, Regex};
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

macro_rules! examples_in {
    ($($test:ident: $page:literal),+ $(,)?) => {
        const CHECKED: &[&str] = &[$($page),+];
        $(#[test]
        fn $test() {
            run_examples($page);
        })+
    };
}

examples_in! {
    readme: "README.md",
    hangs: "docs/guide/hangs.md",
    crashes: "docs/guide/crashes.md",
    shortages: "docs/guide/shortages.md",
    bad_nodes: "docs/guide/bad-nodes.md",
    flaky: "docs/guide/flaky.md",
    diff: "docs/diff.md",
    fingerprint: "docs/fingerprint.md",
    hunt: "docs/hunt.md",
    logs: "docs/logs.md",
    resources: "docs/resources.md",
    sharing: "docs/sharing.md",
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// Without what differs from run to run: ids, times, amounts and padding. Ranks and source lines stay.
fn steady(line: &str) -> String {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        let kept = r"\b(?i:ranks?) [\d,-]+|\[[\d,-]+\]|\.[a-zF]\w*:\d+| :\d+|waits for [\d,-]+";
        pattern(&format!(r"({kept})|\b[0-9a-f]{{5,}}\b|\d+m\d+s|\d[\d.,]*(?: [KMG]iB)?"))
    });
    let masked = VARYING
        .replace_all(line, |found: &Captures| found.get(1).map_or("#", |kept| kept.as_str()).to_owned());
    Vec::from_iter(masked.split_whitespace()).join(" ")
}

fn run_examples(page: &str) {
    if !have(on_path("mpicc") && on_path("mpirun"), "an MPI on PATH") {
        return;
    }
    // A forecast depends on the job's speed.
    let lab = if page == "docs/resources.md" { Lab::alone() } else { Lab::new() };
    let text = fs::read_to_string(repository(page)).unwrap();
    std::os::unix::fs::symlink(repository("examples"), lab.path("examples")).unwrap();
    let host = pattern(&format!(r"\b{}\b", regex::escape(lab.run("hostname").stdout.trim())));
    let mut checked = 0;
    for block in pattern(r"(?ms)^```console(\n.*?)^```").captures_iter(&text) {
        for (command, shown) in
            block[1].split("\n$ ").skip(1).map(|step| step.split_once('\n').unwrap_or((step, "")))
        {
            let mut shell = lab.command("sh");
            shell.args(["-c", &format!("exec 2>&1; {command}")]);
            let output = Job::start(&lab, shell, Stdout::File).allow(200).wait().stdout;
            let output = host.replace_all(&output, "n1");
            let mut printed = output.lines().map(steady);
            for line in shown.lines().filter(|line| !["", "…"].contains(&line.trim())) {
                let wanted = steady(line);
                assert!(
                    printed.any(|line| line == wanted),
                    "{page}: `{command}` did not print\n{line}\nbut\n{output}"
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 0, "{page} shows no output");
}

fn pages() -> Vec<(PathBuf, String)> {
    let folders = [".", "docs", "docs/guide", "examples/cases"].map(repository);
    let files =
        folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap())).collect()
}

#[test]
fn every_session_that_a_page_shows_is_checked() {
    let (checked, block) =
        (CHECKED.iter().map(|page| repository(page)), pattern(r"(?ms)^```(\w*)(\n.*?)^```"));
    let checked = Vec::from_iter(checked.map(|page| page.canonicalize().unwrap()));
    for (page, text) in pages() {
        for block in block.captures_iter(&text).filter(|block| block[2].contains("\n$ ")) {
            let is_checked = &block[1] == "console" && checked.contains(&page.canonicalize().unwrap());
            assert!(is_checked, "{} has an example that is not run:{}", page.display(), &block[2]);
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    let link = pattern(r"\]\(([^)#:]*)(?:#([^)]+))?\)");
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for link in link.captures_iter(&text) {
            let target = if link[1].is_empty() { page.clone() } else { page.with_file_name(&link[1]) };
            let has = |name: &str| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == name)
            };
            if !target.exists() || link.get(2).is_some_and(|name| !has(name.as_str())) {
                broken.push(format!("{}: {}", page.display(), &link[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// The options are those that `--help` lists.
#[test]
fn every_command_line_has_only_real_options() {
    let (lab, line) = (Lab::idle(), pattern(r"(?m)(?:^|[ `])rankle ((?:[a-z]+ ){1,2}?)([^`\n#]*--[^`\n#]*)"));
    let (option, mut unknown) = (pattern(r"(?:^|[ \[(|])(--[a-z][a-z-]*)"), Vec::new());
    let mut helps = std::collections::HashMap::new();
    let mut help = |words: String| -> String {
        helps.entry(words).or_insert_with_key(|words| lab.run(&format!("rankle help {words}")).stdout).clone()
    };
    for (page, text) in pages() {
        for found in line.captures_iter(&text) {
            let own = found[2].split(" -- ").next().unwrap().split(" | ").next().unwrap();
            let inner = own.split(' ').next().filter(|word| word.bytes().all(|c| c.is_ascii_lowercase()));
            let help = help(found[1].to_owned()) + &help(format!("{}{}", &found[1], inner.unwrap_or("")));
            let is_command = !help.is_empty() && !own.starts_with("-- ");
            let missing = option.captures_iter(own).filter(|option| is_command && !help.contains(&option[1]));
            unknown
                .extend(missing.map(|option| format!("{}: {} in {}", page.display(), &option[1], &found[0])));
        }
    }
    assert_eq!(unknown, [""; 0]);
}
