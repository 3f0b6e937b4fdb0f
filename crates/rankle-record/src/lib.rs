//! Write and read a run's record.
