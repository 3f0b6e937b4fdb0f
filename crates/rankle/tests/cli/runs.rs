//! `rankle runs`: the table of real runs, imports, and what goes with failure.

use std::fs;

use serde_json::{Value, json};

use crate::expect::{assert_mentions, entries};
use crate::support::{Lab, Mpi, repository};

const SHEET: &str = "Date,Job,Nodes,FI_X,system,Hung?,Notes
2026-03-01,101,64,hw,old,no,
2026-03-02,102,128,hw,old,no,
2026-03-03,103,64,hw,old,no,
2026-03-04,104,128,hw,old,no,
2026-03-05,105,64,hw,old,no,
2026-03-06,106,128,hw,old,no,
2026-03-13,107,64,sw,new,yes,=1+1
2026-03-14,108,128,sw,new,yes,
2026-03-15,109,64,sw,new,yes,
2026-03-16,110,128,sw,new,yes,
2026-03-17,111,64,sw,new,yes,
2026-03-18,112,128,sw,new,yes,
";

fn printed(lab: &Lab, arguments: &str) -> String {
    lab.run(&format!("rankle runs {arguments}")).expect_code(0).stdout
}

fn parsed(lab: &Lab, arguments: &str) -> Value {
    serde_json::from_str(&printed(lab, &format!("{arguments} --json"))).unwrap()
}

/// One field of each item of a list.
fn each(list: &Value, pointer: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item.pointer(pointer).unwrap_or(&json!("absent")).clone())
        .collect()
}

fn write(lab: &Lab, name: &str, text: &str) {
    fs::create_dir_all(lab.path(name).parent().unwrap()).unwrap();
    fs::write(lab.path(name), text).unwrap();
}

#[test]
fn only_what_varies_is_a_column_and_a_name_can_be_explained() {
    let lab = Lab::idle();
    assert_mentions(&printed(&lab, ""), &["no runs yet"]);
    assert_mentions(&lab.run("rankle runs nowhere").expect_code(2).stderr, &["nowhere"]);
    for (setting, restart) in [("UCX_TLS=rc CODE=0", 0), ("CODE=3", 0), ("CODE=3", 1)] {
        let job = format!("SLURM_JOB_ID=4{} SLURM_RESTART_COUNT={restart}", setting.len());
        lab.run(&format!("env {setting} {job} SAME=1 rankle run --note 'try\x1b[2J' -- sh -c 'exit $CODE'"));
    }
    let table = parsed(&lab, "");
    assert_eq!(each(&table["columns"], "/name"), json!(["UCX_TLS", "variable:CODE"]));
    assert_eq!(each(&table["runs"], "/factors/UCX_TLS"), json!(["rc", null, null]));
    assert_eq!(each(&table["runs"], "/outcome"), json!(["passed", "failed", "failed"]));
    assert_eq!(table["runs"][2]["same_as"], table["runs"][1]["name"]);

    // A sheet's row for a recorded job adds to that run.
    write(&lab, "a.csv", "job,result,queue\n417,ok,debug\n500,hang,long\n");
    lab.run("env RANKLE_DIR=both SLURM_JOB_ID=417 rankle run -- true").expect_code(0);
    lab.run("env RANKLE_DIR=both rankle runs import a.csv").expect_code(0);
    let both = &parsed(&lab, "both")["runs"];
    assert_eq!(
        [each(both, "/source"), each(both, "/factors/queue")],
        [json!(["sheet", "record"]), json!(["long", "debug"])]
    );

    let text = printed(&lab, "");
    assert_mentions(
        &text,
        &["3 runs: 2 failed, 1 passed", "the same failure in 2 runs", "on restart of job 46"],
    );
    assert!(!text.contains('\x1b'), "{text}");
    let names =
        Vec::from_iter(text.lines().skip(3).take(2).filter_map(|line| line.split_whitespace().next()));
    assert_mentions(&lab.run(&format!("rankle explain {}", names[1])).expect_code(0).stdout, &["code 3"]);
    assert_mentions(
        &lab.run(&format!("rankle diff {}", names.join(" "))).expect_code(0).stdout,
        &["UCX_TLS"],
    );
}

