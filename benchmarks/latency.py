"""Times warpbook's edit-and-run loop beside its peers, and prints the table of docs/performance.md."""

import argparse
import ctypes
import itertools
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from gpu_rows import allocation_rows, gpu_rows
from kernels import Kernel, Row, interleave, start

WARPBOOK = ["warpbook", "kernel"]
# No two edits are alike, in this run or in another, so that no cache can answer for one.
EDITS = itertools.count(time.time_ns() // 10**6 % 10**9)

KERNEL = """__global__ void NAME(int n, float a, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i] + EDIT;
}"""
LAUNCH = """let n = 1000;
let x = DeviceBuffer::from_slice(&vec![EDIT.0f32; n])?;
let mut y = DeviceBuffer::from_slice(&vec![2.0f32; n])?;
saxpy<<<blocks(n, 256), 256>>>(n, 2.0, &x, &mut y)?;
"""
ITS_RUST = """let n = 1000;
let x = vec![EDIT.0f32; n];
let mut y = vec![2.0f32; n];
y.iter().sum::<f32>()"""
SUM = "y.to_vec()?.iter().sum::<f32>()"
TILED = """__global__ void product(int n, const float* a, float* c) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int tile = 0; tile < n; tile += 16) {
        left[y][x] = a[row * n + tile + x], right[y][x] = a[(tile + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}"""
CUB = """#include <cub/cub.cuh>
__global__ void total(void* room, size_t bytes, double* in, double* out, int n) {
    cub::DeviceReduce::Sum(room, bytes, in, out, n);
}"""
PROGRAM = """#include <cstdio>
__global__ void hello() { printf("hello\\n"); }
int main() { hello<<<1, 1>>>(); return cudaDeviceSynchronize(); }"""


def edited(code: str, name: str = "saxpy") -> str:
    return code.replace("NAME", name).replace("EDIT", str(next(EDITS)))


def block(code: str) -> str:
    return f"cuda! {{\n{code}\n}}\n"


def toolkit_root() -> Path:
    doctor = subprocess.run(["warpbook", "doctor"], capture_output=True, text=True, check=True).stdout
    return Path(re.findall(r"NVRTC +CUDA \S+ in (.*)", doctor)[0])


def bare_nvrtc(root: Path) -> Callable[[str], float]:
    libraries = [sorted(root.glob(f"lib*/{name}.so.1*"))[0] for name in ["libnvrtc-builtins", "libnvrtc"]]
    _, nvrtc = (ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL) for path in libraries)

    def compile_once(source: str) -> float:
        program, flags = ctypes.c_void_p(), (ctypes.c_char_p * 2)(b"-arch=compute_90", b"-std=c++17")
        began = time.perf_counter()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"bare.cu", 0, None, None)
        if nvrtc.nvrtcCompileProgram(program, len(flags), flags) != 0:
            raise RuntimeError("NVRTC refused the peer's source")
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        return time.perf_counter() - began

    return compile_once


def nvcc(root: Path, source: str, *flags: str) -> float:
    with TemporaryDirectory() as folder:
        Path(folder, "a.cu").write_text(source)
        began = time.perf_counter()
        subprocess.run([root / "bin/nvcc", "-arch=compute_90", f"-L{root}/lib", *flags, "a.cu"], cwd=folder, check=True)
        return time.perf_counter() - began


def start_rows(evcxr: list[str], rounds: int) -> Iterator[Row]:
    def once(command: list[str], first: str) -> tuple[float, float, float]:
        with start(command) as kernel:
            kernel.run(first)
            answered = time.perf_counter() - kernel.started
            kernel.run("let v = vec![1];")
            time.sleep(1)
            return kernel.ready_after, answered, kernel.mebibytes()

    first = "plot::line(&y.to_vec()?)"
    runs = [(once(WARPBOOK, edited(block(KERNEL) + LAUNCH + first)), once(evcxr, "1 + 1")) for _ in range(rounds)]
    ready, answered, memory = ([median(run[side][figure] for run in runs) for side in (0, 1)] for figure in range(3))
    yield Row("kernel ready", "evcxr", ready[0], ready[1])
    yield Row("first saxpy result after start", "evcxr's first `1 + 1`", answered[0], answered[1])
    yield Row("idle memory, all processes", "evcxr", memory[0], memory[1], "MiB")


