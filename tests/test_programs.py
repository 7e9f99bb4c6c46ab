"""Whole programs, the `nvcc` of shell commands, nvcc4jupyter's magics, and cub from device code."""

import json
import queue
import subprocess

import pytest
from client import DEVICE, FINDING, PATIENCE, ROOT, Result, warpbook

PROGRAMS = ROOT / "tests/programs"
MISTAKES = (PROGRAMS / "mistakes.cu").read_text()
on_simulator = pytest.mark.skipif(DEVICE != "sim", reason="NVIDIA's runtime has these calls on a GPU")


def cell(name):
    return "%%cuda\n" + (PROGRAMS / name).read_text()


def line_of(code):
    """Its line in mistakes.cu. In a cell it is one more."""
    (line,) = [number for number, text in enumerate(MISTAKES.splitlines(), 1) if code in text]
    return line


def converse(kernel, code, *lines, interrupt_at=None):
    """Runs a cell, and types a line each time that it asks. Prompts are what had been printed by then."""
    request, result, lines = kernel.client.execute(code, allow_stdin=True), Result(), list(lines)
    result.prompts = []
    for _ in range(PATIENCE * 50):
        try:
            message = kernel.client.get_iopub_msg(timeout=0.02)
        except queue.Empty:
            if kernel.client.stdin_channel.msg_ready():
                kernel.client.get_stdin_msg()
                result.prompts.append(result.stdout)
                kernel.client.input(lines.pop(0)) if lines else kernel.manager.interrupt_kernel()
            continue
        if message["parent_header"].get("msg_id") != request:
            continue
        if message["content"].get("execution_state") == "idle":
            result.reply = kernel.reply_to(request)
            return result
        result.messages.append(message)
        if interrupt_at and interrupt_at in result.stdout:
            interrupt_at = kernel.manager.interrupt_kernel()
    raise TimeoutError(result.messages)


def make(kernel, mistake, *lines, **options):
    return converse(kernel, cell("mistakes.cu"), mistake, *lines, **options)


DEVICE_SUM = """cuda! {
    #include <cub/cub.cuh>
    __global__ void total(const double* x, double* sum, int n) {
        size_t bytes = 0;
        cub::DeviceReduce::Sum(nullptr, bytes, x, sum, n);
        cub::DeviceReduce::Sum(malloc(bytes), bytes, x, sum, n);
    }
}"""


def test_cub_from_device_code_just_works_and_is_explained_without_relocatable_code(kernel):
    result = kernel.run(
        DEVICE_SUM
        + """
        let terms = DeviceBuffer::from_slice(&(0..100_000).map(f64::from).collect::<Vec<_>>())?;
        let mut sum = DeviceBuffer::<f64>::zeros(1)?;
        total<<<1, 1>>>(&terms, &mut sum, terms.len())?;
        sum.get(0)?"""
    )
    assert (result.value, result.findings) == ("4999950000.0", [])
    error = kernel.fail(":flags -rdc=false\n" + DEVICE_SUM).error
    assert "is not allowed" in error and "is dynamic parallelism" in error


def test_a_wait_in_device_code_is_explained(kernel):
    waits = "__global__ void waits() { cudaDeviceSynchronize(); }"
    for code in [f"cuda! {{ {waits} }}", f"%%cuda\n{waits}\nint main() {{}}"]:
        assert "cudaStreamTailLaunch" in kernel.fail(code).error


def test_the_runtime_does_what_courses_ask_of_it(kernel):
    result = kernel.run(cell("runtime.cu"))
    assert (result.stdout, result.stderr, result.findings) == ("0 failures\n", "", [])
    assert ("an estimate of how long" in result.shown) == (DEVICE == "sim")


@pytest.mark.parametrize("name", ["graphs.cu", "textures.cu", "variants.cu"])
def test_a_family_of_calls_does_as_the_manual_says(kernel, name):
    (kernel.cwd / "expect.h").write_text((PROGRAMS / "expect.h").read_text())
    result = kernel.run(cell(name))
    assert result.stdout == "0 failures\n"
    # graphs.cu spoils captures on purpose.
    spoils = name == "graphs.cu" and DEVICE == "sim"
    assert {finding["kind"] for finding in result.findings} == ({"invalid-call"} if spoils else set())


