//! OpenCL's buffers, on PoCL: from C, PyOpenCL and PySPH.

use std::path::Path;

use serde_json::Value;

use crate::expect::{Report, assert_healthy, assert_mentions, marked_line};
use crate::support::{Lab, have, source};

const RUN: &str = "rankle run --out record --";
const BUFFERS: &str = "resources/opencl_buffers.py";

pub fn have_pocl() -> bool {
    let files = ["/usr/include/CL/cl_layer.h", "/etc/OpenCL/vendors/pocl.icd"];
    have(files.iter().all(|file| Path::new(file).exists()), "OpenCL and PoCL")
}

/// The command that runs a script with Debian's Python, if it has that package.
fn python(package: &str, script: &str) -> Option<String> {
    let present = Path::new("/usr/lib/python3/dist-packages").join(package).exists();
    (have_pocl() && have(present, &format!("Debian's python3-{package}")))
        .then(|| format!("/usr/bin/python3 '{}'", source(script).display()))
}

/// The `sites` or `accounts` of one stock in the lab's record, those that hold the most first.
fn listed(lab: &Lab, list: &str, stock: &str) -> Vec<Value> {
    let report = Report::of_record(lab).0;
    let all = report["resources"][list].as_array().into_iter().flatten();
    all.filter(|site| site["kind"] == stock).cloned().collect()
}

/// How many were made, how many are live, and their bytes.
fn tally(sites: &[Value]) -> [u64; 3] {
    ["made", "live", "bytes"].map(|field| sites.iter().map(|site| site[field].as_u64().unwrap()).sum())
}

pub fn account(lab: &Lab, stock: &str) -> [u64; 3] {
    tally(&listed(lab, "accounts", stock))
}

#[test]
fn an_underflowed_size_is_absurd() {
    let Some(python) = python("pyopencl", BUFFERS) else { return };
    let lab = Lab::new();
    lab.run(&format!("{RUN} {python} underflow")).expect_code(1);
    let report = Report::of_record(&lab);
    report.finds("absurd-allocation", "0").at(BUFFERS, "underflow", "neighbour_list");
    report.cites("clCreateBuffer of 34359738344 bytes").cites("CL_INVALID_BUFFER_SIZE");
    assert_mentions(report.summary(), &["-3 as a 32-bit number, times 8"]);
}

#[test]
fn a_leak_has_its_python_line() {
    let Some(python) = python("pyopencl", BUFFERS) else { return };
    let lab = Lab::new();
    assert_healthy(&lab, lab.run(&format!("{RUN} {python} leak")));
    let sites = listed(&lab, "sites", "opencl");
    assert_eq!(tally(&sites[..1]), [300, 300, 300 << 16], "{sites:#?}");
    assert_eq!(sites[0]["frame"]["line"], marked_line(BUFFERS, "leak"), "{sites:#?}");
    assert_eq!(tally(&sites)[1], 300, "{sites:#?}");
}

#[test]
fn a_buffer_lives_until_the_driver_destroys_it() {
    if have_pocl() {
        let lab = Lab::new();
        let program = lab.build("tests/fixtures/gpu/lives.c", &["-lOpenCL"]);
        assert_healthy(&lab, lab.run(&format!("{RUN} {program}")));
        assert_eq!(account(&lab, "opencl"), [6, 3, 321_480]);
    }
}

#[test]
fn a_failure_at_first_use_is_seen_beside_a_users_layer() {
    let Some(python) = python("pyopencl", BUFFERS) else { return };
    let lab = Lab::new();
    let layer = lab.build("tests/fixtures/gpu/lazy.c", &["-shared"]);
    lab.run(&format!("env OPENCL_LAYERS={layer} {RUN} {python} upload")).expect_code(1);
    let report = Report::of_record(&lab);
    report.finds("gpu-out-of-memory", "0").at(BUFFERS, "upload", "upload");
    report.cites("clEnqueueWriteBuffer of 3145728 bytes").cites("CL_MEM_OBJECT_ALLOCATION_FAILURE");
}

#[test]
fn pysph_runs_undisturbed() {
    let script = "resources/opencl_pysph.py";
    let Some(python) = python("pysph", script) else { return };
    let lab = Lab::new();
    let run = assert_healthy(&lab, lab.start(&format!("env HOME=. {RUN} {python}")).allow(150).wait());
    assert_eq!(run.stdout, "done: the mean position is 2.500000\n");
    let sites = listed(&lab, "sites", "opencl");
    // Each property of the 1,000 particles has a buffer, which PySPH gets through compyle.
    assert!(tally(&sites)[0] >= 16 && sites.iter().all(|site| site["frame"]["line"].is_u64()), "{sites:#?}");
    assert_mentions(&format!("{sites:?}"), &["device_helper.py", "array.py"]);
}
