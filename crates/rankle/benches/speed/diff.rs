//! The time and memory that `rankle diff` needs for large logs and for the dumps of a large job.

use std::fs::File;
use std::io::{BufWriter, Write};

use crate::dumps::legion;
use crate::figures::{Bar, judge, measure, show};
use crate::logs::ordinary;
use crate::support::Lab;

const LINES: u64 = 4_000_000;
const PROCESSES: u32 = 8192;

pub fn large_inputs() {
    let lab = Lab::new();
    let mut size = 0.0;
    for (seed, name) in [(1, "a.log"), (2, "b.log")] {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut file = BufWriter::new(File::create(lab.path(name)).unwrap());
        (0..LINES).for_each(|step| writeln!(file, "{}", ordinary(&mut rng, step)).unwrap());
        size += file.into_inner().unwrap().metadata().unwrap().len() as f64 / 1e6;
    }
    let (seconds, memory) = measure(lab.shell("rankle diff a.log b.log"));
    show(&format!("two logs of {size:.0} MB in all"), seconds, "s");
    judge("memory for them", memory, "MB", Bar::Under(100.0));
    let [few, many] = [PROCESSES / 8, PROCESSES].map(|processes| {
        legion::write(&lab.path("first"), processes, 0, None);
        legion::write(&lab.path("second"), processes, 1, Some(processes / 2));
        measure(lab.shell("rankle diff first second")).0
    });
    show(&format!("two gdb dumps of {PROCESSES} processes"), many, "s");
    judge("as a multiple of the time for an eighth of them", many / few, "x", Bar::AtMost(10.0));
}