def test_a_threads_own_default_stream_can_be_captured(kernel):
    code = """%%cuda --default-stream per-thread
        #include <cstdio>
        __global__ void say() { printf("ran\\n"); }
        int main() {
            cudaGraph_t graph;
            cudaGraphExec_t instance;
            cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
            say<<<1, 1>>>();
            cudaStreamEndCapture(0, &graph);
            cudaGraphInstantiate(&instance, graph);
            for (int i = 0; i < 2; i++) cudaGraphLaunch(instance, 0);
            cudaDeviceSynchronize();
        }"""
    result = kernel.run(code)
    assert (result.stdout, result.shown) == ("ran\nran\n", "")


def test_errors_have_the_codes_and_the_stickiness_of_a_gpu(kernel):
    assert kernel.run(cell("errors.cu")).stdout == (PROGRAMS / "errors.txt").read_text()


def test_thrust_cub_and_child_launches_need_no_flags(kernel):
    result = kernel.run(cell("libraries.cu"))
    assert (result.stdout, result.findings) == ("0 999 499500\nchild 1\n", [])


@pytest.mark.parametrize(
    ("mistake", "kind", "code"),
    [
        ("bounds", "out-of-bounds", "y[threadIdx.x] = 1"),
        ("erased", "out-of-bounds", "few[i] = i"),
        pytest.param("surface", "out-of-bounds", "surf2Dwrite", marks=on_simulator),
        ("launch", "invalid-launch", "fill<<<1, 2048>>>"),
    ],
)
def test_a_finding_has_the_cells_line(kernel, mistake, kind, code):
    result = make(kernel, mistake)
    (finding,) = result.findings
    assert (finding["kind"], finding["locations"][0]) == (kind, {"cell": result.count, "line": line_of(code) + 1})
    assert "never checked" in result.error


@on_simulator
def test_bugs_in_a_graph_and_in_its_capture_have_their_lines(kernel):
    at = line_of("fill<<<1, threads") + 1
    assert make(kernel, "captured 8 inside").shown == ""
    for threads, kind, line in [(9, "out-of-bounds", line_of("y[threadIdx.x] = 1") + 1), (2048, "invalid-launch", at)]:
        (finding,) = make(kernel, f"captured {threads} inside").findings
        assert (finding["kind"], finding["locations"][0]["line"]) == (kind, line)
    result = make(kernel, "captured 8 default")
    assert result.name == "cudaErrorStreamCaptureImplicit"
    assert all(part in result.shown for part in ["uses the default stream", f"line {at}", "the capture began here"])
    assert "is not part of the graph" in make(kernel, "captured 8 beside").shown
    assert "never ended" in make(kernel, "captured 8 open").shown


@on_simulator
def test_a_forgotten_dependency_is_not_hidden_by_the_order_of_adding(kernel):
    assert make(kernel, "edge").stdout == "Which? second\nfirst\n"
    drawn = kernel.run("!cat graph.dot").stdout
    assert (drawn.count('label="host"'), "->" in drawn) == (2, False)


def test_a_failed_call_is_an_error_only_if_nothing_looks_at_it(kernel):
    result = make(kernel, "unchecked")
    assert result.name == "cudaErrorMemoryAllocation"
    assert f"line {line_of('  cudaMalloc(&y, 1ul') + 1}" in result.error and "never checked" in result.error
    result = make(kernel, "checked")
    assert (result.reply["status"], result.stdout, result.shown) == ("ok", "Which? too much\n", "")
    result = make(kernel, "null")
    assert result.name == "cudaErrorIllegalAddress"
    assert [finding["kind"] for finding in result.findings] == ["null-pointer"]


@pytest.mark.skipif(DEVICE != "gpu", reason="the simulator knows the line of every fault")
def test_a_fault_that_no_rehearsal_saw_has_the_line_of_its_launch(kernel):
    kernel.run(":check off")
    result = make(kernel, "null")
    (finding,) = result.findings
    assert finding["locations"] == [{"cell": result.count, "line": line_of("fill<<<1, 1>>>") + 1}]
    assert result.name == "cudaErrorIllegalAddress" and ":check on" in result.shown + result.error


def test_bad_copies_are_explained(kernel):
    assert "look swapped" in make(kernel, "swapped").shown
    (finding,) = make(kernel, "past").findings
    assert finding["kind"] == "out-of-bounds" and "128 bytes, but the allocation has 32" in finding["message"]
    assert [at["line"] - 1 for at in finding["locations"]] == [line_of("sizeof host"), line_of("cudaMalloc(&y, 8")]


