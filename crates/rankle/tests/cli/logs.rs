//! `explain` on the logs of real jobs that ran without rankle, and on the files that logs come in.

use std::fs;

use crate::expect::{RUN_AND_KILL, Report, assert_mentions, headlines};
use crate::support::{Lab, Mpi, have, on_path};

on_mpis!([openmpi, openmpi5, mpich]: failures);
on_mpis!([openmpi]: healthy, record_and_log, a_hang_stays_first_whatever_ends_it);
on_mpis!([openmpi]: an_exception_that_a_script_got_over_displaces_no_crash);

const FAULTS: &str = "crashes/faults.c";
const SEGFAULT: &str = "step 1\nsrun: error: n01: task 2: Segmentation fault\n";

fn explain(lab: &Lab, arguments: &str) -> Report {
    Report::parse(lab.run(&format!("rankle explain --json {arguments}")))
}

fn logged(lab: &Lab, job: &str) -> Report {
    lab.run(&format!("{job} >job.log 2>&1"));
    explain(lab, "job.log")
}

/// On a busy machine, Hydra may exit at an abort before it has passed the rank's last lines on, and
/// Open MPI 4 may garble its own. So the job is rerun until its log has `last_line`, which is in lower case.
fn log_whole(lab: &Lab, job: &str, last_line: &str) {
    let is_whole = |_| {
        lab.run("rm -rf record");
        lab.run(&format!("{job} >job.log 2>&1"));
        fs::read_to_string(lab.path("job.log")).unwrap().to_lowercase().contains(last_line)
    };
    assert!((0..30).any(is_whole), "no log of `{job}` has {last_line:?}");
}

fn failures(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, FAULTS, "");
    let fails = |how: &str, last_line: &str| {
        log_whole(lab, &format!("{job} {how}"), last_line);
        explain(lab, "job.log")
    };
    fails("abort", "mpi_abort").has("kind", "application-abort").cites("negative density in cell 7");
    fails("assert", "assertion").has("kind", "assertion").at(FAULTS, "assert", "check_density");
    // Open MPI may lose a dying rank's help text, and Hydra may report a rank that it killed.
    let segfault = fails("segfault", "segmentation fault");
    segfault.has("kind", "invalid-memory-access");
    if mpi.name.starts_with("Open MPI") {
        segfault.has("ranks", "2");
    } else {
        fails("usage", "invalid rank has value").finds("mpi-usage-error", "2");
    }
}

fn healthy(lab: &Lab, mpi: &Mpi) {
    let report = logged(lab, &mpi.job(lab, 2, FAULTS, "nothing"));
    assert_mentions(report.finds_nothing().0["outcome"].as_str().unwrap(), &["done"]);
}

fn record_and_log(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, FAULTS, "abort");
    log_whole(lab, &format!("rankle run --out record -- {job}"), "mpi_abort was invoked");
    let both = explain(lab, "record job.log");
    both.finds("application-abort", "2").at(FAULTS, "abort", "give_up");
    assert_eq!(both.0["findings"].as_array().unwrap().len(), 1, "{:#}", both.0);
    let cited = &both.0["findings"][0]["evidence"][0];
    assert!(cited["source"] == "job.log" && cited["line"].is_u64(), "{:#}", both.0);
    // The log alone has the report that `run` printed.
    explain(lab, "job.log").finds("application-abort", "2").at(FAULTS, "abort", "give_up");
    assert_mentions(&lab.run("rankle diff record job.log").stdout, &["the same failure"]);
}

fn traceback(exception: &str) -> String {
    format!("Traceback (most recent call last):\n  File \"tune.py\", line 1, in <module>\n{exception}\n")
}

fn an_exception_that_a_script_got_over_displaces_no_crash(lab: &Lab, mpi: &Mpi) {
    fs::write(lab.path("words"), traceback("MemoryError")).unwrap();
    for (how, kind) in [("segfault", "invalid-memory-access"), ("abort", "application-abort")] {
        fs::write(lab.path("job"), format!("cat words\n{}", mpi.job(lab, 4, FAULTS, how))).unwrap();
        lab.run(&format!("rankle run --out {how} -- sh job >job.log 2>&1"));
        explain(lab, &format!("{how} job.log")).finds(kind, "2");
        explain(lab, "job.log").finds(kind, "2");
    }
}

