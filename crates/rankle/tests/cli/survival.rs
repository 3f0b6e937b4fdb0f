//! The job survives rankle's death and a failing disk, and rankle leaves nothing behind.

use std::fs;
use std::time::{Duration, Instant};

use crate::expect::{RUN_AND_KILL, assert_all_processes_end, assert_mentions, release};
use crate::support::{DEADLINE, Job, Lab, Mpi, Outcome, Process, Stdout, have, is_root};

on_mpis!([any]:
    rankle_is_killed, agent_is_killed, attach_is_killed, output_relay_survives_rankle, full_record_folder,
    record_folder_fills_up_later, read_only_record_folder, nothing_stays_in_dev_shm, full_dev_shm,
);

#[derive(Clone, Copy, Debug)]
enum Moment {
    FirstRankStarts,
    JobHangs,
    RankIsHeld,
    HangIsReported,
}

const MOMENTS: [Moment; 4] =
    [Moment::FirstRankStarts, Moment::JobHangs, Moment::RankIsHeld, Moment::HangIsReported];

/// Looks without pause, since a rank is held for microseconds, and gives up when `missed` says so.
fn until_held(ranks: &[Process], missed: impl Fn() -> bool) {
    let began = Instant::now();
    while !ranks.iter().any(|rank| rank.is_traced()) && !missed() && began.elapsed() < DEADLINE {}
}

fn reach(moment: Moment, lab: &Lab, job: &Job) {
    match moment {
        Moment::FirstRankStarts => job.until("a rank", || lab.running("blocked").first().map(|_| ())),
        Moment::JobHangs => job.until_printed("ready"),
        Moment::RankIsHeld => until_held(&job.until_hung(lab, "blocked"), || job.stderr().contains("hang: ")),
        Moment::HangIsReported => job.until_reported(),
    }
}

fn assert_no_rank_stays_stopped(lab: &Lab, job: &Job) {
    job.until("every thread to be let go", || {
        let mut threads = lab.running("blocked").into_iter().flat_map(Process::threads);
        threads.all(|thread| !matches!(thread.status("State").as_str(), "T" | "t")).then_some(())
    });
}

fn assert_job_finishes(lab: &Lab, job: &Job) {
    assert_no_rank_stays_stopped(lab, job);
    release(lab, job);
    job.until_printed("ready\ndone\n");
    assert_all_processes_end(lab);
}

fn rankle_is_killed(lab: &Lab, mpi: &Mpi) {
    let launch = mpi.job(lab, 4, "hangs/blocked.c", "file");
    for moment in MOMENTS {
        let job = lab.start(&format!("rankle run --stall-after 1s -- {launch}"));
        reach(moment, lab, &job);
        job.process().signal(libc::SIGKILL);
        assert_job_finishes(lab, &job);
    }
}

fn agent_is_killed(lab: &Lab, mpi: &Mpi) {
    let program = mpi.build(lab, "hangs/blocked.c", &[]);
    let is_agent = |process: &Process| process.arguments().get(1).is_some_and(|word| word == "agent");
    for moment in MOMENTS {
        let run = format!("rankle run --stall-after 1s --out {moment:?}");
        let job = lab.start(&format!("{} {run} -- {program} file", mpi.launcher(4)));
        let agent = job.until("the agent", || lab.processes().into_iter().find(is_agent));
        reach(moment, lab, &job);
        agent.signal(libc::SIGKILL);
        assert_job_finishes(lab, &job);
        job.wait().expect_code(0);
    }
}

fn attach_is_killed(lab: &Lab, mpi: &Mpi) {
    let job = lab.start(&mpi.job(lab, 4, "hangs/blocked.c", "file"));
    let ranks = job.until_hung(lab, "blocked");
    for round in 1..=30 {
        let attach = lab.start(&format!("rankle attach --pid {} --samples 1000", job.process().0));
        let began = Instant::now();
        until_held(&ranks, || began.elapsed() > Duration::from_millis(10 * round));
        attach.process().signal(libc::SIGKILL);
        attach.wait().expect_code(128 + libc::SIGKILL);
        assert_no_rank_stays_stopped(lab, &job);
    }
    assert_job_finishes(lab, &job);
    job.wait().expect_code(0);
}

fn output_relay_survives_rankle(lab: &Lab, mpi: &Mpi) {
    let line = format!("rankle run --progress ready -- {}", mpi.job(lab, 4, "hangs/blocked.c", "file"));
    let job = Job::start(lab, lab.shell(&line), Stdout::Pipe);
    job.until_printed("ready");
    job.process().signal(libc::SIGKILL);
    assert_job_finishes(lab, &job);
}

