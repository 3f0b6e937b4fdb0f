//! `explain` on core files.
