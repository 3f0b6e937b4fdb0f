//! The variables that only tell one job, process or login from another, or that repeat the launch line and
//! the job's shape. A launcher's settings, such as `SLURM_CPU_BIND` or `OMPI_MCA_btl`, are not among them.

use std::collections::HashSet;
use std::sync::LazyLock;

/// A name that ends in `*` stands for all that begin so.
const IDENTITIES: &[&str] = &[
    // Shells, logins, terminals and containers.
    "_ PWD OLDPWD SHLVL HOST HOSTNAME DISPLAY XAUTHORITY WINDOW WINDOWID STY TMUX TMUX_PANE COLUMNS LINES \
     TERMCAP TERM_SESSION_ID ITERM_SESSION_ID GPG_TTY KRB5CCNAME DBUS_SESSION_BUS_ADDRESS SESSION_MANAGER \
     INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID XDG_SESSION_* XDG_RUNTIME_DIR SSH_* VSCODE_* REMOTEHOST \
     MOTD_SHOWN RANKLE_*",
    // The books that Lmod and Environment Modules keep.
    "_ModuleTable* __LMOD_* __MODULES_* _LMFILES_* LOADEDMODULES* MODULES_LM*",
    // Slurm.
    "SLURMD_* SRUN_DEBUG SLURM_JOBID SLURM_JOB_ID SLURM_JOB_SLUID SLURM_JOB_NAME SLURM_JOB_UID SLURM_JOB_GID \
     SLURM_JOB_USER SLURM_JOB_GROUP SLURM_JOB_NODELIST* SLURM_JOB_NUM_NODES* SLURM_JOB_CPUS_PER_NODE* \
     SLURM_JOB_START_TIME SLURM_JOB_END_TIME SLURM_JOB_GPUS SLURM_JOB_DEPENDENCY SLURM_JOB_ID_* SLURM_ARRAY_* \
     SLURM_STEPID SLURM_STEP_* SLURM_STEPMGR SLURM_PROCID SLURM_LOCALID SLURM_NODEID SLURM_GTIDS SLURM_TASK_PID \
     SLURM_NODELIST SLURM_NODE_ALIASES SLURM_NODE_ADDRS SLURM_NNODES SLURM_NPROCS SLURM_NTASKS \
     SLURM_TASKS_PER_NODE SLURM_CPUS_ON_NODE SLURM_LAUNCH_NODE_IPADDR SLURM_SRUN_COMM_* SLURM_SUBMIT_* \
     SLURM_TOPOLOGY_ADDR* SLURM_PTY_* SLURM_RESTART_COUNT SLURM_WORKING_CLUSTER SLURM_SCRIPT_CONTEXT \
     SLURM_CPU_BIND_LIST SLURM_MEM_BIND_LIST SLURM_PMIX_MAPPING_SERV SLURM_PMIXP_ABORT_AGENT_* \
     SLURM_PMI2_* SLURM_PMI_* SLURM_JWT SLINGSHOT_VNIS SLINGSHOT_SVC_IDS",
    // PBS, Torque, LSF, Grid Engine and Cobalt.
    "PBS_JOB* PBS_ARRAY* PBS_NODEFILE PBS_GPUFILE PBS_NODENUM PBS_TASKNUM PBS_VNODENUM PBS_MOMPORT PBS_NP \
     PBS_NUM_* PBS_O_* LSB_JOB* LSB_BATCH_JID LSB_HOSTS LSB_MCPU_HOSTS LSB_DJOB_* LSB_AFFINITY_HOSTFILE \
     LSB_RANK_HOSTFILE LSB_CHKFILENAME LSB_ACCT_FILE LSB_OUTPUTFILE LSB_ERRORFILE LSB_SUB_HOST LSB_RES_GET_FANOUT_INFO \
     LSB_BIND_CPU_LIST LS_JOBPID LS_SUBCWD LS_EXECCWD LSF_PM_* LSF_TS_OPTIONS \
     LSF_JOB_TIMESTAMP_VALUE LSF_EAUTH_* JSM_NAMESPACE_* \
     JSM_JSRUN_PORT CSM_ALLOCATION_ID JOB_ID JOB_SCRIPT PE_HOSTFILE SGE_TASK_* SGE_JOB_SPOOL_DIR SGE_O_* \
     SGE_STD* COBALT_JOBID COBALT_NODEFILE",
    // Flux, PALS and ALPS.
    "FLUX_JOB_* FLUX_TASK_* FLUX_URI FLUX_KVS_NAMESPACE FLUX_ENCLOSING_ID FLUX_PROXY_REMOTE FLUX_TERMINUS_SESSION \
     PALS_APID PALS_APINFO \
     PALS_RANKID PALS_LOCAL_* PALS_NODEID PALS_SPOOL_DIR PALS_FD ALPS_APP_ID ALPS_APP_PE",
    // PMI, Hydra and Intel MPI.
    "PMI_RANK PMI_ID PMI_SIZE PMI_FD PMI_PORT PMI_JOBID PMI_HOSTNAME PMI_LOCAL_* PMI_UNIVERSE_SIZE \
     PMI_CONTROL_* PMI_SHARED_SECRET PMI_KVSNAME HYDI_* HYDRA_BSTRAP_LOCALHOST MPI_LOCALNRANKS MPI_LOCALRANKID \
     MPIR_CVAR_CH3_INTERFACE_HOSTNAME MV2_COMM_WORLD_* MPIRUN_* I_MPI_HYDRA_UUID I_MPI_INFO_* I_MPI_PIN_INFO \
     I_MPI_PIN_MAPPING PSM_UUID PSM2_UUID PSM3_UUID FI_PSM2_UUID FI_PSM3_UUID FI_OPX_UUID",
    // PMIx.
    "PMIX_RANK PMIX_ID PMIX_NAMESPACE PMIX_HOSTNAME PMIX_SERVER_* PMIX_DSTORE_* PMIX_SYSTEM_TMPDIR",
    // Open MPI, up to 4 and from 5.
    "OMPI_COMM_WORLD_* OMPI_WORLD_* OMPI_UNIVERSE_SIZE OMPI_APP_CTX_NUM_PROCS OMPI_NUM_APP_CTX OMPI_FIRST_RANKS \
     OMPI_COMMAND OMPI_ARGV OMPI_FILE_LOCATION OMPI_MCA_initial_wdir OMPI_MCA_num_procs OMPI_MCA_ess_base_* \
     OMPI_MCA_orte_app_num OMPI_MCA_orte_ess_* OMPI_MCA_orte_hnp_uri OMPI_MCA_orte_local_daemon_uri \
     OMPI_MCA_orte_parent_uri OMPI_MCA_orte_jobfam_session_dir OMPI_MCA_orte_top_session_dir \
     OMPI_MCA_orte_num_nodes OMPI_MCA_orte_num_restarts OMPI_MCA_orte_node_regex OMPI_MCA_orte_base_applied_binding \
     OMPI_MCA_orte_bound_at_launch OMPI_MCA_mpi_oversubscribe \
     OMPI_MCA_orte_precondition_transports OMPI_MCA_opa_precondition_transports PRTE_MCA_ess_base_* \
     PRTE_MCA_prte_hnp_uri PRTE_MCA_prte_parent_uri",
    // torchrun, and OpenMP runtimes that register their process.
    "RANK LOCAL_RANK GROUP_RANK ROLE_RANK NODE_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_WORLD_SIZE ROLE_WORLD_SIZE \
     MASTER_ADDR MASTER_PORT TORCHELASTIC_RUN_ID TORCHELASTIC_RESTART_COUNT TORCHELASTIC_ERROR_FILE \
     __KMP_REGISTERED_LIB_*",
    // charmrun.
    "NETSTART NETMAGIC CmiMyNode CmiMyNodeSize CmiMyForks CmiNumNodes CmiLocal",
];

