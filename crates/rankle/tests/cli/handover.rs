//! `explain --markdown`, `--folded` and `--redact`.

use std::fs;

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::expect::{Report, assert_mentions};
use crate::support::{Lab, repository};

/// A rank on a site whose every name is known to the tests.
pub const LOG: &str = "\
USER=marlowe
SLURM_JOB_ACCOUNT=phy240017
SLURM_JOB_NODELIST=tuxedo[01-04]
UCX_TLS=rc,sm
export WANDB_API_KEY=open-sesame-42
connecting to tuxedo01.hpc.uni-x.edu (10.44.3.7) with open-sesame-42; mail marlowe@uni-x.edu from /scratch/kit.marlo
solver: /scratch/marlowe/fusion-thesis/src/hydro.c:212: limit_slopes: Assertion `rho > 0' failed: open-sesame-42
[tuxedo03:4021] *** Process received signal ***
[tuxedo03:4021] Signal: Aborted (6)
[tuxedo03:4021] [ 0] /usr/lib64/libc.so.6(abort+0x127)[0x7f1a2b3c4d5e]
[tuxedo03:4021] [ 1] /scratch/marlowe/fusion-thesis/solver(_ZN5hydro4GridIdE12limit_slopesERKNS_5StateE+0x1f)[0x401234]
[tuxedo03:4021] [ 2] /scratch/marlowe/fusion-thesis/solver(main+0x40)[0x401100]
[tuxedo03:4021] *** End of error message ***
srun: error: tuxedo03: task 17: Aborted (core dumped)
";
pub const NAMES: [&str; 7] =
    ["marlo", "webcache", "phy240017", "tuxedo", "uni-x", "10.44.3.7", "fusion-thesis"];

#[track_caller]
pub fn output(lab: &Lab, line: &str) -> String {
    lab.run(line).expect_code(0).stdout
}

#[track_caller]
pub fn assert_lacks(text: &str, words: &[&str]) {
    assert_eq!(words.iter().find(|word| text.contains(**word)), None, "{text}");
}

/// Records a crash in `runs/NAME`, from a folder and an environment that have the [`NAMES`].
pub fn crash(lab: &Lab, name: &str) {
    let folder = lab.path("marlowe/fusion-thesis");
    if !folder.exists() {
        fs::create_dir_all(&folder).unwrap();
        fs::rename(lab.path(&lab.build("last_words.c", &[])), folder.join("solver")).unwrap();
    }
    let site = "USER=marlowe SBATCH_ACCOUNT=phy240017 MASTER_ADDR=tuxedo01.hpc.uni-x.edu PEER=10.44.3.7 UCX_TLS=tcp \
         https_proxy=http://webcache:3128 REPO=git@github.com:kitmarlo/fusion-thesis.git UCX_LOG_FILE=/data/k.marlo";
    let job =
        format!("cd {}; {site} rankle run --out ../../runs/{name} -- ./solver </dev/null", folder.display());
    lab.run(&format!("sh -c '{job}'")).expect_code(134);
}

/// The headings of an issue, and its text outside code. It may have no link, image, table or HTML of the job's.
#[track_caller]
fn rendered(issue: &str) -> (Vec<String>, String) {
    let (mut headings, mut text, mut within) = (Vec::new(), String::new(), None);
    for event in Parser::new_ext(issue, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match (event, &within) {
            (Event::Start(tag @ (Tag::Heading { .. } | Tag::CodeBlock(_))), _) => within = Some(tag),
            (Event::End(_), _) => within = None,
            (Event::Text(words), Some(Tag::Heading { .. })) => headings.push(words.to_string()),
            (Event::Text(words), None) => text += &words,
            (Event::Html(html), _)
                if html.starts_with("<details><summary>Limits") || html.trim() == "</details>" => {}
            (Event::Text(_) | Event::Code(_), _) => {}
            (Event::Start(Tag::Paragraph | Tag::List(None) | Tag::Item | Tag::HtmlBlock), _) => {}
            (Event::Start(Tag::Strong | Tag::Emphasis), _) => {}
            (other, _) => panic!("{other:?} in\n{issue}"),
        }
    }
    assert!(text.contains("Written by rankle"), "something is left open in\n{issue}");
    (headings, text)
}

#[test]
fn an_issue_answers_the_first_questions() {
    let lab = Lab::idle();
    lab.run("rankle run --out runs/good -- true").expect_code(0);
    ["a", "b"].into_iter().for_each(|name| crash(&lab, name));
    let issue = output(&lab, "rankle explain --markdown runs/b");
    let expected = ["Verdict", "The job", "First error", "Merged stacks", "Versions", "Relevant variables"];
    assert_eq!(rendered(&issue).0[..6], expected);
    for fact in [
        "`./solver`",
        "1 rank on 1 node",
        "2 of 3 runs",
        "giving up",
        "last_words.c",
        "glibc: ",
        "UCX_TLS=tcp",
    ] {
        assert_mentions(&issue, &[fact]);
    }
    assert_lacks(&issue, &["PEER="]);

    let sample = repository("crates/rankle/tests/records/version-1-fingerprint.rankle");
    let issue = output(&lab, &format!("rankle explain --markdown {}", sample.display()));
    assert_mentions(&issue, &["FI_MR_CACHE_MONITOR=memhooks  # changed while the job ran"]);
}

#[test]
fn an_issue_from_a_log_says_what_is_unknown() {
    let lab = Lab::idle();
    fs::write(lab.path("stdin"), LOG).unwrap();
    let issue = output(&lab, "rankle explain --markdown stdin");
    for fact in [
        "**Launch line:** unknown",
        "at least 18 ranks",
        "**How often:** unknown",
        "UCX_TLS=rc,sm",
        "7 | solver:",
    ] {
        assert_mentions(&issue, &[fact]);
    }
    assert_lacks(&issue, &["open-sesame"]);
    assert_eq!(output(&lab, "rankle explain --markdown - < stdin"), issue);

    let trace = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\nValueError: no\n";
    fs::write(lab.path("four.log"), trace.repeat(4)).unwrap();
    assert_mentions(&output(&lab, "rankle explain --markdown four.log"), &["at least 4 ranks"]);
}

#[test]
fn a_jobs_text_stays_text_and_the_issue_fits() {
    let lab = Lab::idle();
    let nasty = "``` @octocat #123 ![x](http://a.example/b.png) </details><img src=x> | a | `b` ~~c~~ www.a.example $x$";
    let variables = (0..3000).map(|at| format!("UCX_OPTION_{at}={nasty} {}\n", "`".repeat(at % 300)));
    let log = String::from_iter(variables)
        + "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n";
    let log = format!("{log}ValueError: {nasty}\n");
    fs::write(lab.path("job.log"), log).unwrap();
    let issue = output(&lab, "rankle explain --markdown job.log");
    assert!((50_000..60_000).contains(&issue.len()), "{}", issue.len());
    let (headings, text) = rendered(&issue);
    assert_eq!(headings.last().unwrap(), "What is unknown");
    assert_lacks(&text, &["@", "#", "a.example", "<", "|"]);
    assert_mentions(&text, &["Cut to fit an issue"]);
    assert_mentions(&issue, &[&format!("ValueError: {nasty}")]);
}

