//! The variables that only tell one job, process or login from another.

const NAMES: &str =
    "_ DISPLAY HOSTNAME OLDPWD SHLVL TMUX TMUX_PANE STY XDG_SESSION_ID RANK LOCAL_RANK MASTER_PORT";

const PREFIXES: &str = "RANKLE_ SSH_ SLURM_ SLURMD_ SRUN_ PBS_ FLUX_ PALS_ PMI_ PMIX_ OMPI_COMM_WORLD_ OMPI_MCA_orte_ \
                        OMPI_MCA_ess_ HYDI_ MPI_LOCAL";

pub fn is_identity(name: &str) -> bool {
    NAMES.split(' ').any(|known| known == name) || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}
