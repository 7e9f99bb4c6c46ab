"""Estimated times as a learner meets them: in reports, between events, in timelines, profiles and exercises."""

import re

import pytest
from client import DEVICE, ROOT, warpbook

SVG = "image/svg+xml"
PROGRAM = (ROOT / "tests/programs/overlap.cu").read_text()
on_simulator = pytest.mark.skipif(DEVICE != "sim", reason="a GPU measures these times")


@pytest.fixture(scope="module", autouse=True)
def kernels(shared_kernel):
    shared_kernel.run("""cuda! {
        __global__ void twice(int n, const float* x, float* y) {
            for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = 2 * x[i];
        }
    }
    let n = 1 << 16;
    let (x, mut y) = (DeviceBuffer::<f32>::zeros(1 << 18)?, DeviceBuffer::<f32>::zeros(1 << 18)?);
    """)


def test_one_warp_is_told_why_it_is_slow(kernel):
    result = kernel.run("""
        let one = inspect(|| twice<<<1, 32>>>(n, &x, &mut y))?;
        let all = inspect(|| twice<<<256, 256>>>(n, &x, &mut y))?;
        // An H100 takes 318 µs and 1.2 µs.
        assert!((250.0..400.0).contains(&one.estimated_microseconds) && all.estimated_microseconds < 2.0);
        assert_eq!((one.threads, all.threads), (32, 65536));
        assert!(one.busiest_thread_instructions > 500 * all.busiest_thread_instructions);

        let timed = bench(|| twice<<<1, 32>>>(n, &x, &mut y))?;
        assert_eq!((timed.estimated_microseconds, &timed.bottleneck), (one.estimated_microseconds, &one.bottleneck));
        timed.show();
        one
    """)
    idle = "one block leaves 131 of 132 multiprocessors idle"
    assert re.fullmatch(rf"about \d+ µs on an H100 \(estimated\): {idle}", result.value.splitlines()[1])
    assert "Nothing stands out" not in result.value
    assert re.search(r"100% +3 +for \(int i", result.value)
    assert idle in result.shown
    assert bool(re.match(r"twice: [\d.]+ µs\n", result.shown)) == (DEVICE == "gpu")


def test_the_padding_that_is_advised_works(kernel):
    result = kernel.run("""
        cuda! {
            template <int COLUMNS> __global__ void fill(float* y) {
                __shared__ float A[8][COLUMNS];
                int i = threadIdx.x;
                A[i % 8][i / 8] = i;
                __syncthreads();
                y[i] = A[i / 32][i % 32];
            }
        }
        assert_eq!(inspect(|| fill<260><<<1, 256>>>(&mut y))?.shared_store_conflicts, 0);
        inspect(|| fill<257><<<1, 256>>>(&mut y))?
    """)
    assert "from 257 to 260" in result.value


@on_simulator
def test_the_time_between_events_is_the_estimate(kernel):
    result = kernel.run("""
        let each = inspect(|| twice<<<2, 32>>>(4096, &x, &mut y))?.estimated_microseconds;
        let (start, end) = (Event::new()?, Event::new()?);
        start.record()?;
        for _ in 0..50 {
            twice<<<2, 32>>>(4096, &x, &mut y)?;
        }
        end.record()?;
        start.elapsed_ms(&end)?;
        1e3 * start.elapsed_ms(&end)? as f64 / each
    """)
    assert float(result.value) == pytest.approx(50)
    assert result.shown.count("an estimate of how long") == 1


def test_a_timeline_shows_overlap_and_its_absence(kernel):
    result = kernel.run("""
        let streams = [Stream::new()?, Stream::new()?, Stream::new()?];
        let pinned = PinnedBuffer::from_slice(&vec![1.0f32; 3 << 22])?;
        let chunks = DeviceBuffer::<f32>::zeros(3 << 22)?;
        for used in [1, 3] {
            let drawn = timeline(|| {
                for (c, stream) in streams[..used].iter().cycle().take(3).enumerate() {
                    let range = c << 22..(c + 1) << 22;
                    let (mut on_host, mut chunk) = (pinned.slice(range.clone())?, chunks.slice(range)?);
                    chunk.copy_from_async(&on_host, stream)?;
                    twice<<<1, 32, 0, stream>>>(32, chunk.ptr(), chunk.ptr())?;
                    chunk.copy_to_async(&mut on_host, stream)?;
                }
                Ok(())
            })?;
            println!("{} {}", drawn.overlap_microseconds() > 0.1 * drawn.microseconds(), drawn.is_estimate());
            drawn.show();
        }
        assert_eq!(pinned.get(0)?, 4.0);
        timeline(|| y.to_vec())?
    """)
    is_estimate = str(DEVICE == "sim").lower()
    assert (result.stdout, result.findings) == (f"false {is_estimate}\ntrue {is_estimate}\n", [])
    assert re.search(r"9 commands in 1 stream.*Nothing overlaps.*in 3 streams.*Commands overlap", result.shown, re.S)
    assert ("(estimated)" if DEVICE == "sim" else "(measured)") in result.shown
    assert any("stream 3" in data.get(SVG, "") for data in result.displays)
    assert "into pageable memory" in result.shown + result.value


