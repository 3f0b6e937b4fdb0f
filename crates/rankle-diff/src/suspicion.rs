//! How likely a fact is to be why one run fails and another does not.

use rankle_model::fingerprint::{Key, Section};
use rankle_model::{Finding, Kind};

/// What a fact is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Topic {
    Communication,
    Gpu,
    Threads,
    Memory,
    Loading,
}

/// How the names of each topic's variables start. The first that matches counts.
const VARIABLES: [(Topic, &str); 5] = [
    (
        Topic::Communication,
        "UCX_ UCC_ FI_ OFI_ OMPI_ PRTE_MCA PMIX_MCA MPICH_ MPIR_CVAR MPI_ I_MPI_ MV2_ MVP_ PSM2_ PSM3_ PSM_ HCOLL_ \
         SHARP_ MLX4_ MLX5_ IBV_ RDMAV_ CXI_ GASNET_ NCCL_ RCCL_ TORCH_NCCL GLOO_ CCL_ NVSHMEM_ SHMEM_ XPMEM_ \
         PAMI_ HYDRA_ REALM_ LEGION_ LG_ ARMCI_ HOROVOD_ SLURM_MPI_TYPE SLURM_NETWORK",
    ),
    (
        Topic::Gpu,
        "CUDA_ CUBLAS_ CUDNN_ NVIDIA_ HIP_ HSA_ ROCR_ ROCM_ AMD_ GPU_ ZE_ SYCL_ ONEAPI_DEVICE OCL_ OPENCL_ PYOPENCL_ POCL_ \
         PYTORCH_ TORCH_ XLA_ JAX_ TF_GPU TF_FORCE TF_XLA ACC_ CRAY_ACC LIBOMPTARGET_ KOKKOS_",
    ),
    (
        Topic::Threads,
        "OMP_ KMP_ GOMP_ MKL_ OPENBLAS_ BLIS_ NUMEXPR_ NUMBA_ TBB_ JULIA_NUM_THREADS SLURM_CPU_BIND",
    ),
    (Topic::Memory, "MALLOC_ GLIBC_TUNABLES HUGETLB_ TCMALLOC_ MIMALLOC_ ASAN_ PYTHONMALLOC"),
    (Topic::Loading, "LD_ CRAY_LD_ PYTHONPATH PYTHONHOME VIRTUAL_ENV CONDA_PREFIX"),
];

/// The same for libraries, and for the parts of a system.
const SOFTWARE: [(Topic, &str); 4] = [
    (
        Topic::Communication,
        "libmpi libopen-pal libopen-rte libpmi libucp libuct libucs libucm libucc libfabric libibverbs librdmacm \
         libmlx libcxi libefa libpsm libnccl librccl libgasnet librealm liblegion libxpmem libhcoll mca_ mpi \
         openmpi open-mpi mvapich impi intel-mpi cray-mpich cray-pmi ucx ucc pmix nccl rccl gasnet charm hpcx \
         mlx cxi hfi efa rxe adapter ofed",
    ),
    (
        Topic::Gpu,
        "libcuda libcublas libcudnn libnvidia libamdhip libhsa libroc libze_ libopencl libpocl libamdocl \
         libigdrcl libintelocl libmesaopencl librusticl gpu cuda cudnn nvidia nvhpc rocm hip amdgpu opencl",
    ),
    (Topic::Threads, "libgomp libomp libiomp libtbb libopenblas libmkl"),
    (Topic::Memory, "libjemalloc libtcmalloc libmimalloc libhugetlbfs craype-hugepages"),
];

/// Variables of a shell, a terminal or the module system.
const BYSTANDERS: &str = "PS1 PS2 PROMPT_COMMAND TERM COLOR LS_COLORS LESS PAGER EDITOR VISUAL HIST MAIL MANPATH \
                          INFOPATH XDG_ BASH_FUNC_ LMOD_ USER LOGNAME HOME SHELL";

/// Differences are shown by falling weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspicion {
    /// From 0 to 100.
    pub weight: u8,
    /// Empty where the name says it all.
    pub why: &'static str,
}

fn starts(name: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}