#[test]
fn folded_stacks_count_ranks() {
    let lab = Lab::idle();
    let record = repository("crates/rankle/tests/records/version-1.rankle");
    let report = Report::parse(lab.run(&format!("rankle explain --json {}", record.display())));
    let folded = output(&lab, &format!("rankle explain --folded {}", record.display()));
    let counts = folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
    let ranks = report.0["groups"].as_array().unwrap().iter().map(|group| group["count"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), ranks.sum::<u64>());
    assert!(folded.starts_with("main;"), "{folded}");
    lab.run("rankle explain --folded --markdown x").expect_code(2);
}

#[test]
fn every_form_of_report_can_be_redacted() {
    let lab = Lab::idle();
    fs::write(lab.path("marlowe-41.log"), LOG).unwrap();
    crash(&lab, "a");
    for (path, kept) in [("marlowe-41.log", "limit_slopes"), ("runs/a", "main")] {
        for form in ["", "--verbose", "--json", "--markdown", "--folded", "--html -"] {
            let run = lab.run(&format!("rankle explain --redact {form} {path}")).expect_code(0);
            assert_lacks(&run.stdout, &NAMES);
            assert_lacks(&run.stdout, &[".rankle-", "open-sesame"]);
            assert_lacks(&run.stderr, &["warning"]);
            assert_mentions(&run.stdout, &[kept]);
        }
    }
    let report = Report::parse(lab.run("rankle explain --redact --json marlowe-41.log"));
    let finding = &report.finds("assertion", "17").0["findings"][0];
    assert_eq!(finding["evidence"][0]["line"], 7);
    assert!(
        finding["hosts"][0].as_str().is_some_and(|host| host.starts_with("host-") && host.ends_with("03"))
    );
    assert_eq!(
        crate::expect::entries(&lab.path("tmp"))
            .iter()
            .find(|left| left.to_string_lossy().contains("/.rankle-")),
        None
    );
}

#[test]
fn without_a_path_it_is_the_newest_record_and_nothing_else() {
    let lab = Lab::idle();
    fs::create_dir(lab.path("runs")).unwrap();
    fs::write(lab.path("runs/job.log"), LOG).unwrap();
    let bare = |command: &str| lab.run(&format!("env RANKLE_DIR=runs rankle {command}"));
    for command in ["explain", "bundle"] {
        assert_mentions(&bare(command).expect_code(2).stderr, &["there is no record in runs"]);
    }
    lab.run("rankle run --out runs/good -- true").expect_code(0);
    assert_mentions(&bare("explain").expect_code(0).stderr, &["the only record: runs/good/"]);
    crash(&lab, "a");
    for command in ["explain", "bundle"] {
        assert_mentions(&bare(command).expect_code(0).stderr, &["the newest of 2 records: runs/a/"]);
    }
    assert_eq!(bare("explain --markdown").stdout, output(&lab, "rankle explain --markdown runs/a"));
    assert_lacks(&bare("bundle -o b.tgz").expect_code(0).stdout, &["job.log"]);
}

#[test]
fn an_issue_from_several_jobs_has_the_settings_of_the_one_that_failed() {
    let lab = Lab::idle();
    fs::write(lab.path("slurm-41.out"), LOG).unwrap();
    fs::write(lab.path("slurm-42.out"), "UCX_TLS=tcp\ndone\n").unwrap();
    let issue = output(&lab, "rankle explain --markdown slurm-41.out slurm-42.out");
    assert_mentions(&issue, &["UCX_TLS=rc,sm"]);
    assert_mentions(&issue, &["1 of 2 runs"]);
    assert_lacks(&issue, &["UCX_TLS=tcp", "open-sesame"]);
}
