//! Jobs on a real Slurm cluster: both forms, several steps, requeues, arrays, and signals.

use std::fs;

use serde_json::{Value, json};

use crate::expect::{RUN_AND_KILL, Report, assert_mentions, entries, headlines};
use crate::support::{Cluster, Lab, Mpi};

on_mpis!([openmpi]:
    hang_around_srun, hang_inside_srun, steps_stay_apart, checkpoint_exit_is_planned, skewed_clock_changes_nothing,
);
on_mpis!(alone [openmpi]: slow_node_is_named);

pub const NODES: &str = "-N3 --ntasks-per-node=2";
pub const SRUN: &str = "srun --mpi=pmix";
pub const PACED: &str = "paced.c";

pub fn explain(lab: &Lab, record: &str) -> Report {
    Report::parse(lab.run(&format!("rankle explain --json {record}")))
}

/// Checks the one verdict on `hangs/solver.c`, and what `--notify` was told of it.
fn check_hang(lab: &Lab, cluster: &Cluster, job: &str) -> String {
    let output = cluster.finish(job);
    assert_eq!(headlines(&output).len(), 1, "{output}");
    let report = Report::of_record(lab);
    report.blames("2").at("hangs/solver.c", "limiter", "limit_slopes").has("hosts", vec!["n2"]);
    let notice: Value = serde_json::from_slice(&fs::read(lab.path("notice")).unwrap()).unwrap();
    assert_eq!((&notice["summary"], &notice["job"]["id"]), (&json!(report.summary()), &json!(job)));
    assert_eq!(
        (&notice["findings"][0]["kind"], &notice["record"]),
        (&json!("hang"), &json!(lab.path("record")))
    );
    assert_eq!(lab.running("solver"), []);
    output
}

fn hang_around_srun(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let program = mpi.build(lab, "hangs/solver.c", &[]);
    let script = format!("{RUN_AND_KILL} --notify 'cat >>notice' -- {SRUN} {program}\necho exit $?");
    assert_mentions(&check_hang(lab, &cluster, &cluster.submit(NODES, &script)), &["exit 124"]);
    assert_eq!(entries(&lab.path("record")).len(), 1);
}

fn hang_inside_srun(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let program = mpi.build(lab, "hangs/solver.c", &[]);
    let script = format!("{SRUN} {RUN_AND_KILL} --notify 'cat >>notice' -- {program}");
    check_hang(lab, &cluster, &cluster.submit(NODES, &script));
}

/// One step has ended and another goes on beside the one that hangs, on the same nodes.
fn steps_stay_apart(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let (srun, program) = (format!("{SRUN} --overlap"), mpi.build(lab, PACED, &[]));
    let steps = format!(
        "{srun} {program} steady 0.1\n{srun} {program} steady &\n{srun} -n3 --ntasks-per-node=1 {program} hang\n"
    );
    fs::write(lab.path("steps.sh"), steps).unwrap();
    let output = cluster.finish(&cluster.submit(NODES, &format!("{RUN_AND_KILL} -- sh steps.sh")));
    assert_eq!(headlines(&output).len(), 1, "{output}");
    let report = Report::of_record(lab);
    report.blames("2").at(PACED, "hang", "await_input").has("hosts", vec!["n3"]);
    let groups = report.0["groups"].as_array().unwrap();
    assert_eq!(groups.iter().filter_map(|group| group["count"].as_u64()).sum::<u64>(), 3);
}

/// `scancel --signal` delivers as `sbatch --signal` does: to the steps, or with `--batch` to the script.
fn checkpoint_exit_is_planned(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let program = mpi.build(lab, PACED, &[]);
    let cases = [
        ("around", format!("rankle run --out around -- {SRUN}"), ""),
        ("inside", format!("{SRUN} rankle run --out inside --"), ""),
        ("batch", format!("exec rankle run --out batch -- {SRUN}"), "--batch"),
    ];
    let jobs =
        cases.each_ref().map(|case| cluster.submit("-N3 -n3", &format!("{} {program} checkpoint", case.1)));
    for ((_, _, to), job) in cases.iter().zip(&jobs) {
        cluster.until_printed(job, "ready");
        cluster.run(&format!("scancel {to} --signal=USR1 {job}")).expect_code(0);
    }
    for ((record, ..), job) in cases.iter().zip(&jobs) {
        let output = cluster.finish(job);
        assert!(
            output.matches("checkpoint after 1\n").count() == 3 && headlines(&output).is_empty(),
            "{output}"
        );
        let report = explain(lab, record);
        assert_mentions(report.finds_nothing().0["outcome"].as_str().unwrap(), &["exited after SIGUSR1"]);
    }
}

