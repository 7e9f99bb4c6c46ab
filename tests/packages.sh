#!/bin/sh
# Installs the committed warpbook as a wheel, with pip from git and with cargo, then runs lesson 1 from each
# with the checkout gone and no network. It needs Rust and Python. Arguments choose among the ways.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/warpbook/target}"
[ $# -gt 0 ] || set -- wheel git cargo
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet . "$work/checkout"

for way in "$@"; do
  place="$work/par défaut $way"
  case $way in
    wheel)
      python3 -m venv "$place"
      "$work/checkout/install.sh" --prefix "$work/teacher"
      "$work/checkout/build-wheel.sh" "$work/teacher" "$work/wheels"
      rm -rf "$work/teacher"
      "$place/bin/pip" install --quiet "$work"/wheels/*.whl
      ;;
    git)
      python3 -m venv "$place"
      "$place/bin/pip" install --quiet "git+file://$work/checkout"
      ;;
    cargo) cargo install --quiet --locked --path "$work/checkout" --root "$place" ;;
  esac
done
rm -rf "$work/checkout"

python=$(python3 -c 'import sys; print(sys.base_prefix)')
for way in "$@"; do
  (
    program="$work/par défaut $way/bin/warpbook"
    export XDG_DATA_HOME="$work/data $way" JUPYTER_DATA_DIR="$work/jupyter $way" PATH="$python/bin:/usr/bin:/bin"
    unset WARPBOOK_CUDA VIRTUAL_ENV
    "$program" doctor | grep 'warpbook setup'
    "$program" setup >"$work/setup.log" || { cat "$work/setup.log"; exit 1; }
    export XDG_CACHE_HOME="$work/cache $way" CARGO_HOME="$work/no cargo" CARGO_NET_OFFLINE=true
    "$program" lab "$work/lessons $way" -- --version
    unshare --map-root-user --net "$program" run "$work/lessons $way"/01-*.ipynb >"$work/run.log" 2>&1 || { cat "$work/run.log"; exit 1; }
    grep -q out-of-bounds "$work/run.log"
    "$program" uninstall --yes
    [ -z "$(find "$work" -name toolchain)" ]
    [ -e "$work/lessons $way/01-your-first-kernel.ipynb" ]
    echo "$way: ok"
  )
done
