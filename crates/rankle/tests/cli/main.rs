//! Black-box tests: the real binary on real jobs. `docs/tested.md` says what runs on what.

/// Makes a test of each scenario on each MPI, named like `verdicts::receive_cycle::mpich`. With `alone`
/// in front, no other job runs beside it.
macro_rules! on_mpis {
    ($mpis:tt: $($scenario:ident),+ $(,)?) => { on_mpis!(new $mpis: $($scenario),+); };
    ($lab:ident $mpis:tt: $($scenario:ident),+ $(,)?) => { $(on_mpis!(@scenario $lab $scenario $mpis);)+ };
    (@scenario $lab:ident $scenario:ident [$($mpi:ident),+]) => {
        mod $scenario {
            $(#[test]
            fn $mpi() {
                if let Some(mpi) = crate::support::Mpi::$mpi() {
                    super::$scenario(&crate::support::Lab::$lab(), &mpi);
                }
            })+
        }
    };
}

mod attach;
mod backtraces;
mod bundles;
mod cases;
mod charmrun;
mod containers;
mod cores;
mod crashes;
mod diff;
mod doctor;
mod dumps;
mod endings;
mod expect;
mod fingerprint;
mod forms;
mod gpu;
mod handlers;
mod handover;
mod healthy;
mod heap;
mod html;
mod hunt;
mod killing;
mod logs;
mod manual;
mod nodes;
mod nodes_history;
mod nodes_slurm;
mod opencl;
mod passthrough;
mod privileges;
mod progress;
mod prune;
mod python;
mod rdma;
mod records;
mod resources;
mod runs;
mod runtimes;
mod scale;
mod slurm;
mod snapshots;
mod support;
mod survival;
mod terminal;
mod torch;
mod transparency;
mod verdicts;
mod waits;
