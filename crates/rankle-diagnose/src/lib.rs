//! Observations to findings, without I/O.
