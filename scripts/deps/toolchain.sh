# shellcheck shell=bash
# The compilers for packages and for AArch64: Rust and GCC for both architectures, linking against glibc 2.17.
# shellcheck disable=SC2154 # common.sh sets it
toolchain=$cache/toolchain

install_toolchain() {
  conda_install toolchain cargo rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 \
    gcc_impl_linux-{64,aarch64}=15.2.0 sysroot_linux-{64,aarch64}=2.17 || return
  # conda's GCC would have everything that it links look for libraries in this folder.
  sed -i -E 's/%\{!static:-rpath [^}]*\}//' "$toolchain"/lib/gcc/*/*/specs
}

# Points cargo at them, and at a folder of their own, since another compiler builds the rest.
use_toolchain() {
  local arch tools
  for arch in x86_64 aarch64; do
    tools=$toolchain/bin/$arch-conda-linux-gnu
    export "CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_LINKER=$tools-gcc" \
      "CC_${arch}_unknown_linux_gnu=$tools-gcc" "AR_${arch}_unknown_linux_gnu=$tools-ar"
  done
  export PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}/cross
  # Panic messages name source files, and would tell where this machine keeps them.
  local remap=--remap-path-prefix
  export CARGO_ENCODED_RUSTFLAGS="$remap=$PWD=."$'\x1f'"$remap=${CARGO_HOME:-$HOME/.cargo}/registry/src=crates"
}
