//! Hunts on a real MPI job, and Slurm's part in one. `cases` has more.

use serde_json::json;

use super::{assert_has, hunt, lines, parse, script, versions};
use crate::expect::assert_mentions;
use crate::slurm::{PACED, SRUN};
use crate::support::{Cluster, Lab, Mpi, source};

on_mpis!([any]: commit_that_crashes, settings_that_a_script_undoes);
on_mpis!(alone [any]: crawl_that_run_spares_is_ended);
on_mpis!([openmpi]: size_that_crashes_on_slurm, preemption_and_a_dead_node_count_for_nothing);

const HALO: &str = "flaky/halo.c";
const ASSERTION: &str = "assertion in find_neighbours: rank < MOST_RANKS";

fn settings_that_a_script_undoes(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 2, HALO, "0");
    script(lab, "job", &format!("unset A; export B=2 C=1 D=${{D:-0}} E=/more:$E\n{job}"));
    let answer = hunt(lab, "settings --try A=1 B=1 C=1 D=1 E=/own --max-trials 5 -- sh job");
    assert_mentions(answer["warnings"][0].as_str().unwrap_or_default(), &["did not have A, B, C as"]);
    assert_mentions(&answer["summary"].to_string(), &["but the trials are in doubt"]);

    // Here the setting is to unset a variable, and only a trial that has it switched on can tell.
    lab.run("env F=1 rankle run --out bad -- false").expect_code(1);
    lab.run("rankle run --out good -- true").expect_code(0);
    script(lab, "job", &format!("export F=1\n{job}\nexit 1"));
    let answer = hunt(lab, "settings --between good bad --max-trials 3 -- sh job");
    assert_mentions(&answer["warnings"].to_string(), &["did not have F as"]);
}

fn commit_that_crashes(lab: &Lab, mpi: &Mpi) {
    let commits = versions::repository(lab, "for room in 4 4 4 1 1 '(' 1; do c -DMOST_RANKS=$room; done");
    let compiler = mpi.mpirun.replace("mpirun", "mpicc");
    let build = format!("{compiler} -g $(cat sub/state) -o halo {}", source(HALO).display());
    let options =
        format!("--json --git {}..HEAD --build '{build}' -- {} ./halo 0", commits[0], mpi.launcher(2));
    let answer = parse(lab.start(&format!("env -C repo rankle hunt versions {options}")).allow(150).wait());
    assert_has(&answer, json!({"first_failing": commits[3], "signatures": [ASSERTION]}));
}

fn crawl_that_run_spares_is_ended(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 3, "hangs/slowdown.c", "{}");
    let answer =
        hunt(lab, &format!("versions --values 600 --stall-after 1s --grace 1s --max-trials 1 -- {job}"));
    assert!(answer["signatures"][0].as_str().is_some_and(|text| text.starts_with("slowdown")), "{answer:#}");
    assert_eq!(lab.processes(), []);
}

/// The hunt is killed while its first jobs are held in the queue, and one of those is cancelled.
fn size_that_crashes_on_slurm(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let program = mpi.build(lab, HALO, &["-DMOST_RANKS=2"]);
    script(lab, "job", &format!("echo $SLURM_JOB_ID >>jobs\nexec srun --mpi=pmix -K {program} 0"));
    // The cluster has no fourth node, so that size can never start.
    let line = "rankle hunt scale --json --sizes 2,3,4 --sbatch '-N {} -n {} -t 5' --parallel 2 -- sh job";
    let partition =
        |state: &str| cluster.run(&format!("scontrol update PartitionName=p State={state}")).expect_code(0);
    partition("DOWN");
    let first = cluster.start(line);
    first.until("two jobs", || (first.stderr().matches("submitted as job").count() == 2).then_some(()));
    first.process().signal(libc::SIGKILL);
    let queued = cluster.run("squeue --noheader --format %i").stdout;
    let [cancelled, adopted] = Vec::from_iter(queued.lines())[..] else { panic!("{queued}") };
    cluster.run(&format!("scancel {cancelled}")).expect_code(0);
    partition("UP");

    let answer = parse(cluster.start(line).allow(120).wait());
    assert_has(&answer, json!({"first_failing": "3", "signatures": [ASSERTION]}));
    let log = answer["log"].as_array().unwrap();
    assert!(
        log.iter().any(|trial| trial["outcome"] == "lost" && trial["detail"] == "it never began"),
        "{answer:#}"
    );
    assert!(
        log.iter().all(|trial| trial["outcome"] != "set-aside" || trial["tried"] == json!(["4"])),
        "{answer:#}"
    );
    assert!(lines(lab, "jobs").iter().any(|job| job == adopted), "{answer:#}");
    assert_eq!(cluster.run("squeue --noheader --states=PENDING").stdout, "");
}

/// Slurm would take five minutes to miss the node, and the hunt does not wait for that.
fn preemption_and_a_dead_node_count_for_nothing(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let job = format!("{SRUN} {} steady", mpi.build(lab, PACED, &[]));
    let hunt = cluster
        .start(&format!(
            "rankle hunt settings --try A=1 --stall-after 3s --grace 1s --sbatch '-N3 -n3' -- {job}"
        ))
        .allow(200);
    let runs = |trial: u32| {
        let output = format!("rankle-runs/hunts/settings-1/trials/{trial}/output.log");
        hunt.until("the trial to run", || lines(lab, &output).contains(&"ready".to_owned()).then_some(()));
    };
    runs(1);
    cluster.run("scontrol create PartitionName=urgent Nodes=ALL PriorityTier=9").expect_code(0);
    cluster.run("srun --partition=urgent -N3 --ntasks-per-node=8 true").expect_code(0);
    runs(2);
    cluster.init("n2").signal(libc::SIGKILL);
    hunt.until("the next trial", || hunt.stderr().contains("trial 3").then_some(()));
    let answer = parse(lab.run("rankle hunt status settings-1 --json"));
    assert_has(&answer, json!({"trials": 0, "signatures": []}));
    assert_has(&answer["log"][0], json!({"outcome": "lost", "detail": "it was preempted"}));
    assert_has(&answer["log"][1], json!({"outcome": "lost"}));
    assert_mentions(&answer["log"][1]["detail"].to_string(), &["node n2"]);
}
