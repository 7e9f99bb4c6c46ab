"""Prints the version of CUDA to install, then the reason: the newest that this machine's driver and GPU can run."""

import ctypes
import os
import sys

Version = tuple[int, int]

# Newest first. A driver refuses PTX from a compiler that is newer than itself.
VERSIONS = [(13, 0), (12, 9), (12, 8), (12, 6), (12, 4), (12, 2)]
OLDEST_CARD = {13: (7, 5), 12: (5, 0)}
CAPABILITY_ATTRIBUTES = (75, 76)


def text(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def ask_driver() -> tuple[Version | None, Version | None]:
    """The newest CUDA that the driver supports, and the compute capability of its first GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None, None
    version, card, major, minor = (ctypes.c_int() for _ in range(4))
    if driver.cuDriverGetVersion(ctypes.byref(version)) or not version.value:
        return None, None
    supported = (version.value // 1000, version.value % 1000 // 10)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(card), 0):
        return supported, None
    for part, attribute in zip((major, minor), CAPABILITY_ATTRIBUTES, strict=True):
        if driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, card):
            return supported, None
    return supported, (major.value, minor.value)


def choose(driver: Version | None, card: Version | None) -> tuple[Version, str]:
    if driver is None:
        return VERSIONS[0], "there is no NVIDIA driver, and the simulator runs any"
    found = f"the driver supports CUDA {text(driver)}"
    if card:
        found += f" and the GPU has compute capability {text(card)}"
    for version in VERSIONS:
        if version <= driver and (card is None or card >= OLDEST_CARD[version[0]]):
            return version, found
    return VERSIONS[0], f"{found}, which is too old for warpbook, so cells will run on the simulator"


def main() -> None:
    asked, known = os.environ.get("WARPBOOK_CUDA_VERSION"), [text(version) for version in VERSIONS]
    if asked in known:
        print(f"{asked} because WARPBOOK_CUDA_VERSION asked for it")
    elif asked:
        sys.exit(f"warpbook: WARPBOOK_CUDA_VERSION is `{asked}`, but it must be one of {', '.join(known)}.")
    else:
        version, reason = choose(*ask_driver())
        print(f"{text(version)} because {reason}")


if __name__ == "__main__":
    main()
