//! The time that `rankle explain` needs for a gdb dump of every process of a large job.

#[path = "../../tests/cli/dumps/legion.rs"]
pub mod legion;

use crate::figures::{Bar, judge, median, show, time};
use crate::support::Lab;

const FILES: u32 = 8192;

/// The files have just been written, so they are in the cache.
pub fn thousands() {
    let lab = Lab::new();
    let seconds = |folders: &str| {
        let runs = [(); 3].map(|()| {
            let (milliseconds, report) = time(&mut lab.shell(&format!("rankle explain {folders}")));
            assert!(report.contains("on node00512, which retries a send"), "{report}");
            milliseconds / 1e3
        });
        median(&runs)
    };
    let write =
        |folder: &str, files, sample| legion::write(&lab.path(folder), files, sample, Some(FILES / 2));
    write("first", FILES, 0);
    let once = seconds("first");
    judge(
        &format!("{FILES} gdb files of {} threads, median of 3", legion::THREADS),
        once,
        "s",
        Bar::Under(3.0),
    );
    write("second", FILES, 1);
    show("two samples of each", seconds("first second"), "s");
    write("first", 10 * FILES, 0);
    let tenfold = seconds("first");
    show(&format!("{} files", 10 * FILES), tenfold, "s");
    judge("ten times the files, as a multiple of the time", tenfold / once, "x", Bar::AtMost(12.0));
}
