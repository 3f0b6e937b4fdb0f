//! Registrations that really run out, on the guest's soft-RoCE adapter, and the guest kernel's OOM killer.

use std::fs;
use std::path::Path;

use crate::expect::{Report, assert_mentions};
use crate::support::{AS_NOBODY, Guest, Lab, have, on_path};

const VERBS: &str = "resources/rdma_verbs.c";
const FABRIC: &str = "resources/rdma_fabric.c";
const STALL: &str = "resources/rdma_stall.c";
const GREEDY: &str = "outgrows_group.c";

/// The program is rank 1, and rank 0 idles until it ends. No MPI starts in the guest in a bearable time.
const LAUNCHER: &str = r#"export PMI_SIZE=2; mkfifo $$.fifo
PMI_RANK=0 cat $$.fifo & PMI_RANK=1 "$@" 3>$$.fifo; code=$?; wait; exit $code"#;

/// Much of a case is sleep, so three run at once. Each has a control group and a record of its name.
const CASES: &str = r#"
mkdir -m 777 /tmp/work; cp bin/rankle launch rdma_* librdma_verbs.so outgrows_group /tmp/work; cd /tmp/work
export HOME=/tmp/work PATH=/tmp/work:/usr/bin; launcher='sh launch'
# An emulated processor takes seconds over the C library's debug information.
mount -t tmpfs none /usr/lib/debug
echo 2000 >/proc/sys/vm/max_map_count; echo 0 >/proc/sys/kernel/dmesg_restrict
run() (
  name=$1 memory=$2 options=$3; shift 3
  mkdir /sys/fs/cgroup/$name; echo $memory >/sys/fs/cgroup/$name/memory.max
  echo 0 >/sys/fs/cgroup/$name/cgroup.procs; ulimit -l 6144
  $user rankle run --out $name $options -- $launcher "$@" >$name.out 2>&1
  echo "exit $?" >>$name.out; cp -r $name $name.out /here; echo "$name ended at $(cat /proc/uptime)"
)
{
  run healthy max '' rdma_verbs healthy
  run linked max '' rdma_verbs leak
  run plugin max '' rdma_loader ./librdma_verbs.so assertion
  run mappings max '' rdma_verbs mappings
} &
{
  run fabric max '' rdma_fabric
  launcher=
  run unhooked max '--no-probe' rdma_verbs threads
  run stall max '--stall-after 4s --on-hang kill --grace 1s' rdma_stall
} &
run leak 160M '' outgrows_group leak
run spike 160M '' outgrows_group spike
(ulimit -l 6144; $user rankle nodes check --json --checks ports,registration --deadline 4m >/here/node.json)
wait
"#;

/// What a case printed, and its report.
fn case(lab: &Lab, name: &str) -> (String, Report) {
    let output = fs::read_to_string(lab.path(&format!("{name}.out"))).unwrap();
    println!("--- {name}\n{output}");
    (output, Report::parse(lab.run(&format!("rankle explain --json {name}"))))
}

/// How many registrations the program itself counted.
fn sent(output: &str) -> &str {
    output.lines().find_map(|line| line.strip_prefix("sent ")).expect(output)
}

