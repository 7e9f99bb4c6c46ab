#!/bin/sh
# Packs an installation into a wheel that holds the program and its prelude, and runs on any Linux with glibc 2.28.
# usage: ./build-wheel.sh [PREFIX [FOLDER]]    PREFIX is where install.sh has built warpbook; FOLDER is by default dist.
set -eu
source_folder=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
prefix=${1:-${XDG_DATA_HOME:-$HOME/.local/share}/warpbook}
folder=${2:-dist}
glibc=2.28

fail() {
  echo "build-wheel.sh: $*" >&2
  exit 1
}

[ -x "$prefix/bin/warpbook" ] || fail "$prefix has no warpbook. Run install.sh first."
prelude=$("$prefix/bin/warpbook" doctor | sed -n 's/^ok  *prelude  *//p')
[ -n "$prelude" ] || fail "the warpbook in $prefix has no prelude. Run install.sh again."
version=$("$prefix/bin/warpbook" --version | cut -d' ' -f2)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$prefix/bin/python" -B "$source_folder/setup/conda.py" "$work/tools" patchelf
"$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --target "$work/python" wheel

data=$work/wheel/warpbook-$version.data
about=$work/wheel/warpbook-$version.dist-info
binutils=$prefix/toolchain/bin/$(uname -m)-conda-linux-gnu
mkdir -p "$data/scripts" "$data/data/lib/warpbook" "$about/licenses" "$folder"
"$binutils-strip" -o "$data/scripts/warpbook" "$prefix/bin/warpbook"
cp -R "$prelude" "$data/data/lib/warpbook"

for file in "$data/scripts/warpbook" "$data"/data/lib/warpbook/*/lib/*.so; do
  # The compiler has named its own folder, which on another machine could be anybody's.
  "$work/tools/bin/patchelf" --remove-rpath "$file"
  newest=$({ echo $glibc && "$binutils-objdump" -T "$file" | sed -n 's/.*GLIBC_\([0-9.]*\).*/\1/p'; } | sort -V | tail -n 1)
  [ "$newest" = $glibc ] || fail "$(basename "$file") needs glibc $newest, so install.sh did not build it."
done

cp "$source_folder/LICENSE" "$about/licenses"
cat >"$about/METADATA" <<END
Metadata-Version: 2.4
Name: warpbook
Version: $version
Summary: $(sed -n 's/^description = "\(.*\)"/\1/p' "$source_folder/pyproject.toml")
License-Expression: MIT
License-File: LICENSE
Requires-Python: >=3.10
END
cat >"$about/WHEEL" <<END
Wheel-Version: 1.0
Generator: build-wheel.sh
Root-Is-Purelib: false
Tag: py3-none-manylinux_$(echo $glibc | tr . _)_$(uname -m)
END
PYTHONPATH=$work/python "$prefix/bin/python" -m wheel pack --dest-dir "$folder" "$work/wheel"
