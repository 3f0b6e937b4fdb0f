//! rankle needs no privileges: it works for an ordinary user, also where Yama restricts ptrace.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::expect::{RUN_AND_KILL, Report, assert_mentions};
use crate::support::{Lab, Mpi, RANKLE, have, is_root, repository};

on_mpis!([openmpi, mpich]: ordinary_user);

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// The build folder may be closed to other users, and is not in the guest, so the lab gets a copy of rankle.
fn open_to_everyone(lab: &Lab) {
    fs::remove_file(lab.path("bin/rankle")).unwrap();
    fs::copy(RANKLE, lab.path("bin/rankle")).unwrap();
    for folder in [".", "bin", "tmp"] {
        fs::set_permissions(lab.path(folder), Permissions::from_mode(0o1777)).unwrap();
    }
}

fn ordinary_user(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "hangs/solver.c", "limiter");
    let mut user = String::new();
    if is_root() {
        open_to_everyone(lab);
        user = format!("{AS_NOBODY} env HOME=\"$PWD\"");
    }
    lab.run(&format!("{user} {RUN_AND_KILL} -- {job}")).expect_code(124);
    Report::of_record(lab).blames("2").at("hangs/solver.c", "limiter", "limit_slopes");
}

/// One boot serves a real OOM kill, and both forms. In the second, the agent is no ancestor of the rank and needs its consent.
#[test]
fn yama_scope_1_and_an_oom_kill() {
    let lab = Lab::new();
    let guest = repository("scripts/guest").display().to_string();
    // The image is in the user's own cache, which the lab hides.
    let cache = std::env::var("XDG_CACHE_HOME").unwrap_or_default();
    let guest = format!("env XDG_CACHE_HOME='{cache}' '{guest}'");
    if !have(lab.run(&format!("{guest} --ready")).status.success(), "QEMU and the guest image of `make test`")
    {
        return;
    }
    let (program, crasher) = (lab.build("serial_deadlock.c", &[]), lab.build("last_words.c", &[]));
    open_to_everyone(&lab);
    let script = format!(
        "echo 1 >/proc/sys/kernel/yama/ptrace_scope
        mkdir -m 777 /tmp/work; cp bin/rankle {program} {crasher} /tmp/work; cd /tmp/work
        user='{AS_NOBODY} env HOME=/tmp/work PATH=/tmp/work:/usr/bin'
        $user sh -c 'sleep 60 & cat /proc/$!/syscall; kill $!' >/here/control 2>&1
        $user rankle doctor >/here/doctor
        $user {RUN_AND_KILL} -- {program}; mv record /here/around
        $user PMI_RANK=0 PMI_SIZE=1 {RUN_AND_KILL} -- {program}; cp -r record /here/inside
        $user PMI_RANK=0 PMI_SIZE=2 rankle run --out crashed -- {crasher} </dev/null
        mount -t cgroup2 none /sys/fs/cgroup; cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control
        mkdir job; echo 200M >job/memory.max; echo $$ >job/cgroup.procs; cd /tmp/work
        $user rankle run --out starved -- {crasher} greedy; cp -r crashed starved /here
        exit 0"
    );
    fs::write(lab.path("guest.sh"), script).unwrap();
    let boot = lab.start(&format!("{guest} sh guest.sh")).allow(320).wait().expect_code(0);
    println!("{}", boot.transcript);
    let read = |name| fs::read_to_string(lab.path(name)).unwrap();
    assert_mentions(&read("control"), &["Operation not permitted"]);
    assert_mentions(&read("doctor"), &["Yama", "ptrace_scope"]);
    for record in ["around", "inside"] {
        let report = Report::parse(lab.run(&format!("rankle explain --json {record}")));
        report.blames("0").at("serial_deadlock.c", "", "lock_twice");
    }
    let explain = |record: &str| Report::parse(lab.run(&format!("rankle explain --json {record}")));
    explain("crashed").finds("application-abort", "0").at("last_words.c", "", "main");
    explain("starved").finds("host-out-of-memory", "0").cites("200 MiB");
}
