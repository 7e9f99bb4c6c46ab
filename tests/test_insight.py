"""`inspect`, `bench`, `compare`, the picture of a race, `:ptx` and `:sass`, on whichever device is selected."""

import json
import re
import threading
from xml.etree import ElementTree

import pytest
from client import DEVICE, ROOT

SVG = "image/svg+xml"
COUNTERS = sorted((ROOT / "tests/conformance/counters").glob("*.cu"))
FIELDS = {
    "global_load_requests": "global_load_requests",
    "global_load_sectors": "global_load_sectors",
    "global_store_requests": "global_store_requests",
    "global_store_sectors": "global_store_sectors",
    "shared_load_conflicts": "shared_load_bank_conflicts",
    "shared_store_conflicts": "shared_store_bank_conflicts",
}

KERNELS = """cuda! {
    __global__ void strided(const float* x, float* y, int stride) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        y[i] = x[i * stride];
    }
    __global__ void flip(float* x) {
        __shared__ float tile[32][32];
        tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x];
        __syncthreads();
        x[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
    }
    __device__ int calls = 7;
    __global__ void noisy(int* list, int* length) {
        list[atomicAdd(length, 1)] = 5;
        atomicAdd(&calls, 1);
        printf("from the kernel\\n");
    }
    __global__ void follow(const int* length, int* out) {
        if (threadIdx.x < *length) out[threadIdx.x] = 1;
    }
    __global__ void churn(float* y, int turns) {
        float sum = threadIdx.x;
        for (int i = 0; i < turns; i++) sum = sum * 0.5f + 1;
        y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
    }
}
let source = DeviceBuffer::<f32>::zeros(1 << 20)?;
let mut target = DeviceBuffer::<f32>::zeros(1 << 20)?;
let mut list = DeviceBuffer::<i32>::zeros(32)?;
let mut length = DeviceBuffer::<i32>::zeros(1)?;
"""
UNTOUCHED = """
    assert_eq!((list.to_vec()?, length.get(0)?, get_symbol::<i32>("calls")?), (vec![0; 32], 0, vec![7]));
"""
BOTH = pytest.mark.parametrize("measure", ["inspect", "bench"])


@pytest.fixture(scope="module", autouse=True)
def kernels(shared_kernel):
    shared_kernel.run(KERNELS)


def pictures(result):
    return [data for data in result.displays if SVG in data]


def texts(data):
    return [element.text.strip() for element in ElementTree.fromstring(data[SVG]).findall(".//{*}text")]


def placed(data):
    """Each text with its x and y, in pixels."""
    svg = ElementTree.fromstring(data[SVG])
    scale = float(svg.get("width")) / float(svg.get("viewBox").split()[2])
    return [(t.text.strip(), float(t.get("x")) * scale, float(t.get("y")) * scale) for t in svg.findall("{*}text")]


def test_the_counts_equal_nsight_computes(kernel):
    cell = """
        let input = |words| {
            let step = |mut x: u32| { x ^= x << 13; x ^= x >> 17; x ^= x << 5; x };
            let states = std::iter::successors(Some(step(0x9E3779B9)), |&x| Some(step(x)));
            DeviceBuffer::from_slice(&states.take(words).collect::<Vec<_>>())
        };
    """
    expected = []
    for case in COUNTERS:
        launch = dict(re.findall(r"(\w+)=([\d,]+)", case.read_text().splitlines()[1]))
        counters = json.loads(case.with_suffix(".json").read_text())["counters"]
        expected.append(f"{case.stem} {[counters[name] for name in FIELDS.values()]}")
        cell += f"""
            compile(r###"{case.read_text()}"###)?;
            let (x, mut out) = (input({launch["in"]})?, DeviceBuffer::<u32>::zeros({launch["out"]})?);
            let r = inspect(|| test<<<({launch["grid"]}), ({launch["block"]}), {launch["shared"]}>>>(&x, &mut out))?;
            println!("{case.stem} {{:?}}", [{", ".join(f"r.{field}" for field in FIELDS)}]);
        """
    assert COUNTERS
    assert kernel.run(f"{{ {cell} }}").stdout.splitlines() == expected


