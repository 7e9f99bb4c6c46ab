"""The rows that need a GPU: launches and copies beside CuPy's, and kernels and programs beside nvcc's builds."""

import importlib
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from kernels import Kernel, Row, interleave, start

LAUNCHES = 10_000
FLOATS = 64 << 20

KERNELS = """extern "C" __global__ void touch(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] += 1; }
extern "C" __global__ void churn(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float v = x[i];
    for (int k = 0; k < n; k++) v = v * 0.5f + sqrtf(v + k);
    x[i] = v;
}"""
TIMED_BY_NVCC = """#include <cstdio>
int main() {
    float *x, ms;
    cudaEvent_t start, end;
    cudaMalloc(&x, 4 << 24), cudaMemset(x, 0, 4 << 24), cudaEventCreate(&start), cudaEventCreate(&end);
    churn<<<65536, 256>>>(x, 1000);
    cudaEventRecord(start), churn<<<65536, 256>>>(x, 1000), cudaEventRecord(end);
    cudaEventSynchronize(end), cudaEventElapsedTime(&ms, start, end);
    printf("%g", ms / 1e3);
    return cudaGetLastError();
}"""
LOOP_IN_PROGRAM = """#include <chrono>
#include <cstdio>
int main() {
    float* x;
    cudaMalloc(&x, 128), cudaMemset(x, 0, 128);
    auto began = std::chrono::steady_clock::now();
    // The first round takes the loading and the rehearsals.
    for (int round = 0; round < 2; round++) {
        began = std::chrono::steady_clock::now();
        for (int i = 0; i < 10000; i++) touch<<<1, 32>>>(x, 32);
        cudaDeviceSynchronize();
    }
    printf("%g", std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() / 10000);
    return cudaGetLastError();
}"""
TIMED_BY_EVENTS = """{ let (start, end) = (Event::new()?, Event::new()?);
churn<<<65536, 256>>>(&mut large, 1000)?;
start.record()?; churn<<<65536, 256>>>(&mut large, 1000)?; end.record()?;
print!("{}", start.elapsed_ms(&end)? / 1e3); }"""


def allocation_rows(warpbook: list[str], rounds: int) -> Iterator[Row]:
    """Memory that outlives a fault, beside the driver's own."""
    with start(warpbook) as lasting, start(["env", "WARPBOOK_PLAIN_ALLOCATIONS=1", *warpbook]) as plain:
        for name, size, times in [("1 KiB", 1 << 10, 5000), ("1 MiB", 1 << 20, 500), ("256 MiB", 256 << 20, 20)]:
            cell = f""":device gpu\n{{ DeviceBuffer::<u8>::uninit(1)?; let began = std::time::Instant::now();
                for _ in 0..{times} {{ DeviceBuffer::<u8>::uninit({size})?; }} synchronize()?;
                print!("{{}}", began.elapsed().as_secs_f64() / {times}.0); }}"""

            def cost(kernel: Kernel, cell: str = cell) -> float:
                kernel.run(cell)
                return float(kernel.printed)

            medians = interleave(rounds, lambda _: cost(lasting), lambda _: cost(plain))
            yield Row(f"allocating and freeing {name}", "with `cuMemAlloc`", *medians, "µs")


def gpu_rows(warpbook: list[str], root: Path, rounds: int) -> Iterator[Row]:
    cupy, numpy = importlib.import_module("cupy"), importlib.import_module("numpy")
    touch, wait = cupy.RawKernel(KERNELS, "touch"), cupy.cuda.Device().synchronize
    small, large = cupy.zeros(32, "float32"), cupy.zeros(FLOATS, "float32")
    host, arguments = numpy.ones(FLOATS, "float32"), (small, numpy.int32(32))

    def timed(work: Callable[[], object], times: int) -> float:
        work()
        wait()
        began = time.perf_counter()
        for _ in range(times):
            work()
        wait()
        return (time.perf_counter() - began) / times

    with start(warpbook) as kernel:
        kernel.run(f""":device gpu\ncuda! {{\n{KERNELS}\n}}
            let (mut small, mut large) = (DeviceBuffer::<f32>::zeros(32)?, DeviceBuffer::<f32>::zeros({FLOATS})?);
            let host = vec![1.0f32; {FLOATS}];""")

        def printed(code: str) -> float:
            kernel.run(code)
            return float(kernel.printed)

        def row(work: str, peer: str, rust: str, python: Callable[[], object], times: int) -> Row:
            cell = f"""{{ {rust} synchronize()?; let began = std::time::Instant::now();
                for _ in 0..{times} {{ {rust} }} synchronize()?;
                print!("{{}}", began.elapsed().as_secs_f64() / {times}.0); }}"""
            medians = interleave(rounds, lambda _: printed(cell), lambda _: timed(python, times))
            return Row(work, peer, *medians, "µs" if times > 1 else "ms")

        def launch() -> None:
            touch((1,), (32,), arguments)

        def launch_and_wait() -> None:
            touch((1,), (32,), arguments)
            wait()

        ours = "touch<<<1, 32>>>(&mut small, 32)?;"
        yield row("a launch, in a loop of 10,000", "CuPy", ours, launch, LAUNCHES)
        yield row("launch and wait", "CuPy", ours + "synchronize()?;", launch_and_wait, LAUNCHES)
        yield row("256 MiB copied up", "CuPy", "large.copy_from(&host)?;", lambda: large.set(host), 1)
        yield row("256 MiB copied down", "CuPy", "large.to_vec()?;", large.get, 1)

        def beside_nvcc(work: str, cell: str, main: str, unit: str = "ms") -> Row:
            with TemporaryDirectory() as folder:
                Path(folder, "a.cu").write_text(f"{KERNELS}\n{main}")
                subprocess.run([root / "bin/nvcc", "-arch=native", "a.cu"], cwd=folder, check=True)

                def by_nvcc(_: int) -> float:
                    return float(subprocess.check_output([Path(folder, "a.out")]))

                return Row(work, "built by nvcc", *interleave(5, lambda _: printed(cell), by_nvcc), unit)

        kernel.run("large.fill(0.0)?;")
        yield beside_nvcc("a kernel's own time", TIMED_BY_EVENTS, TIMED_BY_NVCC)
        program = f"%%cuda\n{KERNELS}\n"
        yield beside_nvcc("a kernel's own time, in a program", program + TIMED_BY_NVCC, TIMED_BY_NVCC)
        yield beside_nvcc("a program's launch, in a loop of 10,000", program + LOOP_IN_PROGRAM, LOOP_IN_PROGRAM, "µs")
