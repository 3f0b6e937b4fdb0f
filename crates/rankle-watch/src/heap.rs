//! `--check-heap`: the guarded allocator's way into a job, and what it knows of a fault.

use rankle_model::{HeapFault, Signal};
use rankle_stacks::Sampler;

/// What the guarded allocator of a process that is held at `signal` has to say about it.
pub fn inspect(_pid: u32, _signal: &Signal, _sampler: &mut Sampler) -> Option<HeapFault> {
    None
}
