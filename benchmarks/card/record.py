"""Records the time of each launch in some folders of kernel families: record.py FOLDER... OUT.json

It needs a GPU, nvcc and CuPy. tests/timing/README.md describes the families.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np

CASE = re.compile(r"^// case (\S+) kernel=(\S+) grid=(\S+) block=(\S+) shared=(\d+) args=(\S+)$", re.MULTILINE)
TYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i32": np.int32, "u32": np.uint32, "u8": np.uint8}
SAMPLE_MICROSECONDS, SAMPLES, MOST_LAUNCHES = 3000, 3, 1000
SCRATCH = tempfile.TemporaryDirectory()


def build(source: Path) -> Path:
    cubin = Path(SCRATCH.name, f"{source.stem}.cubin")
    subprocess.run(["nvcc", "-cubin", "-arch=native", "-w", source, "-o", cubin], check=True)
    return cubin


def microseconds(launch: Callable[[], None]) -> float:
    """The median time of one launch with warm caches, from a graph of many."""
    cp.cuda.Device().synchronize()
    stream, start, end = cp.cuda.Stream(non_blocking=True), cp.cuda.Event(), cp.cuda.Event()

    def median(launches: int, samples: int) -> float:
        stream.begin_capture()
        try:
            for _ in range(launches):
                launch()
        finally:
            graph = stream.end_capture()
        times = []
        for _ in range(samples):
            graph.launch(stream)  # Warms up, and keeps the device busy while the timed graph is queued.
            start.record(stream)
            graph.launch(stream)
            end.record(stream)
            end.synchronize()
            times.append(1000 * cp.cuda.get_elapsed_time(start, end) / launches)
        return float(statistics.median(times))

    with stream:
        rough = median(1, 1)
        if rough < 100:
            rough = median(20, 1)
        return round(median(max(1, min(MOST_LAUNCHES, round(SAMPLE_MICROSECONDS / rough))), SAMPLES), 3)


@cache
def argument(text: str, seed: int) -> Any:
    role, *rest = text.split(":")
    if role in TYPES:
        return TYPES[role](float(rest[0]))
    dtype, count = TYPES[rest[0]], int(rest[1])
    random = np.random.default_rng(seed)
    if role == "out":
        return cp.zeros(count, dtype)
    if np.issubdtype(dtype, np.integer):
        return cp.asarray(random.integers(0, np.iinfo(dtype).max, count, dtype, endpoint=True))
    if dtype is np.float16:
        return cp.asarray((random.integers(0, 2048, count) / 2048).astype(dtype))
    return cp.asarray(random.random(count, dtype))


def launches(folders: list[Path]) -> Iterator[tuple[str, Callable[[], None]]]:
    sources = [source for folder in folders for source in sorted(folder.glob("*.cu"))]
    with ThreadPoolExecutor(16) as pool:
        modules = [cp.RawModule(path=str(cubin)) for cubin in pool.map(build, sources)]
    for source, module in zip(sources, modules, strict=True):
        for name, kernel, grid, block, shared, arguments in CASE.findall(source.read_text()):
            shape = [tuple(map(int, sizes.split(","))) for sizes in (grid, block)]
            texts = arguments.split(",")
            values = tuple(argument(text, seed) for seed, text in enumerate(texts, 1))
            for text, value in zip(texts, values, strict=True):
                if text.startswith("out:"):
                    value.fill(0)
            yield f"{source.stem}/{name}", partial(module.get_function(kernel), *shape, values, shared_mem=int(shared))
        argument.cache_clear()


def device_name() -> str:
    return str(cp.cuda.runtime.getDeviceProperties(0)["name"].decode())


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    *folders, out = map(Path, sys.argv[1:])
    times = {}
    for name, launch in launches(folders):
        times[name] = microseconds(launch)
        out.write_text(json.dumps({"device": device_name(), "microseconds": times}, indent=1) + "\n")


if __name__ == "__main__":
    main()
