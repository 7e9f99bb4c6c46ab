#!/bin/sh
# Sets up what the tests need, then runs the linters and every test. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/warpbook
prefix=${WARPBOOK_TEST_PREFIX:-$cache/test-prefix}
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$cache/target}"
./install.sh --prefix "$prefix"
"$prefix/bin/python" -m pip install --quiet --disable-pip-version-check -r tests/requirements.txt
export PATH="$prefix/toolchain/bin:$prefix/bin:$PATH" VIRTUAL_ENV="$prefix"

cargo fmt --all --check
cargo clippy --release --locked --workspace --all-targets -- -D warnings
find . -name '*.sh' -not -path './target/*' -not -path './carry/*' -exec shellcheck .ci/run classroom/gradescope/run_autograder {} +
ruff check .
ruff format --check .
mypy
# npm installs beside the sources, so it gets a copy of them.
rm -rf "$prefix/viewer"
cp -r src/trace/viewer "$prefix/viewer"
cp src/jupyterlab/extension.js "$prefix/viewer"
(cd "$prefix/viewer" && npm ci --silent --no-audit --no-fund --prefer-offline && npm run --silent lint)

# Every file but git's, cargo's and Python's own, with its time.
list_checkout() {
  find . \( -name .git -o -name target -o -name __pycache__ -o -name .pytest_cache \) -prune -o ! -type d -printf '%p %T@\n' | sort
}
before=$(mktemp)
trap 'rm -f "$before"' EXIT
list_checkout >"$before"

cargo test --release --locked --workspace
WARPBOOK_BIN=$prefix/bin/warpbook pytest --numprocesses=2 --dist=loadfile "$@"

list_checkout | diff "$before" - || { echo "These files of the checkout changed while the tests ran." >&2; exit 1; }
