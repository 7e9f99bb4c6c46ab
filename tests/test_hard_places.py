"""A machine that is not in good order."""

import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from client import DEVICE, PATIENCE, SAXPY, WARPBOOK, Kernel, eventually, warpbook

CUB = """%%cuda
#include <cub/block/block_reduce.cuh>
__global__ void heavy(int* p) { *p = cub::BlockReduce<int, 32>().Sum(1); }"""


def test_a_damaged_cache_and_a_disk_that_takes_no_more(tmp_path, kernel):
    # The prelude is costly to build, and is not what this damages.
    cache = tmp_path / "cache/warpbook"
    cache.mkdir(parents=True)
    usual = kernel.run('!ls -d "${XDG_CACHE_HOME:-$HOME/.cache}"/warpbook/prelude-* 2>/dev/null; true').stdout
    for prelude in usual.splitlines():
        (cache / prelude.rpartition("/")[2]).symlink_to(prelude)
    env = {"XDG_CACHE_HOME": str(cache.parent)}
    with Kernel(tmp_path, env) as first:
        first.run(CUB)
        first.run("1")
    files = [file for folder in ["cuda", "start"] for file in (cache / folder).rglob("*") if file.is_file()]
    assert len(files) >= 3
    for file in files:
        file.write_bytes(file.read_bytes()[:-7] + b"damaged")

    with Kernel(tmp_path, env) as second:
        second.run(CUB)
        second.run(SAXPY)
        process = psutil.Process(second.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        assert "File too large" in second.fail("n + 1").error
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert second.value("(n, y.get(0)?)") == "(1000, 4.0)"


def test_a_damaged_prelude_is_built_again(tmp_path):
    found = re.search(r"ok +prelude +(.*)", warpbook("doctor").stdout)[1]
    library = shutil.copytree(found, tmp_path / "lib/warpbook" / Path(found).name) / "lib/libwarpbook.so"
    (tmp_path / "share/warpbook").mkdir(parents=True)
    (tmp_path / "share/warpbook/prefix").touch()
    (tmp_path / "bin").mkdir()
    library.write_bytes(library.read_bytes()[:1000])
    (tmp_path / "cell.md").write_text("```rust\nblocks(10, 4)\n```\n")
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [shutil.copy(WARPBOOK, tmp_path / "bin"), "run", tmp_path / "cell.md"]
    assert subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE).stdout == "3\n"
    assert library.stat().st_size > 1000


def test_temporary_files_are_private_and_end_with_a_killed_kernel(tmp_path):
    (folder := tmp_path / "tmp").mkdir()
    with Kernel(tmp_path, {"TMPDIR": str(folder)}) as kernel:
        kernel.client.execute(f"%%cuda\n#include <cub/cub.cuh>\n__global__ void k(int* p) {{ *p = {kernel.pid}; }}")
        assert eventually(lambda: any(folder.glob("**/warpbook-tool*/*")))
        assert [entry.stat().st_mode & 0o777 for entry in folder.iterdir()] == [0o700]
        psutil.Process(kernel.pid).kill()
        assert eventually(lambda: not any(folder.iterdir()))


def test_the_simulators_threads_can_be_capped(tmp_path):
    def most_threads(cap):
        with Kernel(tmp_path, {"WARPBOOK_SIM_THREADS": cap, "WARPBOOK_DEVICE": "sim"}) as kernel:
            counts = []

            def count_and_interrupt(result):
                if "blocks" in result.shown and not counts:
                    (worker,) = kernel.children("worker")
                    counts.append(worker.num_threads())
                    kernel.manager.interrupt_kernel()

            kernel.fail("cuda! { __global__ void idle() {} }\nidle<<<2_000_000_000, 1024>>>()?;", count_and_interrupt)
            return counts[0]

    assert most_threads("2") - most_threads("1") == min(1, len(os.sched_getaffinity(0)) - 1)


def test_an_administrator_can_cap_memory_and_time(tmp_path):
    with Kernel(tmp_path, {"WARPBOOK_MEMORY_LIMIT": "64M", "WARPBOOK_LAUNCH_TIMEOUT": "1"}) as kernel:
        kernel.run("cuda! { __global__ void forever(volatile int* p) { for (;;) *p += 1; } }")
        assert kernel.fail("DeviceBuffer::<u8>::zeros(65 << 20)?;").name == "cudaErrorMemoryAllocation"
        endless = "forever<<<1, 1>>>(&mut DeviceBuffer::<i32>::zeros(1)?)?;"
        assert kernel.fail(endless).name == "cudaErrorLaunchTimeout"
        assert kernel.value("DeviceBuffer::<u8>::zeros(1 << 20)?.len()") == "1048576"
        program = "%%cuda\n__global__ void spin(volatile int* p) { for (;;) *p += 1; }\nint main() { int* p; BODY }"
        for body, cap in [
            ("return cudaMalloc(&p, 65 << 20);", "ProgramFailed" if DEVICE == "sim" else "WARPBOOK_MEMORY_LIMIT"),
            ("cudaMalloc(&p, 4); cudaMemset(p, 0, 4); spin<<<1, 1>>>(p); cudaDeviceSynchronize();", "WARPBOOK_LAUNCH"),
        ]:
            result = kernel.fail(program.replace("BODY", body))
            assert cap in result.name + result.error + result.stderr


@pytest.mark.skipif(DEVICE != "gpu", reason="it watches a GPU's memory")
def test_a_kernel_takes_no_gpu_memory_until_it_uses_the_device(tmp_path):
    def mebibytes_used():
        return int(subprocess.check_output(["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]))

    before = mebibytes_used()
    with Kernel(tmp_path) as kernel:
        kernel.run("cuda! { __global__ void unused() {} } 1 + 1")
        idle = mebibytes_used()
        kernel.run("let x = DeviceBuffer::<u8>::zeros(1)?;")
        assert idle - before < 20 < mebibytes_used() - before
