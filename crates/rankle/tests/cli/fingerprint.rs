//! The fingerprint in a record: what it has, what it must never have, and its warnings.

use std::fs;

use rankle_model::fingerprint::{Section, Trouble};
use serde_json::{Value, json};

use crate::expect::{RUN_AND_KILL, Report, assert_healthy, assert_mentions, entries};
use crate::slurm::{NODES, SRUN, explain};
use crate::support::swarm::{Fault, Swarm};
use crate::support::{Cluster, Lab, Mpi, have, on_path};

on_mpis!([openmpi, openmpi5, mpich, mpich4]: two_runs_of_one_job_are_alike);
on_mpis!([openmpi]: odd_ranks_are_a_warning, odd_node_under_slurm_is_a_warning);

const RUN: &str = "env DOOMED=1 rankle run --out record";

fn fingerprint(lab: &Lab) -> Value {
    Report::of_record(lab).0["fingerprint"].take()
}

/// Checks for what `settings.c` has done after its start.
#[track_caller]
fn assert_late_changes(fingerprint: &Value) {
    let changed = |name: &str| fingerprint["changed"][name].as_str();
    assert_eq!(
        ["FI_MR_CACHE_MONITOR", "DOOMED", "LATE_TOKEN"].map(changed),
        ["memhooks", "(unset)", "[hidden]"].map(Some),
        "{fingerprint:#}"
    );
    assert_eq!(fingerprint["variable"]["DOOMED"], "1");
    assert_mentions(fingerprint["binary"]["libresolv.so"].as_str().unwrap(), &["(build "]);
    assert_mentions(fingerprint["binary"]["executable"].as_str().unwrap(), &["/settings (build "]);
    let text = fingerprint["variable"].to_string() + &fingerprint["binary"].to_string();
    assert!(!text.contains("RANKLE_") && !text.contains("rankle-probe"), "{fingerprint:#}");
}

/// Checks that two records differ in nothing but noise.
#[track_caller]
fn assert_alike(lab: &Lab, records: [&str; 2]) {
    let [one, other] = records.map(|record| rankle_record::open(&lab.path(record)).unwrap().run.fingerprint);
    let keys = one.facts.keys().chain(other.facts.keys()).filter(|key| !key.is_noise());
    let apart = keys.map(|key| (key, one.facts.get(key), other.facts.get(key))).filter(|(_, a, b)| a != b);
    assert_eq!(Vec::from_iter(apart), []);
    assert_eq!(one.exceptions, other.exceptions);
}

#[test]
fn late_changes_are_seen_however_a_rank_ends() {
    let lab = Lab::idle();
    let program = lab.build("settings.c", &[]);
    let hang = format!("env DOOMED=1 {RUN_AND_KILL} --no-probe -- {program} hang");
    for (line, code) in
        [(format!("{RUN} -- {program}"), 0), (format!("{RUN} -- {program} crash"), 134), (hang, 124)]
    {
        lab.run(&line).expect_code(code);
        assert_late_changes(&fingerprint(&lab));
    }
}

#[test]
fn attach_records_one_even_of_a_static_program() {
    let lab = Lab::idle();
    let job = lab.start(&format!("env DOOMED=1 {} hang", lab.build("settings.c", &["-static"])));
    job.until_printed("ready");
    lab.run(&format!("rankle attach --pid {} --samples 1 --out record", job.process().0)).expect_code(0);
    let fingerprint = fingerprint(&lab);
    assert_late_changes(&fingerprint);
    assert_eq!(fingerprint["launch"]["command"], "./settings hang");
}

