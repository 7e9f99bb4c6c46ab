"""Turns what measure.py recorded into a card's file: constants.py NAME MEASURED.json > crates/estimate/cards/NAME.toml

Every constant comes from the microbenchmarks. crates/estimate/src/card.rs says what each one means.
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

OPERATIONS = """single double_precision half_precision integer integer_product special single_division single_root
double_division double_root integer_division long_division vote warp_sum tensor"""
MIB = 1 << 20
# Of a multiprocessor in the benchmarks that fill it with one block.
WARPS, SCHEDULERS = 32, 4
# Shared memory and the L1 cache together, which no property of the device tells.
L1_KIB = {75: 96, 80: 192, 86: 128, 89: 128, 90: 256, 100: 256, 120: 128}


def constants(properties: Mapping[str, int], time: Mapping[str, float]) -> dict[str, dict[str, float]]:
    megahertz = 2_000_000 / (time["spin 3000000"] - time["spin 1000000"])
    cycles = {name: value * megahertz for name, value in time.items()}
    multiprocessors, architecture = properties["multiProcessorCount"], 10 * properties["major"] + properties["minor"]

    def per_request(name: str) -> float:
        """Of a benchmark that puts two blocks on each multiprocessor."""
        return cycles[name] / (2 * WARPS * multiprocessors)

    def gb_per_s(name: str) -> float:
        return 7 * MIB / (time[f"{name} {8 * MIB}"] - time[f"{name} {MIB}"]) / 1e3

    def rate(mib: int) -> float:
        return mib / (time[f"read_once {mib}"] - time["nothing"])

    # A chase also computes each address.
    address = cycles["integer_product alone"]
    sizes = sorted(int(name.split()[1]) for name in time if name.startswith("read_once"))
    chases = [(int(name.split()[1]) << 10, value) for name, value in cycles.items() if name.startswith("chase ")]
    small_block, large_block = (cycles[f"1000_blocks_each {threads} 204800"] / 1000 for threads in (32, 1024))
    swap = cycles["add_float_shared 11 1"] / WARPS
    hot_requests = 4 * multiprocessors
    return {
        "": {
            "architecture": architecture,
            "multiprocessors": multiprocessors,
            "megahertz": round(megahertz, -1),
            "peak_gb_per_s": properties["memoryClockRate"] * properties["memoryBusWidth"] / 4e6,
        },
        **{
            f"operations.{name}": {
                "interval": cycles[f"{name} 32_warps"] * SCHEDULERS / WARPS,
                "latency": cycles[f"{name} alone"],
            }
            for name in OPERATIONS.split()
        },
        "control": {
            "launch": cycles["nothing"],
            "block_interval": cycles["1000_blocks_each 32 0"] / 1000,
            "block_turnaround": small_block,
            "warp_turnaround": (large_block - small_block) / (WARPS - 1),
            "branch": cycles["empty_loop 32"] - cycles["integer alone"],
            "barrier_latency": cycles["barrier alone"],
            "barrier_interval": cycles["barrier 32_warps"] / WARPS,
            "fence": cycles["fence"],
            "heap_latency": cycles["allocate 1"] / 2,
            "heap_interval": cycles["allocate 8192"] / 8192 / 2,
        },
        "l1": {
            "bytes": L1_KIB[architecture] << 10,
            "latency": cycles["chase 16 1"] - address,
            "line_interval": cycles["read_l1_4 1 33"] / WARPS / 32,
            "shared_latency": cycles["chase_shared"] - address,
            "swap_interval": swap,
            "swap_latency": cycles["add_float_shared 0 0 alone"] / 32,
            "retries_per_warp": (cycles["add_float_shared 0 0"] / WARPS / 32 / swap - 1) / WARPS,
        },
        "constant": {
            "bytes": max(
                4 << bits
                for bits in (6, 9, 10, 12)
                if time[f"read_constant {bits} 32"] < 2 * time["read_constant 6 32"]
            ),
            "latency": cycles["chase_constant"] - address,
            "interval": cycles["read_constant 6 32"] / WARPS,
            "miss_interval": (cycles["read_constant 14 32"] - cycles["read_constant 6 32"]) / WARPS,
        },
        "link": {
            "line_interval": cycles["read_lines one 1 0"] / WARPS / 32,
            "read_interval": cycles["read_16_mib 1"] / (16 * MIB / 32),
            "write_interval": cycles["write_lines one 32 1"] / WARPS / 4,
        },
        "l2": {
            "whole_bytes": MIB * max(mib for mib in sizes if rate(mib) > 0.9 * rate(24)),
            "useless_bytes": MIB * min(mib for mib in sizes if mib > 24 and rate(mib) < 1.1 * rate(512)),
            "shared_bytes": max(size for size, latency in chases if latency < 1.1 * cycles["chase 4096 1"]),
            "latency": cycles["chase 4096 1"] - address,
            "line_interval": per_request("read_lines l2 1 0") / 32,
            "read_interval": per_request("read_lines l2 32 1") / 4,
            "write_interval": per_request("write_lines l2 32 1") / 4,
            "write_line_interval": per_request("write_lines l2 8 1") / 4,
        },
        "atomics": {
            "latency": cycles["chase_atomic"],
            "sector_interval": cycles["add_global 0"] / hot_requests / 32,
            "packet_interval": cycles["add_lines hot 0"] / (2 * hot_requests) / 5,
            "float_interval": cycles["add_float_global 0"] / hot_requests / 32,
        },
        "dram": {
            "latency": cycles["chase 524288 1"] - address,
            "slowest_latency": cycles["chase 524288 32"] - address,
            "sector_interval": (cycles["copy_all 512"] - cycles["nothing"]) / (512 * MIB / 32),
            "line_interval": per_request("read_lines dram 1 0") / 32,
            "update_interval": per_request("write_lines dram 1 0") / 32,
        },
        "copies": {
            "microseconds": time[f"pinned_download {64 << 10}"],
            "pinned_gb_per_s": gb_per_s("pinned_upload"),
            "pageable_upload_gb_per_s": gb_per_s("pageable_upload"),
            "pageable_download_gb_per_s": gb_per_s("pageable_download"),
            "device_microseconds": time["device_copy 4"] - time["queued_launches 0"],
        },
    }


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    measured = json.loads(Path(sys.argv[2]).read_text())
    print(f"# Made by benchmarks/card/constants.py, from microbenchmarks on an {measured['device']}.")
    print(f'name = "{sys.argv[1]}"')
    for table, values in constants(measured["properties"], measured["microseconds"]).items():
        if table:
            print(f"\n[{table}]")
        for name, value in values.items():
            print(f"{name} = {value if isinstance(value, int) else float(f'{value:.3g}')}")


if __name__ == "__main__":
    main()
