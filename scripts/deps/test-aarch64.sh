# shellcheck shell=bash
# What scripts/test-aarch64 needs: an emulator, a C library with its compiler, and a Rust for the target.
apt_install qemu-user=qemu-aarch64 gcc-aarch64-linux-gnu=aarch64-linux-gnu-gcc \
  libc6-dev-arm64-cross=/usr/aarch64-linux-gnu/include/stdio.h
install_toolchain
