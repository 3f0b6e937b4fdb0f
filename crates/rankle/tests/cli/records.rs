//! Records: where they go, who may read them, and what `explain` makes of damaged ones.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::expect::{RUN_AND_KILL, Report, assert_mentions, diagnose, entries};
use crate::support::{Lab, Mpi, repository};

on_mpis!([any]: explained_elsewhere_without_binaries, damage_costs_only_what_it_hit, second_run_adds_a_file);
on_mpis!([any]: private_while_running_and_after);

const HEADER: &[u8] = b"RANKLE\r\n\x01\0\0\0";

fn only_file(lab: &Lab) -> PathBuf {
    let files = entries(&lab.path("record"));
    assert!(matches!(&files[..], [file] if file.extension().is_some_and(|e| e == "rankle")), "{files:?}");
    files[0].clone()
}

fn explained_elsewhere_without_binaries(lab: &Lab, mpi: &Mpi) {
    let (before, _) = diagnose(lab, &mpi.job(lab, 4, "hangs/cycle.c", "receive"));
    fs::remove_file(lab.path("cycle")).unwrap();
    fs::rename(lab.path("record"), lab.path("moved")).unwrap();
    let after = Report::parse(lab.run("rankle explain --json moved"));
    after.at("hangs/cycle.c", "receive", "receive_first").has("summary", before.summary());
    assert_eq!(after.0["groups"], before.0["groups"]);
}

fn damage_costs_only_what_it_hit(lab: &Lab, mpi: &Mpi) {
    diagnose(lab, &mpi.job(lab, 4, "hangs/cycle.c", "receive"));
    let file = only_file(lab);
    let whole = fs::read(&file).unwrap();
    assert!(whole.starts_with(HEADER));
    let explain = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        let run = lab.run("rankle explain --json record");
        assert_mentions(&run.stderr, &["lost"]);
        Report::parse(run)
    };
    explain(&[&whole[..], b"the start of an entry that was never finished"].concat()).blames("1-3");
    explain(&whole[..whole.len() - 1]);
    explain(&whole[..whole.len() / 2]);
    for place in (HEADER.len()..whole.len()).step_by(whole.len() / 20) {
        let mut corrupt = whole.clone();
        corrupt[place] ^= 0xff;
        explain(&corrupt);
    }
}

#[test]
fn newer_format_is_refused() {
    let lab = Lab::new();
    lab.run("rankle run --out record -- true").expect_code(0);
    let file = only_file(&lab);
    let mut bytes = fs::read(&file).unwrap();
    bytes[8] += 1;
    fs::write(file, bytes).unwrap();
    assert_mentions(&lab.run("rankle explain record").expect_code(2).stderr, &["newer"]);
}

/// What a release has written must open in every later one. Never regenerate a sample.
#[test]
fn format_version_1_still_opens() {
    let (lab, sample) = (Lab::new(), repository("crates/rankle/tests/records/version-1.rankle"));
    assert!(fs::read(&sample).unwrap().starts_with(HEADER));
    let run = lab.run(&format!("rankle explain --json '{}'", sample.display()));
    assert_eq!(run.stderr, "");
    let report = Report::parse(run);
    report.blames("1-2").has("certainty", "proven").has("hosts", vec!["n1", "n2"]);
    assert_eq!(report.0["findings"][0]["frame"]["function"], "receive_particles");
    assert_eq!(report.0["groups"].as_array().unwrap().len(), 2);
}

#[test]
fn crash_in_format_version_1_still_opens() {
    let (lab, sample) = (Lab::new(), repository("crates/rankle/tests/records/version-1-crash.rankle"));
    assert!(fs::read(&sample).unwrap().starts_with(HEADER));
    let run = lab.run(&format!("rankle explain --json '{}'", sample.display()));
    assert_eq!(run.stderr, "");
    let report = Report::parse(run);
    report.finds("assertion", "2").cites("density > 0").cites("MPI_Allreduce").cites("teardown");
    assert_eq!(report.0["findings"][0]["frame"]["function"], "check_density");
}

#[test]
fn resources_in_format_version_1_still_open() {
    let (lab, sample) = (Lab::new(), repository("crates/rankle/tests/records/version-1-resources.rankle"));
    assert!(fs::read(&sample).unwrap().starts_with(HEADER));
    let run = lab.run(&format!("rankle explain --json '{}'", sample.display()));
    assert_eq!(run.stderr, "");
    let report = Report::parse(run);
    report.finds("host-out-of-memory", "2").cites("of 852 MiB (ulimit -v)").cites("299 large blocks");
    assert_mentions(report.summary(), &["(a leak in save_state)"]);
    assert_mentions(report.0["warnings"][0]["summary"].as_str().unwrap(), &["reaches the limit"]);
}

