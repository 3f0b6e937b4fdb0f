# shellcheck shell=bash
# Runtimes that use SIGSEGV for their own purposes.
apt_install default-jdk-headless=javac
have julia || conda_install julia julia julia