def warm_rows(ours: Kernel, theirs: Kernel, rounds: int) -> Iterator[Row]:
    def row(work: str, peer: str, mine: Callable[[], str], other: str) -> Row:
        times = interleave(rounds, lambda _: ours.run(mine()), lambda _: theirs.run(edited(other)))
        return Row(work, peer, *times)

    plain, fresh = "(0..EDITu64).take(100).sum::<u64>()", "let v = vec![EDITu64; 100];\nv.iter().sum::<u64>()"
    yield row("warm Rust cell", "evcxr", lambda: edited(plain), plain)
    yield row("warm Rust cell with new variables", "evcxr", lambda: edited(fresh), fresh)
    peer, rust = "its Rust in evcxr", edited(LAUNCH + SUM)
    yield row("mixed cell, both languages edited", peer, lambda: edited(block(KERNEL) + LAUNCH + SUM), ITS_RUST)
    yield row("mixed cell, only its CUDA edited", peer, lambda: edited(block(KERNEL)) + rust, ITS_RUST)


def cuda_rows(root: Path, rounds: int) -> Iterator[Row]:
    peer = bare_nvrtc(root)

    def row(work: str, kernel: Kernel) -> Row:
        def cell(_: int) -> float:
            seconds = kernel.run("%%cuda\n" + edited(KERNEL))
            # The builds that go on in the background must not slow the peer.
            time.sleep(0.2)
            return seconds

        return Row(work, "bare NVRTC", *interleave(rounds, cell, lambda _: peer(edited(KERNEL))))

    with start(WARPBOOK) as kernel:
        kernel.run("let ready = vec![1];")
        yield row("`%%cuda` cell", kernel)
        kernel.run(f"%%cuda\n{CUB}")
        for number in range(100):
            kernel.run("%%cuda\n" + edited(KERNEL, f"earlier_{number}"))
        yield row("`%%cuda` cell after cub and 100 definitions", kernel)
        kernel.run(f"%%cuda\n{PROGRAM}")
    for work, source, flags in [("cub cell", CUB, ["-rdc=true", "-ptx"]), ("whole program", PROGRAM, [])]:
        with start(WARPBOOK) as kernel:
            kernel.run("let ready = vec![1];")
            seconds = kernel.run(f"%%cuda\n{source}")
        yield Row(f"unchanged {work} after a restart", "nvcc", seconds, nvcc(root, source, *flags))


def check_rows(rounds: int) -> Iterator[Row]:
    """Each launch needs far more than a rehearsal's budget, and the cell is unchanged, so nothing is compiled."""
    launches = "product<<<(8, 8), (16, 16)>>>(128, &a, &mut c)?;\n" * 8
    with start(WARPBOOK) as kernel:
        kernel.run(block(TILED) + "let a = DeviceBuffer::<f32>::zeros(1 << 14)?;")
        kernel.run("let mut c = DeviceBuffer::<f32>::zeros(1 << 14)?;")
        cells = [f":check auto\n{launches}", f":check off\n{launches}"]
        rehearsed, bare = interleave(rounds, lambda _: kernel.run(cells[0]), lambda _: kernel.run(cells[1]))
        yield Row("what `:check auto` adds to `:check off` when it spends its whole budget", "", rehearsed - bare)


def trace_rows(rounds: int) -> Iterator[Row]:
    """Each cell is timed once it has been compiled."""
    product = "trace(|| product<<<(4, 4), (16, 16)>>>(64, &a, &mut c))?"
    cells = {
        "a block of a 64 × 64 tiled product": f"{product}.block((1, 2))",
        "`.why` for an element of that product": f"{product}.why(&c, 2000)?",
        "block 4,000 of a million threads": "trace(|| saxpy<<<4096, 256>>>(1 << 20, 2.0, &a, &mut c))?.block(4000)",
    }
    with start(WARPBOOK) as kernel:
        kernel.run(
            block(TILED) + edited(block(KERNEL)) + "let a = DeviceBuffer::from_slice(&random::<f32>(1 << 20, 1))?;"
        )
        kernel.run("let mut c = DeviceBuffer::<f32>::zeros(1 << 20)?;")
        for work, cell in cells.items():
            kernel.run(cell)
            yield Row(work, "", median(kernel.run(cell) for _ in range(rounds)))
            yield Row("its output", "", kernel.output_bytes / 2**10, unit="KiB")