#[test]
fn the_launch_and_its_surroundings_are_recorded() {
    let lab = Lab::idle();
    if !have(on_path("git"), "git") {
        return;
    }
    let script =
        "git init -q .; echo 1 >mesh; git add mesh; git -c user.name=a -c user.email=a@b commit -qm mesh
        git rev-parse HEAD; echo 22 >mesh; ls -i .git/index >index; ulimit -S -s 4000
        export LOADEDMODULES=gcc/12.2.0:cray-mpich/8.1.25 LD_PRELOAD=libm.so.6
        rankle run --out record --note 'after the upgrade' --tag mesh=fine --tag try=2 -- sleep 1
        ls -i .git/index | cmp - index";
    fs::write(lab.path("job.sh"), script).unwrap();
    let commit = lab.run("sh -e job.sh").expect_code(0).stdout;
    let fingerprint = fingerprint(&lab);
    let directory = lab.path("").canonicalize().unwrap();
    for (section, expected) in [
        ("launch", json!({ "command": "sleep 1", "directory": directory, "note": "after the upgrade" })),
        ("tag", json!({ "mesh": "fine", "try": "2" })),
        ("git", json!({ "commit": commit.trim(), "changes": "1 file: mesh" })),
        ("module", json!({ "gcc": "12.2.0", "cray-mpich": "8.1.25" })),
    ] {
        assert_eq!(fingerprint[section], expected);
    }
    assert_eq!(fingerprint["limit"]["stack"], "4096000");
    assert_eq!(fingerprint["variable"]["LD_PRELOAD"], "libm.so.6");
    assert_eq!(fingerprint["system"]["kernel"], lab.run("uname -r").stdout.trim());
    assert_mentions(&lab.run("rankle explain --verbose record").stdout, &["mesh=fine, try=2"]);
    assert_mentions(&lab.run("rankle run --tag fine -- true").expect_code(2).stderr, &["mesh=fine"]);
}

#[test]
fn secrets_never_reach_the_disk() {
    let lab = Lab::idle();
    let line = format!(
        "env T=hunter22-g API_TOKEN=hunter22-a COPY=is:hunter22-a PROXY=http://ann:hunter22-b@proxy:80 \
         'BASH_FUNC_up%%=() {{ login hunter22-c; }}' rankle run --out record --note 'password: hunter22-d' \
         --tag api_key=hunter22-e -- env DB_PASS=hunter22-f {} --token hunter22-g 'https://h/x?sig=hunter22-h'",
        lab.build("settings.c", &[])
    );
    lab.run(&line).expect_code(0);
    assert_eq!(fingerprint(&lab)["variable"]["PROXY"], "http://[hidden]@proxy:80");
    let [file] = &entries(&lab.path("record"))[..] else { panic!("the record is not one file") };
    let decoded = format!("{:?}", rankle_record::Tail::new(file.clone()).read().unwrap());
    assert!(decoded.contains("DB_PASS") && !decoded.contains("hunter22"), "{decoded}");
    assert_eq!(lab.run("grep -rl hunter2[2]-[a-h] .").stdout, "");
}

fn two_runs_of_one_job_are_alike(lab: &Lab, mpi: &Mpi) {
    let (launcher, program) = (mpi.launcher(3), mpi.build(lab, "settings.c", &["-DWITH_MPI"]));
    // A script around the rank outlives it, and must not take its place.
    let job = format!("{launcher} sh -c '{program}; true'");
    assert_healthy(lab, lab.run(&format!("{RUN} -- {job}")));
    let seen = fingerprint(lab);
    assert_late_changes(&seen);
    assert_eq!([&seen["shape"]["ranks"], &seen["shape"]["ranks-per-node"]], ["3", "3"]);
    assert_eq!(seen["exceptions"], json!([]));
    let (_, release) = seen["system"]["mpi"].as_str().unwrap().rsplit_once(' ').unwrap();
    assert!(release.contains('.'), "{}", seen["system"]);
    assert_mentions(&lab.run(&format!("'{}' --version", mpi.mpirun)).stdout, &[release]);

    fs::rename(lab.path("record"), lab.path("first")).unwrap();
    lab.run(&format!("{RUN} -- {job}")).expect_code(0);
    assert_alike(lab, ["first", "record"]);

    lab.run(&format!("{launcher} {RUN} -- {program}")).expect_code(0);
    assert_late_changes(&fingerprint(lab));
}

