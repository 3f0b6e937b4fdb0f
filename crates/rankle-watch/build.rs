//! Compiles the probe and the guarded allocator into the shared objects that the binary embeds.
//! Stable Cargo cannot make one crate depend on another's `cdylib`, so this calls the compiler
//! itself.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let compile = |name: &str, arguments: &[&str]| {
        let source = format!("../{}/src", name.replace('_', "-"));
        println!("cargo::rerun-if-changed={source}");
        let mut rustc = Command::new(env::var_os("RUSTC").expect("Cargo sets RUSTC"));
        rustc
            .arg(format!("{source}/lib.rs"))
            .args(["--crate-name", name, "--edition=2024", "--target"])
            .arg(env::var_os("TARGET").expect("Cargo sets TARGET"))
            .args(["-Copt-level=3", "-Cpanic=abort", "-Ccodegen-units=1"])
            // Stacks are unwound through the wrappers, and so are C++ exceptions.
            .arg("-Cforce-unwind-tables=yes")
            .args(arguments)
            .arg("-L")
            .arg(&out)
            .arg("--out-dir")
            .arg(&out);
        if let Ok(linker) = env::var("RUSTC_LINKER") {
            rustc.arg(format!("-Clinker={linker}"));
        }
        assert!(rustc.status().is_ok_and(|status| status.success()), "could not compile {name}");
    };
    compile("rankle_shm", &["--crate-type=rlib"]);
    let shared = [
        "--crate-type=cdylib",
        "--cfg=preload",
        "--extern=rankle_shm",
        "-Clto",
        "-Cstrip=symbols",
        // An undefined symbol would stop every program of the job from starting.
        "-Clink-arg=-Wl,-z,defs",
    ];
    // The probe takes the addresses of its own exports, whoever else defines them.
    compile("rankle_probe", &[&shared[..], &["-Clink-arg=-Wl,-Bsymbolic"]].concat());
    // The allocator must find the program's `free`, and that option would make `dlsym` give it its own.
    compile("rankle_heap", &shared);
}