#[test]
fn a_crash_that_a_script_got_over_is_told_once() {
    let lab = Lab::idle();
    fs::write(lab.path("job"), "sh -c 'kill -SEGV $$'\necho finished").unwrap();
    lab.run("rankle run --out record -- bash job >job.log 2>&1").expect_code(0);
    for paths in ["record job.log", "job.log"] {
        let report = explain(&lab, paths);
        assert_eq!(report.finds_nothing().0["warnings"].as_array().unwrap().len(), 1, "{:#}", report.0);
        assert_mentions(&report.0["warnings"][0]["summary"].to_string(), &["SIGSEGV", "the job went on"]);
    }
}

#[test]
fn an_error_above_a_successful_runs_line_is_no_failure() {
    let lab = Lab::idle();
    fs::write(lab.path("probing"), traceback("ModuleNotFoundError: No module named 'cupy'")).unwrap();
    fs::write(lab.path("retrying"), "step 1\nFATAL: the solver diverged\n").unwrap();
    for words in ["probing", "retrying"] {
        lab.run(&format!("rankle run -- cat {words} >{words}.log 2>&1")).expect_code(0);
        explain(&lab, &format!("{words}.log")).finds_nothing();
    }
    assert_mentions(&explain(&lab, "probing.log").0["warnings"].to_string(), &["code 0, though", "cupy"]);

    // Neither a later run nor one in another file clears the run that failed.
    lab.run("rankle run -- sh -c 'cat probing; exit 3' >bad.log 2>&1").expect_code(3);
    lab.run("rankle run -- true >>bad.log 2>&1").expect_code(0);
    for paths in ["bad.log", "probing retrying.log"] {
        assert_mentions(explain(&lab, paths).summary(), &["cupy"]);
    }
}

#[test]
fn a_log_goes_with_the_record_that_it_names() {
    let lab = Lab::idle();
    let words = traceback("ModuleNotFoundError: No module named 'cupy'");
    fs::write(lab.path("words"), &words).unwrap();
    lab.run("rankle run -- cat words >good.log 2>&1").expect_code(0);
    lab.run("rankle run -- sh -c 'kill -SEGV $$' >bad.log 2>&1");
    let survived = explain(&lab, "rankle-runs good.log");
    assert_mentions(&survived.finds_nothing().0["warnings"].to_string(), &["ended with code 0, though"]);

    let log = fs::read_to_string(lab.path("good.log")).unwrap();
    fs::write(lab.path("good.log"), format!("{log}{}", traceback("KeyError: 'rho'"))).unwrap();
    assert_mentions(explain(&lab, "rankle-runs good.log").summary(), &["KeyError"]);
    lab.run("rankle run --out other -- true").expect_code(0);
    assert_mentions(&lab.run("rankle explain other bad.log").stderr, &["may be another job's"]);
    lab.run("rankle run -- true >>bad.log 2>&1").expect_code(0);
    assert_mentions(explain(&lab, "rankle-runs bad.log").summary(), &["SIGSEGV"]);
    assert_mentions(&lab.run("rankle explain bad.log").stdout, &["SIGSEGV", "a later run in this log"]);
}

fn a_hang_stays_first_whatever_ends_it(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "hangs/cycle.c", "send");
    lab.run(&format!("{RUN_AND_KILL} -- {job} >job.log 2>&1")).expect_code(124);
    let end =
        "slurmstepd: error: *** JOB 4100 ON n01 CANCELLED AT 2026-03-01T10:00:00 DUE TO TIME LIMIT ***\n";
    fs::write(lab.path("job.err"), end).unwrap();
    for paths in ["record job.log", "job.log", "record job.log job.err"] {
        let report = explain(lab, paths);
        report.blames("1-3").has("certainty", "proven");
        let kinds =
            Vec::from_iter(report.0["findings"].as_array().unwrap().iter().map(|finding| &finding["kind"]));
        assert_eq!(
            kinds,
            ["hang", "time-limit"][..1 + usize::from(paths.ends_with("err"))],
            "{:#}",
            report.0
        );
    }
}

