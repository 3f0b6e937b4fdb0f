# shellcheck shell=bash
# What scripts/test-aarch64 needs: an emulator, a C cross-compiler, and a Rust with the target's library.
apt_install qemu-user=qemu-aarch64 gcc-aarch64-linux-gnu=aarch64-linux-gnu-gcc \
  libc6-dev-arm64-cross=/usr/aarch64-linux-gnu/include/stdio.h
conda_install rust-aarch64 cargo rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0