def test_a_timeline_that_fails_is_closed(kernel):
    nested = kernel.fail("timeline(|| inspect(|| twice<<<1, 1>>>(1, &x, &mut y)))?")
    assert "`inspect` cannot run inside `timeline`" in nested.error
    assert "no launch and no copy" in kernel.value("timeline(|| ())?")


def test_a_profiled_program_reports_on_each_kernel_and_its_events_are_a_gpus(kernel):
    result = kernel.run(f"%%cuda --profile\n{PROGRAM}")
    assert result.findings == []
    assert "`strided<<<128, 256>>>` and 20 more" in result.shown and "`twice<<<1024, 256>>>` and 7 more" in result.shown
    assert "line 11 reads `x` with a stride of 32 floats" in result.shown
    assert "47 commands in 5 streams" in result.shown
    if DEVICE == "gpu":
        assert result.shown.count("on the GPU (measured)") == 3
        return
    time = {name: float(value) for name, value in map(str.split, result.stdout.splitlines())}
    assert time["pageable"] > 4 * time["pinned"] and 35 < (4 << 20) / time["pinned"] / 1e3 < 50
    assert time["twenty"] == pytest.approx(20 * time["once"], rel=0.01)
    assert time["four_streams"] < 0.75 * time["one_stream"]
    assert result.shown.count("an estimate of how long") == 1


SMALL = """__global__ void fill(int* x) { x[8 * threadIdx.x] = 1; }
int main() { int* x; cudaMalloc(&x, 1024); fill<<<1, 32>>>(x); return cudaFree(x); }"""


@on_simulator
def test_the_profilers_of_courses_give_the_report(kernel):
    (kernel.cwd / "small.cu").write_text(SMALL)
    assert "estimated" not in kernel.run("!nvcc small.cu -o small && ./small").shown
    for command in ["nvprof ./small", "ncu --set full ./small"]:
        shown = kernel.run(f"!{command}").shown
        assert "on an H100 (estimated)" in shown and "line 1 writes `x` with a stride of 8 ints" in shown


@on_simulator
def test_a_terminal_gets_the_report_for_the_card_that_is_set(tmp_path):
    (tmp_path / "small.cu").write_text(SMALL)
    ran = warpbook("run", tmp_path / "small.cu", "--inspect", env={"WARPBOOK_CARD": "h200"})
    assert (ran.returncode, ran.stdout) == (0, "") and "on an H200 (estimated)" in ran.stderr
    refused = warpbook("run", tmp_path / "small.cu", env={"WARPBOOK_CARD": "T4"})
    assert refused.returncode != 0 and "`H100` or `H200`" in refused.stderr


def test_an_exercise_can_set_a_bar_on_the_estimate(tmp_path):
    kernel = "__global__ void {}(const float* x, float* y) {{ int i = blockIdx.x * 256 + threadIdx.x; {} }}"
    by_rows, by_columns = "y[i] = x[i];", "i = i % 1024 * 1024 + i / 1024; y[i] = x[i];"

    def answer(fence, body):
        return f"```rust {fence}\ncuda! {{ {kernel.format('mine', body)} }}\n```"

    check = f"""```rust check
cuda! {{ {kernel.format("reference", by_rows)} }}
let (x, mut y) = (DeviceBuffer::<f32>::zeros(1 << 20)?, DeviceBuffer::<f32>::zeros(1 << 20)?);
let answer = inspect(|| mine<<<4096, 256>>>(&x, &mut y))?;
let bar = 2.0 * inspect(|| reference<<<4096, 256>>>(&x, &mut y))?.estimated_microseconds;
exercise::require(answer.estimated_microseconds <= bar, format!("Too slow: {{}}.", answer.bottleneck));
```"""
    parts = ["# Copy", answer('exercise="copy" points=1', by_columns), check, "Hint: Coalesce."]
    parts += [answer("solution", by_rows), answer('wrong shows="Too slow: uncoalesced"', by_columns)]
    (tmp_path / "copy.md").write_text("\n\n".join(parts) + "\n")
    proved = warpbook("lesson", "prove", tmp_path / "copy.md")
    assert proved.returncode == 0, proved.stdout + proved.stderr
