"""Findings about the program around a kernel: streams, copies, notes, and the calls that CUDA refuses."""

import re

import pytest
from client import DEVICE, ROOT

SCALE = """cuda! { __global__ void scale(float* y, float by) { y[threadIdx.x] *= by; } }
let (first, second) = (Stream::new()?, Stream::new()?);
let mut staged = PinnedBuffer::from_slice(&[1.0f32; 64])?;
let mut on_device = DeviceBuffer::<f32>::zeros(64)?;"""
INVERT = "cuda! { __global__ void invert(float* y) { y[threadIdx.x] = 1 / y[threadIdx.x]; } }"
INVERT_ZEROS = "invert<<<1, 4>>>(&mut DeviceBuffer::<f32>::zeros(4)?)?;"


def program(path):
    return "%%cuda\n" + (ROOT / "tests" / path).read_text()


def told(result):
    return sorted((finding["locations"][0]["line"], finding["kind"]) for finding in result.findings)


def test_correct_pipelines_are_told_nothing(kernel):
    result = kernel.run(program("programs/ordered.cu"))
    assert not result.findings, result.shown
    assert result.stdout.splitlines() == [
        "saved 250",
        "last 1000",
        "inputs can be read meanwhile: 1 128 7",
        "set in other ways 5",
        "joined 3",
        "joined 3",
        "from the host function 4",
        "timed 1",
    ]


def test_each_marked_line_is_told_its_kind(kernel):
    cell = program("programs/unordered.cu")
    mark = re.compile(r"[;}] // (simulator: )?([\w-]+)$")
    marks = ((number, mark.search(line)) for number, line in enumerate(cell.splitlines(), 1))
    expected = [(number, found[2]) for number, found in marks if found and (DEVICE == "sim" or not found[1])]
    result = kernel.execute(cell)
    assert told(result) == expected, result.shown


@pytest.mark.parametrize(("copying", "expected"), [("part", []), ("1 - part", [(15, "stream-race")])])
def test_a_pipeline_between_two_events(kernel, copying, expected):
    """On a GPU its launches are not rehearsed, since that would change the time."""
    result = kernel.execute(f"""%%cuda
    __global__ void halve(float* y) {{ y[blockIdx.x * blockDim.x + threadIdx.x] /= 2; }}
    int main() {{
        float *host, *y, milliseconds;
        cudaMallocHost(&host, 8192), cudaMalloc(&y, 8192), memset(host, 0, 8192);
        cudaStream_t streams[2];
        cudaEvent_t start, end;
        cudaStreamCreate(streams), cudaStreamCreate(streams + 1);
        cudaEventCreate(&start), cudaEventCreate(&end);
        cudaEventRecord(start);
        cudaMemcpy(y, host, 8192, cudaMemcpyHostToDevice);
        for (int part = 0; part < 2; part++) {{
            int at = 1024 * part;
            halve<<<4, 256, 0, streams[part]>>>(y + at);
            cudaMemcpyAsync(host + at, y + at, 4096, cudaMemcpyDeviceToHost, streams[{copying}]);
        }}
        cudaEventRecord(end), cudaEventSynchronize(end), cudaEventElapsedTime(&milliseconds, start, end);
        cudaFree(y), cudaFreeHost(host);
    }}""")
    assert (told(result), result.error) == (expected, ""), result.shown


def test_a_stream_race_after_an_event_in_a_cell(kernel):
    kernel.run(SCALE)
    result = kernel.run("""let start = Event::new()?; start.record()?;
    scale<<<1, 64, 0, &first>>>(&mut on_device, 2.0)?;
    on_device.copy_to_async(&mut staged, &second)?;""")
    assert told(result) == [(3, "stream-race")], result.shown


@pytest.mark.parametrize("name", ["edge_calls", "more_edge_calls"])
def test_unusual_calls_answer_as_on_an_h100(kernel, name):
    def defined(text):
        """C leaves some of the formats on that line undefined."""
        return [line for line in text.splitlines() if not line.startswith("printf_forms")]

    result = kernel.execute(program(f"runtime/{name}.cu"))
    assert defined(result.stdout) == defined((ROOT / f"tests/runtime/{name}.h100.txt").read_text()), result.error


def test_a_source_that_takes_the_address_of_cudamemcpy_builds(kernel):
    result = kernel.run("""%%cuda
    #include <cstdio>
    int main() { auto copy = cudaMemcpy; int a = 3, b; copy(&b, &a, 4, cudaMemcpyHostToHost); printf("%d", b); }""")
    assert result.stdout == "3"


def test_a_pipeline_of_chunks_in_a_cell(kernel):
    result = kernel.run(f"""{SCALE}
    for (part, stream) in [&first, &second].into_iter().enumerate() {{
        let range = 32 * part..32 * (part + 1);
        let (mut here, mut there) = (staged.slice(range.clone())?, on_device.slice(range)?);
        here.fill(part as f32 + 1.0)?;
        there.copy_from_async(&here, stream)?;
        scale<<<1, 32, 0, stream>>>(&mut there, 3.0)?;
        there.copy_to_async(&mut here, stream)?;
    }}
    first.synchronize()?;
    let early = staged.get(0)?;
    second.synchronize()?;
    (early, staged.get(63)?, staged.slice(31..33)?)""")
    assert result.value == "(3.0, 6.0, PinnedBuffer<f32>, 2 elements: [3.0, 6.0])" and not result.findings


