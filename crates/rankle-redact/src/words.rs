//! The words that tell of nobody.

use rustc_hash::FxHashSet;
use std::sync::LazyLock;

/// Folders that every site has.
const FOLDERS: &str = "\
    aarch amd apps arch arm base bin bits build builds cache cgroup common conda core cores data debug dev dist \
    dynload envs etc examples fs global gnu gpfs home homes include install le lib libexec libs linux local log logs \
    lustre miniconda miniforge anaconda mnt modulefiles modules nfs opt out output packages pe ppc proc proj project \
    projects rank rankle ranks attempt record release root run runs sbin scratch share shm site software source \
    spack spool src srv stage sw sys test tests tmp user users usr util utils var venv work workspace x";

/// Software whose folder tells a maintainer which build was used.
const SOFTWARE: &str = "\
    amrex aocc boost cce charm clang cray cuda cudnn fftw gasnet gcc glibc hdf hip hpcx hwloc impi intel julia \
    kokkos legion libfabric llvm mkl mpi mpich mvapich nccl netcdf nvhpc nvidia ofi ompi oneapi openblas openmpi \
    petsc pmix prrte python pytorch rccl realm rocm slurm slurmd torch trilinos ucc ucx";

/// What users, hosts and accounts are called, and logs say for other reasons too.
const COMMON: &str = "\
    abort admin all and any app are bad batch bill build buffer but can client cluster code comm compute cpu cuda \
    daemon default desktop device docker dump end error exit fail false file for frame free front gpu group guest \
    has head heap host hydra init job kernel launcher line localhost login machine main manager mark master max \
    mem memory message min mpirun name net network new node nodes nobody none normal not null off one operator \
    process queue runner science server service signal size solver stack start step system task the thread time \
    trace true ubuntu debian unknown was will worker world yes as at be by do if in is it no of on or to up";

/// Source and data files whose endings could be taken for a country's.
const NOT_COUNTRIES: &str = "cc ci cl cu db gz hh in jl md mk nc ok pb pl pt py rg rs sh sl so to xz";
const DOMAINS: &str = "com edu gov mil net org local localdomain internal cluster lan hpc";

type Set = LazyLock<FxHashSet<&'static str>>;

fn set(lists: &[&'static str]) -> FxHashSet<&'static str> {
    lists.iter().flat_map(|list| list.split(' ')).collect()
}

/// The runs of letters.
pub fn letters(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// These take lower case.
pub fn is_folder(word: &str) -> bool {
    static ALL: Set = LazyLock::new(|| set(&[FOLDERS, SOFTWARE]));
    ALL.contains(word)
}

pub fn is_software(word: &str) -> bool {
    static ALL: Set = LazyLock::new(|| set(&[SOFTWARE]));
    ALL.contains(word)
}

pub fn is_common(word: &str) -> bool {
    static ALL: Set = LazyLock::new(|| set(&[FOLDERS, SOFTWARE, COMMON]));
    ALL.contains(word) || word.len() < 2 || !word.contains(char::is_alphabetic)
}

/// Whether a domain's name may end so.
pub fn ends_domain(label: &str) -> bool {
    let is_in = |list: &str| list.split(' ').any(|word| word.eq_ignore_ascii_case(label));
    is_in(DOMAINS)
        || label.len() == 2 && label.bytes().all(|c| c.is_ascii_lowercase()) && !is_in(NOT_COUNTRIES)
}