/// Runs a script whose mounts nothing else sees.
fn with_private_mounts(lab: &Lab, script: &str) -> Option<Outcome> {
    let unshare = if is_root() { "unshare --mount" } else { "unshare --mount --map-root-user" };
    let works = lab.run(&format!("{unshare} mount -t tmpfs trial tmp")).status.success();
    fs::write(lab.path("mounts.sh"), script).unwrap();
    have(works, "mount namespaces").then(|| lab.run(&format!("{unshare} sh -e mounts.sh")).expect_code(0))
}

fn bad_folder_costs_a_warning(lab: &Lab, script: &str) {
    let Some(run) = with_private_mounts(lab, &format!("mkdir disk\n{script}")) else { return };
    assert_mentions(&run.stdout, &["done\n"]);
    assert!(run.stderr.lines().any(|line| line.starts_with("rankle: warning: ")), "{}", run.transcript);
    assert_eq!(run.stderr.matches("rankle: ").count(), 1, "{}", run.transcript);
}

const SMALL_DISK: &str = "mount -t tmpfs -o size=4m disk disk";
const FILL_DISK: &str = "cat /dev/zero >disk/filler 2>/dev/null || true";

fn full_record_folder(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "healthy/solver.c", "20");
    bad_folder_costs_a_warning(
        lab,
        &format!("{SMALL_DISK}\n{FILL_DISK}\nrankle run --out disk/record -- {job}"),
    );
}

/// The last page of a file may have room left, so a warning is not certain, but the job must not notice.
fn record_folder_fills_up_later(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "healthy/quiet.c", "communicate 2");
    fs::write(lab.path("job.sh"), format!("{FILL_DISK}\n{job}\n")).unwrap();
    let script = format!("mkdir disk\n{SMALL_DISK}\nrankle run --out disk/record -- sh job.sh");
    if let Some(run) = with_private_mounts(lab, &script) {
        assert_eq!(run.stdout, "ready\ndone\n");
    }
}

fn read_only_record_folder(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "healthy/solver.c", "20");
    bad_folder_costs_a_warning(
        lab,
        &format!("mount -t tmpfs -o ro disk disk\nrankle run --out disk/record -- {job}"),
    );
}

fn nothing_stays_in_dev_shm(lab: &Lab, mpi: &Mpi) {
    let (healthy, launcher) = (mpi.build(lab, "healthy/solver.c", &[]), mpi.launcher(4));
    let hung = mpi.job(lab, 4, "hangs/cycle.c", "receive");
    // An agent may clean up just after its job ends: hence the loop.
    let script = format!(
        "mount -t tmpfs shm /dev/shm
        rankle run -- {launcher} {healthy} 20 >/dev/null
        {launcher} rankle run --out inside -- {healthy} 20 >/dev/null
        {RUN_AND_KILL} -- {hung} >/dev/null || test $? = 124
        for i in $(seq 100); do test -n \"$(ls -A /dev/shm)\" || break; sleep 0.1; done
        ls -A /dev/shm"
    );
    if let Some(run) = with_private_mounts(lab, &script) {
        assert_eq!(run.stdout, "");
        assert_all_processes_end(lab);
    }
}

/// Writing to a mapped page of a full tmpfs raises SIGBUS. One rank, so that the MPI needs no room there.
fn full_dev_shm(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 1, "healthy/solver.c", "20");
    let script =
        format!("mount -t tmpfs -o size=4k shm /dev/shm\necho >/dev/shm/filler\nrankle run -- {job}");
    if let Some(run) = with_private_mounts(lab, &script) {
        assert_mentions(&run.stdout, &["done\n"]);
    }
}

/// Somewhere in this range, rankle's own descriptors and helpers stop fitting.
#[test]
fn job_runs_at_any_limit_on_descriptors() {
    let lab = Lab::new();
    for limit in 4..20 {
        let run = lab.run(&format!("prlimit --nofile={limit} rankle run --progress x -- /bin/echo ran"));
        assert_eq!(run.expect_code(0).stdout, "ran\n", "with {limit} descriptors");
    }
}

#[test]
fn fault_in_the_agent_costs_neither_the_job_nor_its_exit_code() {
    let lab = Lab::new();
    let tool = lab.path(&lab.build("faulty_thread.c", &["-shared"]));
    fs::write(lab.path("job.sh"), "until [ -e faulted ]; do sleep 0.1; done\nexit 3\n").unwrap();
    lab.run(&format!("env LD_PRELOAD='{}' rankle run -- sh job.sh", tool.display())).expect_code(3);
}
