//! What the probe and the agent have in common: the shared memory's layout, the table of MPI
//! routines, what is said on the agent's socket, and where Python keeps its frames.
//!
//! This crate is internal to rankle and has no stable interface. One binary holds both sides,
//! so the layout has a guard but no versions.

#![no_std]

mod layout;
pub mod ledger;
mod notice;
pub mod python;
mod routines;

pub use layout::*;
pub use notice::{MOVED_ON, Notice, PAUSE, TAIL, Tail, event};
pub use routines::{Many, NO_ROOT, ROUTINES, Routine, Shape};

use core::ffi::CStr;

/// The abstract name of the agent's socket. The probe does nothing without it.
pub const SOCKET_VARIABLE: &CStr = c"RANKLE_SOCKET";
/// The rankle executable, which the first rank on a node starts as `rankle agent`.
pub const AGENT_VARIABLE: &CStr = c"RANKLE_AGENT";

/// The pid of a [`Gate`] whose environment rankle has prepared.
pub const ENTERED_VARIABLE: &CStr = c"RANKLE_ENTERED";

/// A program that may keep the probe from what it starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    Mpirun,
    Apptainer,
}

impl Gate {
    pub fn of(name: &[u8]) -> Option<Gate> {
        match name.strip_suffix(b".openmpi").unwrap_or(name) {
            b"mpirun" | b"mpiexec" | b"orterun" | b"oshrun" => Some(Gate::Mpirun),
            b"apptainer" | b"singularity" => Some(Gate::Apptainer),
            _ => None,
        }
    }
}

/// If this is set, the probe keeps no ledger.
pub const NO_SITES_VARIABLE: &CStr = c"RANKLE_NO_SITES";

/// A process with one of these may be a rank. The agent decides whether it is.
pub const RANK_VARIABLES: [&CStr; 11] = [
    c"OMPI_COMM_WORLD_RANK",
    c"PMI_RANK",
    c"PMI_ID",
    c"PMIX_RANK",
    c"PALS_RANKID",
    c"FLUX_TASK_RANK",
    c"JSM_NAMESPACE_RANK",
    c"RANK",
    c"CmiMyNode",
    c"NETSTART",
    c"SLURM_PROCID",
];

/// The first byte that a process sends to the agent. The address of its [`Tail`] follows.
pub mod hello {
    /// It has a rank variable and no MPI library, so far.
    pub const LAUNCHED: u8 = b'L';
    /// It is linked to an MPI library.
    pub const LINKED: u8 = b'M';
    /// It is entering `MPI_Init`; a descriptor for its [`Shared`](crate::Shared) comes along.
    pub const INIT: u8 = b'I';
    /// It has begun a [`Ledger`](crate::ledger::Ledger), whose descriptor comes along.
    pub const LEDGER: u8 = b'R';
    /// It has new call sites, and if it is exiting, waits a moment for their look-up. Nothing follows.
    pub const SITES: u8 = b'X';
    /// It is about to finalise MPI or to exit, and waits a moment for its fingerprint. Nothing follows.
    pub const SITTING: u8 = b'P';
}

/// The name of the shared memory in `/proc/PID/maps`.
pub const MEMORY_NAME: &CStr = c"rankle-probe";