#[test]
fn one_failure_has_one_signature_at_any_size_and_in_its_log() {
    let Some(mpi) = Mpi::any() else { return };
    let lab = Lab::new();
    let program = mpi.build(&lab, "crashes/faults.c", &[]);
    for (ranks, mode) in [(2, "assert"), (3, "assert"), (2, "abort"), (3, "abort")] {
        lab.run(&format!("rankle run -- {} {program} {mode}", mpi.launcher(ranks)));
    }
    write(&lab, "old.log", &lab.run(&format!("{} {program} assert", mpi.launcher(2))).stderr);
    printed(&lab, "import old.log");
    let failures = &parsed(&lab, "")["failures"];
    let texts = [
        "assertion in check_density: density > 0",
        "application-abort in give_up: negative density in cell #",
    ];
    assert_eq!([each(failures, "/signature"), each(failures, "/count")], [json!(texts), json!([3, 2])]);
}

#[test]
fn a_hang_is_timed_until_progress_stopped() {
    let lab = Lab::idle();
    lab.run("rankle run --stall-after 2s --on-hang kill -- sh -c 'echo a; exec sleep 600'").expect_code(124);
    let run = &parsed(&lab, "")["runs"][0];
    let record = rankle_record::open(&lab.path("rankle-runs")).unwrap().run;
    let length = record.finished.unwrap() - record.began.unwrap();
    assert!(run["kind"] == "hang" && run["seconds"].as_f64().unwrap() <= length - 1.9, "{run:#} {length}");
}