#[test]
fn packed_and_piped_logs_read_the_same() {
    if !have(on_path("zstd"), "zstd") {
        return;
    }
    let lab = Lab::new();
    fs::write(lab.path("a.out"), SEGFAULT).unwrap();
    fs::write(lab.path("start"), "starting\n").unwrap();
    for command in [
        "gzip -c start a.out >b.gz && rankle explain --json b.gz",
        "zstd -qc start a.out >c.zst && rankle explain --json c.zst",
        "cat start a.out | rankle explain --json -",
        "cat start a.out | gzip | rankle explain --json /dev/stdin",
    ] {
        let report = Report::parse(lab.run(&format!("sh -c '{command}'")));
        assert_eq!(report.finds("invalid-memory-access", "2").0["findings"][0]["evidence"][0]["line"], 3);
    }
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_explained() {
    let lab = Lab::new();
    fs::write(
        lab.path("whole"),
        SEGFAULT.to_owned() + &String::from_iter((0..9000).map(|at| format!("{at}\n"))),
    )
    .unwrap();
    fs::write(lab.path("data.xz"), Vec::from_iter((0..=255).cycle().take(4096))).unwrap();
    lab.run("sh -c 'gzip <whole | head -c 9000 >cut.gz'").expect_code(0);
    let run = lab.run("rankle explain absent.out cut.gz data.xz bin/rankle").expect_code(2);
    assert_eq!(headlines(&run.stdout), ["invalid-memory-access: rank 2 died of SIGSEGV (likely)"]);
    for complaint in ["absent.out: No such file", "cut.gz", "data.xz: it is neither text", "--exe"] {
        assert_mentions(&run.stderr, &[complaint]);
    }
}

#[test]
fn a_file_that_unpacks_without_end_is_cut() {
    if !have(on_path("zstd"), "zstd") {
        return;
    }
    let lab = Lab::new();
    fs::write(lab.path("start"), SEGFAULT).unwrap();
    lab.run("sh -c 'zstd -qc start >log.zst; head -c 64M /dev/zero | zstd -qc >zeros.zst'").expect_code(0);
    let [start, zeros] = ["log.zst", "zeros.zst"].map(|name| fs::read(lab.path(name)).unwrap());
    fs::write(lab.path("log.zst"), [start, zeros.repeat(2000)].concat()).unwrap();
    let run = lab.run("rankle explain log.zst").expect_code(2);
    assert_mentions(&run.stderr, &["more than 500 times its size"]);
    assert_mentions(&run.stdout, &["rank 2 died of SIGSEGV"]);
}

#[test]
fn a_folder_is_read_job_by_job_and_without_its_sources() {
    let lab = Lab::new();
    fs::create_dir(lab.path("runs")).unwrap();
    for (name, text) in [
        ("ocean.o1200", "step 1\nERROR: the basin has no outlet\n"),
        ("ocean.e1200", "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 5\n"),
        ("slurm-1300.out", SEGFAULT),
        ("slurm-999.out", "all well\n"),
        ("checks.py", "print('double free or corruption (out)')\n"),
    ] {
        fs::write(lab.path("runs").join(name), text).unwrap();
    }
    let run = lab.run("rankle explain runs").expect_code(0);
    let [newest, older] = headlines(&run.stdout)[..] else { panic!("{}", run.transcript) };
    assert!(newest.starts_with("invalid-memory-access: job 1300: rank 2"), "{newest}");
    assert!(
        older.starts_with("application-abort: job 1200: rank 5") && older.contains("no outlet"),
        "{older}"
    );
    assert_mentions(
        &run.stdout,
        &["job 999: no failure shows in runs/slurm-999.out; its last output, at line 1: all well"],
    );
}

#[test]
fn a_file_for_each_rank_gives_the_rank_by_its_name() {
    let lab = Lab::new();
    fs::create_dir(lab.path("out")).unwrap();
    for rank in 0..100 {
        let end =
            if rank == 61 { "munmap_chunk(): invalid pointer" } else { "read: Connection reset by peer" };
        fs::write(lab.path(&format!("out/rank{rank}.err")), format!("step 1\n{end}\n")).unwrap();
    }
    explain(&lab, "out").finds("heap-corruption", "61");
}

#[test]
fn a_sites_signatures_are_used_and_their_faults_named() {
    let lab = Lab::new();
    fs::create_dir(lab.path("site")).unwrap();
    let entry = |kind: &str| {
        format!(
            "[[signature]]\r\nmatch = 'licence (?<feature>\\w+) expired'\r\nrole = \"fatal\"\r\nkind = \"{kind}\"\r\n\
             says = \"has no licence for {{feature}}\"\r\nadvice = \"ask the help desk\"\r\nexample = 'licence cfd expired'\r\n"
        )
    };
    fs::write(
        lab.path("site/ours.toml"),
        format!("\u{feff}producer = \"ours\"\r\n{}{}", entry("licence"), entry("launch-failure")),
    )
    .unwrap();
    fs::write(lab.path("job.log"), "4: licence mesher expired\n").unwrap();
    let run = lab.run("env RANKLE_SIGNATURES=site rankle explain job.log").expect_code(0);
    assert_eq!(headlines(&run.stdout), ["launch-failure: rank 4 has no licence for mesher (likely)"]);
    assert_mentions(&run.stderr, &["site/ours.toml, signature 1: \"licence\" is no kind"]);
    assert_mentions(&lab.run("rankle signatures site").expect_code(2).stdout, &["1  ours"]);
}
