//! Plants faults at random, and counts how often rankle names the rank and the function.

use std::fs;
use std::time::{Instant, SystemTime};

use serde_json::Value;

use crate::figures::{Bar, judge, median, quantile, show};
use crate::support::{DEADLINE, Lab, Mpi, poll};

const RUNS: usize = 200;
const HEALTHY_RUNS: usize = 40;
const CRASHES: [&str; 12] = [
    "null",
    "wild-copy",
    "bus",
    "divide",
    "trap",
    "assert",
    "abort",
    "mpi-abort",
    "exit",
    "bad-count",
    "big-array",
    "double-free",
];
const HANGS: [&str; 3] = ["loop", "mutex", "stray-send"];
const STAGES: [&str; 3] = ["reconstruct", "limit_slopes", "apply_sources"];
const RUN: &str = "rankle run --out record --stall-after 2s";

fn is_verdict(line: &str) -> bool {
    ["(proven)", "(likely)", "(possible)"].iter().any(|end| line.ends_with(end))
}

fn explain(lab: &Lab) -> Value {
    let report = serde_json::from_str(&lab.run("rankle explain --json record").stdout).unwrap_or_default();
    fs::remove_dir_all(lab.path("record")).expect("there is a record");
    report
}

pub fn injection() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    let mut random = fastrand::Rng::with_seed(seed);
    let lab = Lab::new();
    let all = [Mpi::openmpi(), Mpi::mpich(), Mpi::openmpi5(), Mpi::mpich4(), Mpi::standard_abi()];
    let mpis = Vec::from_iter(all.into_iter().flatten().enumerate().map(|(index, mpi)| {
        let (built, program) = (mpi.build(&lab, "benches/speed/inject.c", &[]), format!("./inject{index}"));
        fs::rename(lab.path(&built), lab.path(&program)).unwrap();
        (mpi, program)
    }));
    println!("  seed {seed}, {} MPIs, 3 to 8 ranks", mpis.len());
    let mut draw = |faults: &[&'static str]| {
        let (mpi, program) = &mpis[random.usize(..mpis.len())];
        let (fault, size) = (faults[random.usize(..faults.len())], random.u32(3..=8));
        let (rank, step, stage) = (random.u32(..size), random.u32(..25), random.usize(..STAGES.len()));
        (
            format!("{} {program} {fault} {rank} {step} {stage}", mpi.launcher(size)),
            fault,
            (rank, size),
            STAGES[stage],
        )
    };

    let (mut right, mut paired, mut wrong, mut delays) = (0, 0, 0, [Vec::new(), Vec::new()]);
    for _ in 0..RUNS {
        let (launch, fault, (rank, size), stage) = draw(&[&CRASHES[..], &HANGS].concat());
        let job = lab.start(&format!("{RUN} --on-hang kill --grace 1s -- {launch}"));
        let reported = poll(DEADLINE, || job.stderr().lines().any(is_verdict).then(SystemTime::now));
        job.process().signal(libc::SIGTERM);
        job.wait();
        let finding = &explain(&lab)["findings"][0];
        let planted = fs::read_to_string(lab.path("planted")).ok().and_then(|text| text.parse::<f64>().ok());
        if let (Some(reported), Some(planted)) = (reported, planted) {
            let reported = reported.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64();
            delays[HANGS.contains(&fault) as usize].push(reported - planted);
        }
        // The compiler's copies of a function are named like `limit_slopes.part.0`.
        let function = finding["frame"]["function"].as_str().and_then(|name| name.split('.').next());
        let blames = |ranks: String| finding["ranks"].as_str() == Some(&ranks) && function == Some(stage);
        // A send that nobody receives makes a cycle of two, and the members of a cycle are to blame.
        let pair = if rank + 1 == size { format!("0,{rank}") } else { format!("{rank}-{}", rank + 1) };
        if blames(rank.to_string()) {
            right += 1;
        } else if fault == "stray-send" && blames(pair) {
            (right, paired) = (right + 1, paired + 1);
        } else {
            wrong += (finding["certainty"] == "proven") as usize;
            println!("  missed: {launch}\n    {}", finding["summary"]);
        }
    }
    judge(
        &format!("right rank and function, of {RUNS} runs"),
        100.0 * right as f64 / RUNS as f64,
        "%",
        Bar::AtLeast(95.0),
    );
    show("of those, stray sends that were put down to both ends", paired as f64, "");
    show("misses that were called proven", wrong as f64, "");
    for (what, delays) in
        ["crash", "hang (--stall-after 2s)"].iter().zip(&delays).filter(|pair| !pair.1.is_empty())
    {
        show(&format!("from a {what} to its report: median of {}", delays.len()), median(delays), "s");
        show("  the longest", quantile(delays, 1.0), "s");
    }

    let alarms = (0..HEALTHY_RUNS).filter(|_| {
        let launch = draw(&["none"]).0;
        lab.run(&format!("{RUN} -- {launch}")).expect_code(0);
        let report = explain(&lab);
        let alarm = report["findings"].as_array().is_none_or(|findings| !findings.is_empty());
        alarm.then(|| println!("  false alarm: {launch}\n    {}", report["findings"][0]["summary"])).is_some()
    });
    judge(
        &format!("healthy runs with a finding, of {HEALTHY_RUNS}"),
        alarms.count() as f64,
        "",
        Bar::AtMost(0.0),
    );
}

/// For how long the capture keeps a crashing process alive.
pub fn capture_delay() {
    let lab = Lab::new();
    let program = lab.build("last_words.c", &[]);
    for (what, run, signal) in [
        ("without rankle", "", 0),
        ("with the agent at work", "rankle run --", 0),
        ("with the agent stopped", "rankle run --", libc::SIGSTOP),
        ("with the agent dead", "rankle run --", libc::SIGKILL),
    ] {
        let mut job = lab.start(&format!("{run} {program}"));
        job.until_printed("ready");
        let crasher = lab.running("last_words")[0];
        job.process().signal(signal);
        let began = Instant::now();
        job.feed(Vec::new());
        job.until("the crash to end", || crasher.program().is_empty().then_some(()));
        judge(
            &format!("from an abort to the process's end, {what}"),
            began.elapsed().as_secs_f64(),
            "s",
            Bar::AtMost(5.0),
        );
    }
}