#[test]
fn a_sheet_is_imported_once_and_whole_or_not_at_all() {
    let lab = Lab::idle();
    write(&lab, "a.csv", SHEET);
    write(&lab, "bad.csv", "x,result\n1,ok\n2,meh\n");
    let refused = lab.run("rankle runs import a.csv bad.csv").expect_code(2);
    assert_mentions(&refused.stderr, &["bad.csv", r#""meh" (line 3)"#, "--status"]);
    assert!(!lab.path("rankle-runs").exists());

    assert_mentions(&printed(&lab, "import a.csv"), &["12 runs, 12 of them new"]);
    let saved = format!("\u{feff}Our runs\r\n\r\n{}", SHEET.replace(',', "\t").replace('\n', "\r\n"));
    fs::write(lab.path("b.txt"), Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    let exported = printed(&lab, "--csv");
    assert_mentions(&exported, &["'=1+1"]);
    write(&lab, "elsewhere/runs.csv", &exported);
    lab.run("env RANKLE_DIR=elsewhere rankle runs import elsewhere/runs.csv").expect_code(0);
    assert_eq!(printed(&lab, "elsewhere --csv"), exported);
    for again in ["a.csv", "b.txt", "- <a.csv", "elsewhere/runs.csv"] {
        assert_mentions(&printed(&lab, &format!("import {again}")), &["0 of them new"]);
    }

    fs::remove_dir_all(lab.path("rankle-runs")).unwrap();
    printed(&lab, "import a.csv");
    write(&lab, "a.csv", &SHEET.replace("101,64,hw,old,no", "101,64,hw,old,yes"));
    printed(&lab, "import a.csv");
    assert_mentions(&printed(&lab, ""), &["12 runs: 7 failed, 5 passed"]);
}

#[test]
fn imported_columns_line_up_with_records_and_a_confounder_is_named() {
    let lab = Lab::idle();
    write(&lab, "a.csv", SHEET);
    printed(&lab, "import a.csv");
    let why = parsed(&lab, "why");
    let lead = &why["factors"][0];
    assert_eq!(
        [&lead["condition"], &each(&lead["confounded_with"], "/name")],
        [&json!("FI_X=sw"), &json!(["system", "time"])]
    );
    assert_eq!(why["next"]["set"], json!({ "FI_X": "hw" }));
    assert_mentions(
        &printed(&lab, "why"),
        &["6 of 6 failed, against 0 of 6", "rankle hunt settings --try FI_X=hw FI_X=sw --"],
    );
    lab.run("rankle runs why --signature nothing").expect_code(2);

    // The upgrade was to blame.
    for _ in 0..6 {
        lab.run("env FI_X=hw rankle run --tag System=new -- false").expect_code(1);
    }
    assert_eq!(each(&parsed(&lab, "")["columns"], "/name"), json!(["System", "FI_X", "nodes"]));
    let lead = &parsed(&lab, "why")["factors"][0];
    assert_eq!((&lead["condition"], &lead["failed"]), (&json!("System=new"), &json!(12)));
}

#[test]
fn logs_are_sorted_into_runs_and_their_secrets_are_not_kept() {
    let lab = Lab::idle();
    let abort = "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 3\n";
    write(&lab, "logs/slurm-41.out", "step 1\n");
    write(&lab, "logs/slurm-41.err", &format!("error: login failed with password=huntertwo\n{abort}"));
    write(&lab, "logs/run1.log", "step 1\n");
    write(&lab, "logs/run2.log", "step 1\n");
    write(&lab, "logs/todo.txt", "buy milk\n");
    write(
        &lab,
        "logs/a.csv",
        "API_TOKEN,url,result,note\nhuntertwo,https://ann:huntertwo@host/,ok,--password huntertwo\n",
    );
    assert_mentions(
        &lab.run("rankle runs import logs").expect_code(0).stderr,
        &["2 logs", "--assume-passed"],
    );
    printed(&lab, "import logs/run2.log --assume-passed");
    printed(&lab, "import logs/slurm-41.out");
    assert_mentions(&printed(&lab, ""), &["4 runs: 1 failed, 2 passed, 1 unknown", "logs/slurm-41.err"]);
    lab.run("grep -r huntertwo rankle-runs").expect_code(1);

    lab.run("rankle run -- true").expect_code(0);
    assert_eq!(lab.run("rankle explain rankle-runs").expect_code(0).stderr, "");
    assert_mentions(&lab.run("rankle prune --older-than 0s").expect_code(0).stdout, &["removed 1 of 1 run"]);
    assert_mentions(&printed(&lab, ""), &["4 runs"]);
}

#[test]
fn stored_imports_stay_readable_and_damage_is_only_a_warning() {
    let lab = Lab::idle();
    let [imports, records] =
        ["imports/v1", "records"].map(|name| repository("crates/rankle/tests").join(name));
    lab.run(&format!("cp -r '{}' rankle-runs", imports.display())).expect_code(0);
    let old = fs::read(records.join("version-1-crash.rankle")).unwrap();
    fs::write(lab.path("rankle-runs/old.rankle"), &old).unwrap();
    fs::write(lab.path("rankle-runs/next.rankle"), [&old[..8], &[99, 0, 0, 0]].concat()).unwrap();
    write(&lab, "rankle-runs/junk/junk.rankle", "junk");
    write(&lab, "rankle-runs/imported/next.json", "{\"rankle_runs\":99}");
    let shown = lab.run("rankle runs --csv").expect_code(0);
    assert_mentions(
        &shown.stderr,
        &["next.rankle has record format 99", "junk.rankle", "next.json: it has format 99"],
    );
    assert_mentions(
        &shown.stdout,
        &["\nold,", "a.csv:2,2026-03-01T00:00:00Z,101,0,failed,", ",hang,720.0,first,sheet,sw,64", ",log,"],
    );
}

#[test]
fn many_runs_fit_a_screen_and_the_cache_is_never_stale() {
    let lab = Lab::idle();
    let many = |value: u32| Vec::from_iter((0..40).map(|at| format!("MY_{at}={value}"))).join(" ");
    lab.run(&format!("env {} rankle run --out good -- true", many(1))).expect_code(0);
    lab.run(&format!("env {} rankle run --out bad -- false", many(2))).expect_code(1);
    let copy = |from: &str, to: usize| {
        fs::create_dir_all(lab.path(&format!("rankle-runs/r{to}"))).unwrap();
        fs::copy(&entries(&lab.path(from))[0], lab.path(&format!("rankle-runs/r{to}/run.rankle"))).unwrap();
    };
    (0..300).for_each(|at| copy(if at % 3 == 0 { "bad" } else { "good" }, at));
    let (text, cache) = (printed(&lab, ""), lab.path("rankle-runs/.runs-cache"));
    assert!(text.lines().count() <= 32 && text.lines().all(|line| line.chars().count() <= 132), "{text}");
    assert_mentions(&text, &["300 runs: 100 failed", "changing with"]);
    assert!(cache.exists() && printed(&lab, "") == text);

    copy("bad", 1);
    assert_mentions(&printed(&lab, ""), &["300 runs: 101 failed"]);
    fs::write(&cache, fs::read_to_string(&cache).unwrap().replace("exit code 1", "exit code 7")).unwrap();
    assert!(!printed(&lab, "").contains("exit code 7"));
    fs::remove_dir_all(lab.path("rankle-runs/r0")).unwrap();
    assert_mentions(&printed(&lab, ""), &["299 runs: 100 failed"]);
}

#[test]
fn runs_imports_and_listings_share_a_folder() {
    let lab = Lab::idle();
    (0..4).for_each(|at| write(&lab, &format!("{at}.csv"), &format!("job,result\n{at}1,ok\n{at}2,hang\n")));
    let lines = |at| {
        [format!("run --tag writer={at} -- true"), format!("runs import {at}.csv 0.csv"), "runs".to_owned()]
    };
    let repeated = |line| lab.start(&format!("sh -c 'for i in 1 2 3 4 5; do rankle {line} || exit; done'"));
    for job in Vec::from_iter((0..4).flat_map(lines).map(repeated)) {
        let stderr = job.wait().expect_code(0).stderr;
        assert!(!stderr.contains("warning"), "{stderr}");
    }
    assert_mentions(&printed(&lab, ""), &["28 runs: 4 failed, 24 passed"]);
}

#[test]
fn a_secret_that_a_log_or_a_row_names_is_hidden_where_it_recurs() {
    let lab = Lab::idle();
    let log = "DB_PASSWORD=swordfish\nterminate called after throwing an instance of 'std::runtime_error'\n  \
               what():  swordfish was refused\n";
    write(&lab, "slurm-1.out", log);
    write(&lab, "slurm-2.out", "step 1\n");
    write(&lab, "a.csv", "API_TOKEN,result,note\nswordfish,hang,tried swordfish again\n");
    printed(&lab, "import slurm-1.out a.csv");
    assert_mentions(&printed(&lab, "--csv"), &["was refused", "tried [hidden] again"]);
    lab.run("rankle diff --json slurm-1.out slurm-2.out >rankle-runs/diff.json").expect_code(0);
    lab.run("grep -r swordfish rankle-runs").expect_code(1);
}

#[test]
fn the_settings_that_logs_print_are_their_factors() {
    let lab = Lab::idle();
    for job in 4100..4116 {
        let (setting, end) = match job % 2 {
            0 => ("", "STEPS=9\n"),
            _ => ("UCX_TLS=dc\n", "srun: error: n1: task 0: Segmentation fault\n"),
        };
        let environment =
            format!("HOME=/h\nPATH=/bin\nSLURM_JOB_ID={job}\nOUT=/o/{job}\nAPI_TOKEN=hunter{job}\n");
        let text = if job < 4114 { environment + setting } else { format!("+ export UCX_TLS=dc\n{end}") };
        write(&lab, &format!("logs/slurm-{job}.out"), &(text + if job % 2 == 1 { end } else { "" }));
    }
    printed(&lab, "import logs --assume-passed");
    assert_eq!(each(&parsed(&lab, "")["columns"], "/name"), json!(["UCX_TLS"]));
    assert_mentions(&printed(&lab, "why"), &["UCX_TLS=dc: 8 of 9 failed, against 0 of 7 others"]);
    lab.run("grep -r hunter4 rankle-runs").expect_code(1);
}

#[test]
fn a_script_whose_program_was_killed_has_failed() {
    let lab = Lab::idle();
    lab.run("rankle run -- sh -c 'exit 137'").expect_code(137);
    assert_mentions(&lab.run("rankle runs --json").expect_code(0).stdout, &["\"failed\""]);
}