def test_a_stride_gets_its_verdict_and_its_pictures(kernel):
    result = kernel.run("inspect(|| strided<<<4, 256>>>(&source, &mut target, 32))?")
    assert "line 4 reads `x` with a stride of 32 floats: 32 sectors per request where 4 would do" in result.value
    assert "y[i] = x[i * stride];" in result.data["text/html"]
    access_map, request = pictures(result)
    assert {"line 4 reads", "line 4 writes", "All 4 blocks"} <= set(texts(access_map))
    assert "32 sectors, so 1,024 bytes move and 128 are used" in request["text/plain"]


def test_a_bank_conflict_gets_its_verdict_and_its_phases(kernel):
    result = kernel.run("inspect(|| flip<<<1, (32, 32)>>>(&mut target))")
    assert "line 10 reads `tile` with a stride of 32 floats: bank conflicts take 32 passes" in result.value
    assert "from 32 to 33" in result.value
    assert {"tile: 32 × 32, shared", "barrier"} <= set(texts(pictures(result)[0]))


def test_a_map_of_tiles_fits_a_screen_and_starts_each_on_a_new_row(kernel):
    result = kernel.run("""
        cuda! {
            __global__ void tiles(float* y) {
                __shared__ float a[16][16], b[16][16];
                int tx = threadIdx.x, ty = threadIdx.y;
                float sum = 0;
                for (int turn = 0; turn < 3; turn++) {
                    a[ty][tx] = tx + turn, b[ty][tx] = ty;
                    __syncthreads();
                    for (int k = 0; k < 16; k++) sum += a[ty][k] * b[k][tx];
                    __syncthreads();
                }
                y[ty * 16 + tx] = sum;
            }
        }
        inspect(|| tiles<<<1, (16, 16)>>>(&mut target))?
    """)
    access_map = pictures(result)[0]
    assert float(ElementTree.fromstring(access_map[SVG]).get("height")) <= 800
    lefts = [x for text, x, _ in placed(access_map) if re.match(r"\w: .* × ", text)]
    assert len(lefts) == 3 and len(set(lefts)) == 1


def test_a_map_that_is_made_to_fit_keeps_every_line(kernel):
    result = kernel.run("""cuda! {
        __global__ void turn(const float* x, float* y) {
            __shared__ float tile[32][33];
            int tx = threadIdx.x, ty = threadIdx.y;
            for (int k = 0; k < 32; k += 8) tile[ty + k][tx] = x[(ty + k) * 32 + tx];
            __syncthreads();
            for (int k = 0; k < 32; k += 8) y[(ty + k) * 32 + tx] = tile[tx][ty + k];
        }
    }
    inspect(|| turn<<<1, (32, 8)>>>(&source, &mut target))?""")
    access_map = pictures(result)[0]
    assert float(ElementTree.fromstring(access_map[SVG]).get("height")) <= 800
    assert {f"line {line} {verb}, 4th" for line in [5, 7] for verb in ["reads", "writes"]} <= set(texts(access_map))


@pytest.mark.parametrize(("index", "numbers"), [("t / 8 * 8 + 8 * (t / 8)", ["0+", "8+", "16+", "24+"]), ("2 * t", [])])
def test_a_sector_has_one_number_for_an_address_and_none_if_they_would_touch(kernel, index, numbers):
    result = kernel.run(f"""
        cuda! {{ __global__ void pick(const float* x, float* y) {{ int t = threadIdx.x; y[t] = x[{index}]; }} }}
        inspect(|| pick<<<1, 32>>>(&source, &mut target))?
    """)
    all_texts = placed(pictures(result)[1])
    level = next(y for text, _, y in all_texts if text == "32-byte sectors")
    row = sorted((x, text) for text, x, y in all_texts if abs(y - level) < 4)
    assert [text for _, text in row[1:]] == numbers


def test_a_line_shows_its_atomics_and_its_source_on_the_left(kernel):
    result = kernel.run("inspect(|| noisy<<<1, 20>>>(&mut list, &mut length))?")
    assert re.search(r"source .* atomics\n", result.value)
    assert re.search(r"atomicAdd\(&calls, 1\); +20 +20\n", result.value)
    assert '<div align="left"><pre>atomicAdd(' in re.sub(r' style="[^"]*"', "", result.data["text/html"])


def test_scattered_reads_of_constant_memory_are_counted(kernel):
    result = kernel.run("""
        cuda! {
            __constant__ float table[32];
            __global__ void look_up(int kinds, float* y) { y[threadIdx.x] = table[threadIdx.x % kinds]; }
        }
        let together = inspect(|| look_up<<<1, 64>>>(1, &mut target))?;
        let apart = inspect(|| look_up<<<1, 64>>>(8, &mut target))?;
        compare(&[("together", &together), ("apart", &apart)]).show();
        apart
    """)
    assert re.search(r"constant passes.*\n +together .* 2 .*\n +apart .* 16 ", result.shown)
    assert "read table: 8 (best 1)" in result.value
    assert re.search(r"constant loads +2 requests, 16 passes", result.value)


