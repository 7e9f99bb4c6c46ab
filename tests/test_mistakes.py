"""Each program in mistakes/ is explained at a line that is marked, and its corrected twin is told nothing."""

import re

import pytest
from client import ROOT

FOLDER = ROOT / "tests/mistakes"
COMPILE_ERROR = None
# The kind of the one finding, and words that the learner must read.
TOLD = {
    "array_given_to_memcpy": ("invalid-call", "cudaMemcpy2DToArray"),
    "atomic_fallback": (COMPILE_ERROR, "Delete this function"),
    "copy_back_unwritten": ("unwritten-copy", "No launch has been given this memory"),
    "copy_overruns_host": ("out-of-bounds", "writes 1024 bytes of host memory, but that allocation has only 256"),
    "cublas_leading_dimension": ("invalid-call", "row-major"),
    "curand_same_stream": ("suspicious", "sequence"),
    "destructor_frees_argument": ("use-after-free", "the destructor of the copy freed"),
    "doubles_as_floats": ("suspicious", "holds `double`, and its destination `float`"),
    "download_in_elements": ("suspicious", "sizeof(float)"),
    "elapsed_not_ready": ("stream-race", "cudaEventSynchronize"),
    "free_async_other_stream": ("stream-race", "Free it in the stream that used it last"),
    "grid_barrier": ("race", "block"),
    "grid_rounded_down": ("unwritten-copy", "768 threads for 1000 elements"),
    "half_mixed": (COMPILE_ERROR, "__half2float"),
    "host_built_virtual": ("out-of-bounds", "virtual"),
    "host_clock": ("suspicious", "leaves out the kernel"),
    "index_overflow": ("out-of-bounds", "overflow"),
    "int_product_overflow": ("overflow", "50000"),
    "integer_divide_by_zero": ("division-by-zero", "hread 1"),
    "lambda_captures_this": ("out-of-bounds", "`[*this]`"),
    "leak_in_loop": ("leak", "50 allocations"),
    "malloc_in_elements": ("out-of-bounds", "sizeof(double)"),
    "memset_not_a_byte": ("suspicious", "does not set each `float` to -5000"),
    "nan_origin": ("nan", "120"),
    "nonblocking_then_memcpy": ("stream-race", "cudaStreamNonBlocking"),
    "pinned_given_to_free": ("invalid-free", "cudaFreeHost"),
    "pinned_reused_early": ("stream-race", "the host writes it"),
    "pitch_as_elements": ("out-of-bounds", "The pitch is in bytes"),
    "pitch_ignored": ("suspicious", "padding"),
    "printf_33_arguments": ("invalid-call", "at most 32"),
    "printf_zu": ("invalid-call", "%llu"),
    "read_before_async_copy": ("stream-race", "cudaStreamSynchronize"),
    "reduction_odd_block": ("suspicious", "power of two"),
    "shared_size": (COMPILE_ERROR, "extern __shared__"),
    "size_overflows_int": ("invalid-call", "seen as unsigned"),
    "static_shared_over_48k": (COMPILE_ERROR, "`big` declares 65536 bytes"),
    "std_vector_in_kernel": (COMPILE_ERROR, "work only on the host"),
    "streams_unordered": ("stream-race", "Use one event for each stream"),
    "tile_row_overrun": ("suspicious", "olumn 8"),
    "too_many_registers": ("invalid-launch", "registers"),
    "two_extern_shared": ("suspicious", "`high`"),
    "upload_in_elements": ("uninitialized", "only 256 of the 1024 bytes"),
    "vector_in_kernel": (COMPILE_ERROR, "raw_pointer_cast"),
}


def as_cell(name):
    """The cell, with no comments, and the numbers of its marked lines."""
    lines = ["%%cuda", *(FOLDER / f"{name}.cu").read_text().splitlines()]
    marked = {number for number, line in enumerate(lines, 1) if line.endswith("//!")}
    return "\n".join(re.sub(r"\s*//.*", "", line) for line in lines), marked


@pytest.mark.parametrize("name", TOLD)
def test_a_mistake_is_explained(kernel, name):
    (kind, words), (cell, marked) = TOLD[name], as_cell(name)
    result = kernel.execute(cell)
    text = f"{result.shown}\n{result.error}"
    assert words in text, text
    if kind is COMPILE_ERROR:
        assert int(re.search(r"cell \d+, line (\d+)", result.error)[1]) in marked, text
    else:
        assert [finding["kind"] for finding in result.findings] == [kind], text
        assert marked & {place["line"] for place in result.findings[0]["locations"]}, text


def test_spaces_inside_the_launch_brackets_do_no_harm(kernel):
    assert kernel.run(as_cell("chevrons_apart")[0]).stdout == "t0\nt1\n"
