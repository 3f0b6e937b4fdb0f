# shellcheck shell=bash
# The reader of the man pages.
apt_install man-db=mandb