#[test]
fn registrations_and_memory_run_out_in_the_guest() {
    let lab = Lab::alone();
    let headers = ["infiniband/verbs.h", "rdma/fabric.h"];
    let headers = headers.iter().all(|header| Path::new("/usr/include").join(header).exists());
    if !have(
        headers && on_path("ibv_devinfo") && on_path("rdma"),
        "the packages of scripts/deps/test-rdma.sh",
    ) {
        return;
    }
    let Some(guest) = Guest::of(&lab) else { return };
    lab.build(VERBS, &["-libverbs"]);
    lab.build(VERBS, &["-shared", "-libverbs"]);
    lab.build("resources/rdma_loader.c", &[]);
    lab.build(FABRIC, &["-lfabric"]);
    lab.build(STALL, &["-libverbs"]);
    lab.build(GREEDY, &[]);
    fs::write(lab.path("launch"), LAUNCHER).unwrap();
    guest.run(&format!("user='{AS_NOBODY}'{CASES}"));

    let memlock = "of 6 MiB (ulimit -l)";
    for (name, (file, marker, function), ceiling, exit) in [
        ("linked", (VERBS, "leak", "leak"), memlock, "exit 1\n"),
        ("plugin", (VERBS, "assertion", "leak_and_carry_on"), memlock, "exit 134\n"),
        ("fabric", (FABRIC, "leak", "main"), memlock, "exit "),
        ("mappings", (VERBS, "mappings", "split_mappings"), "of 2,000 (vm.max_map_count)", "exit 1\n"),
    ] {
        let (output, report) = case(&lab, name);
        assert_mentions(&output, &[exit]);
        report.finds("registration-exhaustion", "1").has("certainty", "likely").at(file, marker, function);
        report.cites(ceiling).cites(&format!("holds {} registrations", sent(&output)));
        assert_mentions(report.summary(), &["(a leak"]);
    }

    let node = crate::nodes::Sweep::of(lab.run("cat node.json"));
    node.is("bad").says(0, &["port 1 is ACTIVE", "refused a registration after", "ulimit -l is 6 MiB"]);

    let (output, report) = case(&lab, "healthy");
    assert_eq!(
        Vec::from_iter(output.lines().filter(|line| !line.starts_with("rankle: "))),
        ["done", "exit 0"]
    );
    report.finds_nothing();

    for shape in ["leak", "spike"] {
        let (_, report) = case(&lab, shape);
        report.finds("host-out-of-memory", "1").at(GREEDY, shape, "main").cites("160 MiB");
        report.cites("Memory cgroup out of memory: Killed process");
        assert_mentions(report.summary(), &[&format!("(a {shape}")]);
    }

    let (_, report) = case(&lab, "stall");
    report.blames("0").at(STALL, "stall", "main").cites("rnr_err rose by").cites("rxe0 port 1");

    // With no probe, only the kernel counts; the threads that registered have all ended.
    let (output, report) = case(&lab, "unhooked");
    let gauges = report.0["resources"]["gauges"].as_array().unwrap();
    let gauge = |resource: &str, holder: &str| {
        let found = gauges.iter().find(|gauge| gauge["resource"] == resource && gauge["holder"] == holder);
        found.unwrap_or_else(|| panic!("no {resource} of {holder} in {gauges:#?}"))
    };
    let count = gauge("registrations", "rank 0")["peak"].as_u64().unwrap();
    assert!((20..=sent(&output).parse().unwrap()).contains(&count), "{count}");
    assert_eq!(gauge("registered-memory", "rank 0")["peak"], count * (32 << 10));
    assert!(gauge("registrations", "rxe0")["ceiling"].as_u64() > Some(1000));
}

fn stand_in(lab: &Lab, mode: &str) -> (String, Report) {
    let run = lab
        .run(&format!("env PMI_RANK=0 PMI_SIZE=1 rankle run --out {mode} -- ./adapter_user {mode}"))
        .expect_code(1);
    (run.stdout, Report::parse(lab.run(&format!("rankle explain --json {mode}"))))
}

#[test]
fn slingshot_and_newer_verbs_on_a_stand_in() {
    let lab = Lab::new();
    let library = lab.build("adapter_libraries.c", &["-shared"]);
    lab.build("adapter_user.c", &[&library]);
    for routine in ["cxil_map", "ibv_reg_buf_mr", "mlx5dv_reg_dmabuf_mr"] {
        let (output, report) = stand_in(&lab, routine);
        assert_eq!(output, "No space left on device\n");
        report.finds("registration-exhaustion", "0").at("adapter_user.c", routine, "main");
        report.cites(&format!("{routine} of 4096 bytes")).cites("200 registrations");
    }
    let (_, report) = stand_in(&lab, "everything");
    assert_ne!(report.0["findings"][0]["kind"], "absurd-allocation", "{:#}", report.0);
}
