//! Verdicts on made-up jobs.
