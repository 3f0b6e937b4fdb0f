# shellcheck shell=bash
apt_install chromium=chromium
