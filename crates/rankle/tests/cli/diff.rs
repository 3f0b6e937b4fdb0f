//! `diff` on real records, logs and stack dumps.

use std::fs;

use serde_json::{Value, json};

use crate::dumps::{GDB, have_tools, legion, take_all};
use crate::expect::{RUN_AND_KILL, assert_mentions};
use crate::support::swarm::fits_a_screen;
use crate::support::{Cluster, Lab, Mpi};

on_mpis!([openmpi, openmpi5, mpich]: identical_runs_do_not_differ);
on_mpis!([any]: snapshots_tell_the_looping_rank_from_those_that_wait);

#[track_caller]
fn diff(lab: &Lab, arguments: &str) -> Value {
    serde_json::from_str(&lab.run(&format!("rankle diff --json {arguments}")).expect_code(0).stdout).unwrap()
}

#[track_caller]
fn text(lab: &Lab, arguments: &str) -> String {
    lab.run(&format!("rankle diff {arguments}")).expect_code(0).stdout
}

/// Each difference as its name and both values.
fn triples(diff: &Value) -> Vec<Value> {
    diff["differences"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| json!([item["name"], item["a"], item["b"]]))
        .collect()
}

fn motions(diff: &Value) -> Vec<Value> {
    let groups = diff["stacks"]["groups"].as_array().unwrap();
    groups.iter().map(|group| json!([group["motion"], group["who"]])).collect()
}

fn identical_runs_do_not_differ(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 3, "resources/limits.c", "churn 400");
    for record in ["a", "b"] {
        lab.run(&format!("rankle run --out {record} -- {job}")).expect_code(0);
    }
    let diff = diff(lab, "a b");
    assert_eq!(diff["differences"], json!([]), "{diff:#}");
    assert_eq!(diff["compared"], json!(["settings", "resources"]), "{diff:#}");
}

#[test]
fn identical_slurm_jobs_do_not_differ() {
    let lab = Lab::new();
    let Some(cluster) = Cluster::of(&lab) else { return };
    let script = "export SCRATCH=/scratch/$SLURM_JOB_ID WORK=$(mktemp -d)\nrankle run --out run$SLURM_JOB_ID -- srun sleep 1";
    let [a, b] = [(); 2].map(|()| cluster.submit("-N 2", script));
    [&a, &b].into_iter().for_each(|job| drop(cluster.finish(job)));
    let diff = diff(&lab, &format!("run{a} run{b} --verbose"));
    assert_eq!(diff["differences"], json!([]), "{diff:#}");
    assert!(diff["noise"].as_array().unwrap().iter().any(|item| item["name"] == "SCRATCH"), "{diff:#}");
}

#[test]
fn records_differ_most_suspicious_first() {
    let lab = Lab::idle();
    lab.run("env ALPHA=1 MY_TOKEN=s3cret-one rankle run --out runs/a --tag mesh=fine -- sleep 0.2")
        .expect_code(0);
    let changed = "ulimit -n 200; UCX_TLS=tcp MY_TOKEN=s3cret-two ALPHA=2 PATH=$PATH:/opt/x";
    lab.run(&format!("sh -c '{changed} rankle run --out runs/b -- sleep 0.2'")).expect_code(0);
    let found = triples(&diff(&lab, "runs/a runs/b"));
    assert_eq!(
        Vec::from_iter(found.iter().map(|item| &item[0])),
        ["UCX_TLS", "nofile", "mesh", "PATH", "ALPHA"]
    );
    assert_eq!(
        [&found[0], &found[2], &found[4]],
        [&json!(["UCX_TLS", null, "tcp"]), &json!(["mesh", "fine", null]), &json!(["ALPHA", "1", "2"])]
    );
    assert_mentions(&text(&lab, "runs/a runs/b"), &["both passed", "only B has /opt/x", "1 hidden secret"]);

    let outcome = lab.run("rankle diff runs runs/b").expect_code(0);
    assert_mentions(&outcome.stdout, &["A  runs/b/", "one and the same run"]);

    fs::write(lab.path("job.log"), "ALPHA=3\nOTHER=1\nstep 1\n").unwrap();
    assert_eq!(
        triples(&diff(&lab, "runs/a job.log")),
        [json!(["ALPHA", "1", "3"]), json!(["OTHER", null, "1"])]
    );
    assert_mentions(&text(&lab, "runs/a job.log"), &["B is a log", "only B has lines"]);
}

