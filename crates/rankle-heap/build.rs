//! Declares the `preload` configuration, under which this crate is a shared object of its own.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(preload)");
}
