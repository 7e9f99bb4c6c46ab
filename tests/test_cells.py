"""Cell syntax, and how CUDA definitions accumulate."""

import pytest
from client import Kernel

ONE = "{{ let mut out = DeviceBuffer::<i32>::zeros(1)?; {}<<<1, 1>>>(&mut out)?; out.get(0)? }}"


def first_int(kernel, name):
    return int(kernel.value(ONE.format(name)))


def test_rust_that_looks_like_our_syntax_is_left_alone(kernel):
    code = """// cuda! { k<<<1, 1>>>()
    let nested: Vec<Vec<Vec<u8>>> = vec![vec![vec![1]]];
    /* cuda! { */ (nested, "k<<<1, 1>>>()", r#"cuda! { " }"#, '{', 1 << <u8>::BITS)"""
    assert kernel.value(code) == '([[[1]]], "k<<<1, 1>>>()", "cuda! { \\" }", \'{\', 256)'


def test_an_unchanged_cell_is_not_built_again_and_its_statics_start_afresh(kernel):
    def builds():
        return kernel.run('!ls "$WARPBOOK_SCRATCH/builds"').stdout.split()

    cell = """use std::sync::atomic::{AtomicU8, Ordering};
    { static RUNS: AtomicU8 = AtomicU8::new(0); RUNS.fetch_add(1, Ordering::SeqCst) }"""
    before = builds()
    assert kernel.value(cell) == "0"
    once = builds()
    assert [kernel.value(cell), builds(), len(once)] == ["0", once, len(before) + 1]


def test_a_block_is_c_and_not_rust_tokens(kernel):
    kernel.run("""cuda! {
        #include <stdio.h>
        #include <cstdint>
        #include <math.h>
        #include <cuda_runtime.h>
        #define BRACE '{'
        // it's a } in a comment
        __global__ void braces(int32_t* out) { *out = BRACE + sizeof("}}") + (int)sqrtf(1'000'000.f); }
    }""")
    assert first_int(kernel, "braces") == 123 + 3 + 1000


def test_a_new_definition_reaches_old_callers(kernel):
    kernel.run("%%cuda\n__device__ int answer() { return 1; }")
    kernel.run("%%cuda\n__global__ void ask(int* out) { *out = answer(); }")
    assert first_int(kernel, "ask") == 1
    kernel.run("cuda! { __device__ int helper() { return 2; }\n __device__ int answer() { return helper(); } }")
    assert first_int(kernel, "ask") == 2
    kernel.fail("%%cuda\n__device__ int answer() { return oops; }")
    assert first_int(kernel, "ask") == 2


def test_a_broken_caller_is_reported_at_its_launch(kernel):
    caller = kernel.run("%%cuda\n__device__ int once() { return 1; }\n__global__ void calls(int* o) { *o = once(); }")
    kernel.run("%%cuda\n__device__ int once(int needed) { return needed; }")
    assert f"cell {caller.count}, line 3" in kernel.fail(ONE.format("calls")).error


def test_a_later_macro_never_changes_an_earlier_kernel(kernel):
    kernel.run("%%cuda\n#define SIZE 3\n__global__ void early(int* out) { *out = SIZE; }")
    kernel.run("%%cuda\n#define SIZE 5\n__global__ void late(int* out) { *out = SIZE; }")
    assert (first_int(kernel, "early"), first_int(kernel, "late")) == (3, 5)


def test_flags(kernel):
    kernel.run(":flags -DTILE=4\ncuda! { __global__ void tile(int* out) { *out = TILE; } }")
    kernel.run("%%cuda -DOWN=7\n__global__ void own(int* out) { *out = OWN; }")
    assert first_int(kernel, "tile") == 4
    kernel.run(":flags -DTILE=8")
    assert (first_int(kernel, "tile"), first_int(kernel, "own")) == (8, 7)
    assert "--no-such-flag" in kernel.fail(":flags --no-such-flag").error
    kernel.run(":flags")
    assert "TILE" in kernel.fail(ONE.format("tile")).error


def test_variables_and_the_heap_last_across_cells(kernel):
    kernel.run("""cuda! {
        __device__ int* block;
        __device__ int calls_made = 10;
        __global__ void make() { block = (int*)malloc(8); block[1] = 32; calls_made++; }
    }
    make<<<1, 1>>>()?;""")
    kernel.run("%%cuda\n__global__ void take(int* out) { *out = block[1] + calls_made; free(block); }")
    assert first_int(kernel, "take") == 43
    kernel.run("%%cuda\n__device__ int calls_made = 10;")
    assert kernel.value('get_symbol::<i32>("calls_made")?') == "[10]"


def test_printf_is_flushed_at_the_end_of_the_cell(kernel):
    code = 'cuda! { __global__ void hello() { printf("hello %d\\n", threadIdx.x); } }\nhello<<<1, 2>>>()?;'
    assert kernel.run(code).stdout == "hello 0\nhello 1\n"


