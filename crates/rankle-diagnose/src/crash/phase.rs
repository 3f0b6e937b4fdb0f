//! In which phase of its run a rank failed.

use super::casualty::Casualty;
use rankle_model::{Failure, Phase};
use std::collections::HashMap;

/// A call that comes this often among the last few, on the same buffer, is in a loop.
const REPEATS: usize = 3;

fn repeats(failure: &Failure) -> bool {
    let mut counts = HashMap::new();
    failure.calls.iter().for_each(|call| *counts.entry(call).or_insert(0) += 1);
    counts.values().any(|&count| count >= REPEATS)
}

/// `None` when nothing tells.
pub fn of(casualty: &Casualty) -> Option<&'static str> {
    let routine = casualty.stack.iter().find_map(|frame| frame.mpi_call()).unwrap_or_default();
    let exiting = !casualty.raised && casualty.is_exiting();
    let rhythm = casualty.scene.has_rhythm;
    Some(match casualty.phase() {
        _ if casualty.failure.child => return None,
        Phase::Initializing => "in MPI_Init",
        _ if routine.starts_with("MPI_Init") => "in MPI_Init",
        Phase::Loaded => "before MPI_Init",
        // Python finalizes on its way out, whenever the exception came.
        Phase::Finalizing | Phase::Finalized if !casualty.raised => "at shutdown",
        _ if exiting || routine == "MPI_Finalize" => "at shutdown",
        _ if rhythm || repeats(casualty.failure) => "in the main loop",
        Phase::Unknown | Phase::Script => return None,
        // It was not seen to happen, so there is no list of calls.
        _ if casualty.failure.at == 0.0 => return None,
        _ => "at start-up",
    })
}
