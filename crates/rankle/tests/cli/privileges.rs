//! rankle needs no privileges: it works for an ordinary user, also where Yama restricts ptrace.

use std::fs;

use crate::expect::{RUN_AND_KILL, Report, assert_mentions};
use crate::support::{AS_NOBODY, Guest, Lab, Mpi, is_root};

on_mpis!([openmpi, mpich]: ordinary_user);

fn ordinary_user(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "hangs/solver.c", "limiter");
    let mut user = String::new();
    if is_root() {
        lab.open_to_everyone();
        user = format!("{AS_NOBODY} env HOME=\"$PWD\"");
    }
    lab.run(&format!("{user} {RUN_AND_KILL} -- {job}")).expect_code(124);
    Report::of_record(lab).blames("2").at("hangs/solver.c", "limiter", "limit_slopes");
}

/// One boot serves a real OOM kill, and both forms. In the second, the agent is no ancestor of the rank and needs its consent.
#[test]
fn yama_scope_1_and_an_oom_kill() {
    let lab = Lab::alone();
    let Some(guest) = Guest::of(&lab) else { return };
    let (program, crasher) = (lab.build("serial_deadlock.c", &[]), lab.build("last_words.c", &[]));
    let script = format!(
        "echo 1 >/proc/sys/kernel/yama/ptrace_scope
        mkdir -m 777 /tmp/work; cp bin/rankle {program} {crasher} /tmp/work; cd /tmp/work
        user='{AS_NOBODY} env HOME=/tmp/work PATH=/tmp/work:/usr/bin'
        $user sh -c 'sleep 60 & cat /proc/$!/syscall; kill $!' >/here/control 2>&1
        $user rankle doctor >/here/doctor
        $user {RUN_AND_KILL} -- {program}; mv record /here/around
        $user PMI_RANK=0 PMI_SIZE=1 {RUN_AND_KILL} -- {program}; cp -r record /here/inside
        $user PMI_RANK=0 PMI_SIZE=2 rankle run --out crashed -- {crasher} </dev/null
        cd /sys/fs/cgroup; mkdir job; echo 200M >job/memory.max; echo $$ >job/cgroup.procs; cd /tmp/work
        $user rankle run --out starved -- {crasher} greedy; cp -r crashed starved /here
        exit 0"
    );
    guest.run(&script);
    let read = |name| fs::read_to_string(lab.path(name)).unwrap();
    assert_mentions(&read("control"), &["Operation not permitted"]);
    assert_mentions(&read("doctor"), &["Yama is at scope 1"]);
    for record in ["around", "inside"] {
        let report = Report::parse(lab.run(&format!("rankle explain --json {record}")));
        report.blames("0").at("serial_deadlock.c", "", "lock_twice");
    }
    let explain = |record: &str| Report::parse(lab.run(&format!("rankle explain --json {record}")));
    explain("crashed").finds("application-abort", "0").at("last_words.c", "", "main");
    explain("starved").finds("host-out-of-memory", "0").cites("200 MiB");
}
