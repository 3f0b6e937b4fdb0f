//! `--check-heap`.
