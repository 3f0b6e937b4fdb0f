//! Whole comparisons of made-up runs.

use crate::{Comparison, Digest, Motion, Side, changes, compare};
use rankle_diagnose::positions::{Position, Stance};
use rankle_model::fingerprint::Section::{self, *};
use rankle_model::fingerprint::{Exception, HIDDEN, Key};
use rankle_model::log::{Log, Place, Speaker};
use rankle_model::{Certainty, Finding, Frame, Gauge, Holder, Kind, Report, Resource, Run};

const MIB: u64 = 1 << 20;

fn run(facts: &[(Section, &str, &str)]) -> Run {
    let base = [(Launch, "command", "./app"), (Variable, "HOME", "/home/ann")];
    let facts =
        base.iter().chain(facts).map(|&(section, name, value)| (Key::new(section, name), value.into()));
    let mut run = Run::default();
    run.fingerprint.facts.extend(facts);
    run
}

fn failed(kind: Kind) -> Report {
    let (summary, ranks, hosts, frame, process, evidence, next_steps, spare) = Default::default();
    let certainty = Certainty::Likely;
    let finding =
        Finding { kind, certainty, summary, ranks, hosts, frame, process, evidence, next_steps, spare };
    Report { findings: vec![finding], ..Report::default() }
}

fn of_runs(runs: [&Run; 2], reports: [&Report; 2]) -> Comparison {
    compare([0, 1].map(|at| Side { report: reports[at], record: Some(runs[at]), log: None, positions: &[] }))
}

fn of_facts(a: &Run, b: &Run) -> Comparison {
    of_runs([a, b], [&Report::default(); 2])
}

fn names(comparison: &Comparison) -> Vec<&str> {
    comparison.differences.iter().map(|difference| &*difference.name).collect()
}

#[test]
fn what_bears_on_the_failure_comes_first() {
    let [a, b] = ["1", "2"].map(|value| {
        let names = [(Variable, "ALPHA"), (Variable, "UCX_TLS"), (Limit, "memlock"), (Variable, "TERM")];
        run(&names.map(|(section, name)| (section, name, value)))
    });
    assert_eq!(names(&of_facts(&a, &b)), ["UCX_TLS", "memlock", "ALPHA", "TERM"]);
    let comparison = of_runs([&a, &b], [&Report::default(), &failed(Kind::RegistrationExhaustion)]);
    assert_eq!(names(&comparison), ["memlock", "UCX_TLS", "ALPHA", "TERM"]);
}

#[test]
fn noise_and_secrets_are_no_differences() {
    let [a, b] = [("48213", "n1", HIDDEN), ("48377", "n2", "")].map(|(job, host, token)| {
        let scratch = format!("/scratch/{job}/{host}");
        run(&[
            (Variable, "SLURM_JOB_ID", job),
            (Variable, "OUT", &scratch),
            (Shape, "hosts", host),
            (Variable, "T", token),
        ])
    });
    let comparison = of_facts(&a, &b);
    assert_eq!((names(&comparison), comparison.noise.len()), (vec![], 3));
    assert_eq!(comparison.notes, ["1 hidden secret not compared"]);
    assert_eq!(names(&of_runs([&a, &b], [&failed(Kind::Hang), &Report::default()])), ["hosts"]);
}

#[test]
fn a_section_that_one_lacks_is_unknown_but_a_tag_is_missing() {
    let (a, b) = (run(&[(Git, "commit", "3fa2"), (Tag, "mesh", "fine")]), run(&[]));
    let comparison = of_facts(&a, &b);
    assert_eq!(names(&comparison), ["mesh"]);
    assert_eq!(comparison.notes, ["unknown in B, and so not compared: git"]);
    assert_eq!(changes(&a.fingerprint, &b.fingerprint).len(), 1);
    assert_eq!(of_facts(&a, &Run::default()).notes, ["only A has settings, so they are not compared"]);
}

#[test]
fn a_list_says_what_has_changed_in_it() {
    let gist = |a, b| {
        let comparison = of_facts(&run(&[(Variable, "PATH", a)]), &run(&[(Variable, "PATH", b)]));
        Vec::from_iter(comparison.differences.into_iter().flat_map(|difference| difference.gist))
    };
    assert_eq!(
        gist("/a:/b:/c", "/d:/c:/a"),
        ["only A has /b", "only B has /d", "reordered: B has /c before /a"]
    );
    assert!(gist("/a:/b", "/a:/a:/b:/a").is_empty());
}

