//! The five cases of `examples/cases`, each by its own command. Each `says` is one thing that its users had to find by hand.

use serde_json::{Value, json};

use crate::expect::{Report, marked_line};
use crate::support::{Lab, have, installed, repository};

/// What a case's command has printed.
struct Case {
    lab: Lab,
    name: &'static str,
    transcript: String,
}

impl Case {
    fn run(name: &'static str) -> Option<Case> {
        let lab = Lab::new();
        // The lab hides the user's cache, where `make test` has installed what the cases need.
        let (cache, script) = (
            installed("").parent().unwrap().display().to_string(),
            repository(&format!("examples/cases/{name}/run")),
        );
        let settings = format!("-u RANKLE XDG_CACHE_HOME='{cache}' RANKLE_CACHE=$PWD/cache");
        let run = lab.start(&format!("env {settings} '{}' case", script.display())).allow(600).wait();
        println!("{}", run.stdout);
        if let Some(what) = run.stderr.strip_prefix(&format!("{name}: needs ")) {
            return have(false, what.trim()).then_some(None)?;
        }
        Some(Case { name, transcript: run.expect_code(0).stdout, lab })
    }

    /// Checks that the last command with these words in it has printed all of `phrases`, however they are aligned.
    #[track_caller]
    fn says(&self, item: &str, command: &str, phrases: &[&str]) {
        let commands = self.transcript.split("\n$ ").filter_map(|section| section.split_once('\n'));
        let (_, output) = commands.filter(|(line, _)| line.contains(command)).last().expect(command);
        let words = Vec::from_iter(output.split_whitespace()).join(" ");
        for phrase in phrases {
            assert!(words.contains(phrase), "{item}: no {phrase:?} from `{command}` in\n{output}");
        }
    }

    /// `FILE:LINE` of a marked line.
    fn line(&self, file: &str, marker: &str) -> String {
        format!("{file}:{}", marked_line(&format!("cases/{}/{file}", self.name), marker))
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        let run = self.lab.run(&format!("env -C case rankle {arguments} --json")).expect_code(0);
        serde_json::from_str(&run.stdout).expect(&run.transcript)
    }
}

#[test]
fn gpu_memory_cannot_be_had_on_some_nodes() {
    let Some(case) = Case::run("1-gpu-nodes") else { return };
    let (heap, stream) = (case.line("plasma.c", "heap"), case.line("plasma.c", "stream"));
    let request =
        ["gpu-out-of-memory: rank 1", "cuMemAlloc of 16004415488 bytes (14.9 GiB) failed", "host n2"];
    case.says("the failed request", "--out heap", &request);
    case.says("its call site and phase", "--out heap", &[&format!("--> {heap} in make_heap"), "at start-up"]);
    case.says(
        "the stream",
        "--out stream",
        &["cuStreamCreate failed", &format!("--> {stream}"), "host n3", "at start-up"],
    );
    case.says(
        "free memory",
        "--out heap",
        &["15.2 GiB free", "enough is free, but it cannot be had in one block"],
    );
    let block = "16 GiB is reported free, but the largest block that can be had is 1024 MiB";
    case.says("the largest block", "nodes check", &[block]);
    case.says(
        "always or lately",
        "nodes history",
        &["n1 ok ok n2 BAD BAD n3 ok BAD", "n3 went from good to bad"],
    );
    case.says("an exclude list", "nodes check", &["--exclude=n[2-3]"]);
    case.says("a job that runs with it", "srun '--exclude=n[2-3]'", &["done"]);
    case.says("a reproducer", "srun -w n2 sh", &["largest block 1023 MiB", "FAILED on n2"]);
    case.says("a good node passes it", "srun -w n1 sh", &["16381 MiB promised, largest block 16381 MiB"]);
}

#[test]
fn registrations_leak_under_charm_and_ucx() {
    let Some(case) = Case::run("2-registrations") else { return };
    let site = format!("from post_message at {}", case.line("layer.c", ""));
    let ways = ["rank 0 failed an assertion in send_particles", "rank 1 failed an assertion in request_node"];
    let cause = ["registration-exhaustion: ranks 0-1", "these share that cause", ways[0], ways[1]];
    case.says("the assertions' one cause", "--out leaking", &cause);

    for (record, memory) in [("leaking", "locked"), ("ucx", "pinned")] {
        let explain = format!("explain --verbose {record}");
        case.says("count and bytes by call site", &explain, &["holds 128 registrations (4 MiB)", &site]);
        let memlock = format!("{memory} memory stood at 4 MiB of 4 MiB (ulimit -l)");
        case.says("each ceiling", &explain, &["ibv_reg_mr of 32768 bytes", &memlock, "memory mappings"]);
    }
    let gauge = |record: &str, resource: &str, holder: &str| {
        let gauges = case.json(&format!("explain {record}"))["resources"]["gauges"].take();
        let is_it = |gauge: &&Value| {
            gauge["resource"] == resource && gauge["holder"].as_str().unwrap().starts_with(holder)
        };
        gauges
            .as_array()
            .unwrap()
            .iter()
            .find(is_it)
            .unwrap_or_else(|| panic!("no {resource} in {gauges:#}"))
            .clone()
    };
    for (resource, holder) in [("mappings", "rank"), ("registrations", "rxe0")] {
        let gauge = gauge("ucx", resource, holder);
        assert!(gauge["ceiling"].as_u64() > gauge["peak"].as_u64(), "each ceiling: {gauge:#}");
    }
    for (resource, most) in [("registrations", 128), ("registered-memory", 4 << 20)] {
        let gauge = gauge("leaking", resource, "rank");
        let levels = Vec::from_iter(
            gauge["history"].as_array().unwrap().iter().map(|point| point[1].as_u64().unwrap()),
        );
        let halfway = levels.iter().any(|level| (most / 4..most * 3 / 4).contains(level));
        assert!(halfway && levels.contains(&most), "count and bytes over time: {gauge:#}");
    }

    let warning = case.transcript.find("and reaches the limit in about").expect("a warning");
    assert!(Some(warning) < case.transcript.find("Assertion `"), "the warning came after the crash");
    let growth = ["only B fails", "peak locked memory", "growth locked memory"];
    case.says("growth against a passing run", "diff passing leaking", &growth);
    let boundaries = [
        "at version 3: from passing to invalid-memory-access in post_message",
        "at version 5: from invalid-memory-access in post_message to registration-exhaustion",
    ];
    case.says("each version where the failure changes", "hunt versions", &boundaries);
}