#[test]
fn a_passing_run_is_the_yardstick_for_a_leak() {
    let lab = Lab::new();
    let Some(mpi) = Mpi::any() else { return };
    let program = mpi.build(&lab, "resources/limits.c", &[]);
    lab.run(&format!("rankle run --out good -- {} {program} churn 400", mpi.launcher(1))).expect_code(0);
    lab.run(&format!("rankle run --out bad -- {} {program} memory", mpi.launcher(1)));
    let diff = diff(&lab, "good bad");
    assert_eq!((&diff["a"]["outcome"], &diff["b"]["outcome"]), (&json!("passed"), &json!("failed")));
    let site = diff["differences"].as_array().unwrap().iter().take(4).find(|item| item["section"] == "site");
    assert_eq!(site.map(|site| &site["name"]), Some(&json!("large blocks from save_state")), "{diff:#}");
}

#[test]
fn logs_differ_in_kinds_of_line_however_they_come() {
    let lab = Lab::idle();
    let log = |host: &str, steps: u32, end: &str| {
        let step = |step| {
            format!(
                "2026-03-01 14:{:02}:05 {}: step {step} on {host} at {:#x}\n",
                step % 60,
                step % 4,
                step * 77
            )
        };
        format!("UCX version 1.{steps}.0\n{}{end}", String::from_iter((0..steps).map(step)))
    };
    let noise = String::from_iter(('a'..='z').map(|letter| format!("\x1b]2;x\x07note \x08{letter}\n")));
    let end = format!("{noise}srun: error: n07: task 3: Segmentation fault\n");
    fs::write(lab.path("good.log"), log("n01", 900, "all done\n")).unwrap();
    fs::write(lab.path("bad.log"), log("gpu17", 700, &end).replace('\n', "\r\n")).unwrap();
    lab.run("gzip -k bad.log").expect_code(0);
    let found = diff(&lab, "good.log bad.log");
    assert_eq!(triples(&found)[0][2], "srun: error: n07: task 3: Segmentation fault");
    assert_eq!(triples(&found)[1], json!(["ucx", "1.900.0", "1.700.0"]));
    assert_eq!((triples(&found).len(), &found["parting"]["b"]["line"]), (29, &json!(702)));
    for other in ["bad.log.gz", "- <bad.log"] {
        assert_eq!(diff(&lab, &format!("good.log {other}"))["differences"], found["differences"]);
    }
    let screen = text(&lab, "good.log bad.log");
    assert!(fits_a_screen(&screen) && !screen.contains('\x08'), "{screen}");
    assert_mentions(&screen, &["only B shows a failure", "more; see --verbose"]);
    assert_eq!(diff(&lab, "bad.log bad.log.gz")["same_failure"], true);
}

#[test]
fn saved_environments_are_variables_without_secrets() {
    let lab = Lab::idle();
    lab.run("env LOADEDMODULES=gcc/12 DB_PASSWORD=hunter22 https_proxy=x SSH_TTY=1 env >a.txt");
    lab.run("env LOADEDMODULES=gcc/13 API_TOKEN=hunter33 https_proxy=y SSH_TTY=2 FI_PROVIDER=cxi env >b.txt");
    let expected = json!([
        ["FI_PROVIDER", null, "cxi"],
        ["gcc", "12", "13"],
        ["API_TOKEN", null, "[hidden]"],
        ["DB_PASSWORD", "[hidden]", null],
        ["https_proxy", "x", "y"]
    ]);
    assert_eq!(json!(triples(&diff(&lab, "a.txt b.txt"))), expected);
}