def test_eight_threads_are_drawn_by_number_and_a_million_in_a_small_picture(kernel):
    result = kernel.run("""
        inspect(|| strided<<<2, 4>>>(&source, &mut target, 2))?.show();
        let million = inspect(|| strided<<<4096, 256>>>(&source, &mut target, 1))?;
        assert_eq!((million.global_store_sectors, million.sampled), (1 << 17, false));
        million
    """)
    assert texts(pictures(result)[0]).count("7") >= 2
    assert "Nothing stands out" in result.value
    assert any("All 4,096 blocks" in texts(picture) for picture in pictures(result))
    assert all(len(picture[SVG]) < 300_000 for picture in pictures(result))


def test_a_launch_too_large_is_sampled_and_scaled(kernel):
    result = kernel.run("""
        let large = inspect(|| churn<<<4096, 256>>>(&mut target, 20_000))?;
        assert_eq!((large.global_store_requests, large.sampled), (4096 * 8, true));
        large
    """)
    assert re.search(r"sampled: \d+ of its 4,096 blocks ran", result.value)


def test_a_launch_sees_what_the_closure_did_before_it(kernel):
    kernel.run(f"""
        let chain = inspect(|| {{
            length.fill(2)?;
            noisy<<<1, 15>>>(&mut list, &mut length)?;
            assert_eq!(length.get(0)?, 17);
            let mut scratch = DeviceBuffer::<i32>::zeros(32)?;
            follow<<<1, 32>>>(&length, &mut scratch)
        }})?;
        assert_eq!((chain.global_store_sectors, chain.atomics), (3 + 3, 2 * 15));
        {UNTOUCHED}
    """)


@BOTH
def test_nothing_is_changed_or_printed(kernel, measure):
    result = kernel.run(f"""
        {measure}(|| {{ for _ in 0..2 {{ noisy<<<1, 16>>>(&mut list, &mut length); }} }})?;
        {measure}(|| {{ set_symbol("calls", &1)?; list.fill(3)?; noisy<<<1, 1>>>(&mut list, &mut length)?; Ok(()) }})?;
        {UNTOUCHED}
        noisy<<<1, 1>>>(&mut DeviceBuffer::<i32>::zeros(1)?, &mut DeviceBuffer::<i32>::zeros(1)?)?;
        set_symbol("calls", &7)?;
    """)
    assert result.stdout == "from the kernel\n"


@BOTH
def test_an_error_a_panic_and_an_interrupt_change_nothing(kernel, measure):
    start = f"{measure}(|| {{ noisy<<<1, 4>>>(&mut list, &mut length)?; length.get(0)?;"
    assert "2048" in kernel.fail(f"{start} noisy<<<1, 2048>>>(&mut list, &mut length) }})?;").error
    assert "stop here" in kernel.fail(f'{start} assert!(list.len() == 0, "stop here"); Ok(()) }})?;').error
    endless = "while list.len() > 0 { churn<<<4096, 256>>>(&mut target, 20_000)?; } Ok(())"
    kernel.interrupt_after("started", f'{start} println!("started"); {endless} }})?;')
    kernel.run(UNTOUCHED)


def test_an_interrupt_deep_into_a_simulation_loses_nothing(kernel):
    def interrupt_late(result):
        if result.stdout and not timers:
            timers.append(threading.Timer(0.4, kernel.manager.interrupt_kernel))
            timers[0].start()

    timers = []
    launches = 'println!("started"); while list.len() > 0 { churn<<<4096, 256>>>(&mut target, 20_000)?; } Ok(())'
    assert kernel.fail(f"inspect(|| {{ {launches} }})?;", interrupt_late).name == "Interrupted"
    kernel.run(UNTOUCHED)


def test_a_bug_inside_inspect_is_a_finding(kernel):
    result = kernel.fail("inspect(|| noisy<<<1, 33>>>(&mut list, &mut length))?")
    assert [finding["kind"] for finding in result.findings] == ["out-of-bounds"]
    kernel.run(UNTOUCHED)


