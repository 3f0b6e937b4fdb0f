# shellcheck shell=bash disable=SC2034 # The cases use the variables.
# What each case's `run` starts with. It enters the scratch folder, which is the script's argument or a new one.
set -euo pipefail
case_folder=$(dirname "$(realpath "$0")")
repository=$(realpath "$case_folder/../../..")
installed=${XDG_CACHE_HOME:-$HOME/.cache}/rankle-test

refuse() { echo "${case_folder##*/}: $*" >&2; exit 2; }

# need WHAT PROOF...: each proof is a program on PATH, or a file.
need() {
  local proof
  for proof in "${@:2}"; do
    command -v "$proof" >/dev/null || [[ $proof == /* && -e $proof ]] ||
      refuse "needs $1, and there is no $proof; \`make test\` installs it"
  done
}

step() { printf '\n# %s\n' "$*"; }

# Prints a command as one would type it, and runs it.
show() {
  local word words=()
  for word; do
    [[ $word =~ ^[[:alnum:]_./,:=+{}-]+$ ]] || word=${word@Q}
    words+=("$word")
  done
  printf '\n$ %s\n' "${words[*]}"
  "$@" 2>&1 </dev/null
}

# The same for a job that is meant to fail.
show_failure() {
  if show "$@"; then refuse "that job should have failed"; fi
}

case ${1:-} in
  -h | --help) sed -n '2,/^[^#]/s/^# //p' "$0" | grep -v ^shellcheck; exit ;;
  -*) refuse "the only argument is a scratch folder; see --help" ;;
esac
rankle=$(command -v "${RANKLE:-rankle}") ||
  refuse "there is no ${RANKLE:-rankle}; run \`make build\`, and set RANKLE=$repository/target/release/rankle"
rankle=$(realpath "$rankle")
need "a C compiler" cc

scratch=${1:-$(mktemp -d -t rankle-case.XXXXXX)}
mkdir -p "$scratch"
cd "$scratch"
[ -z "$(ls -A)" ] || refuse "$scratch is not empty; name a new folder, or none"
echo "The programs and records stay in $PWD"
mkdir bin
ln -s "$rankle" bin/rankle
export PATH=$PWD/bin:$PATH
unset RANKLE_DIR

# Open MPI refuses root and more ranks than cores unless told otherwise, and hwloc would load PoCL into every rank.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe HWLOC_COMPONENTS=-opencl
