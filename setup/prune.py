"""Removes the large files that come with the compilers and that nothing uses. Usage: prune.py PREFIX"""

import filecmp
import os
import sys
from pathlib import Path

UNUSED_BY_CONDA_FOLDER = [
    "*/sysroot/usr/lib64/locale/locale-archive.tmpl",
    "libexec/gcc/*/*/cc1obj*",
    "bin/rust-analyzer",
    "targets/*/lib/libnvrtc*.alt.so*",
    "lib/libnvrtc*.alt.so*",
]
# NVRTC and its built-ins come twice.
UNUSED_IN_WHEELS = ".alt.so"


def prune_wheels(prefix: Path) -> None:
    """A file leaves its wheel's record too, so that the wheel does not count as damaged."""
    for site in prefix.glob("lib/python3*/site-packages"):
        for record in site.glob("nvidia_cuda_nvrtc-*.dist-info/RECORD"):
            rows = record.read_text().splitlines(keepends=True)
            record.write_text("".join(row for row in rows if UNUSED_IN_WHEELS not in row))
            for row in rows:
                if UNUSED_IN_WHEELS in row:
                    (site / row.split(",")[0]).unlink(missing_ok=True)


def link_second_llvm(toolchain: Path) -> None:
    """Rust's linker has a copy of the compiler's LLVM."""
    for copy in toolchain.glob("lib/rustlib/*/lib/libLLVM.so*"):
        first = toolchain / "lib" / copy.name
        if not copy.is_symlink() and first.is_file() and filecmp.cmp(first, copy):
            copy.unlink()
            copy.symlink_to(os.path.relpath(first, copy.parent))


def main() -> None:
    prefix = Path(sys.argv[1])
    for folder in ["toolchain", "cuda"]:
        for pattern in UNUSED_BY_CONDA_FOLDER:
            for file in (prefix / folder).glob(pattern):
                file.unlink()
    link_second_llvm(prefix / "toolchain")
    prune_wheels(prefix)


if __name__ == "__main__":
    main()
