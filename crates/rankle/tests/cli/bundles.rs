//! `rankle bundle`, and `explain` and `diff` on bundles, sound or not.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::expect::{Report, assert_mentions, entries};
use crate::handover::{LOG, NAMES, assert_lacks, crash, output};
use crate::support::{Lab, repository};

#[track_caller]
fn explain(lab: &Lab, paths: &str) -> Report {
    Report::parse(lab.run(&format!("rankle explain --json {paths}")))
}

#[track_caller]
fn refuses(lab: &Lab, line: &str, words: &str) {
    assert_mentions(&lab.run(line).expect_code(2).stderr, &[words]);
}

#[test]
fn a_bundle_has_the_same_verdict_without_the_originals() {
    let lab = Lab::idle();
    lab.run("rankle run --out runs/good -- true").expect_code(0);
    crash(&lab, "a");
    let before = explain(&lab, "runs/a").0;
    assert_mentions(&output(&lab, "env RANKLE_DIR=runs rankle bundle -o b.tgz"), &["record/"]);
    assert_eq!(fs::metadata(lab.path("b.tgz")).unwrap().permissions().mode() & 0o777, 0o600);
    lab.run("rm -r runs/a marlowe").expect_code(0);

    assert_eq!(explain(&lab, "b.tgz").0, before);
    assert_mentions(&output(&lab, "rankle explain --markdown b.tgz"), &["1 of 2 runs"]);
    assert_mentions(&output(&lab, "rankle diff runs/good b.tgz"), &["UCX_TLS"]);
    lab.run("tar -xf b.tgz").expect_code(0);
    assert_eq!(explain(&lab, "rankle-bundle").0["findings"], before["findings"]);
}

#[test]
fn logs_keep_their_names_and_lines_and_lose_their_secrets() {
    let lab = Lab::idle();
    fs::create_dir_all(lab.path("out/rank.17")).unwrap();
    fs::write(lab.path("out/rank.17/stderr"), LOG.replace('\n', "\r\n")).unwrap();
    lab.run("gzip out/rank.17/stderr").expect_code(0);
    assert_mentions(&output(&lab, "rankle bundle out"), &["hidden in 3 lines"]);
    let (before, after) = (explain(&lab, "out"), explain(&lab, "stderr.rankle.tar.gz"));
    let finding = &after.finds("assertion", "17").0["findings"][0];
    assert_eq!(finding["frame"], before.0["findings"][0]["frame"]);
    assert_eq!(after.0["groups"], before.0["groups"]);
    assert_eq!(
        [&finding["evidence"][0]["source"], &finding["evidence"][0]["line"]],
        [&json!("rank.17/stderr"), &json!(7)]
    );
    assert_lacks(&output(&lab, "tar -xOf stderr.rankle.tar.gz"), &["open-sesame"]);
}

#[test]
fn a_redacted_bundle_has_none_of_the_names() {
    let lab = Lab::idle();
    crash(&lab, "a");
    fs::write(lab.path("marlowe.tuxedo03.log"), LOG).unwrap();
    let run = lab.run("rankle bundle --redact runs/a marlowe.tuxedo03.log -o b.tgz").expect_code(0);
    assert_eq!(run.stderr, "");
    lab.run("tar -xf b.tgz").expect_code(0);
    let record = rankle_record::open(&lab.path("rankle-bundle")).unwrap();
    let decoded = format!("{:?}", Vec::from_iter(record.entries()));
    assert_mentions(&decoded, &["last_words.c"]);
    assert_lacks(&decoded, &[&format!("{:?}", rankle_watch::node_name())]);
    assert_lacks(&(decoded + &output(&lab, "gzip -dc b.tgz")), &NAMES);
    let original = explain(&lab, "runs/a marlowe.tuxedo03.log").0["findings"][0].clone();
    explain(&lab, "b.tgz").finds(original["kind"].as_str().unwrap(), original["ranks"].as_str().unwrap());
}

