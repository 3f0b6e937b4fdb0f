//! `explain --html`: the page in real Chromium, what it quotes, and what it overwrites.

mod hostile;

use crate::expect::{assert_mentions, diagnose};
use crate::support::swarm::{Fault, PER_NODE, Swarm};
use crate::support::{Browser, Lab, Mpi, all_unlike};
use rankle_report::html;
use serde_json::json;
use std::fs;

on_mpis!([any]: a_real_hang_is_explored_by_keyboard, a_small_cycle_is_drawn_rank_by_rank);

fn page(lab: &Lab, inputs: &str) -> String {
    let run = lab.run(&format!("rankle explain {inputs} --html page.html")).expect_code(0);
    assert!(run.stdout.is_empty() && run.stderr.contains("wrote page.html"), "{}", run.transcript);
    fs::read_to_string(lab.path("page.html")).unwrap()
}

#[track_caller]
fn assert_shows(browser: &mut Browser, selector: &str, all: &[&str]) {
    let text = browser.text(selector);
    all.iter().for_each(|words| assert_mentions(&text, &[words]));
}

#[track_caller]
fn assert_untroubled(browser: &mut Browser) {
    assert_eq!(browser.troubles(), [""; 0]);
}

fn a_real_hang_is_explored_by_keyboard(lab: &Lab, mpi: &Mpi) {
    // It works for long enough to have a rate to plot.
    let (report, _) = diagnose(lab, &mpi.job(lab, 4, "hangs/solver.c", "limiter 3"));
    page(lab, "record");
    let Some(browser) = &mut Browser::start(lab) else { return };
    browser.open(&lab.path("page.html"));
    assert_eq!(browser.text("article > :first-child h1"), report.summary());
    assert_shows(browser, "header mark", &["<- here: limiter"]);
    assert_shows(browser, ".plots", &["MPI operations a second", "stall after 2s", "file descriptors"]);
    assert_shows(browser, ".facts", &["solver limiter", "Variables at the start"]);
    assert_eq!(browser.count(".waits .cycle"), 0);
    assert_shows(browser, ".waits g:has(.blamed)", &["rank 2", "limit_slopes"]);

    search_and_fold(browser);
    browser.tab_to("canvas");
    assert_shows(browser, ".map output", &["rank 2 on", "limit_slopes", "to blame"]);
    browser.press("ArrowRight");
    assert_shows(browser, ".map output", &["rank 3 on", "MPI_Waitall"]);
    browser.press("Enter");
    assert_shows(browser, ".row:focus", &["MPI_Waitall", "ranks 1,3"]);

    let colours = ["light", "dark"].map(|scheme| {
        browser.prefer(scheme);
        browser.painted();
        browser.eval("[getComputedStyle(document.body).color, document.querySelector('canvas').toDataURL()]")
    });
    assert!(colours[0][0] != colours[1][0] && colours[0][1] != colours[1][1]);
    browser.resize(360, 700);
    browser.painted();
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    assert!(browser.call("Page.printToPDF", json!({}))["data"].as_str().unwrap().starts_with("JVBER"));
    assert_untroubled(browser);

    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    browser.open(&lab.path("page.html"));
    assert_eq!(browser.count(".row"), 0);
    assert_shows(browser, "body", &[report.summary(), "gdb -p", "The stack tree needs JavaScript"]);
}

fn search_and_fold(browser: &mut Browser) {
    let rows = browser.count(".row");
    browser.tab_to(".row");
    assert_shows(browser, ".row:focus", &["main"]);
    browser.press("ArrowLeft");
    assert!(browser.count(".row:focus[aria-expanded=false]") == 1 && browser.count(".row") < rows);
    browser.press("ArrowRight");
    assert_eq!(browser.count(".row"), rows);
    browser.press("End");
    assert_shows(browser, ".detail", &["MPI_"]);

    for (query, found, hidden) in [
        ("LIMIT_sl", "rank 2", "MPI_"),
        ("rank 0", "MPI_Allreduce", "Waitall"),
        ("halo.h", "Waitall", "Allreduce"),
    ] {
        browser.fill(".stacks input", query);
        let tree = browser.text(".tree");
        assert!(tree.contains(found) && !tree.contains(hidden), "{query}: {tree}");
    }
    browser.fill(".stacks input", "nowhere");
    assert_shows(browser, ".stacks", &["0 of 3 stacks", "No stack has"]);
    browser.fill(".stacks input", "limit_slopes");
    browser.press("Enter");
    assert_shows(browser, ".row:focus", &["limit_slopes"]);
    assert_eq!(browser.count(".detail mark.line"), 1);
}

fn a_small_cycle_is_drawn_rank_by_rank(lab: &Lab, mpi: &Mpi) {
    diagnose(lab, &mpi.job(lab, 4, "hangs/cycle.c", "receive"));
    let page = page(lab, "record");
    assert_eq!((page.matches("arrow cycle").count(), page.matches(">in the cycle<").count()), (3, 3));
    assert_mentions(&page, &["rank 1 waits for rank 3, in a cycle"]);
}

