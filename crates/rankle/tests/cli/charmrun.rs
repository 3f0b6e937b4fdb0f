//! Charm++'s own launcher, whose ranks are forks of one process.

use crate::expect::{Report, assert_healthy, assert_mentions, until_found};
use crate::support::{Job, Lab, Process, have, installed, source};

fn start(lab: &Lab, options: &str, mode: &str) -> Option<Job> {
    have(installed("charm4py/bin/charmrun").exists(), "charm4py; `make test` installs it").then(|| {
        let (python, script) = (installed("charm4py/bin/python"), source("runtimes/chares.py"));
        let launch =
            format!("'{}' -m charmrun.start +p3 '{}' {mode} ++local", python.display(), script.display());
        let job = lab.start(&format!("rankle run --out record {options} -- {launch}")).allow(150);
        job.until_printed("ready");
        job
    })
}

#[test]
fn looping_fork_is_named_by_its_charm_number() {
    let lab = Lab::new();
    let Some(job) = start(&lab, "--stall-after 2s", "loop") else { return };
    let report = until_found(&lab, &job, "which loops");
    report.blames("2");
    let groups = report.0["groups"].as_array().unwrap();
    assert_eq!(groups.iter().filter_map(|group| group["count"].as_u64()).sum::<u64>(), 3, "{:#}", report.0);
}

#[test]
fn signal_to_a_fork_is_its_own_failure() {
    let lab = Lab::new();
    let Some(job) = start(&lab, "--stall-after 2s", "lost") else { return };
    until_found(&lab, &job, "every rank is idle in Charm++");
    let ranks: Vec<Process> =
        lab.processes().into_iter().filter(|process| process.variable("NETSTART").is_some()).collect();
    let parent = |process: &Process| Process(process.status("PPid").parse().unwrap());
    let fork = ranks.iter().find(|process| ranks.contains(&parent(process))).expect("a fork");
    fork.signal(libc::SIGSEGV);
    let run = job.wait();
    assert_mentions(&run.stderr, &[&format!("pid {}", fork.0)]);
    let report = Report::of_record(&lab);
    let killed = &report.has("kind", "hang").0["findings"][1];
    assert!(
        killed["kind"] == "killed" && (killed["ranks"] == "1" || killed["ranks"] == "2"),
        "{:#}",
        report.0
    );
}

#[test]
fn healthy_job_ends_without_a_finding() {
    let lab = Lab::new();
    if let Some(job) = start(&lab, "", "healthy") {
        assert_healthy(&lab, job.wait());
    }
}
