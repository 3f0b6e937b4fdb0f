//! Launchers that drop rankle's variables, and those that are known only by their own.

use std::fs;

use super::cluster;
use crate::crashes::verdict;
use crate::expect::{RUN_AND_REPORT, Report, headlines};
use crate::support::{Cluster, Lab, Mpi};

on_mpis!([openmpi, openmpi5]: hang_over_ssh, ssh_passes_on_nothing_more);

/// The cluster's script, and an `mpirun` that reaches its nodes.
fn over_ssh(lab: &Lab, mpi: &Mpi) -> Option<(String, String)> {
    let [cluster, shell] = cluster(lab)?;
    Some((cluster, format!("'{}' --mca plm_rsh_agent '{shell}' --bind-to none", mpi.mpirun)))
}

/// Open MPI finds a bare name in the working folder.
fn hang_over_ssh(lab: &Lab, mpi: &Mpi) {
    let Some((cluster, mpirun)) = over_ssh(lab, mpi) else { return };
    mpi.build(lab, "hangs/cycle.c", &[]);
    let options = "--mca pml ob1 --mca btl self,tcp -x HWLOC_COMPONENTS -x LD_PRELOAD=libm.so.6 -H n1:2,n2:2";
    fs::write(lab.path("job.sh"), format!("{mpirun} {options} -n 4 cycle split")).unwrap();
    let job = lab.start(&format!("'{cluster}' {RUN_AND_REPORT} -- sh job.sh")).allow(150);
    job.until_reported();
    let recorded = || Some(Report::of_record(lab)).filter(|report| report.0["findings"][0].is_object());
    let report = job.until("the verdict in the record", recorded);
    assert_eq!(headlines(&job.stderr()).len(), 1, "{}", job.stderr());
    report.blames("1,3").has("certainty", "proven").has("hosts", vec!["n1", "n2"]);
}

/// Each rank prints a variable that the user passes on, one that is private, and whether it has the probe.
fn ssh_passes_on_nothing_more(lab: &Lab, mpi: &Mpi) {
    let Some((cluster, mpirun)) = over_ssh(lab, mpi) else { return };
    fs::write(lab.path("rank"), "echo \"$GIVEN/$PRIVATE/${LD_PRELOAD:+probe}\"").unwrap();
    fs::write(lab.path("tune"), "-x GIVEN=tune\n").unwrap();
    let agents = "OMPI_MCA_orte_fork_agent='env GIVEN=agent' PRTE_MCA_odls_base_exec_agent='env GIVEN=agent'";
    let script = format!(
        "export PRIVATE=1
        OMPI_MCA_mca_base_env_list=GIVEN=list rankle run -- {mpirun} -H n1 sh rank
        rankle run -- {mpirun} --tune tune -H n1 sh rank
        {agents} rankle run -- {mpirun} -H n1 sh rank 2>/dev/null
        mkdir unseen; mount -t tmpfs -o mode=700 head unseen
        RANKLE_CACHE=unseen rankle run -- {mpirun} -x GIVEN=unseen -H n1 sh rank"
    );
    fs::write(lab.path("jobs.sh"), script).unwrap();
    let run = lab.run(&format!("'{cluster}' sh -e jobs.sh")).expect_code(0);
    assert_eq!(run.stdout, "list//probe\ntune//probe\nagent//\nunseen//\n", "{}", run.transcript);
    // Open MPI warns when its child has already run ssh, as happens on a busy machine.
    let mut said = run.stderr.lines().filter(|line| !line.contains("Warning: setpgid("));
    assert!(said.all(|line| line.starts_with("rankle: ")), "{}", run.transcript);
}

#[test]
fn srun_exports_only_rankles_variables() {
    let lab = Lab::idle();
    let Some(cluster) = Cluster::of(&lab) else { return };
    let program = lab.path(&lab.build("last_words.c", &[]));
    let run = "env SLURM_EXPORT_ENV=NONE DB_PASSWORD=private rankle run --out record --";
    let run = cluster.run(&format!("{run} srun -w n2 {} </dev/null", program.display()));
    assert!(!run.stderr.contains("private"), "{}", run.transcript);
    verdict(&lab, &run)
        .finds("application-abort", "0")
        .at("last_words.c", "", "main")
        .has("hosts", vec!["n2"]);
}

/// Neither is installed, so a script starts the ranks with the variables that each documents.
#[test]
fn flux_and_pals_are_known_by_their_variables() {
    let lab = Lab::idle();
    let program = lab.build("last_words.c", &[]);
    let flux = "FLUX_JOB_ID=ƒ2x FLUX_JOB_SIZE=3 FLUX_JOB_NNODES=1 FLUX_TASK_LOCAL_ID=$i FLUX_TASK_RANK=$i";
    let pals = "PBS_JOBID=41.head PALS_APID=0f3c-77 PALS_NODEID=0 PALS_LOCAL_RANKID=$i PALS_RANKID=$i";
    for variables in [flux, pals] {
        let script = format!(
            "for i in 0 1; do {variables} sleep 600 & all=\"$all $!\"; done
            i=2; {variables} {program} </dev/null; kill $all; exit 1"
        );
        fs::write(lab.path("launcher"), script).unwrap();
        let run = lab.run("rankle run --out record -- sh launcher");
        verdict(&lab, &run).finds("application-abort", "2").at("last_words.c", "", "main");
    }
}