def test_stream_races_in_a_cell(kernel):
    result = kernel.run(f"""{SCALE}
    scale<<<1, 64, 0, &first>>>(&mut on_device, 2.0)?;
    on_device.copy_to_async(&mut staged, &second)?;
    staged.to_vec()?;""")
    assert told(result) == [(6, "stream-race"), (7, "stream-race")], result.shown
    assert [place["line"] for place in result.findings[0]["locations"]] == [6, 5]
    assert "second.wait(&event)" in result.shown and "stream.synchronize()" in result.shown


def test_copies_and_clocks_in_a_cell(kernel):
    result = kernel.run("""cuda! {
        __global__ void ramp(int* y, int n) { int i = blockIdx.x * 256 + threadIdx.x; if (i < n) y[i] = i; }
    }
    let mut ramped = DeviceBuffer::<i32>::uninit(1000)?;
    let began = std::time::Instant::now();
    ramp<<<1000 / 256, 256>>>(&mut ramped, 1000)?;
    let took = began.elapsed();
    ramped.to_vec()?;""")
    assert told(result) == [(7, "suspicious"), (8, "unwritten-copy")], result.shown
    assert {finding["severity"] for finding in result.findings} == {"note"}


def test_notes_can_be_switched_off_and_fail_only_a_check_that_asks(kernel):
    assert told(kernel.run(f"{INVERT}\n{INVERT_ZEROS}")) == [(1, "nan")]
    assert not kernel.run(f":notes off\n{INVERT_ZEROS}").findings
    kernel.run(f":answer invert\n{INVERT.replace('1 /', '2 /')}")
    assert kernel.fail(f":grade invert\nexercise::forbid_notes();\n{INVERT_ZEROS}").findings
    assert "Well done" in kernel.run(f":grade invert\n:notes on\n{INVERT_ZEROS}").shown
    assert "takes `on` or `off`" in kernel.fail(":notes never").error


KERNELS = {
    "barrier in a branch": ("barrier", "if (t % 2 == 0) { int v = a[(t + 2) % 32]; __syncthreads(); a[t] = v; }"),
    "early return": (None, "if (t >= 16) return; __syncthreads(); a[t] = 1;"),
    "pasted loop": ("suspicious", "for (int i = 0; i < 64; i++) a[i] = i;"),
    "hash": (None, "unsigned h = (t + 9) * 2654435761u; h ^= h >> 15; h *= 2246822519u; a[t] = h;"),
    "masked infinity": (None, "float x = 1.0f / a[t]; ((float*)a)[t] = t < 99 ? 0.0f : x;"),
    "infinity as a first value": (None, "((float*)a)[t] = -__int_as_float(0x7f800000);"),
    "flat tile": (None, "__shared__ int s[4][8]; (&s[0][0])[t] = t; __syncthreads(); a[t] = s[t / 8][t % 8];"),
    "volatile warp": (
        "race",
        "__shared__ volatile int s[64]; s[t] = s[t + 32] = 1; __syncthreads();\n"
        + "\n".join(f"s[t] += s[t + {step}];" for step in (16, 8, 4, 2, 1))
        + "\nif (t == 0) *a = s[0];",
    ),
    "copy not awaited": (
        "race",
        "__shared__ int s[32]; __pipeline_memcpy_async(s + t, a + t, 4); __pipeline_commit(); a[t + 32] = s[t];",
    ),
    "copy awaited": (
        None,
        "__shared__ int s[32]; __pipeline_memcpy_async(s + t, a + t, 4); __pipeline_commit();"
        "__pipeline_wait_prior(0); a[t + 32] = s[t];",
    ),
    "parent and child": ("race", "if (t == 0) { child<<<1, 32>>>(a); a[40] = a[3]; }"),
    "parent before child": (None, "if (t == 0) { a[3] = 5; child<<<1, 32>>>(a); }"),
    "leap into another buffer": ("out-of-bounds", "if (t == 0) put(a, 261);"),
}


@pytest.mark.parametrize("name", KERNELS)
def test_inside_a_kernel(kernel, name):
    kind, body = KERNELS[name]
    result = kernel.execute(f"""cuda! {{
        #include <cuda_pipeline.h>
        __device__ __noinline__ void put(int* a, long long at) {{ a[at] = 1; }}
        __global__ void child(int* a) {{ a[threadIdx.x] += 1; }}
        __global__ void probe(int* a, int* b) {{ int t = threadIdx.x; {body} }}
    }}
    probe<<<1, 32>>>(&mut DeviceBuffer::<i32>::zeros(64)?, &mut DeviceBuffer::<i32>::zeros(512)?)?;""")
    assert [finding["kind"] for finding in result.findings] == ([kind] if kind else []), result.shown + result.error
    assert kind or result.reply["status"] == "ok", result.error


def test_a_pasted_loop_that_updates_in_place_is_not_told_to_use_atomics(kernel):
    result = kernel.run("""cuda! { __global__ void twice(float* y) { for (int i = 0; i < 64; i++) y[i] *= 2; } }
    twice<<<1, 32>>>(&mut DeviceBuffer::<f32>::zeros(64)?)?;""")
    assert "CPU loop" in result.findings[0]["cause"] and "atomic" not in result.shown


def test_a_grid_sync_that_a_block_skips_has_its_line(kernel):
    result = kernel.fail("""cuda! {
        #include <cooperative_groups.h>
        __global__ void uneven() {
            if (blockIdx.x == 0)
                cooperative_groups::this_grid().sync();
        }
    }
    uneven<<<2, 32>>>()?;""")
    assert told(result) == [(5, "deadlock")] and "`grid.sync()` waits for every thread" in result.shown
