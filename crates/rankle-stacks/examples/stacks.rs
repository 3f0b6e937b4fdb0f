//! Prints the stacks of processes, and what taking them cost: `stacks SAMPLES PID...`.

use std::time::{Duration, Instant};

use rankle_stacks::{Plan, Sampler};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse()).collect::<Result<Vec<u32>, _>>()?;
    let (&samples, pids) = numbers.split_first().ok_or("usage: stacks SAMPLES PID...")?;
    let began = Instant::now();
    let plan = Plan { samples: samples as usize, interval: Duration::from_millis(20) };
    let mut capture = Sampler::new().capture(pids, &plan);
    let took = began.elapsed();

    let mut lines = Vec::new();
    for process in &capture.processes {
        lines.push(format!("process {} {}", process.pid, process.problem.as_deref().unwrap_or("")));
        for thread in &process.threads {
            let Some(last) = thread.samples.last() else { continue };
            lines.push(format!(
                "  thread {} {:?} {:?} active={:?} advanced={}",
                thread.tid, last.state, last.syscall, thread.active_frame, thread.advanced
            ));
            let Some(stack) = last.stack else { continue };
            if capture.table.stacks[stack as usize].truncated {
                lines.push("    (cut)".to_owned());
            }
            let frames = capture.table.frames_of(stack).into_iter();
            lines.extend(
                frames.map(|frame| format!("    {} {}", frame.name(), frame.place().unwrap_or_default())),
            );
        }
    }
    println!("{}", lines.join("\n"));
    capture.pauses.sort();
    let median = capture.pauses.get(capture.pauses.len() / 2);
    eprintln!(
        "{took:?}; {} pauses, median {median:?}, longest {:?}",
        capture.pauses.len(),
        capture.pauses.last()
    );
    Ok(())
}
