//! Which layer of software a frame belongs to.

use rankle_model::Frame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// The C, C++ and Fortran libraries, the loader and the kernel's own code.
    System,
    /// rankle's probe.
    Probe,
    /// MPI or something beneath it, by name.
    Communication(&'static str),
    /// A thread pool, whose threads wait for work here.
    Pool,
    /// The program, and any library that is none of the above.
    Program,
}

use Layer::{Communication, Pool, Probe, Program, System};

/// By the start of a module's file name. The first match counts.
const MODULES: &[(Layer, &[&str])] = &[
    (Probe, &["rankle-probe"]),
    (
        System,
        &[
            "libc.",
            "libc-",
            "libm.",
            "libm-",
            "libmvec",
            "libpthread",
            "librt.",
            "librt-",
            "libdl.",
            "libdl-",
        ],
    ),
    (System, &["ld-", "ld64.", "[vdso]", "libgcc_s", "libstdc++", "libc++", "libgfortran", "libquadmath"]),
    (System, &["libifcore", "libimf", "libsvml", "libintlc", "libirc", "libflang", "libnvf"]),
    (Pool, &["libgomp", "libomp.", "libiomp5", "libnvomp", "libcraymp", "libtbb."]),
    (Communication("UCX"), &["libucp", "libuct", "libucs", "libucm"]),
    (Communication("UCC"), &["libucc"]),
    (Communication("HCOLL"), &["libhcoll", "hmca_"]),
    (Communication("libfabric"), &["libfabric"]),
    (Communication("PSM"), &["libpsm"]),
    (Communication("Slingshot"), &["libcxi"]),
    (Communication("verbs"), &["libibverbs", "libmlx", "librdmacm", "librxe", "libefa"]),
    (Communication("PMI"), &["libpmix", "libpmi.", "libpmi2", "libpals", "pmix_mca_", "mca_pmix"]),
    (
        Communication("Open MPI"),
        &["libopen-pal", "libopen-rte", "libopen_mpi", "mca_", "libmca_", "libmpi.so.40"],
    ),
    (Communication("MPICH"), &["libmpich", "libmpi.so.12"]),
    (Communication("MPI"), &["libmpi.", "libmpi_", "libmpifort", "libmpicxx", "libpmpi"]),
    (Communication("libevent"), &["libevent"]),
];

/// By the start of a function's name, for code that is inlined or linked statically.
const FUNCTIONS: &[(Layer, &[&str])] = &[
    (System, &["std::", "__gnu_cxx::", "__gthread", "__libc_", "__pthread", "__lll_", "__futex", "_Unwind_"]),
    (System, &["_IO_", "_dl_", "_gfortran", "__vdso", "__restore_rt", "__syscall", "__internal_syscall"]),
    (Pool, &["GOMP_", "gomp_", "__kmp", "blas_thread_server"]),
    (Communication("MPICH"), &["MPIR_", "MPID_", "MPIDI_", "MPIC_"]),
    (Communication("Open MPI"), &["ompi_", "opal_", "mca_"]),
    (Communication("UCX"), &["ucp_", "uct_", "ucs_"]),
    (Communication("libfabric"), &["ofi_"]),
];

/// The C library's functions that a static executable starts or waits in, less any `__` or `64`.
const C_LIBRARY: &[&str] = &[
    "start",
    "start_thread",
    "clone",
    "clone3",
    "syscall",
    "read",
    "write",
    "pread",
    "pwrite",
    "open",
    "openat",
    "fopen",
    "fread",
    "fwrite",
    "fgets",
    "fsync",
    "flock",
    "lockf",
    "fcntl",
    "pause",
    "sleep",
    "usleep",
    "nanosleep",
    "clock_nanosleep",
    "clock_gettime",
    "poll",
    "select",
    "epoll_wait",
    "wait4",
    "waitpid",
    "sem_wait",
    "sigsuspend",
    "sched_yield",
    "raise",
    "kill",
    "recv",
    "send",
    "accept",
    "connect",
];

pub fn layer(frame: &Frame) -> Layer {
    let look_up = |table: &[(Layer, &[&str])], name: &str| {
        table.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start))).map(|row| row.0)
    };
    let function = frame.function.as_deref().unwrap_or("");
    // Headers are inlined into the program; a program's own `write` has a source file elsewhere.
    let of_c_library = match &frame.file {
        Some(file) => {
            file.starts_with("/usr/include/") && (file.contains("/bits/") || file.contains("/c++/"))
        }
        None => {
            let bare = function.trim_start_matches('_').trim_end_matches("64");
            C_LIBRARY.contains(&bare) || bare.starts_with("pthread_") || bare.starts_with("futex_")
        }
    };
    look_up(MODULES, frame.module_name())
        .or_else(|| look_up(FUNCTIONS, function))
        .or_else(|| (frame.signal || of_c_library).then_some(System))
        .or_else(|| frame.mpi_call().map(|_| Communication("MPI")))
        .unwrap_or(Program)
}

/// Whether an MPI routine returns at once when there is nothing to do.
pub fn is_poll(routine: &str) -> bool {
    routine.starts_with("MPI_Test")
        || ["MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status"].contains(&routine)
}

/// Whether an MPI routine only computes or looks something up, and so never waits for a rank.
pub fn is_local(routine: &str) -> bool {
    const STARTS: &[&str] = &[
        "Wtime",
        "Wtick",
        "Initialized",
        "Finalized",
        "Query_thread",
        "Is_thread",
        "Comm_rank",
        "Comm_size",
        "Comm_get_",
        "Cart_coords",
        "Cart_rank",
        "Cart_shift",
        "Cart_get",
        "Get_address",
        "Get_count",
        "Get_processor",
        "Type_",
        "Group_",
        "Info_",
        "Op_",
        "Pack",
        "Unpack",
        "Reduce_local",
        "Test_cancelled",
    ];
    routine.strip_prefix("MPI_").is_some_and(|name| STARTS.iter().any(|start| name.starts_with(start)))
}

/// Whether an MPI routine concerns single messages or requests, rather than all ranks.
pub fn is_point_to_point(routine: &str) -> bool {
    let lower = routine.to_ascii_lowercase();
    is_poll(routine) || ["send", "recv", "probe", "mpi_wait"].iter().any(|part| lower.contains(part))
}

/// Whether no member can leave a collective before all have entered it.
pub fn needs_everyone(collective: &str) -> bool {
    let lower = collective.to_ascii_lowercase();
    let name = lower.trim_start_matches("mpi_").trim_start_matches('i');
    ["barrier", "allreduce", "allgather", "alltoall", "comm_split"].contains(&name)
}