def recovery_rows(rounds: int) -> Iterator[Row]:
    mishaps = {
        "an illegal address": "wild<<<1, 1>>>(DevicePtr::<u8>::null())?;",
        "a device assert": "insist<<<1, 1>>>(0)?;",
        "an interrupted kernel": 'forever<<<1, 1>>>(&mut DeviceBuffer::<i32>::zeros(1)?)?; println!("on");',
    }
    faulty = """__global__ void wild(char* p) { *p = 1; }
        __global__ void insist(int n) { assert(n); }
        __global__ void forever(volatile int* p) { for (;;) *p += 1; }"""
    with start(WARPBOOK) as kernel:

        def interrupt_on_output(message: dict[str, object]) -> None:
            if message["msg_type"] == "stream":
                kernel.manager.interrupt_kernel()

        def next_cell(mishap: str) -> float:
            reply = kernel.client.execute_interactive(f":check off\n{mishap}", output_hook=interrupt_on_output)
            if reply["content"]["status"] != "error":
                raise RuntimeError(f"{mishap} did not fail")
            return kernel.run(":check auto\n" + edited(LAUNCH + SUM))

        kernel.run(edited(block(KERNEL) + block(faulty) + LAUNCH))
        for what, mishap in mishaps.items():
            yield Row(f"the cell after {what}", "", median(next_cell(mishap) for _ in range(rounds)))


def ageing_rows(rounds: int) -> Iterator[Row]:
    def cell(kernel: Kernel) -> float:
        return kernel.run(edited(block(KERNEL) + LAUNCH + SUM))

    with start(WARPBOOK) as old, start(WARPBOOK) as young:
        for _ in range(8):
            cell(young)
        for _ in range(498):
            cell(old)
        yield Row("cell 500", "cell 10", *interleave(rounds, lambda _: cell(old), lambda _: cell(young)))
        yield Row("memory at cell 500", "at cell 10", old.mebibytes(), young.mebibytes(), "MiB")
        same = edited(block(KERNEL) + LAUNCH + SUM)
        sizes = []
        for runs in (10, 200):
            for _ in range(runs):
                young.run(same)
            sizes.append(young.mebibytes())
        yield Row("memory after 200 more runs of one cell", "after 10", sizes[1], sizes[0], "MiB")


def main() -> None:
    groups = ["start", "warm", "cuda", "check", "trace", "recovery", "ageing", "allocation", "gpu"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=groups, default=groups[:-2], help="the last two need a GPU, and gpu CuPy"
    )
    parser.add_argument("--evcxr", default="evcxr_jupyter", help="the stock kernel, version 0.22.0")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    evcxr, root = [options.evcxr, "--control_file"], toolkit_root()

    def warm() -> Iterator[Row]:
        with start(WARPBOOK) as ours, start(evcxr) as theirs:
            yield from warm_rows(ours, theirs, options.rounds)

    rows = {
        "start": start_rows(evcxr, 3),
        "warm": warm(),
        "cuda": cuda_rows(root, options.rounds),
        "check": check_rows(options.rounds),
        "trace": trace_rows(options.rounds),
        "recovery": recovery_rows(options.rounds),
        "ageing": ageing_rows(options.rounds),
        "allocation": allocation_rows(WARPBOOK, options.rounds),
        "gpu": gpu_rows(WARPBOOK, root, options.rounds),
    }
    print("| work | warpbook | peer | peer's | ratio |\n|---|---|---|---|---|")
    for group in options.only:
        for row in rows[group]:
            print(row, flush=True)


if __name__ == "__main__":
    main()
