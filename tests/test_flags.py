"""A flag means the same in `:flags` and on the `%%cuda` line, with a `main` or without, and in `!nvcc`."""

import json
import re
import shlex

import pytest

PLACES = ["flags", "line", "flags with main", "line with main", "nvcc"]
MAIN = "int main() { say<<<1, 1>>>(); return cudaDeviceSynchronize(); }"


def build_and_launch(kernel, place, flags, code):
    """All that is printed and shown by defining the kernel `say` under the flags, and launching it."""
    code = f"#include <stdio.h>\n{code}"
    cells = {
        "flags": [f":flags {flags}", f"%%cuda\n{code}", "say<<<1, 1>>>()?;"],
        "line": [f"%%cuda {flags}\n{code}", "say<<<1, 1>>>()?;"],
        "flags with main": [f":flags {flags}", f"%%cuda\n{code}\n{MAIN}"],
        "line with main": [f"%%cuda {flags}\n{code}\n{MAIN}"],
        "nvcc": [f"%%writefile say.cu\n{code}\n{MAIN}", f"!nvcc {flags} -run say.cu"],
    }
    return "".join(result.stdout + result.stderr + result.shown for result in map(kernel.run, cells[place]))


@pytest.mark.parametrize("place", PLACES)
def test_flags_mean_the_same_everywhere(kernel, place):
    flags = "-Xptxas -v -DA=1,B=2 '-DSUM(a,b)=a+b' -arch=sm_60 -Wall -use_fast_math -w -diag-suppress 177,550"
    code = '__global__ void say() { printf("got %d %d %d\\n", A, B, SUM(3, 4)); }'
    told = build_and_launch(kernel, place, flags, code)
    assert "got 1 2 7" in told and "has dropped sm_60" in told
    assert len(re.findall(r"ptxas info +: Used \d+ registers", told)) == 1


@pytest.mark.parametrize("place", ["line", "line with main", "nvcc"])
def test_a_flag_that_nvrtc_lacks_and_a_second_architecture(kernel, place):
    flags = "-ftemplate-depth 700 -gencode arch=compute_75,code=sm_75 -gencode arch=compute_121,code=sm_121"
    code = """template <int N> struct Deep { static const int value = Deep<N - 1>::value + 1; };
    template <> struct Deep<0> { static const int value = 0; };
    __global__ void say() { printf("got %d\\n", Deep<600>::value); }"""
    told = build_and_launch(kernel, place, flags, code)
    assert "got 600" in told and "several architectures" in told


def test_an_old_dialect_is_raised_with_no_main_too(kernel):
    code = """#include <cooperative_groups.h>
    __global__ void say() { printf("got %d\\n", (int)cooperative_groups::this_thread_block().size()); }"""
    told = build_and_launch(kernel, "line", "-std=c++11", code)
    assert "got 1" in told and told.count("`-std=c++17`") == 1


def test_what_is_not_followed_is_refused_by_name(kernel):
    assert "`-dlcm=cg` cannot reach ptxas" in kernel.fail(":flags -Xptxas -dlcm=cg").error
    assert "`-keep`: only a whole program" in kernel.fail("%%cuda -keep\n__global__ void idle() {}").error
    assert "no-such-flag" in kernel.fail("%%cuda --no-such-flag\nint main() {}").error


def test_objects_and_rules_for_make_go_where_nvcc_puts_them(kernel):
    kernel.run('%%writefile part.cu\n#include "part.h"\n__global__ void part() {}')
    result = kernel.run("!touch part.h; mkdir out; nvcc -c -MMD -odir out part.cu && ls out && cat out/part.d")
    words = result.stdout.replace("\\", "").split()
    assert words[:5] == ["part.d", "part.o", "out/part.o", ":", "part.cu"] and "part.h" in words
    assert all((kernel.cwd / needed).exists() for needed in words[4:])


@pytest.mark.parametrize("is_relocatable", [False, True])
def test_an_object_for_a_gpu_describes_its_ptx_as_it_registers(kernel, is_relocatable):
    """The link is g++'s own, with a listener in place of the stub, so that this needs no GPU."""
    kernel.run("%%writefile unit.cu\n__global__ void described() {}\nint main() {}")
    kernel.run(
        "%%writefile listener.cpp\n#include <cstdio>\n#include <cstring>\n"
        'extern "C" void __warpbook_describe_unit(void** unit, const char* ptx, const char* debug, int relocatable) {\n'
        '    printf("%d %d %d %d", !!unit, !!strstr(ptx, "described"), !!strstr(debug, ".debug_info"), relocatable);\n}'
    )
    tools = re.search(r"_HERE_=(.*)", kernel.run("!nvcc -dryrun -ptx unit.cu").stderr)[1]
    folders = " ".join(shlex.quote(f"-L{tools}/../{name}") for name in ["lib", "lib64"])
    gpu = {"socket": "none", "check": "Auto", "target": {"is_simulator": False, "capability": [9, 0]}}
    compile_only = "-dc" if is_relocatable else "-c"
    result = kernel.run(
        f"!export WARPBOOK_KERNEL={shlex.quote(json.dumps(gpu))}; nvcc {compile_only} unit.cu && nvcc unit.o -o whole"
        f" && nvcc -dlink unit.o -o linked.o && PATH=${{PATH#*/bin:}} g++ unit.o linked.o listener.cpp -o heard"
        f" {folders} -lcudadevrt -lcudart_static -lrt -lpthread -ldl && ./heard"
    )
    assert (result.stdout, result.stderr) == (f"1 1 1 {int(is_relocatable)}", "")
