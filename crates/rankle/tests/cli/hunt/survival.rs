//! Hunts that are killed, hung up on, interrupted, doubled, and read by another rankle.

use std::fs;

use serde_json::json;

use super::{assert_has, hunt, lines, parse, script};
use crate::expect::assert_mentions;
use crate::support::{Job, Lab, Process, repository};

const LINE: &str = "rankle hunt scale --json --from 1 --to 8 -- sh job {}";

/// Its third trial waits until there is a file `go`.
fn start_and_hold(lab: &Lab) -> Job {
    let hold = "if [ $(wc -l <count) = 3 ]; then touch held; until [ -e go ]; do sleep 0.02; done; fi";
    script(lab, "job", &format!("echo $1 >>count\n{hold}\n[ $1 -lt 4 ]"));
    let job = lab.start(LINE);
    job.until("the third trial", || lab.path("held").exists().then_some(()));
    job
}

#[test]
fn after_sigkill_it_adopts_the_running_trial_and_repeats_none() {
    let lab = Lab::idle();
    let first = start_and_hold(&lab);
    assert_mentions(&lab.run(LINE).expect_code(2).stderr, &["already running"]);
    assert_has(&hunt(&lab, "status scale-1"), json!({"state": "running", "trials": 2}));
    first.process().signal_group(libc::SIGKILL);
    first.wait().expect_code(137);
    assert_mentions(&lab.run("rankle hunt status").stdout, &["scale-1  killed, 2 trials"]);
    let journal = lab.path("rankle-runs/hunts/scale-1/journal.json");
    fs::write(&journal, fs::read_to_string(&journal).unwrap() + "\n{\"ended\":{\"tri").unwrap();

    let second = lab.start(LINE);
    second.until("it to resume", || second.stderr().contains("taking it over").then_some(()));
    script(&lab, "go", "");
    assert_has(&parse(second.wait()), json!({"first_failing": "4", "trials": lines(&lab, "count").len()}));
}

#[test]
fn a_trial_that_died_with_the_hunt_is_no_failure() {
    let lab = Lab::idle();
    let first = start_and_hold(&lab);
    let is_worker = |process: &Process| process.arguments().get(2).is_some_and(|word| word == "work");
    let worker = lab.processes().into_iter().find(is_worker).unwrap();
    [first.process(), worker].iter().for_each(|process| process.signal(libc::SIGKILL));
    first.until("the job to end with its worker", || lab.processes().is_empty().then_some(()));
    let answer = parse(lab.run(LINE));
    assert_has(&answer, json!({"first_failing": "4", "trials": lines(&lab, "count").len() - 1}));
    assert_eq!(answer["log"][2]["outcome"], "lost");
}

/// Only a stand-in for sbatch can kill the hunt before it has heard of the job.
#[test]
fn killed_while_it_submits_it_finds_the_job_by_its_name() {
    let lab = Lab::idle();
    let sbatch = r#"#!/bin/sh
        while [ $# -gt 0 ]; do case $1 in --job-name) name=$2;; --wrap) line=$2;; esac; shift; done
        echo "$name|None" >queue/$name
        [ -e killed ] || { touch killed; kill -9 $PPID; }
        (until [ -e go ]; do sleep 0.02; done; sh -c "$line"; rm queue/$name) >/dev/null 2>&1 &
        echo 1"#;
    script(&lab, "bin/sbatch", sbatch);
    script(&lab, "bin/squeue", "#!/bin/sh\ntouch asked; cat queue/* 2>/dev/null; true");
    script(&lab, "job", "echo $1 >>count");
    lab.run("sh -c 'chmod +x bin/sbatch bin/squeue; mkdir queue'").expect_code(0);
    let line = LINE.replace("--json", "--json --slurm --max-trials 2");
    let first = lab.start(&line);
    first.until("the kill", || {
        (lab.path("killed").exists() && lab.running("rankle").is_empty()).then_some(())
    });
    let second = lab.start(&line);
    second.until("a look at the queue", || lab.path("asked").exists().then_some(()));
    script(&lab, "go", "");
    let answer = parse(second.wait());
    assert_eq!(
        (&answer["log"][0]["outcome"], lines(&lab, "count").len()),
        (&json!("passed"), 2),
        "{answer:#}"
    );
    first.wait().expect_code(137);
}

#[test]
fn a_hang_up_changes_nothing() {
    let lab = Lab::idle();
    let job = start_and_hold(&lab);
    job.process().signal_group(libc::SIGHUP);
    script(&lab, "go", "");
    assert_has(&parse(job.wait()), json!({"first_failing": "4", "trials": lines(&lab, "count").len()}));
}

#[test]
fn with_its_terminal_closed_it_finishes_and_exits_with_0() {
    let lab = Lab::idle();
    script(&lab, "job", "until [ -e go ]; do sleep 0.02; done; [ $1 -lt 4 ]");
    let close = "import os, pty, sys
pid, terminal = pty.fork()
if pid == 0: os.execvp(sys.argv[1], sys.argv[1:])
os.read(terminal, 1); os.close(terminal); open('go', 'w')
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    script(&lab, "close.py", close);
    lab.run(&format!("python3 close.py {LINE}")).expect_code(0);
    assert_has(&hunt(&lab, "status scale-1"), json!({"first_failing": "4", "state": "finished"}));
}

#[test]
fn ctrl_c_stops_the_trial_and_does_not_count_it() {
    let lab = Lab::idle();
    let job = start_and_hold(&lab);
    job.process().signal_group(libc::SIGINT);
    assert_mentions(&job.wait().expect_code(2).stderr, &["rankle hunt resume scale-1"]);
    assert_eq!(lab.processes(), []);
    let answer = hunt(&lab, "resume scale-1");
    assert_has(&answer, json!({"first_failing": "4", "signatures": ["exit code 1"]}));
    assert_eq!(answer["log"][2]["outcome"], "lost");
}

#[test]
fn a_stored_hunt_is_read_and_a_newer_one_refused() {
    let lab = Lab::idle();
    let sample = fs::read_to_string(repository("crates/rankle/tests/hunts/journal-1.json")).unwrap();
    for (name, text) in
        [("versions-1", sample.clone()), ("versions-2", sample.replace("_hunt\":1", "_hunt\":2"))]
    {
        fs::create_dir_all(lab.path("rankle-runs/hunts").join(name)).unwrap();
        script(&lab, &format!("rankle-runs/hunts/{name}/journal.json"), &text);
    }
    let answer = hunt(&lab, "status versions-1");
    assert_has(&answer, json!({"first_failing": "1.3", "state": "finished", "signatures": ["exit code 1"]}));
    assert_mentions(&lab.run("rankle hunt status versions-2").expect_code(2).stderr, &["has format 2"]);
}
