# shellcheck shell=bash
# Ways to install, for install-deps and the files beside this one.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rankle-test

have() { command -v "$1" >/dev/null; }
missing() { echo "install-deps: missing $*" >&2; }

# Each argument is PACKAGE=PROOF: a program on PATH, or a file, that makes the package unnecessary.
apt_install() {
  local wanted=() pair proof
  for pair; do
    proof=${pair#*=}
    have "$proof" || compgen -G "$proof" >/dev/null || wanted+=("${pair%%=*}")
  done
  [ ${#wanted[@]} -gt 0 ] || return 0
  if [ "$(id -u)" = 0 ] && have apt-get; then
    echo "install-deps: installing ${wanted[*]}" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${wanted[@]}" >/dev/null && return
  fi
  missing "Debian's ${wanted[*]}; as root: apt-get install ${wanted[*]}"
  return 1
}

# conda_install FOLDER PROGRAM SPEC...: PROGRAM in the folder's bin shows that it is installed.
conda_install() {
  local tool
  [ ! -x "$cache/$1/bin/$2" ] || return 0
  for tool in micromamba mamba conda; do
    have "$tool" || continue
    echo "install-deps: installing ${*:3} in $cache/$1" >&2
    "$tool" create --yes --quiet --prefix "$cache/$1" --override-channels -c conda-forge "${@:3}" >/dev/null && return
    rm -rf "${cache:?}/$1"
  done
  missing "conda-forge's ${*:3}; it needs micromamba, mamba or conda on PATH"
  return 1
}
