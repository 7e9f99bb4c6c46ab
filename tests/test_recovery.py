"""After anything goes wrong, the next cell runs with what came before."""

import re

import psutil
import pytest
from client import DEVICE, eventually

SET_UP = """cuda! {
    __global__ void wild(int* p) { p[1ll << 40] = 1; }
    __global__ void insist(int n) {
        assert(threadIdx.x < n);
    }
    __global__ void forever(volatile int* p) { for (;;) *p += 1; }
    __global__ void add_one(int* p) { *p += 1; }
    __global__ void idle() {}
}
let word = String::from("kept");
let mut buffer = DeviceBuffer::from_slice(&[7])?;"""

CARRY_ON = "{ let mut new = DeviceBuffer::from_slice(&[1])?; add_one<<<1, 1>>>(&mut new)?; (&word, new.get(0)?) }"


def name_of(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return None


@pytest.fixture
def defined(kernel):
    yield kernel.run(SET_UP)
    assert kernel.value(CARRY_ON) == '("kept", 2)'


def test_a_caught_illegal_address_costs_nothing(kernel, defined):
    result = kernel.fail("wild<<<1, 64>>>(&mut buffer)?;")
    (finding,) = result.findings
    assert result.name == "cudaErrorIllegalAddress"
    assert (finding["kind"], finding["severity"], finding["kernel"]) == ("out-of-bounds", "error", "wild")
    assert finding["locations"] == [{"cell": defined.count, "line": 2}]
    assert kernel.value("buffer.get(0)?") == "7"


def test_a_caught_assert_costs_nothing(kernel, defined):
    result = kernel.fail("insist<<<1, 4>>>(3)?;")
    assert result.name == "cudaErrorAssert"
    assert [finding["locations"] for finding in result.findings] == [[{"cell": defined.count, "line": 4}]]
    assert kernel.value("buffer.get(0)?") == "7"


def test_an_endless_loop_of_launches_keeps_its_buffers(kernel, defined):
    kernel.interrupt_after("on", 'loop { add_one<<<1, 1>>>(&mut buffer)?; if buffer.get(0)? == 9 { println!("on"); } }')
    assert kernel.value("buffer.get(0)? >= 9") == "true"


def test_an_endless_shell_command(kernel, defined):
    kernel.interrupt_after("on", "!echo on; sleep 1000")


@pytest.mark.parametrize(
    "work",
    [
        "#[allow(long_running_const_eval)] const SLOW: u8 = loop {}; SLOW",
        "%%cuda\n#include <cub/cub.cuh>\n__global__ void slow(int* p) { *p = UNIQUE; }",
    ],
    ids=["rustc", "nvcc"],
)
def test_an_interrupt_during_compilation(kernel, defined, work):
    def interrupt_once_compiling(result):
        if result.stdout == "on\n" and result.messages[-1]["msg_type"] == "stream":
            children = psutil.Process(kernel.pid).children
            assert eventually(lambda: any(name_of(child) in ("rustc", "nvcc") for child in children(recursive=True)))
            kernel.manager.interrupt_kernel()

    cell = "!echo on; sleep 0.1\n" + work.replace("UNIQUE", str(kernel.pid))
    assert kernel.fail(cell, interrupt_once_compiling).name == "Interrupted"
    assert kernel.value("buffer.get(0)?") == "7"


@pytest.mark.parametrize("work", ["large.to_vec()?;", "plot::line(&large).show();"], ids=["copy", "plot"])
def test_an_interrupt_during_a_copy_or_a_plot(kernel, defined, work):
    cell = f'let large = DeviceBuffer::<f32>::zeros(1 << 20)?; println!("on"); loop {{ {work} }}'
    assert "were kept" in kernel.interrupt_after("on", cell).error


def test_a_worker_killed_from_outside(kernel, defined):
    (worker,) = kernel.children("worker")
    worker.kill()
    assert "worker" in kernel.fail("buffer.to_vec()?").error


def test_odd_output(kernel, defined):
    code = 'use std::io::Write; std::io::stdout().write_all(b"\\xff\\n")?; for i in 0..400_000 { println!("{i}"); } 1'
    result = kernel.run(code)
    shown = result.stdout.count("\n")
    assert result.stdout.startswith("\ufffd\n0\n1\n") and result.value == "1"
    assert f"cut at 1 MiB: {400_001 - shown} more lines" in result.shown


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("std::process::exit(3);", "status 3"),
        ("fn deep(n: u64) -> u64 { std::hint::black_box(deep(n + 1)) + 1 } deep(0)", "stack"),
    ],
)
def test_the_end_of_the_cell_process_is_stated_plainly(kernel, cell, said):
    kernel.run(SET_UP)
    error = kernel.fail(cell).error
    assert said in error and "variables and device memory were lost" in error
    assert kernel.value(f'let word = "new"; {CARRY_ON}') == '("new", 2)'


def test_an_endless_rust_loop(kernel):
    kernel.run(SET_UP)
    assert "were lost" in kernel.interrupt_after("on", 'println!("on"); loop {}').error
    assert kernel.value(f'let word = "new"; {CARRY_ON}') == '("new", 2)'


@pytest.mark.skipif(DEVICE == "gpu", reason="a GPU does not tell how far a launch has come")
def test_a_long_launch_shows_the_time_left(kernel, defined):
    sent = []

    def interrupt_once_it_moves(result):
        if result.contents("update_display_data") and not sent:
            sent.append(kernel.manager.interrupt_kernel())

    result = kernel.fail("idle<<<2_000_000_000, 1024>>>()?;", interrupt_once_it_moves)
    first, second = (
        [content for content in result.contents(kind) if "<progress" in content["data"].get("text/html", "")][0]
        for kind in ["display_data", "update_display_data"]
    )
    done = [
        re.search(r"(\d+) of 2000000000 blocks, about \d+ (s|minutes) left", it["data"]["text/plain"])
        for it in (first, second)
    ]
    assert first["transient"] == second["transient"] and 0 < int(done[0][1]) < int(done[1][1])
    assert result.name == "Interrupted"


def test_a_cell_whose_cuda_does_not_compile_has_no_effect(kernel, defined):
    kernel.run("fn version() -> u8 { 1 }")
    rust = 'fn version() -> u8 { 2 }\nlet word = 5;\nprintln!("ran");'
    for cuda in ["oops;", "oops; }\n#include <cooperative_groups.h>\nvoid slow() {"]:
        result = kernel.fail(f"cuda! {{ __global__ void add_one(int* p) {{ {cuda} }} }}\n{rust}")
        assert (result.name, result.stdout) == ("CudaCompileError", "")
        assert kernel.value("(version(), word.len())") == "(1, 4)"


def test_pictures_are_cut_at_a_limit(kernel, defined):
    cell = "let noise = random::<u8>(1 << 20, 1); for _ in 0..90 { plot::image(&noise, 1024, 1024).show(); } 1"
    result = kernel.run(cell)
    shown = sum("image/png" in data for data in result.displays)
    assert result.value == "1" and f"cut at 64 MiB: {90 - shown} more" in result.shown