fn snapshots_tell_the_looping_rank_from_those_that_wait(lab: &Lab, mpi: &Mpi) {
    let line = mpi.job(lab, 3, "hangs/solver.c", "limiter");
    let job = lab.start(&line);
    let ranks = job.until_hung(lab, "solver");
    let by_rank = |diff: &Value| {
        let groups = diff["stacks"]["groups"].as_array().unwrap();
        let is_it = motions(diff)[0] == json!(["loops", "rank 2"]);
        (is_it && groups.len() > 1 && groups[1..].iter().all(|group| group["motion"] == "still"))
            .then_some(())
    };
    job.until("two attaches that show the hang", || {
        for record in ["first", "second"] {
            lab.run(&format!("rankle attach --pid {} --samples 3 --out {record}", job.process().0))
                .expect_code(0);
        }
        by_rank(&diff(lab, "first second"))
    });
    if have_tools() {
        for folder in ["one", "two"] {
            take_all(lab, folder, &format!("{GDB} -ex bt -p"), &ranks);
        }
        let dumps = diff(lab, "one two");
        assert!(by_rank(&dumps).is_some() && dumps["differences"] == json!([]), "{dumps:#}");
    }
    drop(job);
    lab.run(&format!("{RUN_AND_KILL} -- {line}")).expect_code(124);
    let runs = diff(lab, "record second");
    assert_eq!(
        (&runs["same_failure"], &runs["stacks"]["same_job"]),
        (&json!(true), &json!(false)),
        "{runs:#}"
    );
    assert!(motions(&runs).iter().all(|group| group[0] == "alike"), "{runs:#}");
}

#[test]
fn pollers_do_not_move_but_a_thread_that_begins_to_send_does() {
    let lab = Lab::idle();
    legion::write(&lab.path("first"), 64, 0, None);
    legion::write(&lab.path("second"), 64, 1, Some(9));
    let diff = diff(&lab, "first second");
    assert_eq!(
        motions(&diff),
        [json!(["moved", "pid 81100 on node00001"]), json!(["still", "63 processes"])]
    );
    assert_mentions(&text(&lab, "first second"), &["retries a send"]);
}

#[test]
fn what_cannot_be_read_is_an_error() {
    let lab = Lab::idle();
    fs::write(lab.path("job.log"), "step 1\n").unwrap();
    for (arguments, words) in
        [("job.log missing", "missing"), ("tmp job.log", "no log"), ("- -", "standard input")]
    {
        assert_mentions(&lab.run(&format!("rankle diff {arguments}")).expect_code(2).stderr, &[words]);
    }
}

#[test]
fn two_places_in_one_stripped_build_are_two_failures() {
    let lab = Lab::idle();
    let source = "void one(void) { *(volatile int *)8 = 1; }\nvoid two(void) { *(volatile int *)16 = 2; }\n\
                  int main(int count, char **words) { if (count > 1) two(); else one(); }\n";
    fs::write(lab.path("a.c"), source).unwrap();
    lab.run("cc -s -Wl,--build-id -o app a.c").expect_code(0);
    for (record, argument) in [("a", ""), ("again", ""), ("b", "two")] {
        lab.run(&format!("rankle run --out {record} -- ./app {argument}")).expect_code(139);
    }
    assert_eq!(["a again", "a b"].map(|pair| diff(&lab, pair)["same_failure"].take()), [true, false]);
}

#[test]
fn a_secret_that_a_log_names_is_hidden_where_it_recurs() {
    let lab = Lab::idle();
    fs::write(lab.path("a.log"), "done\n").unwrap();
    let log = "sort key: refused\napi_key: firstword\n+ ./train --token secondword\nERROR: refused firstword and secondword\n";
    fs::write(lab.path("b.log"), log).unwrap();
    let text = text(&lab, "a.log b.log");
    assert!(text.contains("ERROR: refused") && !text.contains("word"), "{text}");
}