#[test]
fn a_value_of_one_rank_and_a_later_change_are_seen() {
    let (a, mut b) =
        (run(&[(Variable, "FI_X", "1")]), run(&[(Variable, "FI_X", "1"), (Changed, "FI_Y", "2")]));
    let odd =
        Exception { key: Key::new(Variable, "FI_X"), value: None, ranks: 3.into(), hosts: vec!["n2".into()] };
    b.fingerprint.exceptions.push(odd);
    let comparison = of_facts(&a, &b);
    assert_eq!(names(&comparison), ["FI_Y", "FI_X"]);
    assert_eq!(comparison.differences[1].values, [Some("1".to_owned()), None]);
    assert_eq!(comparison.differences[1].details, ["in B, rank 3 on n2: none"]);
    assert!(of_facts(&b, &b).differences.is_empty());
}

#[test]
fn a_moved_prefix_is_one_family_and_the_same_build_comes_last() {
    let [a, b] = [("/opt/ucx-1.12", "1"), ("/sw/ucx-1.14", "2")].map(|(prefix, build)| {
        let [ucp, uct, z] = [("lib/libucp.so.0", build), ("lib/ucx/libuct.so.0", build), ("libz.so.1", "7")]
            .map(|(file, build)| format!("{prefix}/{file} (build {build})"));
        run(&[
            (Binary, "libucp.so", &ucp),
            (Binary, "libuct.so", &uct),
            (Binary, "libz.so", &z),
            (Variable, "TERM", build),
        ])
    });
    let comparison = of_facts(&a, &b);
    assert_eq!(names(&comparison), ["libucp.so", "libuct.so", "TERM", "libz.so"]);
    let family = Some("libraries come from /opt/ucx-1.12 in A and from /sw/ucx-1.14 in B");
    assert!(comparison.differences[..2].iter().all(|difference| difference.family.as_deref() == family));
}

/// A rank's memory in MiB, read every ten seconds.
fn used(holder: Holder, levels: impl Iterator<Item = u64>) -> Report {
    let points = Vec::from_iter((0..).step_by(10_000).zip(levels.map(|level| level * MIB)));
    let peak = points.iter().map(|point| point.1).max().unwrap();
    let gauge = Gauge { resource: Resource::Memory, holder, peak, points: points.into(), ..Gauge::default() };
    let mut report = Report::default();
    report.peaks.gauges.push(("n1".into(), gauge));
    report
}

#[test]
fn resources_differ_only_beyond_jitter() {
    let sections = |a: &Report, b: &Report| {
        let differences = of_runs([&run(&[]); 2], [a, b]).differences;
        Vec::from_iter(differences.into_iter().map(|difference| (difference.section, difference.details)))
    };
    let steady = |level: u64| used(Holder::Rank(0), (0..30).map(|step| level + step % 3 * 20));
    let leaking = |steps| used(Holder::Rank(0), (0..steps).map(|step| 1000 + 50 * step));
    assert_eq!(sections(&steady(1000), &steady(1200)), []);
    assert_eq!(sections(&steady(1000), &leaking(30)), [("peak", vec![]), ("growth", vec![])]);
    let longer = vec!["B ran longer; at 4m50s, it had 2.4 GiB".to_owned()];
    assert_eq!(sections(&leaking(30), &leaking(90)), [("peak", longer)]);
    assert_eq!(sections(&used(Holder::Node, 100..130), &used(Holder::Node, 9000..9030)), []);
}