def test_a_kernels_output_comes_at_the_wait_and_is_missed_without_one(kernel):
    result = make(kernel, "order")
    assert (result.stdout, result.shown) == ("Which? launched\nhello from thread 0\n", "")
    result = make(kernel, "lost")
    assert "hello from thread 0" in result.stdout and "cudaDeviceSynchronize()" in result.shown


@on_simulator
def test_managed_memory_read_too_early_is_noticed(kernel):
    result = make(kernel, "early")
    assert "without waiting" in result.shown and f"line {line_of('managed[0]') + 1}" in result.shown


def test_a_crash_has_its_signal_its_line_and_its_cause(kernel):
    result = make(kernel, "pointer")
    assert result.name == "ProgramCrashed"
    assert all(part in result.error for part in ["SIGSEGV", "device pointer", f"line {line_of('y[0])') + 1}"])
    assert "exit status 3" in make(kernel, "other").error


@on_simulator
def test_what_the_simulator_lacks_is_named(kernel):
    result = make(kernel, "ipc")
    assert "`cudaIpcGetMemHandle` is not supported on the simulator" in result.error and "went on" not in result.stdout
    code = '%%cuda -lcusparse\nextern "C" int cusparseCreate(void*);\nint main() { cusparseCreate(0); }'
    assert "`cusparseCreate` is not supported on the simulator" in kernel.fail(code).error


def test_input_is_asked_for_when_it_is_read(kernel):
    result = make(kernel, "sum 20", "22")
    assert (result.prompts, result.stdout) == (["Which? "] * 2, "Which? 42\n")
    result = kernel.collect(kernel.client.execute(cell("mistakes.cu"), allow_stdin=False))
    assert result.stdout == "Which? no input\n" and "no input box" in result.shown


def test_an_interrupt_ends_the_program_and_nothing_else(kernel):
    kernel.run("let kept = DeviceBuffer::from_slice(&[5])?;")
    assert make(kernel, "spin", interrupt_at="spinning").name == "Interrupted"
    assert make(kernel, "sum").name == "Interrupted"
    assert kernel.value("kept.get(0)?") == "5"


def test_build_errors_are_at_the_typed_line(kernel):
    result = kernel.fail("%%cuda\nint main() {\n    int a = missing;\n}")
    assert f"cell {result.count}, line 3, column 13" in result.error
    result = kernel.fail("%%cuda\n#include <cusolver_absent.h>\nint main() {}")
    assert "line 2" in result.error and "not supported on the simulator" in result.error


def test_a_colab_notebook_runs_unchanged(kernel):
    assert "built in" in kernel.run("# Set up\n!pip install nvcc4jupyter\n%load_ext nvcc4jupyter").shown
    kernel.run('%%cuda_group_save -g shared -n "answer.h"\n#define ANSWER (BASE + 2)')
    code = '#include <cstdio>\n#include "answer.h"\nint main() { cudaThreadSynchronize(); printf("%d\\n", ANSWER); }'
    result = kernel.run(f'%%cu -c "-DBASE=40 -arch=sm_35" --timeit\n{code}')
    assert result.stdout == "42\n"
    assert all(part in result.shown for part in ["dropped sm_35", "ran for", "Write cudaDeviceSynchronize"])
    kernel.run("%%cuda_group_save --group sums --name part.cpp\nint part() { return 6; }")
    main = '#include <stdio.h>\nint part();\nint main() { printf("%d\\n", part() * N); }'
    kernel.run(f"%%cuda_group_save --group sums --name main.cpp\n{main}")
    assert kernel.run('%cuda_group_run --group sums --compiler-args "-DN=7"').stdout == "42\n"
    kernel.run("%cuda_group_delete -g shared")


def test_an_old_dialect_is_raised_only_for_a_library_that_needs_it(kernel):
    code = '#include <cstdio>\nint main() { printf("%ld", __cplusplus / 100); }'
    assert kernel.run(f"%%cuda -std=c++11\n{code}").stdout == "2011"
    raised = kernel.run(f"%%cuda -std=c++11\n#include <cooperative_groups.h>\n{code}").stdout
    assert "`-std=c++17`" in raised and raised.endswith("2017")


