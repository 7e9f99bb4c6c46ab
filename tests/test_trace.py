"""`trace`, `.values`, `.why` and `--trace`, on whichever device is selected."""

import json
import threading

import pytest
from client import warpbook
from viewer_data import after_each_line, launches

KERNELS = """cuda! {
    __global__ void total(const float* in, float* out) {
        __shared__ float s[8];
        int t = threadIdx.x;
        s[t] = in[blockIdx.x * 8 + t];
        __syncthreads();
        for (int d = 4; d > 0; d /= 2) {
            if (t < d) s[t] += s[t + d];
            __syncthreads();
        }
        if (t == 0) out[blockIdx.x] = s[0];
    }
    __global__ void twice(const float* x, float* y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] = 2 * x[i];
    }
    __global__ void gather(const float* x, float* sum) {
        float v = x[threadIdx.x];
        v += __shfl_down_sync(~0u, v, 16);
        if (threadIdx.x < 2) atomicAdd(sum, v);
    }
    __global__ void product(int n, const float* a, const float* b, float* c) {
        __shared__ float left[16][16], right[16][16];
        int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
        float sum = 0;
        for (int tile = 0; tile < n; tile += 16) {
            left[y][x] = a[row * n + tile + x];
            right[y][x] = b[(tile + y) * n + column];
            __syncthreads();
            for (int k = 0; k < 16; ++k) {
                sum += left[y][k] * right[k][x];
            }
            __syncthreads();
        }
        c[row * n + column] = sum;
    }
}
let input = DeviceBuffer::from_slice(&(0..32).map(|i| i as f32).collect::<Vec<_>>())?;
let mut middle = DeviceBuffer::<f32>::zeros(32)?;
let mut output = DeviceBuffer::<f32>::zeros(4)?;
let summed = trace(|| total<<<4, 8>>>(&input, &mut output))?;
"""

PROGRAM = """#include <cstdio>
__global__ void square(int* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = i * i;
}
int main() {
    int *out, last;
    cudaMalloc(&out, 8 * sizeof(int));
    square<<<2, 4>>>(out);
    cudaMemcpy(&last, out + 7, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d\\n", last);
    cudaFree(out);
}"""


@pytest.fixture(scope="module", autouse=True)
def kernels(shared_kernel):
    shared_kernel.run(KERNELS)


def words(text):
    return " ".join(text.split())


def test_as_text_it_is_the_values_at_each_barrier_and_memory_is_unchanged(kernel):
    text = words(kernel.value("assert_eq!(output.to_vec()?, [0.0; 4]);\nsummed.block(1)"))
    assert "`total`, block 1 (4 blocks of 8 threads)" in text
    assert "line 6): thread 0 1 2 3 4 5 6 7 int t 0 1 2 3 4 5 6 7 __shared__ float s[8]: 8.0 9.0 10.0" in text
    assert "At barrier 2" in text and "s[8]: 20.0 22.0 24.0 26.0 12.0" in text
    assert text.endswith("float out[4], written from [1]: 92.0")


def test_values_are_those_that_one_thread_assigns(kernel):
    assert kernel.value('summed.values("d", 2, (3, 0))?') == "[4.0, 2.0, 1.0, 0.0]"


def test_a_question_with_no_answer_says_why(kernel):
    code = """for error in [
        summed.values("e", 0, 0).unwrap_err(),
        summed.values("d", 4, 0).unwrap_err(),
        summed.values("d", 0, -1).unwrap_err(),
        summed.why(&output, 4).unwrap_err(),
        trace(|| ()).unwrap_err(),
    ] { println!("{error}"); }"""
    printed = kernel.run(code).stdout
    for reason in [
        "has no parameter or local variable `e`. It has `d`, `in`, `out`, `t`",
        "there is no block 4: the launch has 4 blocks",
        "there is no thread -1",
        "index 4 is outside a buffer of 4 elements",
        "launched no kernel",
    ]:
        assert reason in printed


