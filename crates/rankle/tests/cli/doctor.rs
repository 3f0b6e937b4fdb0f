//! `doctor` tries what rankle needs, and names a remedy for what fails.

use std::fs;

use crate::expect::assert_mentions;
use crate::support::Lab;

#[test]
fn names_each_check() {
    let text = Lab::new().run("rankle doctor").expect_code(0).stdout;
    for check in ["ptrace", "preload", "record folder"] {
        assert_mentions(&text, &[check]);
    }
}

#[test]
fn names_the_remedy_for_an_unusable_record_folder() {
    let lab = Lab::new();
    fs::write(lab.path("file"), "").unwrap();
    let text = lab.run("env RANKLE_DIR=file/runs rankle doctor").expect_code(0).stdout;
    assert_mentions(&text, &["file/runs"]);
    assert_mentions(&text, &["RANKLE_DIR", "--out"]);
}