pub(crate) fn topic(key: &Key) -> Option<Topic> {
    let find =
        |table: &[(Topic, &str)], name: &str| table.iter().find(|row| starts(name, row.1)).map(|row| row.0);
    match key.section {
        Section::Variable | Section::Changed => find(&VARIABLES, &key.name),
        Section::Binary | Section::System | Section::Module => {
            find(&SOFTWARE, &key.name.to_ascii_lowercase().replace(' ', "-"))
        }
        _ => None,
    }
}

/// Whether it is the name of a library or a driver that rankle knows.
pub fn is_software(name: &str) -> bool {
    topic(&Key::new(Section::System, name)).is_some()
}

/// How suspicious it is that this differs, whatever the failure.
pub fn suspicion(key: &Key) -> Suspicion {
    let (name, topic) = (key.name.as_str(), topic(key));
    let (weight, why) = match (key.section, topic) {
        (Section::Variable | Section::Changed, Some(topic)) => match topic {
            Topic::Communication => (80, "a communication setting"),
            Topic::Gpu => (76, "a GPU setting"),
            Topic::Threads => (72, "a threading setting"),
            Topic::Memory => (70, "an allocator setting"),
            Topic::Loading => (58, "it decides which libraries are loaded"),
        },
        (Section::Variable | Section::Changed, None) if starts(name, BYSTANDERS) => (8, ""),
        (Section::Variable | Section::Changed, None) if name == "PATH" => (34, ""),
        (Section::Variable | Section::Changed, None) => (30, ""),
        (Section::System, Some(_)) => (78, ""),
        (Section::System, None) if name.contains("firmware") || name.contains("driver") => (78, ""),
        (Section::System, None) => (54, ""),
        (Section::Binary, _) if name == "executable" => (74, ""),
        (Section::Binary, Some(Topic::Communication)) => (73, "a communication library"),
        (Section::Binary, Some(Topic::Gpu)) => (73, "a GPU library"),
        (Section::Binary, Some(_)) => (56, ""),
        (Section::Binary, None) => (44, ""),
        (Section::Limit, _) => (66, ""),
        (Section::Shape, _) if name == "hosts" => (28, ""),
        (Section::Shape, _) => (64, ""),
        (Section::Launch, _) if name == "command" => (62, ""),
        (Section::Launch, _) => (12, ""),
        (Section::Git, _) => (60, ""),
        (Section::Module, Some(_)) => (59, ""),
        (Section::Module, None) => (46, ""),
        (Section::Tag, _) => (50, ""),
    };
    Suspicion { weight, why }
}

/// The limits that each kind of failure may have met.
fn limits(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::RegistrationExhaustion | Kind::NetworkError => &["memlock"],
        Kind::HostOutOfMemory => &["as", "data", "rss"],
        Kind::InvalidMemoryAccess => &["stack"],
        Kind::ResourceLimit => &["nofile", "nproc", "stack", "memlock", "fsize", "cpu"],
        _ => &[],
    }
}

/// The same where a run has failed so, if the fact bears on that failure.
pub fn bearing(key: &Key, failure: &Finding) -> Option<Suspicion> {
    let is_library = |module: &str| module.strip_prefix(&key.name).is_some_and(|rest| !rest.starts_with('_'));
    let blamed = failure.frame.as_ref().is_some_and(|frame| is_library(frame.module_name()));
    let (weight, why) = match (key.section, topic(key), failure.kind) {
        (Section::Limit, _, kind) if limits(kind).contains(&key.name.as_str()) => {
            (98, "a limit that such a failure can come from")
        }
        (Section::Binary, ..) if blamed => (96, "the failure is in this library"),
        (Section::System, _, Kind::IllegalInstruction) if key.name == "cpu" => {
            (96, "the failure is an illegal instruction")
        }
        (_, Some(Topic::Communication), Kind::RegistrationExhaustion | Kind::NetworkError) => {
            (suspicion(key).weight + 12, "the failure is in the network layer")
        }
        (_, Some(Topic::Gpu), Kind::GpuError | Kind::GpuOutOfMemory) => {
            (suspicion(key).weight + 16, "the failure is on the GPU")
        }
        (_, Some(Topic::Memory), Kind::HostOutOfMemory | Kind::HeapCorruption) => {
            (suspicion(key).weight + 20, "the failure is one of memory")
        }
        _ => return None,
    };
    Some(Suspicion { weight, why })
}