pub fn is_identity(name: &str) -> bool {
    static KNOWN: LazyLock<(HashSet<&str>, Vec<&str>)> = LazyLock::new(|| {
        let all = || IDENTITIES.iter().flat_map(|family| family.split(' '));
        let mut starts = Vec::from_iter(all().filter_map(|name| name.strip_suffix('*')));
        starts.sort_unstable();
        starts.dedup_by(|longer, shorter| longer.starts_with(*shorter));
        (all().collect(), starts)
    });
    let (names, starts) = &*KNOWN;
    let nearest = starts[..starts.partition_point(|start| *start <= name)].last();
    names.contains(name) || nearest.is_some_and(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::is_identity;

    #[test]
    fn a_launchers_settings_are_not_its_identities() {
        let identities = "SLURM_JOB_ID SLURM_STEP_ID PMIX_SERVER_URI41 OMPI_MCA_ess_base_jobid PBS_JOBID SSH_TTY _ \
             OMPI_MCA_orte_bound_at_launch OMPI_MCA_mpi_oversubscribe";
        let settings = "SLURM_CPU_BIND SLURM_MPI_TYPE SLURM_CPUS_PER_TASK OMPI_MCA_btl PMIX_MCA_gds UCX_TLS \
                        FI_PROVIDER OMPI_MCA_orte_abort_on_non_zero_status PMI_MMAP_SYNC_WAIT_TIME PATH RANKS";
        assert_eq!(identities.split(' ').find(|name| !is_identity(name)), None);
        assert_eq!(settings.split(' ').find(|name| is_identity(name)), None);
    }
}