#[test]
fn large_jobs_show_a_little_at_a_time() {
    let (lab, swarm) = (Lab::idle(), Swarm::new(128, Fault::Wavefront));
    swarm.write_joined(&lab.path("record"));
    // Ranks of one group wait for each other here, and that is no cycle.
    assert!(!page(&lab, "record").contains("arrow cycle"));
    let Some(browser) = &mut Browser::start(&lab) else { return };
    browser.open(&lab.path("page.html"));
    let (culprit, host) = (swarm.culprit(), swarm.host(swarm.culprit() / PER_NODE));
    assert_shows(browser, ".map", &["2,048 ranks on 128 hosts", &format!("rank {culprit} on {host}")]);
    browser.fill(".map input", "nid000100");
    browser.press("Enter");
    browser.press("ArrowDown");
    assert_shows(browser, ".map output", &["rank 1616 on nid000101 (16 ranks: 1616-1631)"]);
    browser.tab_to("button[value=blamed]");
    browser.press("Enter");
    assert_shows(browser, ".map output", &[&format!("rank {culprit} "), "to blame"]);
    browser.fill(".map input", "2048");
    assert_shows(browser, ".map output", &["no such rank"]);
    assert_untroubled(browser);

    fs::write(lab.path("unlike.html"), html::page(&[all_unlike(5000)], &html::Excerpts::new())).unwrap();
    browser.open(&lab.path("unlike.html"));
    assert_shows(browser, "article", &["4,988 more paths", "4,993 other groups"]);
    browser.tab_to(".row");
    browser.press("End");
    browser.press("Enter");
    assert_shows(browser, ".more", &["4,788 more paths"]);
    browser.fill(".stacks input", "kernel_4321");
    assert_shows(browser, ".tree", &["rank 4321"]);
    assert_untroubled(browser);
}

#[test]
fn crashes_cycles_and_healthy_runs_share_a_page() {
    let lab = Lab::idle();
    Swarm::new(4, Fault::Crash).write_joined(&lab.path("crash"));
    Swarm::new(4, Fault::Cycle).write_joined(&lab.path("cycle"));
    lab.run("rankle run --out healthy -- true").expect_code(0);
    page(&lab, "crash cycle healthy");
    let Some(browser) = &mut Browser::start(&lab) else { return };
    browser.open(&lab.path("page.html"));
    assert_eq!(browser.count("nav a"), 3);
    assert_shows(browser, "#report-1", &["invalid-memory-access", "64 ranks on 4 hosts", "Boundary.cpp:97"]);
    assert_eq!((browser.count("#report-2 .cycle"), browser.count("#report-3 .stacks")), (1, 0));
    assert_shows(browser, "#report-3 h1", &["no failure, hang or slowdown was seen"]);
    assert_untroubled(browser);
}

fn traceback(lab: &Lab, files: &[&str]) {
    let frame = |file: &&str| format!("  File \"{}\", line 2, in step\n", lab.path(file).display());
    let frames = String::from_iter(files.iter().map(frame));
    fs::write(lab.path("job.log"), format!("Traceback (most recent call last):\n{frames}KeyError: 7\n"))
        .unwrap();
}

#[test]
fn only_source_files_are_quoted_and_without_their_secrets() {
    let lab = Lab::idle();
    let (private, far) = ("private\n".repeat(3), "\n".repeat(9));
    fs::write(lab.path("id_rsa"), &private).unwrap();
    fs::write(lab.path("job.sh"), &private).unwrap();
    std::os::unix::fs::symlink("id_rsa", lab.path("link.py")).unwrap();
    fs::write(lab.path("binary.py"), format!("{private}\0")).unwrap();
    fs::write(lab.path("huge.py"), private.repeat(200_000)).unwrap();
    lab.run("mkfifo pipe.py").expect_code(0);
    fs::write(lab.path("app.py"), format!("\u{feff}password = 'private'\r\nlook_up(7)\r\n{far}private"))
        .unwrap();
    traceback(&lab, &["id_rsa", "job.sh", "link.py", "binary.py", "huge.py", "pipe.py", "gone.py", "app.py"]);
    let page = page(&lab, "job.log --verbose");
    assert!(page.contains("<i>1</i>password [hidden]<") && page.contains("<i>2</i>look_up(7)</mark>"));
    assert!(page.contains("link.py:2") && !page.contains("private"));
}

#[test]
fn nothing_but_a_page_is_overwritten() {
    let lab = Lab::idle();
    traceback(&lab, &["app.py"]);
    let (first, log) = (page(&lab, "job.log"), fs::read(lab.path("job.log")).unwrap());
    assert_eq!(page(&lab, "job.log"), first);
    assert_eq!(lab.run("rankle explain job.log --html -").expect_code(0).stdout, first);
    fs::write(lab.path("thesis.html"), "<!doctype html><p>Chapter 1").unwrap();
    for (arguments, words) in [
        ("job.log --html ./job.log", "is an input"),
        ("page.html --html page.html", "is an input"),
        (". --html job.log", "not a page of rankle's"),
        ("job.log --html thesis.html", "not a page of rankle's"),
        ("- --html job.log <job.log", "not a page of rankle's"),
        ("job.log --html nowhere/page.html", "cannot write"),
        ("missing.log --html page.html", "missing.log"),
    ] {
        assert_mentions(&lab.run(&format!("rankle explain {arguments}")).expect_code(2).stderr, &[words]);
    }
    assert_eq!(fs::read(lab.path("job.log")).unwrap(), log);
    assert_eq!(fs::read_to_string(lab.path("page.html")).unwrap(), first);
}

#[test]
fn a_logs_secrets_are_not_on_the_page() {
    let lab = Lab::idle();
    let log = "Traceback (most recent call last):\n  File \"a.py\", line 3, in load\n\
               RuntimeError: no postgres://bob:pgpass99@db/x with token=tok12345abc\n";
    fs::write(lab.path("job.log"), log).unwrap();
    for input in ["job.log", "- <job.log"] {
        let page = lab.run(&format!("rankle explain --html - {input}")).expect_code(0).stdout;
        assert!(page.contains("RuntimeError") && !page.contains("pgpass99") && !page.contains("tok12345abc"));
    }
}
