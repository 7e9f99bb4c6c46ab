"""Buffers and device variables outlive a fault on the device, and an interrupted kernel."""

import pytest
from client import DEVICE, Kernel

on_gpu = pytest.mark.skipif(DEVICE != "gpu", reason="only a GPU is restarted")

SET_UP = """cuda! {
    __device__ int calls = 100;
    __constant__ int step = 1;
    __global__ void advance(int* p) { *p += step; calls++; }
    __global__ void wild(const int* from, int* p) { p[1ll << 40] = *from; }
    __global__ void insist(const int* from, int* p) { assert(*from < 0); *p = 0; }
    __global__ void forever(const int* from, volatile int* p) { for (;;) p[1] += *from; }
    __global__ void follow(int** p) { **p += 1; }
}
let mut kept = DeviceBuffer::from_slice(&[7, 0])?;
let mut busy = DeviceBuffer::from_slice(&[5, 0])?;
let large = DeviceBuffer::from_slice(&(0..3 << 20).collect::<Vec<i32>>())?;
let mut pointers = DeviceBuffer::from_slice(&[kept.ptr()])?;
let mut pinned = PinnedBuffer::from_slice(&[3, 4])?;
let (stream, event) = (Stream::new()?, Event::new()?);
set_symbol("step", &10)?;
advance<<<1, 1>>>(&mut kept)?;"""

USE_ALL = """advance<<<1, 1, 0, &stream>>>(&mut kept)?; event.record_on(&stream)?; event.synchronize()?;
follow<<<1, 1>>>(&mut pointers)?;
let earlier = pinned.get(1)?; kept.copy_to_async(&mut pinned, &stream)?; stream.synchronize()?;
(earlier, pinned.get(0)?, busy.get(0)?, get_symbol::<i32>("calls")?, large.to_vec()?.into_iter().eq(0..3 << 20))"""


@pytest.fixture
def defined(kernel):
    kernel.run("device_reset()?;")
    yield kernel.run(SET_UP)
    assert kernel.value(USE_ALL) == "(4, 28, 5, [102], true)"


def assert_names_busy(result, defined):
    assert f"so `busy` (from cell {defined.count}, line 11) may be partly written" in result.shown
    assert ("The GPU was restarted. Buffers and device variables were kept" in result.shown) == (DEVICE == "gpu")


@pytest.mark.parametrize("wait", ["", "synchronize()?;"])
@pytest.mark.parametrize(("name", "error"), [("wild", "cudaErrorIllegalAddress"), ("insist", "cudaErrorAssert")])
def test_a_fault_on_the_bare_device(kernel, defined, name, error, wait):
    result = kernel.fail(f":check off\n{name}<<<1, 1>>>(&kept, &mut busy)?;{wait}")
    assert result.name == error
    if DEVICE == "gpu":
        assert_names_busy(result, defined)


@pytest.mark.parametrize(
    "then",
    [
        "",
        "large.to_vec()?;",
        "DeviceBuffer::<u8>::uninit(20 << 20)?; synchronize()?;",
        "loop { forever<<<1, 1>>>(&kept, &mut busy)?; }",
    ],
    ids=["end", "copy", "allocation", "launches"],
)
def test_an_endless_kernel(kernel, defined, then):
    result = kernel.interrupt_after("on", f'forever<<<1, 1>>>(&kept, &mut busy)?; println!("on"); {then}')
    assert "buffers and definitions were kept" in result.error
    assert_names_busy(result, defined)


def test_an_interrupted_rehearsal_writes_nothing(kernel, defined):
    result = kernel.interrupt_after("on", ':check on\nprintln!("on"); forever<<<1, 1>>>(&kept, &mut busy)?;')
    assert "partly" not in result.shown and kernel.value("busy.get(1)?") == "0"


def test_a_kernel_that_follows_pointers_may_have_written_any_buffer(kernel, defined):
    cell = """cuda! { __device__ int turns; __global__ void spin(int* const* p) { for (;;) atomicAdd(&turns, **p); } }
    spin<<<1, 1>>>(&pointers)?; println!("on");"""
    shown = kernel.interrupt_after("on", cell).shown
    assert "`kept`" in shown and "the variable `turns`" in shown


@on_gpu
def test_a_cell_can_go_on_after_a_fault(kernel, defined):
    cell = """:check off
    let before = { let dropped = DeviceBuffer::<u8>::zeros(1 << 30)?; let free = free_memory()?;
        wild<<<1, 1>>>(&kept, &mut busy)?; drop(dropped); free };
    (synchronize().unwrap_err().name(), kept.get(0)?, free_memory()? > before + (1 << 29))"""
    assert kernel.value(cell) == '("cudaErrorIllegalAddress", 17, true)'


@on_gpu
def test_a_fault_inside_bench_is_undone(kernel, defined):
    cell = "bench(|| { advance<<<1, 1>>>(&mut kept)?; wild<<<1, 1>>>(&kept, &mut busy) })?"
    result = kernel.fail(cell)
    assert "was restarted" in result.shown and "partly" not in result.shown


@on_gpu
def test_what_belongs_to_the_old_context_is_named(kernel, defined):
    kernel.run("""cuda! {
        __device__ int twice(int x) { return 2 * x; }
        __device__ int (*op)(int) = twice;
        __global__ void apply(int* p) { int* q = (int*)malloc(16 << 20); *q = op(*p); *p = *q; free(q); }
    }
    set_limit(Limit::MallocHeapSize, 64 << 20)?;
    let mut x = DeviceBuffer::from_slice(&[3])?; apply<<<1, 1>>>(&mut x)?;""")
    shown = kernel.fail(":check off\nwild<<<1, 1>>>(&kept, &mut busy)?;").shown
    assert "`malloc` or `new` was lost" in shown and "first values again: `op`." in shown
    assert kernel.value("apply<<<1, 1>>>(&mut x)?; x.get(0)?") == "12"


@on_gpu
def test_restarts_leak_no_descriptor(kernel, defined):
    def descriptors():
        kernel.fail(":check off\nwild<<<1, 1>>>(&kept, &mut busy)?;")
        (worker,) = kernel.children("worker")
        return worker.num_fds()

    assert descriptors() == descriptors()


@on_gpu
def test_with_plain_allocations_the_loss_is_stated(tmp_path):
    with Kernel(tmp_path, {"WARPBOOK_PLAIN_ALLOCATIONS": "1"}) as kernel:
        for stop, said in [
            (lambda: kernel.fail(":check off\nwild<<<1, 1>>>(&kept, &mut busy)?;"), "Buffers were lost"),
            (
                lambda: kernel.interrupt_after("on", 'forever<<<1, 1>>>(&kept, &mut busy)?; println!("on");'),
                "were lost",
            ),
        ]:
            kernel.run(SET_UP)
            result = stop()
            assert "cannot be kept over a restart" in result.shown and said in result.shown + result.error
            assert f"lost in cell {result.count}" in kernel.fail("kept.to_vec()?").error
