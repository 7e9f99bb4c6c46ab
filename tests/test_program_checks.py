"""A whole program's kernels are checked as a cell's are, on either device."""

import json
import re

import pytest
from client import DEVICE, ROOT

FAULTS = ROOT / "tests/conformance/faults"
LAUNCH = re.compile(r"// launch: grid=(\S+) block=(\S+) shared=(\d+) in=(\d+) out=(\d+)")
MAIN = """
#include <cstdio>
int main() {{
    unsigned words[{inputs}], results[{outputs}], state = 0x9E3779B9, *in, *out;
    for (unsigned& word : words) state ^= state << 13, state ^= state >> 17, word = state ^= state << 5;
    cudaMalloc(&in, sizeof words);
    cudaMalloc(&out, sizeof results);
    cudaMemcpy(in, words, sizeof words, cudaMemcpyHostToDevice);
    cudaMemset(out, 0, sizeof results);
    test<<<dim3({grid}), dim3({block}), {shared}>>>(in, out);
    if (cudaMemcpy(results, out, sizeof results, cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
    for (unsigned result : results) printf("%u\\n", result);
}}
"""

RACE = """#include <cstdio>
__global__ void reverse(int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;
    out[threadIdx.x] = tile[63 - threadIdx.x];
}
int main() {
    int* out;
    cudaMalloc(&out, 64 * sizeof(int));
    reverse<<<1, 64>>>(out);
    return cudaDeviceSynchronize();
}"""


def run_case(kernel, name):
    source = (FAULTS / f"{name}.cu").read_text()
    grid, block, shared, inputs, outputs = LAUNCH.search(source).groups()
    main = MAIN.format(grid=grid, block=block, shared=shared, inputs=inputs, outputs=outputs)
    # The first two lines are comments. Replacing them leaves every other line at its recorded number.
    code = "\n".join(["%%cuda", "#include <cassert>", *source.splitlines()[2:], main])
    return json.loads((FAULTS / f"{name}.json").read_text()), kernel.collect(kernel.client.execute(code))


@pytest.mark.parametrize("name", sorted(path.stem.removesuffix("_bug") for path in FAULTS.glob("*_bug.cu")))
def test_a_recorded_bug_is_found_on_its_line_and_its_twin_is_not_flagged(kernel, name):
    record, result = run_case(kernel, f"{name}_bug")
    assert {finding["kind"] for finding in result.findings} == {record["expect"]}, result.error
    assert set(record["lines"]) <= {place["line"] for finding in result.findings for place in finding["locations"]}
    record, result = run_case(kernel, f"{name}_ok")
    assert (result.reply["status"], result.findings) == ("ok", [])
    assert list(map(int, result.stdout.split())) == record["out"]


@pytest.mark.parametrize("flags", ["", "--default-stream per-thread", "-rdc=true"])
def test_a_program_follows_the_check_setting(kernel, flags):
    code = f"%%cuda {flags}\n{RACE}"
    (finding,) = kernel.run(code).findings
    assert (finding["kind"], {place["line"] for place in finding["locations"]}) == ("race", {5, 6})
    kernel.run(":check off")
    assert kernel.run(code).findings == []


def test_a_failed_call_is_seen_with_a_threads_own_default_stream(kernel):
    code = "int main() { int *few, many[64];\ncudaMalloc(&few, 8);\ncudaMemcpy(many, few, 256, cudaMemcpyDefault); }"
    (finding,) = kernel.fail(f"%%cuda --default-stream per-thread\n{code}").findings
    assert (finding["kind"], finding["locations"][0]["line"]) == ("out-of-bounds", 4)


def test_a_rehearsal_reads_what_earlier_kernels_wrote_and_changes_nothing(kernel):
    code = """%%cuda
    #include <cstdio>
    __device__ int launches;
    __constant__ int offset;
    __global__ void point(int* at) { at[threadIdx.x] = threadIdx.x + offset; }
    __global__ void count(const int* at, int* seen) { seen[at[threadIdx.x]]++; atomicAdd(&launches, 1); }
    int main() {
        int *at, *seen, first, total, by = OFFSET;
        cudaMalloc(&at, 32 * sizeof(int));
        cudaMalloc(&seen, 32 * sizeof(int));
        cudaMemset(seen, 0, 32 * sizeof(int));
        cudaMemcpyToSymbol(offset, &by, sizeof by);
        point<<<1, 32>>>(at);
        count<<<1, 32>>>(at, seen);
        if (cudaMemcpy(&first, seen, sizeof first, cudaMemcpyDeviceToHost)) return 0;
        cudaMemcpyFromSymbol(&total, launches, sizeof total);
        printf("%d %d", first, total);
    }"""
    result = kernel.run(code.replace("OFFSET", "0"))
    assert (result.stdout, result.findings) == ("1 32", [])
    (finding,) = kernel.run(code.replace("OFFSET", "1")).findings
    assert (finding["kind"], finding["locations"][0]["line"]) == ("out-of-bounds", 6)


@pytest.mark.skipif(DEVICE != "gpu", reason="the simulator's events leave out the time of a rehearsal")
def test_no_rehearsal_falls_between_two_events(kernel):
    """Only the first kernel can be rehearsed before the timing starts. Both have a race."""
    code = """%%cuda
    __global__ void first(int* out) { *out = threadIdx.x; }
    __global__ void second(int* out) { *out = threadIdx.x; }
    int main() {
        int* out;
        float milliseconds;
        cudaEvent_t start, end;
        cudaMalloc(&out, sizeof(int));
        cudaEventCreate(&start), cudaEventCreate(&end);
        cudaEventRecord(start);
        first<<<1, 64>>>(out);
        second<<<1, 64>>>(out);
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&milliseconds, start, end);
        if (DONE) cudaEventDestroy(start), cudaEventDestroy(end);
        second<<<1, 64>>>(out);
        return cudaDeviceSynchronize();
    }"""
    kernel.run(":check on")
    for done, lines in [("false", [2]), ("true", [2, 3])]:
        result = kernel.run(code.replace("DONE", done))
        assert [finding["locations"][0]["line"] for finding in result.findings] == lines
        assert "`second` could not be rehearsed: an event has been recorded" in result.shown


@pytest.mark.skipif(DEVICE != "gpu", reason="on the simulator a launch has ended before the host goes on")
def test_a_kernel_may_wait_for_the_host(kernel):
    result = kernel.run("""%%cuda
    #include <cstdio>
    __global__ void waits(volatile int* flag, int* out) { while (!*flag) {} *out = 7; }
    int main() {
        int* shared;
        cudaMallocHost(&shared, 2 * sizeof(int)), *shared = 0;
        waits<<<1, 1>>>(shared, shared + 1);
        *(volatile int*)shared = 1;
        cudaDeviceSynchronize();
        printf("%d", shared[1]);
    }""")
    assert (result.stdout, result.findings) == ("7", [])


def test_a_cell_and_a_program_see_the_same_device(kernel):
    code = """%%cuda
    #include <cstdio>
    int main() {
        cudaDeviceProp p;
        cudaGetDeviceProperties(&p, 0);
        printf("%s %d %zu %zu|%d MiB", p.name, p.multiProcessorCount, p.totalGlobalMem, p.sharedMemPerBlock,
               p.l2CacheSize >> 20);
    }"""
    figures, cache = kernel.run(code).stdout.split("|")
    fields = "it.name, it.multiprocessors, it.total_memory, it.shared_memory_per_block"
    assert kernel.run(f'let it = device()?; print!("{{}} {{}} {{}} {{}}", {fields});').stdout == figures
    assert re.search(rf"L2 cache\W+{cache}", kernel.run(":device").shown)