def test_variables_have_their_names_and_types_inside_templates(kernel):
    code = """cuda! {
        #include <cuda_fp16.h>
        struct Pair { short key; double weight; };
        template <class T> __device__ T larger(T a, T b) {
            T best = a > b ? a : b;
            return best;
        }
        __global__ void kinds(float* out) {
            int later;
            Pair pair = {3, 0.5};
            float2 point = make_float2(1, 2);
            __half small = __float2half(1.5f);
            int some[2];
            some[1] = 9;
            later = larger<int>(threadIdx.x, some[1]);
            *out = later + pair.key + point.y + (float)small;
        }
    }
    trace(|| kinds<<<1, 1>>>(&mut output))?"""
    (launch,) = launches(kernel.run(code).data)
    seen = {line: variables for _, line, variables in after_each_line(launch)}
    assert seen[5] == {"a": ("int", "0"), "b": ("int", "9"), "best": ("int", "9")}
    assert seen[14] == {
        "out": ("float*", "out"),
        "pair.key": ("short", "3"),
        "pair.weight": ("double", "0.5"),
        "point.x": ("float", "1.0"),
        "point.y": ("float", "2.0"),
        "small": ("__half", "1.5"),
        "some[1]": ("int", "9"),
    }
    assert seen[15]["later"] == ("int", "9")


def test_a_bool_is_shown_with_its_value_or_else_left_out(kernel):
    code = """cuda! {
        __global__ void tests(float* out) {
            int x = threadIdx.x;
            bool inside = x < 3 && x > 0;
            bool joined = x < 2;
            if (x == 3) joined = *out < 1;
            bool again = false;
            again = x < 3;
            if (inside) out[x] = joined + again;
            if (joined) out[x] += inside;
        }
    }
    trace(|| tests<<<1, 4>>>(&mut output))?"""
    shown = kernel.run(code).data
    by_thread = {thread: variables for thread, line, variables in after_each_line(launches(shown)[0]) if line == 9}
    seen = [by_thread[thread] for thread in range(4)]
    assert [it["inside"][1] for it in seen] == ["false", "true", "true", "false"]
    assert [it["joined"][1] for it in seen] == ["true", "true", "false", "true"]
    assert "again" not in seen[0] and "`again` is left out" in shown["text/plain"]


def test_each_warp_keeps_its_own_values_across_a_barrier_inside_a_library(kernel):
    code = """cuda! {
        #include <cub/block/block_scan.cuh>
        __global__ void offsets() {
            __shared__ cub::BlockScan<int, 64>::TempStorage room;
            int items[2] = {1, 10};
            cub::BlockScan<int, 64>(room).ExclusiveSum(items, items);
        }
    }
    trace(|| offsets<<<1, 64>>>())?"""
    assert "int items[1] 1 12 23 34" in words(kernel.value(code))


def test_a_fault_ends_the_trace_and_leaves_the_device_usable(kernel):
    text = kernel.value("trace(|| twice<<<5, 8>>>(&input, &mut middle, 40))?")
    assert "block 4" in text and "At the fault" in text and "out-of-bounds error" in text and "`x[32]`" in text
    assert kernel.value("input.get(31)?") == "31.0"


def test_why_leads_through_shared_memory_and_an_earlier_launch(kernel):
    code = """trace(|| {
        twice<<<1, 32>>>(&input, &mut middle, 32)?;
        total<<<4, 8>>>(&middle, &mut output)
    })?.why(&output, 1)?"""
    shown = kernel.run(code).data
    first, *tree = shown["text/plain"].splitlines()
    assert first == "`out[1]` is 184.0. It comes from 8 inputs: `x[8]` to `x[15]`."
    assert tree[0].startswith("thread 0 of block 1 writes `out[1]` = 184.0  [launch 2 (`total`), cell 2, line 11]")
    assert any("thread 9 reads `x[9]` = 9.0, an input" in row for row in tree)
    assert "<details open>" in shown["text/html"]


def test_why_leads_through_shuffles_and_atomics(kernel):
    text = kernel.value("trace(|| gather<<<1, 32>>>(&input, &mut output))?.why(&output, 0)?")
    assert "`sum[0]` is 34.0. It comes from 4 inputs: `x[0]` to `x[1]`, `x[16]` to `x[17]`." in text
    assert "atomically makes `sum[0]` = 34.0" in text and "receives a shuffle from lane 17" in text


def test_why_gives_the_reach_of_a_launch_that_did_not_write_the_element(kernel):
    text = kernel.value("trace(|| twice<<<3, 8>>>(&input, &mut middle, 32))?.why(&middle, 30)?")
    assert "Nothing wrote `y[30]`. It still holds the 0.0" in text
    assert "24 in all, and wrote indices from 0 to 23" in text