fn digest(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Digest {
    let mut digest = Digest::default();
    for (line, text) in (1..).zip(lines) {
        digest.add(Place { source: 0, line }, text.as_ref(), text.as_ref(), None);
    }
    digest.finish(&Log::default());
    digest
}

fn of_logs(logs: [&Digest; 2]) -> Comparison {
    let report = Report::default();
    compare(logs.map(|log| Side { report: &report, record: None, log: Some(log), positions: &[] }))
}

#[test]
fn logs_give_their_settings_and_not_their_results() {
    let [a, b] = [1, 2].map(|n| {
        let text = format!(
            "Currently Loaded Modules:\n  1) gcc/12.{n}   2) zlib/1.3 (H)\n+ export UCX_RNDV_THRESH={n}k\n  OMP_NUM_THREADS = '{n}'\n\
             NCCL version 2.1{n}.3+cuda12\nn1:7:7 [0] NCCL INFO NCCL_IB_TIMEOUT set by environment to {n}.\n\
             max locked memory       (kbytes, -l) {n}\nnx = {n}28\nelapsed = {n}.73 s\nstep={n} t=0.5\nSTEP={n}\nSTEP=9"
        );
        digest(text.lines())
    });
    let comparison = of_logs([&a, &b]);
    let expected = "NCCL_IB_TIMEOUT,UCX_RNDV_THRESH,nccl,OMP_NUM_THREADS,max locked memory,nx,gcc";
    assert_eq!(names(&comparison).join(","), expected);
    assert_eq!(comparison.differences[3].values, ["1", "2"].map(|value| Some(value.to_owned())));
}

#[test]
fn a_short_decimal_before_the_progress_is_a_setting() {
    let [a, b] = [1, 2].map(|n| {
        let text = format!("dt = 0.0{n}\nsetup_time = 1.{n}\nnorm = 0.7349{n}\nstep 1\nstep 2\nmass = 9.{n}\nrank 0 done\nrank 1 done");
        digest(text.lines())
    });
    assert_eq!(names(&of_logs([&a, &b])), ["dt"]);
}

#[test]
fn a_size_that_a_log_says_in_words_is_a_setting() {
    let log = |ranks: u32, job: u32| {
        let text = format!(
            "Job ID: {job}\nRunning on {ranks} MPI ranks (4 threads)\nGrid size : {ranks}0\nsweeps: {job}\nsweeps: 1\n\
             took: {job} ms"
        );
        digest(text.lines())
    };
    let comparison = of_logs([&log(64, 41), &log(128, 42)]);
    assert_eq!(names(&comparison), ["MPI ranks", "Grid size"]);
    assert_eq!(comparison.differences[0].values, ["64", "128"].map(|value| Some(value.to_owned())));
    let alike = of_logs([&log(64, 41), &log(64, 42)]);
    assert!(alike.differences.is_empty() && alike.notes[0].contains("only in their numbers"), "{alike:?}");
}

#[test]
fn logs_part_after_the_longest_stretch_that_they_share() {
    let log = |user: &str, retries: usize, end: &str| {
        let steps = (0..100).map(|step| format!("step {step}"));
        let retries = std::iter::repeat_n("retrying".to_owned(), retries);
        digest(
            [format!("job of {user}")]
                .into_iter()
                .chain(steps)
                .chain(retries)
                .chain(end.lines().map(Into::into)),
        )
    };
    let comparison = of_logs([&log("ann", 2, "all done"), &log("bob", 40, "giving up\nerror 7\nbye")]);
    assert_eq!(
        names(&comparison),
        ["error #", "job of ann", "all done", "job of bob", "giving up", "bye", "retrying"]
    );
    assert_eq!(comparison.parting.unwrap().map(|parting| parting.line.text), ["all done", "giving up"]);
}

#[test]
fn a_log_with_endless_kinds_keeps_its_errors_and_invents_no_difference() {
    let word = |n: u32| String::from_iter(n.to_string().bytes().map(|digit| (digit + 49) as char));
    let lines = || (0..52_000).map(word);
    let (a, b) = (digest(lines().chain(["disk error".into()])), digest(lines().rev()));
    let comparison = of_logs([&a, &b]);
    assert_eq!((names(&comparison), comparison.notes.len()), (vec!["disk error"], 2));
}

#[test]
fn ranks_move_go_on_loop_or_stand_still() {
    let position = |rank: u32, pid: u32, (shape, line, calls): (usize, u32, u64)| {
        let function = ["wait", "solve", "write"][shape];
        let frame = Frame { function: Some(function.into()), line: Some(line), ..Frame::default() };
        let stance = Stance { shape, frames: [frame].into(), runs: function == "solve", ..Stance::default() };
        let who = Speaker { rank: Some(rank), pid: Some(pid + rank), ..Speaker::default() };
        Position { who, threads: vec![stance], tool: "", odometers: [Some(calls), None, None] }
    };
    let motions = |later_pid: u32| {
        let snapshot =
            |pid, places: &[_]| Vec::from_iter((0..).zip(places).map(|(rank, &at)| position(rank, pid, at)));
        let a = snapshot(100, &[(0, 5, 1), (0, 5, 1), (1, 20, 1), (0, 5, 1), (0, 5, 1)]);
        let b = snapshot(later_pid, &[(0, 5, 1), (0, 5, 9), (1, 23, 1), (2, 40, 2)]);
        let report = Report::default();
        let comparison =
            compare([&a, &b].map(|positions| Side { report: &report, record: None, log: None, positions }));
        Vec::from_iter(
            comparison
                .stacks
                .unwrap()
                .crowds
                .into_iter()
                .map(|crowd| (crowd.motion, crowd.ranks.to_string())),
        )
    };
    use Motion::*;
    let named =
        |pairs: &[(Motion, &str)]| Vec::from_iter(pairs.iter().map(|pair| (pair.0, pair.1.to_owned())));
    assert_eq!(
        motions(100),
        named(&[(Moved, "3"), (Advanced, "1"), (Loops, "2"), (Still, "0"), (Unmatched, "4")])
    );
    assert_eq!(motions(900), named(&[(Moved, "3"), (Alike, "2"), (Alike, "0-1"), (Unmatched, "4")]));
}
