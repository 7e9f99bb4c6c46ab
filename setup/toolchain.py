"""Installs the pinned Rust, and a C++ compiler that nvcc accepts. Usage: toolchain.py FOLDER CUDA_VERSION"""

import platform
import sys
from pathlib import Path

from conda import install_packages, subdir

# nvcc refuses a g++ that is newer than it knows.
OLDER_GCC = {"12.2": 12, "12.4": 13, "12.6": 13}
GCC = 14


def main() -> None:
    folder, gcc = Path(sys.argv[1]), OLDER_GCC.get(sys.argv[2], GCC)
    # An old C library in the sysroot lets what is built here run on older systems too.
    install_packages(
        folder, ["rust=1.95.0", "rust-src=1.95.0", f"gxx_impl_{subdir()}={gcc}", f"sysroot_{subdir()}=2.28"]
    )
    # gcc's specs name the folder, and would be split at a space in it.
    for specs in folder.glob("lib/gcc/*/*/specs"):
        specs.write_text(specs.read_text().replace(str(folder), str(folder).replace(" ", "\\ ")))
    # rustc and nvcc look for these names.
    for name in ["cc", "gcc", "g++", "c++", "ar"]:
        link = folder / "bin" / name
        link.unlink(missing_ok=True)
        link.symlink_to(f"{platform.machine()}-conda-linux-gnu-{name}")


if __name__ == "__main__":
    main()
