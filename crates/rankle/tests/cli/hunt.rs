//! `rankle hunt`: its answers on shell jobs, its limits, and bad input.

mod real;
mod survival;
mod versions;

use std::fs;

use serde_json::{Value, json};

use crate::expect::{assert_mentions, entries};
use crate::support::{Lab, Outcome};

#[track_caller]
fn parse(outcome: Outcome) -> Value {
    let outcome = outcome.expect_code(0);
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error}\n{}", outcome.transcript))
}

/// `line` begins with the kind of hunt.
#[track_caller]
fn hunt(lab: &Lab, line: &str) -> Value {
    let (kind, rest) = line.split_once(' ').unwrap();
    parse(lab.start(&format!("rankle hunt {kind} --json {rest}")).allow(150).wait())
}

fn script(lab: &Lab, name: &str, text: &str) {
    fs::write(lab.path(name), text).unwrap();
}

fn lines(lab: &Lab, name: &str) -> Vec<String> {
    fs::read_to_string(lab.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_has(answer: &Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(&answer[name], value, "{name} of {answer:#}");
    }
}

#[test]
fn both_either_harmful_and_alternatives() {
    let lab = Lab::idle();
    let settings = |tries: &str, test: &str| hunt(&lab, &format!("settings --try {tries} -- sh -c '{test}'"));
    let both = settings("A=1 B=1 --try C=1", r#"[ "$A$B" = 11 ]"#);
    assert_has(
        &both,
        json!({"necessary": ["A=1", "B=1"], "sufficient": [["A=1", "B=1"]], "irrelevant": ["C=1"]}),
    );
    assert!(both["confidence"].as_f64().unwrap() >= 0.95 && both["undecided"] == json!([]), "{both:#}");
    let either = settings("A=1 B=1", r#"[ -n "$A$B" ]"#);
    assert_has(&either, json!({"necessary": [], "sufficient": [["A=1"], ["B=1"]]}));
    assert_has(
        &settings("A=1 B=1", r#"[ "$A$B" = 1 -a -z "$B" ]"#),
        json!({"necessary": ["A=1"], "harmful": ["B=1"]}),
    );
    assert_has(
        &settings("T=rc T=dc", r#"[ "$T" = dc ]"#),
        json!({"necessary": ["T=dc"], "irrelevant": ["T=rc"]}),
    );
    let text = lab.run("rankle hunt status settings-1").expect_code(0).stdout;
    assert!(
        text.starts_with("the job needs both A=1 and B=1 (") && text.contains("next: run the job with"),
        "{text}"
    );
}

#[test]
fn harm_that_depends_on_other_settings_is_worded_so() {
    let lab = Lab::idle();
    let text =
        |rest: &str| lab.run(&format!("rankle hunt settings --try A=1 B=1 {rest}")).expect_code(0).stdout;
    assert_mentions(
        &text(r#"-- sh -c '[ "$A$B" != 11 ]'"#),
        &["fails only with A=1 and B=1 together", "run the job without A=1\n", "is still plausible"],
    );
    let rescued = text(r#"-- sh -c '[ -n "$A" -o -z "$B" ]'"#);
    assert_mentions(&rescued, &["the job passes with A=1, or else without B=1 ("]);
    let answer = hunt(&lab, "status settings-2");
    let ways = json!([{"with": ["A=1"], "without": []}, {"with": [], "without": ["B=1"]}]);
    assert_has(&answer, json!({"passes_when": ways}));
    assert!(answer["remaining_rate"]["high"].as_f64().unwrap() > 0.0, "{answer:#}");
    assert_mentions(&text(r#"--setup '[ -z "$B" ]' -- printenv A"#), &["no trial with B=1 could be run"]);
}

#[test]
fn a_setting_that_is_off_is_absent_or_the_shells_other_value() {
    let lab = Lab::idle();
    let job = r#"sh -c 'echo "${A-none} $B" >>seen; [ "$A$B" = 1new ]'"#;
    lab.run(&format!("env A=1 B=old rankle hunt settings --try A=1 B=new -- {job}")).expect_code(0);
    let seen = std::collections::BTreeSet::from_iter(lines(&lab, "seen"));
    assert!(["1 old", "none new", "1 new"].iter().all(|line| seen.contains(*line)), "{seen:?}");
}

#[test]
fn between_two_runs_sets_and_unsets() {
    let lab = Lab::idle();
    script(&lab, "job", r#"[ "$MODE" = safe -a -z "$FAST" ]"#);
    lab.run("env MODE=quick FAST=1 rankle run --out bad -- sh job").expect_code(1);
    lab.run("env MODE=safe COLOUR=red rankle run --out good -- sh job").expect_code(0);
    let answer = hunt(&lab, "settings --between good bad -- sh job");
    let mut necessary = answer["necessary"].as_array().unwrap().clone();
    necessary.sort_by_key(Value::to_string);
    assert_eq!(necessary, ["FAST=(unset)", "MODE=safe"], "{answer:#}");
    assert_has(&answer, json!({"irrelevant": ["COLOUR=red"]}));
    assert_mentions(
        &lab.run("rankle hunt settings --between bad bad -- true").expect_code(2).stderr,
        &["neither"],
    );
}

#[test]
fn a_flaky_size_is_found_and_each_trial_is_a_record() {
    let lab = Lab::idle();
    // Two of every three trials at a failing size fail, and each must find its folder fresh.
    script(
        &lab,
        "job",
        "[ \"$(ls \"$2\")\" = ready ] || exit 9\ntouch \"$2/checkpoint\"\necho Segmentation fault\n[ $1 -lt 16 ] && exit\necho >>count\n[ $(($(wc -l <count) % 3)) = 1 ] || exit 3",
    );
    let answer = hunt(&lab, "scale --from 2 --to 48 --setup 'touch {trial}/ready' -- sh job {} {trial}");
    assert_has(&answer, json!({"first_failing": "16", "decided": true}));
    assert_eq!(answer["signatures"].as_array().unwrap().len(), 1, "{answer:#}");
    let (trials, text) =
        (answer["trials"].as_u64().unwrap() as usize, lab.run("rankle hunt status scale-1").stdout);
    assert_mentions(&text, &["size  failed"]);
    assert_eq!(entries(&lab.path("rankle-runs")).len(), trials + 1);
    lab.run(&format!("rankle explain {}", answer["log"][0]["record"].as_str().unwrap())).expect_code(0);
    // The output of the other trials is no part of the newest record.
    assert_eq!(parse(lab.run("rankle explain --json rankle-runs"))["findings"], json!([]));
    lab.run("rankle prune --older-than 0s").expect_code(0);
    assert_eq!(entries(&lab.path("rankle-runs")).len(), 1);
    assert_has(&hunt(&lab, "status scale-1"), json!({"first_failing": "16", "trials": trials}));
}

#[test]
fn limits_leave_it_undecided_and_the_same_command_goes_on() {
    let lab = Lab::idle();
    let line =
        |limit: &str| format!("settings --try A=1 B=1 C=1 {limit} -- sh -c 'echo >>count; [ -n \"$B\" ]'");
    let early = hunt(&lab, &line("--max-trials 3"));
    assert_has(&early, json!({"trials": 3, "state": "max-trials", "decided": false}));
    assert_ne!(early["undecided"], json!([]), "{early:#}");
    assert_has(&hunt(&lab, &line("--budget 1ms")), json!({"trials": 3, "state": "budget"}));
    let whole = hunt(&lab, &line(""));
    assert_has(
        &whole,
        json!({"hunt": "settings-1", "necessary": ["B=1"], "trials": lines(&lab, "count").len()}),
    );
    assert_eq!(hunt(&lab, &line(""))["trials"], whole["trials"]);
    assert_eq!(whole["trials"], lines(&lab, "count").len());
    let surer = hunt(&lab, "resume settings-1 --confidence 99%");
    assert!(surer["confidence"].as_f64().unwrap() >= 0.99, "{surer:#}");
    assert_has(&hunt(&lab, &line("--fresh --max-trials 1")), json!({"hunt": "settings-2", "trials": 1}));
    // A trial is not let run past the budget.
    assert_has(
        &hunt(&lab, "scale --sizes 600 --budget 0.0001 -- sleep {}"),
        json!({"state": "budget", "trials": 0}),
    );
    assert_eq!(lab.running("sleep"), []);
}

#[test]
fn a_finished_hunt_starts_anew_when_its_program_has_changed() {
    let lab = Lab::idle();
    script(&lab, "job", "[ $1 = a ]");
    assert_has(&hunt(&lab, "versions --values a,b -- sh job {}"), json!({"first_failing": "b"}));
    script(&lab, "job", "false");
    assert_has(
        &hunt(&lab, "versions --values a,b -- sh job {}"),
        json!({"first_failing": "a", "hunt": "versions-2"}),
    );
}

#[test]
fn the_report_repeats_nothing_and_asks_for_no_size_below_one() {
    let lab = Lab::idle();
    let text = lab.run("rankle hunt scale --from 1 --to 2 -- false {}").expect_code(0).stdout;
    assert_mentions(&text, &["next: find what the failure depends on at size 1"]);
    let job = "sh -c 'case {} in 3) exit 125;; 4) exit 1;; esac'";
    let text = lab.run(&format!("rankle hunt versions --values 1,2,3,4 -- {job}")).expect_code(0).stdout;
    assert_eq!(text.matches("version 3 was set aside").count(), 1, "{text}");
}

#[test]
fn two_failures_that_count_as_one_are_a_warning() {
    let answer = hunt(&Lab::idle(), "scale --sizes 1,2 -- sh -c 'exit {}'");
    assert_mentions(answer["warnings"][0].as_str().unwrap_or_default(), &["failed in 2 ways"]);
}

#[test]
fn a_failure_that_never_shows_is_said_not_to() {
    let lab = Lab::idle();
    assert_has(
        &hunt(&lab, "scale --from 1 --to 4 -- true {}"),
        json!({"first_failing": null, "state": "finished"}),
    );
    let text = lab.run("rankle hunt settings --try A=1 --max-trials 8 -- true").expect_code(0).stdout;
    assert!(text.starts_with("no failure: it never showed in 8 trials; a rate of up to"), "{text}");
    let line = "rankle hunt scale --sizes 1,2 --confidence 0.6 --setup 'test {} = 1' -- true";
    assert_mentions(
        &lab.run(line).expect_code(0).stdout,
        &["no failure up to size 1: ", "next: make what comes after"],
    );
}

#[test]
fn when_nothing_runs_it_stops_soon_and_holds_nothing_against_the_sizes() {
    let lab = Lab::idle();
    let line = "scale --from 1 --to 1024 -- ./job {}";
    let stuck = lab.run(&format!("rankle hunt {line}")).expect_code(2);
    assert!(stuck.stderr.contains("cannot start ./job") && stuck.stdout.is_empty(), "{}", stuck.transcript);
    assert!(entries(&lab.path("rankle-runs/hunts/scale-1/trials")).len() <= 5);
    let setup =
        lab.run("rankle hunt settings --try A=1 --setup 'echo no disk; false' -- true").expect_code(2);
    assert_mentions(&setup.stderr, &["| no disk"]);
    let shell =
        lab.run("rankle hunt versions --values a,b -- bash -c 'no-module load {} && true'").expect_code(2);
    assert_mentions(&shell.stderr, &["no-module: command not found"]);
    script(&lab, "job", "#!/bin/sh\n[ $1 -lt 2 ]");
    lab.run("chmod +x job");
    assert_has(&hunt(&lab, line), json!({"first_failing": "2"}));
}

#[test]
fn a_trial_past_its_timeout_fails_and_leaves_no_process() {
    let lab = Lab::idle();
    let job = "sh -c 'setsid sleep 600 & trap \"\" TERM; sleep {}'";
    let answer =
        hunt(&lab, &format!("scale --sizes 600 --timeout 300ms --grace 100ms --max-trials 1 -- {job}"));
    assert_has(&answer, json!({"signatures": ["timeout"]}));
    assert_eq!(lab.processes(), []);
}

#[test]
fn a_dry_run_estimates_and_touches_nothing() {
    let lab = Lab::idle();
    let line = "scale --from 4 --to 64 --setup 'touch ran' --sbatch '-N {} -t 30' --dry-run -- touch ran{}";
    let forecast = hunt(&lab, line);
    let (trials, nodes) = (forecast["trials_left"].as_f64().unwrap(), forecast["nodes"].as_f64().unwrap());
    assert_has(&forecast, json!({"node_hours": trials * nodes / 2.0}));
    assert_eq!(forecast["next"]["command"], format!("touch ran{nodes}"));
    let text = lab.run("rankle hunt settings --try A=1 --dry-run -- true").expect_code(0).stdout;
    assert_mentions(&text, &["node-hours unknown"]);
    assert_eq!(entries(&lab.path("")).len(), 2, "only the lab's own bin and tmp");
    lab.run("rankle run -- true").expect_code(0);
    assert_mentions(
        &lab.run("rankle hunt settings --try A=1 --dry-run -- true").stdout,
        &["as recorded runs"],
    );
}

#[test]
fn secrets_are_not_stored() {
    let lab = Lab::idle();
    let job = r#"sh -c '[ "${#API_TOKEN}" = 9 ]' --password=swordfish7"#;
    let line = format!("settings --try API_TOKEN=hunter2go --setup 'URL=ftp://ann:opensesame@host' -- {job}");
    let early = lab.run(&format!("rankle hunt {}", line.replace("--try", "--max-trials 1 --try")));
    assert_mentions(&early.stdout, &["run its command again with --max-trials 2"]);
    assert_has(&hunt(&lab, &line), json!({"necessary": ["API_TOKEN=[hidden]"]}));
    lab.run("grep -rE 'hunter2go|swordfish7|opensesame' rankle-runs").expect_code(1);
    assert_mentions(
        &lab.run("rankle hunt resume settings-1").expect_code(2).stderr,
        &["run its command again"],
    );
    assert_has(&hunt(&lab, &line), json!({"hunt": "settings-1"}));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let lab = Lab::idle();
    for (line, cause) in [
        ("settings -- true", "--try"),
        ("settings --try A -- true", "NAME=VALUE"),
        ("settings --try A=1 --confidence 95 -- true", "0.95 or 95%"),
        ("settings --try A=1 --confidence 1 -- true", "below 1"),
        ("settings --try A=1 --budget lots -- true", "node-hours"),
        ("settings --try A=1 --parallel 2 -- true", "--sbatch"),
        ("settings --try A=1 -- sbatch job.sh", "--sbatch"),
        ("settings --between a b -- true", "cannot read a"),
        ("scale --from 8 --to 2 -- true {}", "smaller size first"),
        ("scale --sizes $(seq -s, 257) -- true {}", "256 at most"),
        ("scale --from 0 --to 2 -- true {}", "above zero"),
        ("scale --from 1 --to 2 -- true", "put {} where the size"),
        ("versions --values a,b,a -- true {}", "twice"),
        ("versions --git v1 -- true", "range"),
        ("versions --git v1..v2 -- true", "git checkout"),
        ("resume scale-7", "no hunt scale-7"),
    ] {
        assert_mentions(&lab.run(&format!("rankle hunt {line}")).expect_code(2).stderr, &[cause]);
    }
    assert!(!lab.path("rankle-runs").exists());
}

#[test]
fn a_crash_that_a_script_hides_is_a_doubt() {
    let lab = Lab::idle();
    script(&lab, "job", "sh -c 'kill -SEGV $$'\necho finished");
    let answer = hunt(&lab, "settings --try A=1 --max-trials 2 -- sh job");
    assert_mentions(&answer["summary"].to_string(), &["in doubt"]);
    assert_mentions(&answer["warnings"].to_string(), &["crashed in 2 trials that passed"]);
}

#[test]
fn a_build_that_another_has_replaced_is_a_doubt() {
    let lab = Lab::idle();
    script(&lab, "job.c", "#include <unistd.h>\nint main(void) { usleep(300000); return BAD; }");
    let options = "--values 0,1,2 --max-trials 6 --build 'gcc -DBAD={} -o job job.c'";
    let answer = hunt(&lab, &format!("versions {options} -- ./job out-{{}}"));
    assert_mentions(&answer["warnings"].to_string(), &["again with --rebuild"]);
}