/// The ranks live for a few milliseconds, and the script's larger launch is the one that counts.
fn odd_ranks_are_a_warning(lab: &Lab, mpi: &Mpi) {
    for (folder, flags) in [("old", "-DOLD"), ("new", "-O0")] {
        let library = lab.build("settings.c", &["-shared", flags]);
        lab.run(&format!("install -D {library} {folder}/{library}")).expect_code(0);
    }
    let rank = "export CUDA_VISIBLE_DEVICES=$((PMIX_RANK / 4)) LD_PRELOAD=$LD_PRELOAD:libsettings.so
        export LD_LIBRARY_PATH=new UCX_TLS=rc
        case $PMIX_RANK in 1) UCX_TLS=tcp ;; 3) LD_LIBRARY_PATH=old ;; esac
        exec true";
    fs::write(lab.path("rank.sh"), rank).unwrap();
    fs::write(lab.path("job.sh"), format!("{} sh rank.sh\n{} true", mpi.launcher(5), mpi.launcher(2)))
        .unwrap();
    let run = lab.run(&format!("{RUN} -- sh job.sh")).expect_code(0);
    let report = Report::of_record(lab);
    let warnings = report.finds_nothing().0["warnings"].as_array().unwrap();
    let expected = [
        "rank 3 differs from the rest in the build of libsettings.so and 1 more",
        "rank 1 differs from the rest in UCX_TLS",
    ];
    assert_eq!(Vec::from_iter(warnings.iter().map(|warning| &warning["summary"])), expected);
    expected.iter().for_each(|summary| assert_mentions(&run.stderr, &[summary]));
}

fn odd_node_under_slurm_is_a_warning(lab: &Lab, mpi: &Mpi) {
    let Some(cluster) = Cluster::of(lab) else { return };
    let program = mpi.build(lab, "settings.c", &["-DWITH_MPI"]);
    fs::write(lab.path("odd.sh"), format!("[ $SLURMD_NODENAME = n3 ] && ulimit -S -s 4000\nexec {program}"))
        .unwrap();
    let healthy = format!("{RUN} -- {SRUN} {program}");
    let script = format!("{healthy}\nmv record first\nrankle run --out odd -- {SRUN} sh odd.sh");
    let output = cluster.finish(&cluster.submit(NODES, &script));
    let warnings = Vec::from_iter(output.lines().filter(|line| line.starts_with("warning: ")));
    assert_eq!(
        warnings,
        ["warning: node n3, with ranks 4-5, differs from the rest in the stack limit (possible)"]
    );
    assert_eq!(explain(lab, "odd").0["warnings"][0]["hosts"], json!(["n3"]));

    cluster.finish(&cluster.submit(NODES, &healthy));
    assert_alike(lab, ["first", "record"]);
    let seen = fingerprint(lab);
    assert_late_changes(&seen);
    assert_eq!(
        seen["shape"],
        json!({ "ranks": "6", "nodes": "3", "ranks-per-node": "2", "hosts": "n[1-3]" })
    );
}

#[test]
fn a_node_like_the_others_costs_a_few_bytes() {
    let bytes = |nodes: u32| {
        let (lab, swarm) = (Lab::idle(), Swarm::new(nodes, Fault::Loop));
        let folder = rankle_record::Folder { path: lab.path("record"), run: "run".into() };
        folder.create().unwrap();
        for node in 0..nodes {
            let mut writer = rankle_record::Writer::create(folder.part(&swarm.host(node))).unwrap();
            writer.append(&[swarm.portrait(node, Trouble::None)]).unwrap();
        }
        let read = || rankle_record::open(&folder.path).unwrap().run.fingerprint;
        let apart = read();
        assert_eq!(apart.get(Section::Shape, "nodes"), Some(&*nodes.to_string()));
        folder.compact(&folder.parts().unwrap()).unwrap();
        assert_eq!(read(), apart);
        fs::metadata(folder.whole()).unwrap().len()
    };
    let (few, many) = (bytes(4), bytes(256));
    assert!(many - few < 252 * 16, "{few} bytes for 4 nodes, and {many} for 256");
}