#[test]
fn nothing_is_overwritten_or_left_behind() {
    let lab = Lab::idle();
    fs::write(lab.path("job.log"), LOG).unwrap();
    refuses(&lab, "rankle bundle", "there is no record in rankle-runs");
    refuses(&lab, "rankle bundle job.log gone.log", "nothing was packed");
    refuses(&lab, "rankle bundle job.log -o job.log --force", "is no bundle");
    refuses(&lab, "rankle bundle job.log -o gone/b.tgz", "there is no folder");
    lab.run("rankle bundle job.log").expect_code(0);
    refuses(&lab, "rankle explain - < job.rankle.tar.gz", "must be named as a file");
    refuses(&lab, "rankle explain --markdown - < job.rankle.tar.gz", "must be named as a file");
    refuses(&lab, "rankle bundle job.log", "add --force");
    lab.run("rankle bundle job.log --force").expect_code(0);
    lab.run("rankle explain job.rankle.tar.gz gone.log").expect_code(2);
    assert_lacks(&format!("{:?}", [".", "tmp"].map(|folder| entries(&lab.path(folder)))), &["/.rankle-"]);
}

/// Writes `bad.tar` with one member after its manifest.
fn forge(lab: &Lab, version: u32, member: Value, kind: tar::EntryType) {
    let manifest =
        json!({"rankle_bundle": version, "rankle": "", "redacted": false, "files": [member]}).to_string();
    let mut archive = tar::Builder::new(fs::File::create(lab.path("bad.tar")).unwrap());
    let files = [
        ("manifest.json", tar::EntryType::Regular, &*manifest),
        (member["path"].as_str().unwrap(), kind, "text\n"),
    ];
    for (path, kind, text) in files {
        let (mut header, path) = (tar::Header::new_gnu(), format!("rankle-bundle/{path}"));
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(kind);
        header.set_size(text.len() as u64);
        header.set_cksum();
        archive.append(&header, text.as_bytes()).unwrap();
    }
}

#[test]
fn bad_bundles_are_refused_with_the_reason() {
    use tar::EntryType::{Link, Regular, Symlink};
    let lab = Lab::idle();
    let outside = lab.path("escaped").display().to_string();
    let cases = [
        (2, "logs/a", 5, Regular, "newer than this rankle"),
        (1, "../../escaped", 5, Regular, "outside it"),
        (1, &outside, 5, Regular, "outside it"),
        (1, "logs/a", 5, Symlink, "no plain file"),
        (1, "logs/a", 5, Link, "no plain file"),
        (1, "logs/a", 1u64 << 40, Regular, "more than 500 times its size"),
        (1, "logs/a", 2, Regular, "larger than it should be"),
    ];
    for (version, path, bytes, kind, words) in cases {
        forge(&lab, version, json!({"path": path, "kind": "log", "bytes": bytes}), kind);
        refuses(&lab, "rankle explain bad.tar", words);
    }
    assert!(!lab.path("escaped").exists());

    let whole = fs::read(repository("crates/rankle/tests/bundles/version-1.rankle.tar.gz")).unwrap();
    for length in [5, whole.len() / 2, whole.len() - 3] {
        fs::write(lab.path("cut.rankle.tar.gz"), &whole[..length]).unwrap();
        refuses(&lab, "rankle explain cut.rankle.tar.gz", "cut short or corrupt");
    }
}

#[test]
fn a_bundle_of_version_1_still_opens() {
    let (lab, sample) = (Lab::idle(), repository("crates/rankle/tests/bundles/version-1.rankle.tar.gz"));
    let record = repository("crates/rankle/tests/records/version-1.rankle");
    let [bundled, plain] = [&sample, &record].map(|path| explain(&lab, &path.display().to_string()).0);
    for field in ["kind", "ranks", "certainty"] {
        assert_eq!(bundled["findings"][0][field], plain["findings"][0][field]);
    }
    let issue = output(&lab, &format!("rankle explain --markdown {}", sample.display()));
    assert_mentions(&issue, &["2 of 3 runs"]);
}