def test_misuse_is_explained(kernel):
    printed = kernel.run("""
        println!("{}", bench(|| {}).unwrap_err());
        println!("{}", inspect(|| bench(|| follow<<<1, 1>>>(&length, &mut list))).unwrap_err());
    """).stdout
    assert "launched no kernel" in printed and "`bench` cannot run inside `inspect`" in printed
    refusal = kernel.fail("compare(&[bench(|| follow<<<1, 1>>>(&length, &mut list))?]).roofline()").error
    assert "Give `follow` its `.bytes(…)`" in refusal


def test_bench_gives_a_time_on_a_gpu_and_an_estimate_on_the_simulator(kernel):
    result = kernel.run("""
        let mut timed = Vec::new();
        for stride in [1, 32] {
            let one = bench(|| strided<<<128, 256>>>(&source, &mut target, stride))?;
            timed.push(one.label(format!("stride {stride}")).bytes(8 << 15).operations(1 << 15));
        }
        print!("{}", timed[0].gb_per_s().is_some());
        compare(&timed).show();
        compare(&[&timed[0], &timed[1]]).roofline().show();
        timed.pop().unwrap()
    """)
    assert all({"stride 1", "stride 32"} <= set(texts(picture)) for picture in pictures(result))
    assert len(pictures(result)) == 2
    if DEVICE == "gpu":
        assert result.stdout == "true"
        assert re.search(r"µs.*spread.*GB/s, .*% of the peak.*GFLOP/s", result.value, re.S)
    else:
        assert result.stdout == "false"
        assert "no GPU time" in result.value and "no GPU time" in result.shown
        assert "1,024 requests, 32,768 sectors" in result.value
        assert "µs on an H100 (estimated)" in result.value
        assert {"estimated time (µs)", "estimated GFLOP/s"} <= {text for it in pictures(result) for text in texts(it)}


def test_a_race_has_a_picture(kernel):
    result = kernel.run("""
        cuda! { __global__ void clash(int* out) { __shared__ int s[2]; s[threadIdx.x] = 1; out[threadIdx.x] = s[0]; } }
        clash<<<1, 2>>>(&mut DeviceBuffer::<i32>::zeros(2)?)?;
    """)
    assert [finding["kind"] for finding in result.findings] == ["race"]
    (picture,) = pictures(result)
    assert {"thread 0", "thread 1", "s[0]", "reads", "writes"} <= set(texts(picture))


def test_a_race_picture_names_threads_as_its_finding_does(kernel):
    result = kernel.run("""
        cuda! { __global__ void last(float* y) { if (threadIdx.x == 0) y[blockIdx.x] = threadIdx.y; } }
        last<<<(2, 2), (32, 2)>>>(&mut target)?;
    """)
    named = re.findall(r"(thread \(\d+, \d+\)) of (block \(\d+, \d+\))", result.findings[0]["message"].lower())
    assert len(named) == 2
    assert {*named[0], *named[1]} <= set(texts(pictures(result)[0]))


@pytest.mark.parametrize(("command", "store"), [(":ptx", r"st\.shared"), (":sass", "STS")])
def test_a_listing_puts_instructions_beside_their_line(kernel, command, store):
    (listing,) = kernel.run(f"{command} flip").displays
    text = listing["text/plain"]
    before_store = text[: re.search(store, text).start()]
    assert re.findall(r"^ +(\d+)  \S", before_store, re.M)[-1] == "8"
    assert re.search(r"\d+ registers a thread, 4,096 bytes of static shared memory.*no spills", text)
    assert re.search(r"occupancy .* 100%", text)
    assert "tile[threadIdx.x][threadIdx.y];" in listing["text/html"]


def test_a_listing_shows_spills_and_takes_templates(kernel):
    kernel.run("""%%cuda -maxrregcount=24
        template <int N> __global__ void hoard(volatile float* x) {
            float kept[N];
            _Pragma("unroll") for (int i = 0; i < N; i++) kept[i] = x[i];
            _Pragma("unroll") for (int i = 0; i < N; i++) x[N - i] = kept[i];
        }
    """)
    text = kernel.run(":sass hoard<64>").shown
    assert re.search(r"24 registers.*spills of [1-9]\d* bytes stored", text) and "STL" in text


def test_a_listing_of_no_kernel_says_what_was_meant(kernel):
    assert "Did you mean `flip`" in kernel.fail(":ptx flop").error
    assert "takes a kernel's name" in kernel.fail(":sass").error
