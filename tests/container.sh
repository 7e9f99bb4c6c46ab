#!/bin/sh
# Does what the Dockerfile does, in a bare Debian root and with no container engine. Then, as the learner, it asks
# JupyterLab for lesson 1 and runs that lesson. It needs root and debootstrap, and is quick with a wheel in dist/.
# usage: tests/container.sh [ROOT]    ROOT is a fresh root from debootstrap. Without one, it is made.
set -eu
cd "$(dirname "$0")/.."
root=${1:-}
if [ -z "$root" ]; then
  root=$(mktemp -d)
  trap 'rm -rf --one-file-system "$root"' EXIT
  chmod 755 "$root"
  debootstrap --variant=minbase bookworm "$root" >/dev/null
fi

# Whatever authorities this machine trusts, the root must trust too.
mkdir -p "$root/source" "$root/usr/local/share/ca-certificates"
find /usr/local/share/ca-certificates -name '*.crt' -exec cp {} "$root/usr/local/share/ca-certificates" \;
cp /etc/hosts /etc/resolv.conf "$root/etc"
trusted=/etc/ssl/certs/ca-certificates.crt

# The mounts, and every process that is left, end with the command.
inside() {
  user=$1
  shift
  # shellcheck disable=SC2016 # The inner shell expands them.
  unshare --mount --pid --fork sh -c '
    root=$1 && shift && mount --bind -o ro . "$root/source" && mount -t proc proc "$root/proc" && exec chroot "$@"' \
    sh "$root" --userspec="$user:$user" "$root" /usr/bin/env -i PATH=/usr/local/bin:/usr/bin:/usr/sbin \
    PIP_CERT=$trusted SSL_CERT_FILE=$trusted "$@"
}

inside root HOME=/root sh /source/container/set-up.sh
# shellcheck disable=SC2016 # The inner shell expands them.
inside learner HOME=/home/learner JUPYTER_TOKEN=test sh -ec '
  cd
  warpbook lab -- --no-browser --port 18888 --ServerApp.port_retries=0 >lab.log 2>&1 &
  for _ in $(seq 120); do grep -q "is running at" lab.log && break; sleep 1; done
  python3 -c "
from urllib.request import urlopen
for path, expected in [(\"contents/01-your-first-kernel.ipynb\", b\"saxpy\"), (\"kernelspecs\", b\"warpbook\")]:
    assert expected in urlopen(f\"http://127.0.0.1:18888/api/{path}?token=test\").read()"
  warpbook run warpbook-lessons/01-*.ipynb >run.log 2>&1
  grep -q out-of-bounds run.log'
echo "container: ok"
