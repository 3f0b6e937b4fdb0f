//! The time and memory that it takes to hand a failure over, and how they grow with the input.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use crate::dumps::legion;
use crate::figures::{Bar, judge, measure, show};
use crate::logs::ordinary;
use crate::support::Lab;
use crate::support::swarm::{Fault, Swarm};

const COMMANDS: [&str; 6] = [
    "explain input",
    "explain --markdown input",
    "explain --redact input",
    "bundle --force -o b.tgz input",
    "explain b.tgz",
    "bundle --force -o b.tgz --redact input",
];

fn write_log(lab: &Lab, lines: u32, mut line: impl FnMut(u32) -> String) {
    let mut file = BufWriter::new(File::create(lab.path("input/job.log")).unwrap());
    (0..lines).for_each(|at| writeln!(file, "{}", line(at)).unwrap());
    writeln!(file, "srun: error: tux00007: task 200: Segmentation fault").unwrap();
}

/// Each rank names all nodes, and a host, an address, a folder and a site of its own.
fn named(rank: u32, ranks: u32) -> String {
    let (node, last, [_, b, c, d]) = (rank / 8, ranks / 8, rank.to_be_bytes());
    format!(
        "[tux{node:05}:{rank}] SLURM_NODELIST=tux[00000-{last:05}] 10.{b}.{c}.{d} /scratch/jane.doe/case{rank}/a.h5 \
         https://store.uni-x.edu/jane.doe/case{rank}"
    )
}

/// `write` makes an input of some size in the folder `input`.
fn compare(what: &str, [small, large]: [u32; 2], write: impl Fn(&Lab, u32)) {
    let [few, many] = [small, large].map(|size| {
        let lab = Lab::new();
        fs::create_dir(lab.path("input")).unwrap();
        write(&lab, size);
        COMMANDS.map(|command| measure(lab.shell(&format!("rankle {command}"))))
    });
    let factor = f64::from(large / small);
    println!("  {large} {what}");
    for ((command, few), many) in COMMANDS.iter().zip(few).zip(many) {
        show(&format!("  {command}"), many.0, "s");
        judge(&format!("    against {small}"), many.0 / few.0, "x", Bar::AtMost(1.25 * factor));
        show("    peak resident memory", many.1, "MB");
    }
}

pub fn large_inputs() {
    compare("ordinary lines", [150_000, 1_500_000], |lab, lines| {
        let mut rng = fastrand::Rng::with_seed(1);
        write_log(lab, lines, |step| ordinary(&mut rng, step.into()));
    });
    compare("lines full of names", [13_107, 131_072], |lab, ranks| {
        write_log(lab, ranks, |rank| named(rank, ranks))
    });
    compare("gdb files", [200, 2000], |lab, files| {
        legion::write(&lab.path("input"), files, 0, Some(files / 2))
    });
    compare("nodes of 16 ranks in a record", [128, 1024], |lab, nodes| {
        Swarm::new(nodes, Fault::Loop).write_joined(&lab.path("input"));
    });
}
