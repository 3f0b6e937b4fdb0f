//! The words that tell of nobody.

use rustc_hash::FxHashSet;
use std::sync::LazyLock;

/// Folders that every site has.
const FOLDERS: &str = "\
    aarch amd apps arch arm base bin bits build builds cache cgroup common conda core cores data debug dev dist \
    dynload envs etc examples fs global gnu gpfs home homes include install le lib libexec libs linux local log logs \
    lustre miniconda miniforge anaconda mnt modulefiles modules nfs opt out output packages pe ppc proc proj project \
    projects pscratch rank rankle ranks attempt record release root run runs sbin scratch share shm site software source \
    spack spool src srv stage sw sys test tests tmp user users usr util utils var venv work workspace x";

/// Software whose folder tells a maintainer which build was used.
const SOFTWARE: &str = "\
    amrex aocc boost cce charm clang cray cuda cudnn fftw gasnet gcc glibc hdf hip hpcx hwloc icc ifort impi intel \
    julia kokkos legion libfabric llvm mkl mpi mpich mvapich nccl netcdf nvhpc nvidia ofed ofi ompi oneapi openblas \
    openmpi petsc pmix prrte python pytorch rccl realm rocm slurm slurmd torch trilinos ucc ucx";

/// What partitions are called after.
const HARDWARE: &str = "\
    a30 a40 a100 ampere b200 broadwell cascadelake epyc genoa gh200 grace h100 h200 haswell hopper icelake knl l40 \
    l40s mi100 mi210 mi250 mi250x mi300 mi300a mi300x milan p100 rome skylake t4 v100 volta xeon";

/// What users, hosts and accounts are called, and logs say for other reasons too.
const COMMON: &str = "\
    abort admin all and any app are bad batch bill build buffer but can client cluster code comm compute cpu cuda \
    daemon default desktop device docker dump end error exit fail false file for frame free front gpu group guest \
    has head heap host hydra init job kernel launcher line localhost login machine main manager mark master max \
    mem memory message min mpiexec mpirun name net network new node nodes nobody none normal not null off one operator pdsh \
    process queue runner science server service signal size solver stack start step system task the thread time \
    trace true ubuntu debian unknown was will worker world yes as at be by do if in is it no of on or to up \
    api cloud docs ftp git gitlab help license mail proxy registry support web www \
    checkpoints datasets general high jobs large long low medium parallel regular results serial shared short \
    small standard temp";

/// The tops of file systems, below which a path is one wherever it begins.
const ROOTS: &str = "gpfs home homes lustre nfs pscratch scratch";

/// How the names of files end, without digits: `f` stands for `f90` too, `h` for `h5`, and `o` for `o4711`.
const ENDINGS: &str = "\
    a bash bin bp bz c c++ cc cfg chk chpl ci ckpt cl cmake conf cpp csh csv cu cuf cuh cxx dat data db def e err \
    exe ex f fits for ftn fypp go grib gro gz h h++ hdf hh hip hpp htm html hxx img in inc ini inl inp ipp ipynb \
    jar java jl jpg json jsonl lock log lsf lua m md mk mod nc nml npy npz o out par param parquet pbs pdb pdf php pkl \
    pl png pt pth pxd pxi py pyc pyx r rankle rg rs rst s safetensors sbatch sh sif sl slurm so sock sqsh stderr \
    stdout tar tcc tcl tgz tmp toml tpp tpr tsv txt vtk vtu whl x xml xyz xz yaml yml zarr zip zst";

/// Source and data files whose endings could be taken for a country's.
const NOT_COUNTRIES: &str = "cc ci cl cu db go gz hh in jl js md mk nc ok pb pl pt py rg rs sh sl so to xz";
/// The endings that no chain of attributes in a line of code is likely to have.
const NO_CODE: &str = "au br ca ch cn com cz de dk es eu fi fr hk il jp kr nl nz org ru se sg tw uk za";
const DOMAINS: &str = "com edu gov mil net org local localdomain internal cluster lan hpc";

type Set = LazyLock<FxHashSet<&'static str>>;

fn set(lists: &[&'static str]) -> FxHashSet<&'static str> {
    lists.iter().flat_map(|list| list.split(' ')).collect()
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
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

/// `a100` or `cuda12`.
pub fn is_product(word: &str) -> bool {
    is_in(HARDWARE, word) || is_software(word.trim_end_matches(char::is_numeric))
}

pub fn is_common(word: &str) -> bool {
    static ALL: Set = LazyLock::new(|| set(&[FOLDERS, SOFTWARE, COMMON]));
    ALL.contains(word) || word.len() < 2 || !word.contains(char::is_alphabetic)
}

/// Whether a domain's name may end so.
pub fn ends_domain(label: &str) -> bool {
    is_in(DOMAINS, label)
        || label.len() == 2 && label.bytes().all(|c| c.is_ascii_lowercase()) && !is_in(NOT_COUNTRIES, label)
}

/// Whether a dotted name is that of a site, when nothing else says so.
pub fn is_site(name: &str, has_port: bool) -> bool {
    let Some((rest, last)) = name.rsplit_once('.') else { return false };
    let is_long = rest.split_once('.').zip(rest.rsplit_once('.')).is_some_and(|((first, _), (_, second))| {
        // Code has dots too, but seldom a dash, or a number in its first part.
        let is_marked = rest.contains('-') || first.contains(char::is_numeric);
        is_in(NO_CODE, last)
            || is_in("ac edu gov", second) && last.len() == 2
            || is_marked && ends_domain(last) && !is_file(name)
    });
    !is_attribute(name) && (is_in("edu gov mil", last) || is_long || has_port && ends_domain(last))
}

/// `self.host`, in a line of source that a traceback quotes.
pub fn is_attribute(name: &str) -> bool {
    name.split_once('.').is_some_and(|(object, _)| is_in("self this args cfg config opt opts os", object))
}

pub fn is_root(folder: &str) -> bool {
    is_in(ROOTS, folder.trim_end_matches(char::is_numeric))
}

/// Whether it ends as files do. A dot says nothing: `jane.doe` is a folder.
pub fn is_file(name: &str) -> bool {
    static ALL: Set = LazyLock::new(|| set(&[ENDINGS]));
    let mut endings = name.split('.').skip(1).map(|part| part.trim_end_matches(char::is_numeric));
    endings.any(|ending| ALL.contains(&*ending.to_lowercase()))
}