def test_nvcc_in_a_shell_command_builds_real_files(kernel):
    assert "release 13" in kernel.run("!nvcc --version").stdout
    kernel.run("%%writefile scale.h\n#include <cstdio>\nextern __device__ int factor;\n__device__ int scale(int);")
    kernel.run(
        '%%writefile scale.cpp\n#include "scale.h"\n__device__ int factor = 2;\n'
        '__device__ int scale(int x) { printf("in %d\\n", x); return factor * x; }'
    )
    kernel.run(
        '%%writefile app.cu\n#include "scale.h"\n__global__ void show() { printf("out %d\\n", scale(7)); }\n'
        'int main() { int n; scanf("%d", &n); cudaMemcpyToSymbol(factor, &n, 4); show<<<1, 1>>>(); cudaDeviceReset(); }'
    )
    result = kernel.run(
        "!nvcc -arch=sm_70 -dc -x cu scale.cpp && nvcc -rdc=true app.cu scale.o -o app && echo 3 | ./app"
    )
    assert result.stdout == "in 7\nout 21\n" and "dropped sm_70" in result.stderr
    assert converse(kernel, "!./app", "6").stdout == "in 7\nout 42\n"
    alone = subprocess.run(["./app"], cwd=kernel.cwd, input="1", capture_output=True, text=True, timeout=PATIENCE)
    assert (alone.stdout, alone.stderr) == ("in 7\nout 7\n", "")
    assert "A program starts at `int main()`" in kernel.run("!nvcc scale.o").stderr


def test_a_build_is_cached_until_a_header_changes(kernel):
    kernel.run('%%writefile say.cpp\n#include <cstdio>\n#include "word.h"\nint main() { puts(WORD __TIME__); }')
    kernel.run('%%writefile word.h\n#define WORD "one"')
    first = kernel.run("!nvcc -run say.cpp").stdout
    assert kernel.run("!sleep 1; nvcc -run say.cpp").stdout == first
    kernel.run('%%writefile word.h\n#define WORD "two"')
    assert (first[:3], kernel.run("!nvcc -run say.cpp").stdout[:3]) == ("one", "two")


def test_a_check_runs_a_program_with_its_own_input(kernel):
    code = '#include <stdio.h>\nint main() { int n = 0; scanf("%d", &n); printf("%d", 2 * n); }'
    assert kernel.run(f":answer doubling\n%%cuda\n{code}").stdout == "0"
    check = ':grade doubling\nassert_eq!(exercise::program("21")?, "{}");'
    assert "passes" in kernel.run(check.format(42)).shown
    assert "fails its check" in kernel.fail(check.format(43)).error


def test_a_file_is_run_from_the_command_line(tmp_path):
    def run(typed, *options):
        return warpbook("run", "mistakes.cu", *options, input=typed, cwd=PROGRAMS)

    result = run("sum 1\n2\n")
    assert (result.returncode, result.stdout) == (0, "Which? 3\n")
    assert [run(typed).returncode for typed in ["other", "unchecked", "pointer"]] == [3, 1, 139]
    assert run("past", "--output", tmp_path / "out.ipynb").returncode == 1
    (recorded,) = json.loads((tmp_path / "out.ipynb").read_text())["cells"]
    (finding,) = [output["data"][FINDING] for output in recorded["outputs"] if FINDING in output.get("data", {})]
    assert finding["locations"][0] == {"file": "mistakes.cu", "line": line_of("sizeof host")}


def test_nothing_reaches_the_shell_that_nvcc_starts(kernel):
    assert "to a shell" in kernel.fail("%%cuda '-DN=$(touch made)'\nint main() {}").error
    kernel.run("%%cuda_group_save -n 'a`touch made`.cu' -g odd\nint main() {}")
    assert "to a shell" in kernel.fail("%cuda_group_run -g odd").error
    assert not (kernel.cwd / "made").exists()


def test_a_pasted_file_builds_with_its_own_lines_and_headers(kernel):
    kernel.run("!mkdir pasted; echo '#define N 7' > pasted/n.h")
    kernel.run(
        '%%writefile pasted/a.cu\n#include <stdio.h>\n#include "n.h"\nint\xa0main() { printf("%d", N + __LINE__); }'
    )
    assert kernel.run("!nvcc pasted/a.cu -run").stdout == "10"


def test_integer_division_by_zero_in_a_program_is_a_warning(kernel):
    code = """%%cuda
    __global__ void share(int* parts) { int n = threadIdx.x; parts[n] = REST; }
    int main() {
        int* parts;
        cudaMalloc(&parts, 3 * sizeof(int));
        share<<<1, 3>>>(parts);
        return cudaFree(parts);
    }"""
    (finding,) = kernel.run(code.replace("REST", "7 % n")).findings
    assert (finding["kind"], finding["locations"][0]["line"]) == ("division-by-zero", 2)
    assert kernel.run(code.replace("REST", "n ? 7 % n : 0")).findings == []
