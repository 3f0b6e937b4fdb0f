//! PyTorch jobs under torchrun, with gloo, and the dumps of its flight recorder.

use std::fs;

use crate::expect::{Report, assert_healthy, assert_mentions, headlines};
use crate::support::{Lab, Outcome, have, installed, source};

const TRAIN: &str = "python/train.py";
const RECORDED: &str = "python/recorded.py";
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

#[test]
fn flight_recorder_dumps_name_the_rank() {
    let Some((lab, job)) = job("torchrun", RECORDED, "") else { return };
    lab.start(&format!("env TORCH_FR_BUFFER_SIZE=100 {job}")).allow(ALLOWED).wait().expect_code(0);
    let explain = |paths: &str| Report::parse(lab.run(&format!("rankle explain --json {paths}")));
    for form in ["pickle", "json"] {
        explain(&format!("healthy/{form}")).finds_nothing();
        let missing = explain(&format!("missing/{form}/*"));
        assert_mentions(missing.blames("1").has("certainty", "possible").summary(), &["all_reduce"]);
        let mismatch = explain(&format!("mismatch/{form}"));
        assert_mentions(mismatch.blames("1").has("certainty", "likely").summary(), &["broadcast"]);
    }
    explain("mismatch/pickle").at(RECORDED, "", "share_weights");
    explain("missing/pickle/trace_0").finds_nothing();
    explain("missing/pickle/trace_0 missing/pickle/trace_2").blames("1");

    let whole = fs::read(lab.path("missing/pickle/trace_0")).unwrap();
    fs::write(lab.path("cut_0"), &whole[..whole.len() - 20]).unwrap();
    assert_mentions(&lab.run("rankle explain cut_0").expect_code(2).stderr, &["not a whole"]);
}
