"""Runs the microbenchmarks of kernels.cu and host.cu: measure.py OUT.json

It needs a GPU, nvcc and CuPy. constants.py turns the result into a card's file.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np
from record import build, device_name, microseconds

HERE = Path(__file__).parent
INSTRUCTIONS = """single double_precision half_precision integer integer_product special conversion shuffle
single_division single_root double_division double_root integer_division long_division bit_count half_to_single
integer_to_single vote warp_sum barrier tensor"""
# How many lanes go to one line, and how many words apart they are in it.
LINE_PATTERNS = [(32, 1), (16, 1), (8, 1), (4, 8), (2, 8), (1, 0)]


class Card:
    def __init__(self) -> None:
        self.module = cp.RawModule(path=str(build(HERE / "kernels.cu")))
        self.properties = cp.cuda.runtime.getDeviceProperties(0)
        self.multiprocessors = self.properties["multiProcessorCount"]
        self.data = cp.zeros(1 << 28, np.uint32)
        self.times: dict[str, float] = {}

    def time(self, kernel: str, blocks: int, threads: int, *arguments: Any, shared: int = 0) -> float:
        function = self.module.get_function(kernel)
        if shared:
            function.max_dynamic_shared_size_bytes = shared
        values = tuple(np.uint32(value) if isinstance(value, int) else value for value in arguments)
        return microseconds(partial(function, (blocks,), (threads,), values, shared_mem=shared))

    def once(self, name: str, *launch: Any, shared: int = 0) -> None:
        self.times[name] = self.time(*launch, shared=shared)

    def step(self, name: str, *launch: Any, rounds: int, steps: int = 16) -> None:
        """Keeps the time of one step of each thread, without that of the launch."""
        short, long = (self.time(*launch, count) for count in (rounds, 2 * rounds))
        self.times[name] = (long - short) / rounds / steps


def launches(card: Card) -> None:
    for cycles in (1_000_000, 3_000_000):
        card.once(f"spin {cycles}", "spin", 1, 1, np.int64(cycles))
    card.once("nothing", "nothing", 1, 1)
    card.once("copy_word", "copy_word", 1, 32, card.data, card.data[1024:])
    for threads, shared in product((32, 128, 256, 512, 1024), (0, 200 << 10)):
        card.once(
            f"1000_blocks_each {threads} {shared}", "nothing", 1000 * card.multiprocessors, threads, shared=shared
        )


def instructions(card: Card) -> None:
    for name in INSTRUCTIONS.split():
        values = cp.ones(8192, np.float64 if "double" in name else np.float32)
        card.step(f"{name} alone", f"{name}_chain", 1, 32, values, rounds=50, steps=64)
        card.step(f"{name} 32_warps", f"{name}_wide", card.multiprocessors, 1024, values, rounds=20, steps=64)
    card.step("barrier 8_warps", "barrier_chain", 1, 256, card.data, rounds=50, steps=64)
    for threads in (32, 1024):
        card.step(f"empty_loop {threads}", "empty_loop", 1, threads, card.data, rounds=2000, steps=1)
    card.step("fence", "fence", 1, 32, card.data, rounds=10)
    for blocks, threads in ((1, 1), (1, 32), (32, 32), (32, 256)):
        card.step(f"allocate {blocks * threads}", "allocate", blocks, threads, card.data, rounds=2, steps=1)


def latencies(card: Card) -> None:
    for name in ("shared", "constant", "atomic"):
        card.step(f"chase_{name}", f"chase_{name}", 1, 1, cp.zeros(64, np.uint32), rounds=50)
    for kib in (16, 128, 192, 208, 224, 240, 256, 320, 4 << 10, 16 << 10, 24 << 10, 32 << 10, 48 << 10, 1 << 19):
        order = np.random.default_rng(1).permutation(8 * kib).astype(np.uint32) * 32
        following = cp.zeros(256 * kib, np.uint32)
        following[cp.asarray(order)] = cp.asarray(np.roll(order, -1))
        for lanes in (1, 32) if kib in (4 << 10, 1 << 19) else (1,):
            starts = cp.asarray(order[np.linspace(0, len(order) - 1, lanes * card.multiprocessors).astype(int)])
            card.step(
                f"chase {kib} {lanes}", "chase_global", card.multiprocessors, lanes, following, starts, rounds=128
            )


def on_chip(card: Card) -> None:
    full = (card.multiprocessors, 1024, card.data)
    strides = [(32, 0), (1, 1), (16, 1), (2, 1), (1, 2), (1, 8), (16, 32), (4, 36), (1, 32), (1, 33)]
    for kernel in ("l1_2", "l1_4", "l1_8", "l1_16", "shared_4", "shared_8", "shared_16"):
        for together, stride in strides if kernel.endswith("_4") else strides[:4]:
            card.step(f"read_{kernel} {together} {stride}", f"read_{kernel}", *full, together, stride, 0, rounds=30)
    for bits, together in product((6, 9, 10, 12, 14), (32, 1)):
        card.step(f"read_constant {bits} {together}", "read_constant", *full, bits, together, rounds=2)
    card.step("read_constant alone", "read_constant", 1, 32, card.data, 12, 32, rounds=20)
    for kind, (bits, stride) in product(("count", "add", "add_float", "add_double"), ((0, 0), (3, 0), (8, 0), (11, 1))):
        card.step(f"{kind}_shared {bits} {stride}", f"{kind}_shared", *full, bits, stride, rounds=2)
        card.step(f"{kind}_shared {bits} {stride} alone", f"{kind}_shared", 1, 32, card.data, bits, stride, rounds=8)


def off_chip(card: Card) -> None:
    everywhere = 2 * card.multiprocessors
    for kind, (together, stride) in product(("read", "write", "add", "add_float"), LINE_PATTERNS):
        for place, blocks, bits in (("one", 1, 16), ("l2", everywhere, 16), ("dram", everywhere, 23)):
            launch = (f"{kind}_lines", blocks, 1024, card.data, bits, together, stride)
            card.step(f"{kind}_lines {place} {together} {stride}", *launch, rounds=4)
    for kind, bits in product(("add", "add_float"), (0, 1, 2, 3, 5, 7, 9)):
        card.step(
            f"{kind}_lines hot {bits}", f"{kind}_lines", card.multiprocessors, 256, card.data, bits, 32, 1, rounds=2
        )
    for kind, bits in product(("add", "add_float", "add_double"), (0, 3, 5, 6, 7, 8, 10, 12, 14, 16)):
        card.step(f"{kind}_global {bits}", f"{kind}_global", card.multiprocessors, 128, card.data, bits, rounds=1)
    card.data.fill(0)
    for mib in (8, 16, 20, 24, 28, 32, 36, 40, 48, 56, 64, 96, 512):
        card.once(f"read_once {mib}", "read_once", 128 * mib, 256, card.data, card.data)
        card.once(f"write_once {mib}", "write_once", 128 * mib, 256, card.data)
        card.once(f"copy_all {mib}", "copy_all", 128 * mib, 256, card.data, card.data[mib << 17 :])
    for blocks in (1, 8, 32, everywhere):
        card.step(f"read_16_mib {blocks}", "read_all", blocks, 1024, card.data, card.data, 1 << 20, rounds=2, steps=1)


def host() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["nvcc", "-arch=native", HERE / "host.cu", "-o", f"{folder}/host"], check=True)
        return json.loads(subprocess.run(f"{folder}/host", check=True, capture_output=True).stdout)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    card = Card()
    for group in (launches, instructions, latencies, on_chip, off_chip):
        group(card)
    numbers = {name: value for name, value in card.properties.items() if isinstance(value, int)}
    result = {"device": device_name(), "properties": numbers, "microseconds": card.times | host()}
    Path(sys.argv[1]).write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    main()
