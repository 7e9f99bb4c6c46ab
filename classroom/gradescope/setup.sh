#!/bin/sh
# Gradescope runs this once, as it builds the autograder's image.
set -eu
apt-get update
apt-get install -y python3 python3-venv
sh /autograder/source/warpbook/install.sh --prefix /opt/warpbook
