//! What a person at a terminal sees, and what a pipe gets.

use crate::support::{Job, Lab, Stdout, have, on_path, repository};
use std::fs;

fn record() -> String {
    format!("'{}'", repository("crates/rankle/tests/records/version-1.rankle").display())
}

fn on_terminal(lab: &Lab, script: &str) -> Job {
    let mut shell = lab.command("sh");
    shell.env("TERM", "xterm").env_remove("NO_COLOR").env_remove("COLUMNS");
    shell.args(["-c", &format!("exec 2>&1; stty rows 40 cols 64; {script}")]);
    Job::start(lab, shell, Stdout::Terminal)
}

#[test]
fn only_a_terminal_gets_colour_and_its_width() {
    let (lab, explain) = (Lab::idle(), format!("rankle explain {}", record()));
    let seen = |script: &str| on_terminal(&lab, script).wait().expect_code(0).stdout.replace('\r', "");
    assert!(seen(&explain).contains("\x1b[31mhang:"));
    for plain in ["NO_COLOR=1", "TERM=dumb"] {
        let text = seen(&format!("{plain} {explain}"));
        assert!(text.contains("hang: ") && !text.contains("\x1b[31m"), "{text}");
        let report = &text[text.find("hang: ").unwrap()..];
        assert!(report.lines().all(|line| line.chars().count() <= 64), "{text}");
    }
    let piped = seen(&format!("{explain} 2>/dev/null | cat"));
    assert_eq!(piped, lab.run(&explain).stdout);
    assert!(!piped.contains('\x1b') && piped.lines().any(|line| line.len() > 64));
    assert_eq!(seen(&format!("{explain} --json 2>/dev/null")), lab.run(&format!("{explain} --json")).stdout);
}

#[test]
fn a_live_report_is_coloured_too() {
    let lab = Lab::idle();
    let text = on_terminal(&lab, "rankle run -- sh -c 'kill -FPE $$'").wait().stdout;
    assert!(text.contains("\x1b[31m") && text.contains("SIGFPE"), "{text}");
}

#[test]
fn long_work_shows_until_the_report_comes() {
    let lab = Lab::idle();
    lab.run("mkfifo slow").expect_code(0);
    let job = on_terminal(&lab, "cat slow | rankle explain -");
    job.until_printed("reading: ");
    fs::write(lab.path("slow"), "srun: error: n1: task 3: Segmentation fault\n").unwrap();
    let text = job.wait().expect_code(0).stdout;
    assert!(!text.split_once("invalid-memory-access:").expect(&text).1.contains("reading: "), "{text}");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (lab, record) = (Lab::idle(), record());
    lab.run("rankle run -- true").expect_code(0);
    let explain =
        ["", "--json", "--markdown", "--folded", "--html -"].map(|form| format!("explain {form} {record}"));
    let others =
        ["--help", "runs", "runs --csv", "runs why", "nodes history", "hunt status", "signatures", "man"];
    let more = [format!("diff {record} rankle-runs"), "completions zsh".into(), "prune -n".into()];
    for arguments in explain.into_iter().chain(others.map(String::from)).chain(more) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = lab.shell(&format!("rankle {arguments}")).stdout(writer).output().unwrap();
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(0), ""),
            "{arguments}"
        );
    }
}

#[test]
fn bash_completes_public_commands_and_their_options() {
    let lab = Lab::idle();
    let offers = |words: &str| {
        let script = format!(
            "source <(rankle completions bash); COMP_WORDS=(rankle {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _rankle rankle \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[*]}}"
        );
        String::from_utf8(lab.command("bash").args(["-c", &script]).output().unwrap().stdout).unwrap()
    };
    assert_eq!(offers("a"), "attach\n");
    assert_eq!(offers("hunt scale --fro"), "--from\n");
    assert_eq!(offers("run --on-hang k"), "kill\n");
}

#[test]
fn man_shows_each_commands_page() {
    if have(on_path("man"), "man") {
        let lab = Lab::idle();
        lab.run("rankle man pages").expect_code(0);
        assert!(lab.path("pages/rankle.1").exists() && !lab.path("pages/rankle-agent.1").exists());
        let page = lab.run("env MANWIDTH=200 man --warnings -l pages/rankle-hunt-scale.1").expect_code(0);
        assert!(page.stdout.contains("rankle hunt scale") && page.stderr.is_empty(), "{}", page.transcript);
    }
}
