"""Fetches the headers of cuBLAS, cuFFT and NVTX, and none of their libraries. Usage: headers.py FOLDER CUDA_VERSION"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from conda import MINUTES_TO_SOLVE, subdir
from rattler import Gateway, Subdir, Version, install

PACKAGES = ["libcublas-dev", "libcufft-dev", "cuda-nvtx-dev"]


async def fetch(folder: Path, cuda: str) -> None:
    """Takes the packages without what they depend on. One that this CUDA lacks comes from the next that has it."""
    found = await Gateway().query(["conda-forge"], [Subdir(subdir())], PACKAGES, recursive=False)
    records = sorted((record for records in found for record in records), key=lambda record: record.version)
    chosen = {}
    for record in reversed(records):
        bounds = [need.split(">=")[1].split(",")[0] for need in record.depends if need.startswith("cuda-version >=")]
        if bounds and Version(bounds[0]) >= Version(cuda):
            chosen[record.name.normalized] = record
    if missing := set(PACKAGES) - set(chosen):
        raise LookupError(f"there is no {', '.join(sorted(missing))} for CUDA {cuda}")
    await install(list(chosen.values()), folder / "files", cache_dir=folder / "cache", show_progress=False)


def main() -> None:
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as temporary:
        try:
            asyncio.run(asyncio.wait_for(fetch(Path(temporary), sys.argv[2]), 60 * MINUTES_TO_SOLVE))
        except Exception as error:  # noqa: BLE001 - rattler's errors share no base class
            sys.exit(f"conda-forge: {error!r}")
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(next(Path(temporary).glob("files/targets/*/include")), folder)


if __name__ == "__main__":
    main()
