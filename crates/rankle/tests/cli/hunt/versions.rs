//! Hunts through lists of versions and ranges of commits, with builds.

use std::fs;

use serde_json::json;

use super::{assert_has, hunt, lines, parse, script};
use crate::expect::assert_mentions;
use crate::support::Lab;

/// Runs shell commands in a new repository, with `c TEXT` to commit that as `sub/state`.
/// Returns the commits that `c` has made.
pub fn repository(lab: &Lab, commands: &str) -> Vec<String> {
    let start = "export GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@t GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@t
        c() { echo \"$1\" >sub/state; git add sub/state; git commit -q --allow-empty -m \"$1\"; git rev-parse HEAD >>../commits; }
        git init -q -b main repo; cd repo; mkdir sub";
    script(lab, "make-repository", &format!("{start}\n{commands}"));
    lab.run("sh -e make-repository").expect_code(0);
    lines(lab, "commits")
}

#[test]
fn a_range_with_a_broken_build_has_two_boundaries_and_the_checkout_is_untouched() {
    let lab = Lab::idle();
    let history =
        "git init -q ../part; echo : >../part/lib; git -C ../part add .; git -C ../part commit -qm lib
        git -c protocol.file.allow=always submodule -q add ../part part
        for state in 0 0 0 0 3 3 broken broken 3 3 4 4 4 4; do c $state; done";
    let commits = repository(&lab, history);
    let builds = lab.path("builds");
    // Neither script is tracked, and the one that runs is outside the checkout.
    let build = format!(
        "echo $RANKLE_VALUE >>{}; ! grep broken state && cp state built && . ../part/lib",
        builds.display()
    );
    script(&lab, "repo/sub/build", &build);
    script(&lab, "job", "exit $(cat built)");
    script(&lab, "repo/sub/state", "an edit that is not committed");
    let state = || {
        lab.run("sh -c 'cd repo; git status --short -b; git worktree list; git reflog; cat sub/state'").stdout
    };
    let before = state();

    let options = format!("--json --git {}..HEAD --build 'sh build' -- sh ../../job", commits[0]);
    let answer = parse(
        lab.run(&format!("env -C repo/sub RANKLE_DIR=../../rankle-runs rankle hunt versions {options}")),
    );
    assert_has(&answer, json!({"first_failing": commits[4], "decided": true}));
    assert_has(&answer["boundaries"][0], json!({"at": commits[4], "before": null, "after": "exit code 3"}));
    assert_has(
        &answer["boundaries"][1],
        json!({"at": commits[10], "before": "exit code 3", "after": "exit code 4"}),
    );
    let built = lines(&lab, "builds");
    assert_eq!(std::collections::HashSet::<&String>::from_iter(&built).len(), built.len(), "{built:?}");
    assert_eq!(state(), before);
    assert!(!lab.path("rankle-runs/hunts/versions-1/.trees").exists());
    let swapped = lab.run(&format!("env -C repo rankle hunt versions --git HEAD..{} -- true", commits[0]));
    assert_mentions(&swapped.expect_code(2).stderr, &["older one"]);
}

#[test]
fn a_merge_is_one_version_and_its_branch_can_be_hunted_next() {
    let lab = Lab::idle();
    let history = "c 0; git checkout -qb side; c 0; c 1; c 1; git checkout -q main
        git commit -q --allow-empty -m other; git merge -q --no-ff -m merge side; c 1";
    let commits = repository(&lab, history);
    let run = |range: &str| {
        lab.run(&format!("env -C repo rankle hunt versions --git {range} -- grep 0 sub/state"))
            .expect_code(0)
            .stdout
    };
    let text = run(&format!("{}..", commits[0]));
    let range = text.split_once("it is a merge; hunt in what it brought with --git ").expect(&text).1;
    assert_mentions(&run(range.trim()), &[&format!("the first failing commit is {:.10}", commits[2])]);
}

#[test]
fn versions_that_share_one_build_are_built_again_and_stay_text() {
    let lab = Lab::idle();
    script(&lab, "job", "! grep -q bad built");
    let line = "versions --values 'a, b c,$(touch oops),bad;1,bad 2' --build 'echo {} >built' -- sh job";
    assert_has(&hunt(&lab, line), json!({"first_failing": "bad;1"}));
    assert!(!fs::exists(lab.path("oops")).unwrap());
}

#[test]
fn versions_that_cannot_be_built_leave_a_range() {
    let lab = Lab::idle();
    let answer = hunt(&lab, "versions --values 1,2,3,4,5 --build '[ {} != 3 ]' -- test {} -lt 3");
    assert_has(&answer, json!({"decided": false, "state": "finished", "signatures": ["exit code 1"]}));
    assert_eq!(answer["boundaries"][0]["within"], json!(["3", "4"]), "{answer:#}");
    assert_mentions(
        &lab.run("rankle hunt status versions-1").stdout,
        &["version 3 was set aside: the build failed"],
    );
}

#[test]
fn one_crash_in_stripped_builds_of_other_names_is_one_failure() {
    let lab = Lab::idle();
    script(&lab, "s.c", "void pad(void) { PAD } int main(void) { return *(volatile int *)0; }");
    let build = "cc -s -DPAD=\"$(echo {} | sed \"s/./main();/g\")\" -w -o solver-{} s.c";
    let answer = hunt(&lab, &format!("versions --values old,newer --build '{build}' -- ./solver-{{}}"));
    assert_has(
        &answer,
        json!({"first_failing": "old", "signatures": ["invalid-memory-access in solver-{}"]}),
    );
}

#[test]
fn a_path_after_a_cd_stays_in_the_tree() {
    let lab = Lab::idle();
    let commits = repository(&lab, "c 0; c 1");
    let options = format!("--git {}.. --build 'mkdir b; cd b; cmake ../' --dry-run", commits[0]);
    let text = lab
        .run(&format!("env -C repo rankle hunt versions {options} -- cat ../commits"))
        .expect_code(0)
        .stdout;
    assert_mentions(&text, &["cd b; cmake ../\n", "/repo/../commits\n"]);
}

#[test]
fn a_path_into_the_users_checkout_is_a_warning() {
    let lab = Lab::idle();
    let commits = repository(&lab, "c 0; c 1");
    let answer = |rest: &str| {
        let options = format!("--json --max-trials 1 --git {}.. {rest}", commits[0]);
        let home = lab.path("").display().to_string();
        let answer = parse(lab.run(&format!("env -C repo HOME={home} rankle hunt versions {options}")));
        (answer["warnings"].to_string(), answer["summary"].to_string().contains("in doubt"))
    };
    let absolute = format!("-- cat {}", lab.path("repo/sub/state").display());
    for rest in [&absolute, "-- cat ../repo/sub/state", "--build 'ls ~/repo' -- true"] {
        let (warnings, is_doubted) = answer(rest);
        assert_mentions(&warnings, &["every commit uses your checkout's"]);
        assert!(is_doubted, "{rest}");
    }
    assert_eq!(answer("-- cat sub/state ../commits"), ("[]".to_owned(), false));
}

#[test]
fn a_commit_whose_tree_lacks_the_job_is_no_failure() {
    let lab = Lab::idle();
    let history = "c 0; echo false >test.sh; git add test.sh; c 1
        git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../partial";
    let commits = repository(&lab, history);
    for (folder, job, why) in
        [("repo", "sh test.sh", "the commit has no test.sh"), ("partial", "grep 0 sub/state", "--refetch")]
    {
        let line = format!("env -C {folder} rankle hunt versions --git {}.. -- {job}", commits[0]);
        let text = lab.run(&line).expect_code(0).stdout;
        assert_mentions(&text, &[&format!("commit {:.10} was set aside", commits[0]), why]);
    }
}
