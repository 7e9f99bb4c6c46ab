#!/bin/sh
# Fetches JupyterLab, NVIDIA's compilers, Rust and a C++ compiler into the folder given. It can be run again.
# With --libraries after the folder, it also fetches cuBLAS and cuFFT for a GPU.
# install.sh runs this before it builds warpbook, and `warpbook setup` runs the copy that it carries.
set -eu
prefix=$1
libraries=${2:-}
here=$(dirname -- "$0")

fail() {
  echo "warpbook: $*" >&2
  exit 1
}

# Runs a command, unless it has already succeeded for that file of this folder as the file is now, and this CUDA.
once() {
  stamp=$prefix/share/warpbook/done-$1
  state=$(cat "$here/$1" && echo "${cuda:-}")
  shift
  if [ "$state" = "$(cat "$stamp" 2>/dev/null)" ]; then
    echo "    already there"
  else
    "$@" && printf '%s\n' "$state" >"$stamp"
  fi
}

# Runs a script of this folder, and leaves no compiled Python beside it.
script() {
  name=$1
  shift
  "$prefix/bin/python" -B "$here/$name" "$@"
}

# A wheel whose files are gone or cut short is installed again, though pip takes it to be there.
mend_wheels() {
  damaged=$(script damaged.py)
  # shellcheck disable=SC2086 # one word for each wheel
  [ -z "$damaged" ] || "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-input \
    --force-reinstall --no-deps $damaged
}

pip_install() {
  "$prefix/bin/python" -m pip install --progress-bar "$([ -t 1 ] && echo on || echo off)" --disable-pip-version-check \
    --no-input --timeout 30 --retries 2 --only-binary :all: -r "$here/$1"
}

pip_failed() {
  echo "$1 could not be installed for $("$prefix/bin/python" --version). pip's error above says why."
}

minor_version() {
  "$1" -c 'import sys; print(sys.version_info.minor)' 2>/dev/null || echo 0
}

# The long-lived systems keep an old python3, and have newer ones under their own names.
find_python() {
  for name in python3 python3.14 python3.13 python3.12 python3.11 python3.10; do
    if [ "$(minor_version $name)" -ge 10 ]; then
      echo $name
      return
    fi
  done
  echo python3
}

is_own_prefix() {
  [ "$(cat "$prefix/share/warpbook/prefix")" = own ]
}

# An environment that works is kept, with whatever its user has added. One that never got as far as JupyterLab
# moves to a newer Python.
needs_environment() {
  "$prefix/bin/python" -m pip --version >/dev/null 2>&1 || return 0
  is_own_prefix && [ ! -x "$prefix/bin/jupyter-lab" ] &&
    [ "$(minor_version "$(find_python)")" -gt "$(minor_version "$prefix/bin/python")" ]
}

make_environment() {
  # venv would keep the links to an earlier Python, even one that is gone.
  if is_own_prefix || [ ! -e "$prefix/bin/python" ]; then
    rm -f "$prefix"/bin/python "$prefix"/bin/python3 "$prefix"/bin/python3.*
  fi
  rm -f "$prefix"/share/warpbook/done-*.txt
  hash -r
  python=$(find_python)
  command -v "$python" >/dev/null || fail "python3 was not found. Install Python 3.10 or later."
  [ "$(minor_version "$python")" -ge 10 ] || fail "$("$python" --version) is older than 3.10."
  if is_own_prefix; then rm -rf "$prefix"/lib/python3.*; fi
  "$python" -m venv "$prefix" >/dev/null 2>&1 && return
  # Debian's Python has no ensurepip unless python3-venv is installed.
  "$python" -m venv --without-pip "$prefix" && "$python" -m pip --python "$prefix/bin/python" install --quiet pip
}

