"""What would grow without end is refused at a stated limit, and the kernel goes on."""

import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from client import SAXPY, Kernel, eventually


@pytest.mark.parametrize(
    ("cell", "limit"),
    [
        ('%%cuda\n#include "/dev/zero"\n__global__ void k() {}', "GiB"),
        ('%%cuda\n#include "/dev/zero"\nint main() {}', "4 GiB"),
        ("macro_rules! twice { ($($t:tt)*) => { twice!($($t)* $($t)*) } } twice!(x);", "2 GiB"),
    ],
    ids=["cell", "program", "macro"],
)
def test_a_compiler_that_fills_memory_is_stopped(kernel, cell, limit):
    kernel.run("let kept = 7;")
    assert f"{limit} of memory" in kernel.fail(cell).error
    assert kernel.value("kept") == "7"


def test_a_crash_inside_nvrtc_is_an_error_of_that_cell(kernel):
    kernel.run("let kept = 7;")
    slow = f"#include <cub/block/block_reduce.cuh>\n__global__ void k(int* p) {{ *p = {kernel.pid}; }}"
    request = kernel.client.execute(f"%%cuda\n{slow}")
    compilers = kernel.children("nvrtc")
    before = [compiler.cpu_times().user for compiler in compilers]
    assert eventually(lambda: any(it.cpu_times().user > then + 0.1 for it, then in zip(compilers, before, strict=True)))
    for compiler in compilers:
        compiler.send_signal(signal.SIGABRT)
    assert "NVRTC, crashed" in kernel.collect(request).error
    assert kernel.value("cuda! { __global__ void k() {} } k<<<1, 1>>>()?; kept") == "7"


def test_a_compiler_that_was_ended_while_it_waited_is_not_blamed_on_the_next_cell(kernel):
    for value in range(5):
        for compiler in kernel.children("nvrtc"):
            compiler.kill()
        kernel.run(f"%%cuda\n__global__ void after_{value}(int* p) {{ *p = {kernel.pid}; }}")


def test_a_temporary_folder_that_was_removed_is_made_again(tmp_path):
    with Kernel(tmp_path, {"TMPDIR": str(tmp_path)}) as kernel:
        kernel.run("let kept = 7;")
        (scratch,) = tmp_path.iterdir()
        shutil.rmtree(scratch)
        kernel.run(SAXPY)
        assert kernel.value("(kept, y.get(0)?)") == "(7, 4.0)"
        assert kernel.run('%%cuda\n#include <cstdio>\nint main() { printf("ran"); }').stdout == "ran"
        assert scratch.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("launch", ["<<<2, 2>>>", "<<<1, 1>>>", "<<<1, 2, 0, cudaStreamTailLaunch>>>"])
def test_a_kernel_that_launches_itself_for_ever(kernel, launch):
    result = kernel.fail(f"cuda! {{ __global__ void again() {{ again{launch}(); }} }} again<<<1, 1>>>()?;")
    assert result.name == "cudaErrorLaunchPendingCountExceeded" and "2048 child launches" in result.shown


def test_a_large_plot_takes_about_one_copy_of_its_data(tmp_path):
    def peaks():
        processes = [psutil.Process(kernel.pid), *psutil.Process(kernel.pid).children()]
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in processes]
        return [int(re.search(r"VmHWM:\s+(\d+)", status)[1]) << 10 for status in statuses]

    with Kernel(tmp_path) as kernel:
        kernel.run("let mut x = DeviceBuffer::<f32>::uninit(16 << 20)?; x.fill(1.0)?; plot::line(&[1.0f32, 2.0])")
        kernel.run("x.slice(9_000_000..9_000_001)?.fill(77.0)?;")
        before = peaks()
        assert "to 77" in kernel.value("plot::line(&x)")
        assert sum(peaks()) - sum(before) < 1.6 * (64 << 20)
