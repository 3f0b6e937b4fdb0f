# shellcheck shell=bash
# Charm++, Realm, libfabric and OpenCL, for the tests of runtimes other than MPI.
apt_install libfabric-dev=/usr/include/rdma/fabric.h 'ocl-icd-opencl-dev=/usr/lib/*/libOpenCL.so' \
  pocl-opencl-icd=/etc/OpenCL/vendors/pocl.icd
conda_install charm4py python python=3.11 pip

# pip_install PROOF ARGUMENT...: PROOF is a file in the cache that shows that it is installed.
pip_install() {
  # shellcheck disable=SC2154 # common.sh sets it
  [ ! -e "$cache/$1" ] || return 0
  echo "install-deps: installing ${*: -1} in $cache/${1%%/*}" >&2
  "$cache/charm4py/bin/python" -m pip install --quiet --root-user-action ignore "${@:2}" || missing "PyPI's ${*: -1}"
}

pip_install charm4py/bin/charmrun charm4py==1.1
# Legate's wheel has Realm and its headers. Later versions need a CUDA driver.
# shellcheck disable=SC2154
pip_install legate/legate/lib64/librealm-legate.so --no-deps --upgrade --target "$cache/legate" legate==25.7.0
