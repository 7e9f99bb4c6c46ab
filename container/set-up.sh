#!/bin/sh
# Turns a bare Debian into the container: warpbook in /opt/warpbook, and a user named learner. It needs root.
# It installs the wheel in dist/ if there is one for this processor, and builds the source otherwise.
set -eu
cd "$(dirname -- "$0")/.."

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ca-certificates python3 python3-venv
id learner >/dev/null 2>&1 || useradd --create-home --shell /bin/bash learner
install -d -o learner -g learner /home/learner/warpbook-lessons

# What is needed only to build stays out of the image.
cache=$(mktemp -d)
set -- dist/warpbook-*"$(uname -m)".whl
[ -f "$1" ] || shift
XDG_CACHE_HOME=$cache CARGO_HOME=$cache/cargo ./install.sh --prefix /opt/warpbook ${1:+"$1"}
ln -sf /opt/warpbook/bin/warpbook /usr/local/bin/warpbook
warpbook install --prefix /usr/local
rm -rf "$cache" /var/lib/apt/lists/*
