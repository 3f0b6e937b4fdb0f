//! Threads, MPI-IO and one-sided synchronisation.