install_cuda_13() {
  # warpbook would take a CUDA 12 of an earlier set-up first.
  if [ -e "$prefix/cuda/conda-meta" ]; then rm -rf "$prefix/cuda"; fi
  for wheel in nvrtc nvcc runtime cccl nvdisasm; do
    set -- "$prefix"/lib/python*/site-packages/nvidia_cuda_"$wheel"-*.dist-info
    [ -e "$1" ] || rm -f "$prefix/share/warpbook/done-cuda.txt"
  done
  once cuda.txt pip_install cuda.txt
}

install_cuda_12() {
  [ -x "$prefix/cuda/bin/nvcc" ] || rm -rf "$prefix/cuda/conda-meta" "$prefix/share/warpbook/done-cuda12.py"
  once cuda12.py script cuda12.py "$prefix/cuda" "$cuda"
}

[ "$(uname -s)" = Linux ] || fail "warpbook runs on Linux. On Windows use WSL 2, and on macOS a Linux container."
if [ ! -e "$prefix/share/warpbook/prefix" ]; then
  # Only a folder that was empty may be removed whole by `warpbook uninstall`.
  if [ -z "$(ls -A -- "$prefix" 2>/dev/null)" ]; then
    ownership=own
  elif [ -e "$prefix/bin" ] && [ ! -e "$prefix/pyvenv.cfg" ] && [ ! -e "$prefix/conda-meta" ]; then
    fail "$prefix holds other programs. Give warpbook a folder of its own, such as $prefix/warpbook."
  else
    ownership=shared
  fi
  mkdir -p -- "$prefix/share/warpbook" || fail "cannot write to $prefix"
  echo $ownership >"$prefix/share/warpbook/prefix"
fi

echo "==> Python environment in $prefix"
if needs_environment; then
  make_environment || fail "this Python has neither venv nor pip. On Debian and Ubuntu they are in python3-venv."
fi
[ "$(minor_version "$prefix/bin/python")" -ge 10 ] ||
  fail "the environment in $prefix has $("$prefix/bin/python" --version), and warpbook needs 3.10 or later."

choice=$(script choose_cuda.py)
mend_wheels || fail "$(pip_failed "A damaged wheel")"

echo "==> JupyterLab"
[ -x "$prefix/bin/jupyter-lab" ] || rm -f "$prefix/share/warpbook/done-jupyter.txt"
once jupyter.txt pip_install jupyter.txt || fail "$(pip_failed JupyterLab)"

cuda=${choice%% *}
echo "==> NVIDIA's compilers (under NVIDIA's licence): CUDA $choice"
if "install_cuda_${cuda%.*}"; then
  echo "$choice" >"$prefix/share/warpbook/cuda-choice"
else
  rm -f "$prefix/share/warpbook/cuda-choice"
  echo "    They could not be installed, for the reason above. A CUDA toolkit on this machine will be used, if there is one."
fi

echo "==> The headers of cuBLAS, cuFFT and NVTX (under NVIDIA's licences)"
[ -d "$prefix/share/warpbook/include" ] || rm -f "$prefix/share/warpbook/done-headers.py"
once headers.py script headers.py "$prefix/share/warpbook/include" "$cuda" ||
  echo "    They could not be installed, for the reason above. Only programs that use those libraries need them."

if [ -n "$libraries" ]; then
  echo "==> cuBLAS and cuFFT for a GPU (under NVIDIA's licence)"
  if [ "${cuda%.*}" = 12 ]; then
    script cuda12.py "$prefix/cuda" "$cuda" libcublas libcufft
  else
    pip_install libraries.txt
  fi || fail "the libraries could not be installed. The error above says why."
fi

echo "==> Rust and a C++ compiler"
if [ ! -x "$prefix/toolchain/bin/rustc" ]; then
  rm -rf "$prefix/toolchain/conda-meta" "$prefix/share/warpbook/done-toolchain.py"
fi
once toolchain.py script toolchain.py "$prefix/toolchain" "$cuda" ||
  fail "the compilers could not be installed. The error above says why."
script prune.py "$prefix"