def test_why_shows_the_bug_of_a_scan_a_softmax_and_a_stencil(kernel):
    kernel.run("""cuda! {
        __global__ void scan(const float* in, float* out) {
            __shared__ float s[32];
            int t = threadIdx.x;
            s[t] = in[t];
            for (int d = 1; d < 32; d *= 2) {
                __syncthreads();
                float left = t > d ? s[t - d] : 0;
                __syncthreads();
                s[t] += left;
            }
            out[t] = s[t];
        }
        __global__ void softmax(const float* in, float* out) {
            float e = expf(in[threadIdx.x] / 32), sum = e;
            for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
            out[threadIdx.x] = e / sum;
        }
        __global__ void stencil(const float* in, float* out) {
            __shared__ float tile[10];
            int t = threadIdx.x, i = blockIdx.x * 8 + t;
            tile[t + 1] = in[i];
            if (t == 0) tile[0] = in[max(i - 1, 0)], tile[9] = in[min(i + 7, 31)];
            __syncthreads();
            out[i] = tile[t] + tile[t + 2];
        }
    }""")
    code = """trace(|| scan<<<1, 32>>>(&input, &mut middle))?.why(&middle, 5)?.show();
    trace(|| softmax<<<1, 32>>>(&input, &mut middle))?.why(&middle, 1)?.show();
    trace(|| stencil<<<4, 8>>>(&input, &mut middle))?.why(&middle, 7)?.show();"""
    scan, softmax, stencil = (it["text/plain"] for it in kernel.run(code).displays)
    assert "5 inputs: `in[1]` to `in[5]`." in scan
    assert "31 inputs: `in[1]` to `in[31]`." in softmax
    assert "2 inputs: `in[6]` to `in[7]`." in stencil
    assert "thread 7 of block 0 reads `tile[9]` = 7.0, which thread 0 wrote" in stencil


def test_a_failed_comparison_points_to_why(kernel):
    assert ".why(&buffer, index)" in kernel.fail("assert_close(&output, &[0.0, 0.0, 1.0, 0.0], 0)?").error


def test_a_block_of_a_tiled_product_is_whole_and_under_two_megabytes(kernel):
    code = """let factor = DeviceBuffer::from_slice(&random::<f32>(4096, 1))?;
    let mut result = DeviceBuffer::<f32>::zeros(4096)?;
    trace(|| product<<<(4, 4), (16, 16)>>>(64, &factor, &factor, &mut result))?.block((1, 2))"""
    shown = kernel.run(code).data
    assert len(json.dumps(shown)) < 2_000_000 and launches(shown)[0]["notes"] == []


def test_a_launch_of_a_million_threads_is_traced_at_any_block(kernel):
    code = """let many = DeviceBuffer::from_slice(&(0..1 << 20).map(|i| i as f32).collect::<Vec<_>>())?;
    let mut doubled = DeviceBuffer::<f32>::zeros(1 << 20)?;
    trace(|| twice<<<4096, 256>>>(&many, &mut doubled, 1 << 20))?.block(4000)"""
    assert "written from [1024000]: 2048000.0 2048002.0" in kernel.value(code)


def test_steps_that_do_not_fit_are_left_out_and_an_endless_launch_can_be_interrupted(kernel):
    code = """cuda! { __global__ void count(float* out, int n) { for (int i = 0; i != n; i += 2) *out = i; } }
    trace(|| count<<<1, 1>>>(&mut output, 100_000))?"""
    shown = kernel.run(code).data
    assert len(json.dumps(shown)) < 2_000_000 and "later steps do not fit" in shown["text/plain"]
    timer = threading.Timer(0.3, kernel.manager.interrupt_kernel)
    code = 'println!("on"); loop { trace(|| count<<<1, 1>>>(&mut output, 1))?; }'
    result = kernel.fail(code, lambda result: result.stdout and timer.ident is None and timer.start())
    assert result.name == "Interrupted" and kernel.value('summed.values("t", 0, 5)?') == "[5.0]"


def test_a_program_is_traced_and_still_runs(kernel):
    result = kernel.run(f"%%cuda --trace square --trace-block 1\n{PROGRAM}")
    assert result.stdout == "49\n" and "int i 4 5 6 7" in words(result.shown)
    assert [launch["title"] for launch in launches(result.displays[-1])] == [
        "`square`, block 1 (2 blocks of 4 threads)"
    ]
    assert "no launch of `cube`" in kernel.run(f"%%cuda --trace cube\n{PROGRAM}").shown


def test_a_file_is_traced_from_the_command_line(tmp_path):
    (tmp_path / "square.cu").write_text(PROGRAM)
    ran = warpbook("run", "square.cu", "--trace", "square", "--output", "traced.ipynb", cwd=tmp_path)
    assert ran.returncode == 0 and "written from [0]: 0 1 4 9" in ran.stdout + ran.stderr
    assert "warpbook-trace" in (tmp_path / "traced.ipynb").read_text()
