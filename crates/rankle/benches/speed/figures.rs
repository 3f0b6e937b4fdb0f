//! Timing, statistics and the printed form of a figure.

use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

/// Runs the sections that the arguments name, or all.
pub fn run(sections: &[(&str, fn())]) -> ExitCode {
    // Cargo adds flags of its own.
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = Vec::from_iter(sections.iter().map(|section| section.0));
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("no section {unknown}; there are: {}", names.join(" "));
        return ExitCode::from(2);
    }
    println!("{}", machine());
    for &(name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n{name}");
            section();
        }
    }
    ExitCode::SUCCESS
}

fn machine() -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    format!("{cores} cores, {}", model.map_or(std::env::consts::ARCH, |(_, name)| name))
}

/// Runs a command that must succeed, and returns its wall time in milliseconds and its stdout.
/// A `Job` polls for the end, which is too coarse for this.
pub fn time(command: &mut Command) -> (f64, String) {
    let began = Instant::now();
    let output = command.stdin(Stdio::null()).output().expect("the command starts");
    let elapsed = began.elapsed().as_secs_f64() * 1e3;
    assert!(
        output.status.success(),
        "{:?}: {}",
        command.get_program(),
        String::from_utf8_lossy(&output.stderr)
    );
    (elapsed, String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

pub fn show(what: &str, value: f64, unit: &str) {
    println!("  {what:<68} {value:>9.2} {unit}");
}

#[derive(Clone, Copy)]
pub enum Bar {
    Under(f64),
    AtMost(f64),
    AtLeast(f64),
}

pub fn judge(what: &str, value: f64, unit: &str, bar: Bar) {
    let (met, bar) = match bar {
        Bar::Under(limit) => (value < limit, format!("under {limit}")),
        Bar::AtMost(limit) => (value <= limit, format!("at most {limit}")),
        Bar::AtLeast(limit) => (value >= limit, format!("at least {limit}")),
    };
    show(what, value, &format!("{unit:<3} {bar:<12} {}", if met { "met" } else { "MISSED" }));
}

/// A command's wall time in seconds, and its peak resident memory in megabytes.
pub fn measure(mut command: Command) -> (f64, f64) {
    let (began, mut status) = (Instant::now(), 0);
    let pid =
        command.stdout(Stdio::null()).spawn().map(|child| child.id() as i32).expect("the command starts");
    // SAFETY: the structure holds only integers, and wait4 writes only to it and to the status.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::wait4(pid, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0);
    (began.elapsed().as_secs_f64(), usage.ru_maxrss as f64 * 1024.0 / 1e6)
}
