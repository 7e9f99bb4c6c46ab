"""Projects of the learner's own under `warpbook exec`, and what else programs from courses rely on."""

import re
import shutil
import sys

import pytest
from client import DEVICE, ROOT, warpbook
from test_programs import converse

on_simulator = pytest.mark.skipif(DEVICE != "sim", reason="it is about the simulator")
MAIN = """#include <cstdio>
#include "size.h"
__global__ void square(int* x) { x[threadIdx.x] = threadIdx.x * threadIdx.x; }
int main() {
    int *x, last;
    cudaMalloc(&x, 4 * SIZE);
    square<<<1, THREADS>>>(x);
    cudaMemcpy(&last, x + SIZE - 1, 4, cudaMemcpyDeviceToHost);
    printf("last %d, %s\\n", last, cudaGetErrorString(cudaGetLastError()));
}
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "main.cu").write_text(MAIN)
    (tmp_path / "size.h").write_text("#define SIZE 8\n#define THREADS 8\n")
    return tmp_path


def run_in(folder, *command, succeeds=True):
    done = warpbook("exec", "--", *command, cwd=folder)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_make_rebuilds_when_a_header_changes(project):
    (project / "Makefile").write_text(
        "run: app\n\t./app\napp: out/main.o\n\tnvcc $^ -o $@\n-include out/main.d\n"
        "out/main.o: main.cu\n\tmkdir -p out\n"
        "\tnvcc -MMD -c $< -odir out -ftemplate-depth 100 -gencode arch=compute_75,code=sm_75"
        " -gencode arch=compute_90,code=sm_90\n"
    )
    assert "last 49" in run_in(project, "make")
    assert "nvcc" not in run_in(project, "make")
    (project / "size.h").write_text("#define SIZE 8\n#define THREADS 9\n")
    printed = run_in(project, "make")
    assert "nvcc -MMD" in printed and "main.cu" in printed and "x[8]" in printed


@pytest.mark.skipif(DEVICE != "gpu", reason="it needs two devices")
def test_a_program_on_the_other_device_says_so(kernel, project):
    result = kernel.run(f"!cd {project} && warpbook exec --device sim -- sh -c 'nvcc main.cu && ./a.out'")
    assert "last 49" in result.stdout and "This program runs on the simulator." in result.shown


def test_a_cmake_project(project):
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(squares LANGUAGES CXX CUDA)\n"
        "find_package(CUDAToolkit REQUIRED)\n"
        "add_executable(app main.cu)\ntarget_link_libraries(app CUDA::cudart CUDA::cublas)\n"
    )
    assert "last 49" in run_in(project, "sh", "-c", "cmake -B build && cmake --build build && build/app")


def test_an_option_that_is_not_followed_is_named(project):
    assert "--no-such-option" in run_in(project, "nvcc", "--no-such-option", "main.cu", succeeds=False)


@on_simulator
def test_a_cudarc_project_runs_unchanged_and_is_told_of_its_bug(tmp_path):
    shutil.copytree(ROOT / "tests/programs/cudarc", tmp_path, dirs_exist_ok=True)
    assert "[0.0, 2.0, 4.0, 6.0, 8.0]" in run_in(tmp_path, "cargo", "run", "--quiet", "--offline", "5")
    told = run_in(tmp_path, "cargo", "run", "--quiet", "--offline", "6", succeeds=False)
    assert "x[5]" in told and "x[i] *= 2" in told and "an illegal memory access" in told, told


@on_simulator
def test_the_driver_has_the_functions_that_its_header_leaves_out(tmp_path):
    # Before version 0.19, cudarc looks up every function as it starts.
    look_up = "import ctypes; print(ctypes.CDLL('libcuda.so').cuProfilerInitialize(0, 0, 0))"
    assert run_in(tmp_path, sys.executable, "-c", look_up).split()[-1] == "0"


def test_fields_that_cuda_13_removed_work_with_a_warning(kernel):
    result = kernel.run("""%%cuda
    #include <cstdio>
    int main() {
        cudaDeviceProp p; int rate;
        cudaGetDeviceProperties(&p, 0);
        cudaDeviceGetAttribute(&rate, cudaDevAttrClockRate, 0);
        printf("%d %d", p.clockRate == rate && rate > 0, p.memoryClockRate > 0);
    }""")
    assert result.stdout == "1 1" and "cudaDevAttrClockRate" in result.shown


@on_simulator
def test_three_large_arrays_fit_and_the_clock_runs(kernel):
    result = kernel.run("""%%cuda
    #include <cstdio>
    #include <ctime>
    __global__ void fill(double* x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
    int main() {
        double* x[3];
        for (auto& each : x) printf("%d ", cudaMalloc(&each, 800000000));
        clock_t start = clock();
        fill<<<8192, 1024>>>(x[2]);
        cudaDeviceSynchronize();
        printf("%d", clock() - start > CLOCKS_PER_SEC / 1000);
    }""")
    assert result.stdout == "0 0 0 1"


def test_nvtx_ranges_label_the_timeline(kernel):
    result = kernel.run("""%%cuda --profile
    #include <nvtx3/nvToolsExt.h>
    __global__ void nothing() {}
    int main() { nvtxRangePushA("warm up"); nothing<<<1, 1>>>(); cudaDeviceSynchronize(); nvtxRangePop(); }""")
    assert "warm up" in str(result.displays)


@pytest.mark.parametrize(
    ("header", "words"),
    [("GL/glut.h", "plot::"), ("opencv2/opencv.hpp", "OpenCV"), ("mpi.h", "MPI")],
)
def test_a_missing_header_gets_advice(kernel, header, words):
    assert words in kernel.fail(f"%%cuda\n#include <{header}>\nint main() {{}}").error


def test_cd_moves_files_shell_commands_and_includes(kernel, project):
    kernel.run(f"%cd {project}")
    assert kernel.run("!cat size.h").stdout.startswith("#define SIZE 8")
    assert kernel.run(f"%%cuda\n{MAIN}").stdout == "last 49, no error\n"
    assert kernel.value('std::fs::exists("main.cu")?') == "true"
    assert "absent" in kernel.fail("%cd absent").error
    kernel.run(f"%cd {kernel.cwd}")


def test_time_tells_how_long_a_cell_took(kernel):
    result = kernel.run("%%time\n6 * 7")
    assert result.value == "42" and re.search(r"\d+(\.\d+)? m?s", result.shown + result.stdout)


def test_input_can_be_ended(kernel):
    code = """%%cuda
    #include <cstdio>
    int main() { int x, sum = 0; while (scanf("%d", &x) == 1) sum += x; printf("%d", sum); }"""
    assert converse(kernel, code, "20", "22", "^D").stdout == "42"
