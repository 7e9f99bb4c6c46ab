"""Installs packages from conda-forge, with no conda and no root. Usage: conda.py FOLDER PACKAGE..."""

import asyncio
import os
import platform
import sys
import tempfile
from pathlib import Path

from rattler import VirtualPackage, install, solve

SUBDIR = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
MINUTES_TO_SOLVE = 5
MINUTES_TO_DOWNLOAD = 60


async def fetch(folder: Path, packages: list[str], cache: str) -> None:
    solving = solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    records = await asyncio.wait_for(solving, 60 * MINUTES_TO_SOLVE)
    print(f"      {len(records)} packages, {sum(record.size or 0 for record in records) >> 20} MiB", flush=True)
    installing = install(records, target_prefix=folder, cache_dir=Path(cache), show_progress=sys.stderr.isatty())
    await asyncio.wait_for(installing, 60 * MINUTES_TO_DOWNLOAD)


def subdir() -> str:
    return SUBDIR.get(platform.machine()) or sys.exit(f"CUDA has no compilers for {platform.machine()}.")


def install_packages(folder: Path, packages: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # A cache that stayed would hold on to every file that prune.py removes.
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        try:
            asyncio.run(fetch(folder, packages, os.environ.get("RATTLER_CACHE_DIR") or temporary))
        except asyncio.TimeoutError:
            sys.exit("conda-forge did not answer in time.")
        except Exception as error:  # noqa: BLE001 - rattler's errors share no base class
            sys.exit(f"conda-forge: {error}")


if __name__ == "__main__":
    install_packages(Path(sys.argv[1]), sys.argv[2:])