fn skewed_clock_changes_nothing(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let (program, skew) = (mpi.build(lab, PACED, &[]), lab.path(&lab.build("skew.c", &["-shared"])));
    let line =
        format!("LD_PRELOAD='{}' rankle run --out record -- {SRUN} -K {program} faults", skew.display());
    let output = cluster.finish(&cluster.submit(NODES, &line));
    assert!(headlines(&output).first().is_some_and(|line| line.contains("rank 4")), "{output}");
    Report::of_record(lab).finds("arithmetic-error", "4").has("hosts", vec!["n3"]).cites("later: rank 2");
}

fn slow_node_is_named(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let program = mpi.build(lab, PACED, &[]);
    let job = cluster
        .submit(NODES, &format!("exec rankle run --out record --stall-after 3s -- {SRUN} {program} slow"));
    cluster.until_printed(&job, "to see this again");
    cluster.run(&format!("scancel {job}")).expect_code(0);
    assert_mentions(&cluster.finish(&job), &["killed: the job was cancelled while it crawled"]);
    let report = Report::of_record(lab);
    report.finds("slowdown", "2-3").has("hosts", vec!["n2"]);
    assert_mentions(report.summary(), &["node n2 is slow"]);
    assert_mentions(&report.0["findings"][0]["next_steps"].to_string(), &["--exclude=n2"]);
}

#[test]
fn requeues_and_array_tasks_have_separate_linked_records() {
    let lab = Lab::new();
    let Some(cluster) = Cluster::of(&lab) else { return };
    // A shell that waited might exit before its own SIGTERM came, and a node that ended early would have its own record.
    let rank = "echo start $SLURM_RESTART_COUNT
[ -n \"$SLURM_RESTART_COUNT\" ] || exec sleep 600
touch up$SLURM_PROCID
until [ -e up0 ] && [ -e up1 ]; do sleep 0.1; done
";
    std::fs::write(lab.path("rank.sh"), rank).unwrap();
    let job = cluster.submit("-N2 --requeue --open-mode=append", "srun rankle run -- sh rank.sh");
    let array = cluster.submit("--array=3-4", "rankle run -- true");
    cluster.until_printed(&job, "start\nstart\n");
    cluster.run(&format!("scontrol requeue {job}")).expect_code(0);
    // Slurm holds a requeued job back for two minutes, and revokes what the nodes knew of it.
    let until =
        |condition: &str| cluster.run(&format!("sh -c 'until {condition}; do sleep 0.2; done; date +%s'"));
    let revoked = until(&format!("squeue -h -j {job} -t pending | grep -q .")).stdout;
    // They refuse a start within the same second.
    until(&format!("[ $(date +%s) -gt {} ] && scontrol update JobId={job} StartTime=now", revoked.trim()));
    assert_mentions(&cluster.finish(&job), &["start 1"]);
    cluster.finish(&array);

    let records = entries(&lab.path("rankle-runs"));
    let of = |end: String| {
        let record = records.iter().find(|record| record.to_string_lossy().ends_with(&end)).expect(&end);
        (explain(&lab, &record.to_string_lossy()), record.display().to_string())
    };
    let links = |report: &Report, record: &str| {
        let related = report.0["job"]["related"].as_array().unwrap();
        assert!(
            related.len() == 1 && related[0].as_str().unwrap().starts_with(record),
            "{related:?}, not {record}"
        );
    };
    let (first, second) = (of(format!("-slurm{job}")), of(format!("-slurm{job}-r1")));
    assert_mentions(first.0.summary(), &["the job was requeued"]);
    assert_eq!(second.0.finds_nothing().0["job"]["restarts"], 1);
    links(&first.0, &second.1);
    links(&second.0, &first.1);
    let (three, four) = (of(format!("-slurm{array}_3")), of(format!("-slurm{array}_4")));
    assert_eq!((&three.0.0["job"]["array"], &three.0.0["job"]["task"]), (&json!(array), &json!(3)));
    links(&three.0, &four.1);
    assert_eq!(records.len(), 4);
    let stderr = |record: &str| lab.run(&format!("rankle explain {record} slurm-{job}.out")).stderr;
    assert_mentions(&stderr(&three.1), &[&format!("the log is named for job {job}")]);
    assert_eq!(stderr(&second.1), "");
}
