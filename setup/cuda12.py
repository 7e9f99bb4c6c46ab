"""Installs a CUDA 12 from conda-forge, since NVIDIA's wheels of it have no nvcc.

Usage: cuda12.py FOLDER VERSION [PACKAGE...]
"""

import sys
from pathlib import Path

from conda import install_packages, subdir


def main() -> None:
    folder, version = Path(sys.argv[1]), sys.argv[2]
    parts = [
        "cuda-nvcc-impl",
        "cuda-nvrtc-dev",
        "cuda-cudart-dev",
        f"cuda-cccl_{subdir()}",
        "cuda-nvdisasm",
        "libcurand-dev",
    ]
    install_packages(folder, [f"cuda-version={version}", *parts, *sys.argv[3:]])


if __name__ == "__main__":
    main()
