#!/bin/sh
# Installs warpbook, from a wheel or from this source, with every tool that it needs, under one folder.
# It can be run again.
set -eu

usage() {
  cat <<END
usage: ./install.sh [--prefix DIR] [--lab] [WHEEL]

  WHEEL         a file from build-wheel.sh to install, so that nothing is compiled
  --prefix DIR  where to install (default: $default_prefix)
  --lab         then open the first lesson in JupyterLab

Needs Python 3.10 or later and the network. Needs no root, no Rust and no CUDA.
END
}

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

source_folder=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
default_prefix=${XDG_DATA_HOME:-$HOME/.local/share}/warpbook
prefix=$default_prefix
lab=no
wheel=
while [ $# -gt 0 ]; do
  case $1 in
    --prefix) [ -n "${2:-}" ] || fail "--prefix needs a folder"; prefix=$2; shift ;;
    --prefix=?*) prefix=${1#--prefix=} ;;
    --lab) lab=yes ;;
    --wheel) [ -n "${2:-}" ] || fail "--wheel needs a file"; wheel=$2; shift ;;
    --wheel=?* | *.whl) wheel=${1#--wheel=} ;;
    -h | --help) usage; exit ;;
    *) usage >&2; fail "unknown option $1" ;;
  esac
  shift
done
if [ -n "$wheel" ]; then
  [ -f "$wheel" ] || fail "there is no file $wheel"
  case $(basename -- "$wheel") in
    warpbook-*"$(uname -m)"*.whl) ;;
    *) fail "$wheel is not a wheel of warpbook for this processor, which is $(uname -m)" ;;
  esac
fi
mkdir -p -- "$prefix" || fail "cannot create $prefix"
prefix=$(CDPATH='' cd -- "$prefix" && pwd)

sh "$source_folder/setup/tools.sh" "$prefix"

install_wheel() {
  echo "==> warpbook, from $wheel"
  # A browser saves a second download as "name (1).whl", which pip refuses.
  copy=$(mktemp -d)
  trap 'rm -rf "$copy"' EXIT
  cp -- "$wheel" "$copy/$(basename -- "$wheel" | sed 's/ *([0-9]*)\.whl$/.whl/')"
  "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-index --force-reinstall "$copy"/*.whl ||
    fail "the wheel could not be installed. pip's error above says why."
  rm -rf "$copy"
  # The wheel may be of another version than this source, and want other tools.
  "$prefix/bin/warpbook" setup
}

build_source() {
  echo "==> Building warpbook (the first time, about 30 minutes divided by your cores)"
  # Outside the checkout, so that another clone or prefix need not build the dependencies again.
  target=${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/warpbook/target}
  PATH=$prefix/toolchain/bin:$PATH CARGO_TARGET_DIR=$target \
    cargo build --release --locked --manifest-path "$source_folder/Cargo.toml" ||
    fail "the build failed. Its error is above."
  # By renaming, so that a kernel that is running keeps its program.
  cp "$target/release/warpbook" "$prefix/bin/warpbook.new"
  mv -f "$prefix/bin/warpbook.new" "$prefix/bin/warpbook"
  CARGO_TARGET_DIR=$target "$prefix/bin/warpbook" prepare
}

if [ -n "$wheel" ]; then install_wheel; else build_source; fi
if [ $lab = yes ]; then
  exec "$prefix/bin/warpbook" lab
fi