def test_evcxr_commands_and_dependencies(kernel):
    (kernel.cwd / "local/src").mkdir(parents=True)
    (kernel.cwd / "local/Cargo.toml").write_text('[package]\nname = "local"\nversion = "0.1.0"\nedition = "2024"')
    (kernel.cwd / "local/src/lib.rs").write_text("pub fn nine() -> u8 { 9 }")
    kernel.run("struct Mine(u8); let mine = Mine(1); let kept = DeviceBuffer::from_slice(&[2u8])?;")
    assert "kept: DeviceBuffer<u8>" in kernel.value(":vars")
    code = ':dep local = { path = "local" }\nlet nine = local::nine();\n(nine, mine.0, kept.get(0)?)'
    assert kernel.value(code) == "(9, 1, 2)"


def test_variables_of_the_standard_types_last(kernel):
    kernel.run("""let mut map = std::collections::HashMap::new(); map.insert("a".to_string(), 1.5f32.sqrt());
    let began = std::time::Instant::now(); let took = began.elapsed().as_secs_f64();
    let squares: Vec<_> = (0..4u32).map(|i| i.pow(2)).collect(); let most = squares.iter().copied().max().unwrap();
    let text = format!("{most}"); let bytes = std::fs::read("/dev/null")?; let unit = 1u8.to_le_bytes();
    let sized = [0u8; 2usize.pow(2) + size_of::<u16>()];
    let shared = std::sync::Arc::new(std::sync::Mutex::new(std::env::current_dir()?));""")
    code = "(map.len(), took < 1e9, most, &text, bytes.len(), unit, sized.len(), shared.is_poisoned())"
    assert kernel.value(code) == '(1, true, 9, "9", 0, [1], 6, false)'


def test_closures_and_borrows_work_and_end_with_their_cell(kernel):
    code = "let whole = vec![1, 2, 3]; let tail = &whole[1..]; let add = |x: i32| x + tail[0]; let got = add(5);"
    kernel.run(code)
    assert kernel.value("(got, whole.len())") == "(7, 3)"
    assert "end with their cell" in kernel.fail("add(1)").error
    assert kernel.value("let step = 3; let next = |x| x + step; next(2)") == "5"


def test_a_value_that_cannot_be_shown(kernel):
    result = kernel.fail("struct Opaque;\nOpaque")
    assert "derive(Debug)" in result.error and f"cell {result.count}, line 2" in result.error


def test_shell_and_writefile(kernel):
    kernel.run("%%writefile seven.h\n#define SEVEN 7")
    assert kernel.run("!cat seven.h").stdout == "#define SEVEN 7\n"
    kernel.run('%%cuda\n#include "seven.h"\n__global__ void seven(int* out) { *out = SEVEN; }')
    assert first_int(kernel, "seven") == 7
    assert "exit status: 3" in kernel.run("!exit 3").shown


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        (":device tpu", "`gpu`, `sim`"),
        (":check maybe", "`auto`, `on` or `off`"),
        (":devise", "Did you mean `:device`?"),
        ("%%python\n1", "no `%%python`"),
        ("cuda! { __global__ void k() {", "never closed"),
    ],
)
def test_bad_commands_are_explained(kernel, cell, said):
    assert said in kernel.fail(cell).error


def test_the_first_use_says_which_device_and_gpu_never_falls_back(tmp_path):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    with Kernel(tmp_path, {**hidden, "WARPBOOK_DEVICE": None}) as kernel:
        assert "simulator" in kernel.run("let kept = DeviceBuffer::from_slice(&[5])?;").shown
        assert "simulator" in kernel.fail(":device gpu").error
        again = kernel.run("kept.get(0)?")
        assert (again.value, again.shown) == ("5", "")
    with Kernel(tmp_path, {**hidden, "WARPBOOK_DEVICE": "gpu"}) as kernel:
        assert kernel.fail("DeviceBuffer::<u8>::zeros(1)?;").name.startswith("cudaError")
        assert "simulator" in kernel.run(":device sim").shown
        assert kernel.value("device()?.compute_capability") == "(9, 0)"
        kernel.run("fn earlier() {}")
        kernel.run(":fmt {:#?}")
        assert kernel.value("[1]") == "[\n    1,\n]"


def test_a_plot_that_is_thrown_away_says_how_to_show_it(kernel):
    assert "Leave out the `;`" in kernel.run("plot::line(&[1, 2]);").shown


def test_a_cell_can_call_the_c_library_and_divide_wide_numbers(kernel):
    assert kernel.value("std::hint::black_box(1u128 << 100) / std::hint::black_box(3 << 90)") == "341"
    assert kernel.value("std::hint::black_box(1f64).exp()") == "2.718281828459045"
    assert kernel.value('unsafe extern "C" { safe fn getpid() -> u32; } getpid() == std::process::id()') == "true"


def test_a_cells_value_comes_after_what_its_kernels_print(kernel):
    slow = 'for (volatile int i = 0; i < 200000;) i = i + 1; printf("late\\n");'
    result = kernel.run(f"cuda! {{ __global__ void late() {{ {slow} }} }} late<<<1, 1>>>()?; 42")
    assert [message["msg_type"] for message in result.messages][-2:] == ["stream", "execute_result"]