/// A crash and then a hang on three nodes, whose source lines the coordinator has looked up.
#[test]
fn packed_entries_in_format_version_1_still_open() {
    let (lab, sample) = (Lab::new(), repository("crates/rankle/tests/records/version-1-packed.rankle"));
    let run = lab.run(&format!("rankle explain '{}'", sample.display()));
    assert_eq!(run.stderr, "");
    assert_mentions(&run.stdout, &["faults.c:23 in check_density", "halo.h:21", "loops in limit_slopes"]);
}

#[test]
fn fingerprint_in_format_version_1_still_opens() {
    let (lab, sample) = (Lab::idle(), repository("crates/rankle/tests/records/version-1-fingerprint.rankle"));
    let run = lab.run(&format!("rankle explain --json '{}'", sample.display()));
    assert_eq!(run.stderr, "");
    let report = Report::parse(run).0;
    let fingerprint = &report["fingerprint"];
    assert_eq!([&fingerprint["tag"]["mesh"], &fingerprint["system"]["mpi"]], ["fine", "MPICH 4.0.2"]);
    assert_eq!(fingerprint["changed"]["FI_MR_CACHE_MONITOR"], "memhooks");
    assert_eq!(report["warnings"][0]["summary"], "rank 2 differs from the rest in the stack limit");
}

#[test]
fn secrets_reach_neither_the_report_nor_the_record() {
    let lab = Lab::new();
    fs::write(lab.path("job.sh"), "echo \"signed in as $API_TOKEN\"\nexec sleep 600\n").unwrap();
    let run = lab.run(&format!("env API_TOKEN=hunter22 {RUN_AND_KILL} -- sh job.sh --password=hunter22"));
    assert_eq!(run.expect_code(124).stdout, "signed in as hunter22\n");
    let explained = lab.run("rankle explain --verbose record").expect_code(0).stdout;
    assert!(explained.contains("signed in as [hidden]") && !explained.contains("hunter22"), "{explained}");
}

#[test]
fn missing_record_is_an_error() {
    assert_mentions(
        &Lab::new().run("rankle explain no-such-record").expect_code(2).stderr,
        &["no-such-record"],
    );
}

fn second_run_adds_a_file(lab: &Lab, mpi: &Mpi) {
    lab.run("rankle run --out record -- true").expect_code(0);
    let first = only_file(lab);
    let bytes = fs::read(&first).unwrap();
    diagnose(lab, &mpi.job(lab, 4, "hangs/cycle.c", "split")).0.blames("1,3");
    assert_eq!(entries(&lab.path("record")).len(), 2);
    assert_eq!(fs::read(first).unwrap(), bytes);
}

#[test]
fn each_run_gets_a_new_folder() {
    let lab = Lab::new();
    for (settings, parent) in [("", "rankle-runs"), ("RANKLE_DIR=elsewhere", "elsewhere")] {
        for _ in 0..2 {
            lab.run(&format!("env {settings} rankle run -- true")).expect_code(0);
        }
        let is_record =
            |folder: &&PathBuf| entries(folder).iter().any(|f| f.extension().is_some_and(|e| e == "rankle"));
        assert_eq!(entries(&lab.path(parent)).iter().filter(is_record).count(), 2, "in {parent}");
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn private_while_running_and_after(lab: &Lab, mpi: &Mpi) {
    let job = mpi.job(lab, 4, "hangs/blocked.c", "mutex");
    fs::write(lab.path("job.sh"), format!("umask 0\nexec {RUN_AND_KILL} -- {job}\n")).unwrap();
    let job = lab.start("sh job.sh");
    let maps = job.until_hung(lab, "blocked")[0].read("maps");
    let shared = maps.lines().filter(|line| line.contains(" rw-s ") && line.contains("rankle"));
    let paths: Vec<_> =
        shared.filter_map(|line| line.find('/').map(|at| PathBuf::from(&line[at..]))).collect();
    assert!(!paths.is_empty(), "the rank shares no memory with rankle:\n{maps}");
    // Shared memory without a name cannot be opened by anyone else.
    for path in paths.iter().chain(&entries(&lab.path("record"))).filter(|path| path.exists()) {
        assert_eq!(mode(path) & 0o077, 0, "{}", path.display());
    }
    job.wait().expect_code(124);
    assert_eq!((mode(&lab.path("record")), mode(&only_file(lab))), (0o700, 0o600));
}