#[test]
fn a_split_corrupts_the_heap_from_some_size_on() {
    let Some(case) = Case::run("3-comm-split") else { return };
    let (call, free) = (case.line("split.c", ""), case.line("driver.c", ""));
    let lines = [
        &format!("--> {call} in make_rows rank 7"),
        &format!("within MPI_Comm_split it was in plan_routes at {free}"),
    ];
    case.says(
        "the first rank, with source lines",
        "--out before",
        &["heap-corruption: rank 7", lines[0], lines[1]],
    );
    // The others need not all have arrived.
    let report = case.json("explain before");
    let groups = report["groups"].as_array().unwrap();
    let placed = groups.iter().filter(|group| group.to_string().contains("split.c"));
    assert_eq!(
        placed.filter_map(|group| group["count"].as_u64()).sum::<u64>(),
        8,
        "where all were: {groups:#?}"
    );

    let smallest =
        ["the smallest failing size is 4", "from passing to heap-corruption", "rate (90% interval)"];
    case.says("the smallest failing scale", "hunt scale", &smallest);
    let half = &case.json("hunt status scale-1")["tried"][1];
    assert!(half["value"] == "4" && half["passed"] != 0 && half["failed"] != 0, "its failure rate: {half:#}");
    let change =
        ["only A fails", "first: binary libroutes.so", "libroutes.so.1.0 (build", "libroutes.so.2.0 (build"];
    case.says("what changed in the system", "diff before after", &change);
}

#[test]
fn a_size_wraps_on_one_machine_and_again_on_restart() {
    let Some(case) = Case::run("4-wrapped-size") else { return };
    let python = format!("update_neighbours {}", case.line("droplet.py", ""));
    let native = format!("pad_keys {} 1 [0] died of SIGSEGV", case.line("neighbours.c", "fault"));
    case.says(
        "both stacks at death",
        "explain --verbose runs/new",
        &["main droplet.py:", &python, "ffi_call", &native],
    );
    let request = format!("--> {}", case.line("neighbours.c", "request"));
    let wrapped =
        ["absurd-allocation", "34359737408 bytes, which is -120 as a 32-bit number, times 8", &request];
    case.says("the wrapped size", "--out runs/new", &wrapped);
    case.says(
        "the last allocations",
        "--out runs/new",
        &["its last OpenCL buffers, oldest first: 95.2 KiB, 7.1 KiB"],
    );
    case.says("leak or single request", "--out runs/new", &["this one request is the cause, and no leak"]);
    let machines = ["only B fails", "POCL_DEVICES: basic → pthread", "POCL_MAX_WORK_GROUP_SIZE: 256 → 1024"];
    case.says("how the machines differ", "diff runs/old runs/new", &machines);
    let again = ["2 failed, 2 passed", "absurd-allocation in pad_keys; the same failure in 2 runs"];
    case.says("the restart fails the same way", "rankle runs", &again);
}

#[test]
fn a_flaky_freeze_depends_on_two_of_six_variables() {
    let Some(case) = Case::run("5-freeze") else { return };
    let stopped = ["hang: ", "no output matched --progress for", "s ago: \"step 3\""];
    case.says("that progress stopped, and when", "--out frozen", &stopped);
    let crawl = ["times slower since", "after its start", "lines that match --progress fell from"];
    case.says("that it slowed to a crawl, and when", "--out crawling", &crawl);
    let threads =
        ["retries a send in libfabric", "waits in Realm", "idles in Realm", "polls in UCX", "epoll_wait"];
    case.says("what every thread did", "explain --verbose frozen", &threads);
    Report(case.json("explain frozen")).blames("1").at("cases/5-freeze/fabric.c", "", "send_halo");
    case.says(
        "stuck or looping, and the layer",
        "--out frozen",
        &["rank 1, which retries a send in libfabric"],
    );

    let fingerprint = &case.json("explain frozen")["fingerprint"];
    let monitor = ["variable", "changed"].map(|section| &fingerprint[section]["FI_MR_CACHE_MONITOR"]);
    assert_eq!(monitor, ["userfaultfd", "memhooks"], "the variables that ranks really had: {fingerprint:#}");

    let answer = case.json("hunt status settings-1");
    assert_eq!(
        answer["necessary"],
        json!(["FI_CXI_RX_MATCH_MODE=software", "FI_CXI_DEFAULT_CQ_SIZE=131072"])
    );
    assert_eq!(answer["signatures"], json!(["hang in send_halo"]));
    assert_eq!(answer["irrelevant"].as_array().map(Vec::len), Some(4), "{answer:#}");
    case.says(
        "which settings matter, and how surely",
        "hunt settings",
        &["the job needs both", "% sure)", "fails in"],
    );
}
