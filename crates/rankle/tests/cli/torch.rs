//! PyTorch jobs under torchrun, with gloo, and the dumps of its flight recorder.

use crate::expect::{Report, assert_healthy, assert_mentions, headlines};
use crate::support::{Lab, Outcome, have, installed, source};

const TRAIN: &str = "python/train.py";
/// Importing PyTorch takes seconds of computing, in each process.
const ALLOWED: u64 = 150;

/// A lab, and the shell words that start an example on three ranks. `launcher` is in the environment's bin.
fn job(launcher: &str, example: &str, arguments: &str) -> Option<(Lab, String)> {
    let bin = installed("torch/bin");
    have(bin.join("torchrun").exists(), "conda-forge's PyTorch; `make test` installs it").then(|| {
        let (bin, script) = (bin.display(), source(example));
        let options = "--standalone --local-addr 127.0.0.1 --nproc-per-node 3 --max-restarts 1";
        let words = format!(
            "env GLOO_SOCKET_IFNAME=lo '{bin}'/{launcher} {options} '{}' {arguments}",
            script.display()
        );
        (Lab::new(), words)
    })
}

fn watch(lab: &Lab, job: &str) -> Outcome {
    lab.start(&format!("rankle run --out record --stall-after 3s --on-hang kill -- {job}"))
        .allow(ALLOWED)
        .wait()
}

/// The report on a job that goes on hanging, as JSON and as text.
fn report_on(lab: &Lab, job: &str) -> (Report, String) {
    let job = lab.start(&format!("rankle run --out record --stall-after 3s -- {job}")).allow(ALLOWED);
    job.until_reported();
    let text = job.until("the record", || {
        Some(lab.run("rankle explain record").stdout).filter(|text| !headlines(text).is_empty())
    });
    (Report::of_record(lab), text)
}

#[test]
fn heartbeats_do_not_hide_a_missing_rank() {
    let Some((lab, job)) = job("torchrun", TRAIN, "stuck") else { return };
    let (report, text) = report_on(&lab, &job);
    report.blames("1").at(TRAIN, "stuck", "await_checkpoint").has("certainty", "likely");
    assert_mentions(&text, &["all_reduce"]);
}

#[test]
fn a_missing_rank_that_prints_is_a_possible_hang() {
    let Some((lab, job)) = job("torchrun", TRAIN, "nagging") else { return };
    report_on(&lab, &job).0.blames("1").at(TRAIN, "nagging", "await_shard").has("certainty", "possible");
}

/// With the mark of another launcher on torchrun itself, as under srun.
#[test]
fn a_stuck_data_loader_is_named() {
    let launcher = "python -m torch.distributed.run";
    let Some((lab, job)) = job(launcher, TRAIN, "loader") else { return };
    let (report, text) = report_on(&lab, &format!("env SLURM_PROCID=0 SLURM_STEP_ID=0 {job}"));
    report.blames("1").at(TRAIN, "loader", "__getitem__");
    assert_mentions(report.summary(), &["worker"]);
    assert_eq!(headlines(&text).len(), 1, "{text}");
}

fn healthy(mode: &str) {
    let Some((lab, job)) = job("torchrun", TRAIN, &format!("{mode} 12")) else { return };
    assert_healthy(&lab, watch(&lab, &job));
}

#[test]
fn compiling_is_no_hang() {
    healthy("compile");
}

#[test]
fn evaluating_with_output_is_no_hang() {
    healthy("evaluate");
}

#[test]
fn silent_steps_with_a_straggler_are_no_hang() {
    healthy("straggle");
}

#[test]
fn an_elastic_restart_is_no_hang() {
    let Some((lab, job)) = job("python -m torch.distributed.run", TRAIN, "restart") else { return };
    let run = watch(&lab, &job).expect_code(0);
    assert!(run.stdout.contains("done") && headlines(&run.stderr).is_empty(), "{}", run.transcript);
    Report::of_record(&lab).finds_nothing();
}
