//! The time that `rankle runs` needs for 10,000 records, with and without its cache.

use std::fs;

use crate::figures::{Bar, judge, measure, median, show};
use crate::support::{Lab, Mpi};

const RECORDS: usize = 10_000;
/// The real runs that are copied. One in four crashes.
const REAL: usize = 20;

/// The records were just written, so their pages are in the kernel's cache.
pub fn ten_thousand() {
    let Some(mpi) = Mpi::any() else { return };
    let lab = Lab::new();
    let program = mpi.build(&lab, "crashes/faults.c", &[]);
    for run in 0..REAL {
        let (mode, launcher) =
            (if run % 4 == 0 { "segfault" } else { "none" }, mpi.launcher(2 + run as u32 % 2));
        let settings = format!("UCX_RNDV_THRESH={} OMP_NUM_THREADS={}", 1024 << (run % 4), 1 + run % 3);
        lab.run(&format!(
            "env {settings} rankle run --out real --tag try={run} -- {launcher} {program} {mode}"
        ));
    }
    let real =
        Vec::from_iter(fs::read_dir(lab.path("real")).expect("records").flatten().map(|file| file.path()));
    let mut bytes = 0;
    for copy in 0..RECORDS {
        let name = format!("20260301-120000-{copy:06x}");
        let folder = lab.path("rankle-runs").join(&name);
        fs::create_dir_all(&folder).expect("a folder");
        bytes += fs::copy(&real[copy % real.len()], folder.join(name + ".rankle")).expect("a copy");
    }
    let listed = lab.run("rankle runs").expect_code(0).stdout;
    let [all, failed] = [RECORDS, RECORDS / 4].map(|count| rankle_model::grouped(count as u64));
    assert!(listed.starts_with(&format!("{all} runs: {failed} failed")), "{listed}");
    show("mean size of a record", bytes as f64 / RECORDS as f64 / 1e3, "kB");
    let timed = |arguments: &str, is_first: bool| {
        let runs = [(); 5].map(|()| {
            if is_first {
                fs::remove_file(lab.path("rankle-runs/.runs-cache")).expect("a cache");
            }
            measure(lab.shell(&format!("rankle runs {arguments}")))
        });
        [median(&runs.map(|run| run.0)), median(&runs.map(|run| run.1))]
    };
    let [seconds, memory] = timed("", true);
    judge(&format!("{all} records, first listing, median of 5"), seconds, "s", Bar::Under(1.0));
    show(&format!("{all} records, first listing, peak resident memory"), memory, "MB");
    for arguments in ["", "--json", "--csv", "why"] {
        let what = format!("{all} records, `{}` again, median of 5", format!("runs {arguments}").trim_end());
        judge(&what, timed(arguments, false)[0], "s", Bar::Under(1.0));
    }
}
