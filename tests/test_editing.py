"""Help while typing, the standard protocol suite, and cells as people paste them."""

import jupyter_kernel_test
import pytest


class TestStandardSuite(jupyter_kernel_test.KernelTests):
    kernel_name = "warpbook"
    language_name = "rust"
    file_extension = ".rs"
    code_hello_world = 'println!("hello, world");'
    code_stderr = 'eprintln!("oops");'
    completion_samples = [{"text": "DeviceBu", "matches": {"DeviceBuffer"}}]
    complete_code_samples = ["1", "cuda! { __global__ void k() {} }", "k<<<1, 1>>>()?;"]
    incomplete_code_samples = ["fn f() {", "cuda! { __global__ void k() {", "%%cuda\nint a;"]
    invalid_code_samples = ["1)"]
    code_generate_error = 'panic!("no");'
    code_execute_result = [{"code": "6 * 7", "result": "42"}]
    code_display_data = [{"code": "plot::line(&[1, 2]).show();", "mime": "image/svg+xml"}]
    code_history_pattern = "6 ? 7*"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "blocks"
    # warpbook has no pager and nothing that clears output.
    test_pager = test_clear_output = None

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # The suite allows each step 15 seconds, which a busy machine can spend on the first cell.
        cls.kc.execute_interactive("let warm = vec![1];", store_history=False, output_hook=lambda _: None)


@pytest.fixture(scope="module")
def defined(shared_kernel):
    return shared_kernel.run("""cuda! { __global__ void halve(float* data, int n) { data[0] /= n; } }
    let mut data = DeviceBuffer::<f32>::zeros(1)?;""")


def ask(kernel, request, marked):
    return kernel.reply_to(request(marked.replace("|", ""), marked.index("|")))


@pytest.mark.parametrize(
    ("marked", "completed"),
    [
        ("/* é */ data.to_v|", "/* é */ data.to_vec()"),
        ("hal|", "halve"),
        ("cuda! { int é; }\nhalve<<<1, 1>>>(&mut dat|", "cuda! { int é; }\nhalve<<<1, 1>>>(&mut data"),
        ("cuda! { __global__ void k() { threadI|", "cuda! { __global__ void k() { threadIdx"),
        ("%%cuda\nint i = blockIdx.|", "%%cuda\nint i = blockIdx.x"),
        (":dev|", ":device"),
        (":device s|", ":device sim"),
        ("%%wr|", "%%writefile"),
    ],
)
def test_completion(kernel, defined, marked, completed):
    reply = ask(kernel, kernel.client.complete, marked)
    assert completed in [marked[: reply["cursor_start"]] + match for match in reply["matches"]]


@pytest.mark.parametrize(
    ("marked", "public", "private"),
    [
        ("data.|", {"len()", "to_vec()"}, {"len", "address", "live_address()"}),
        ("for i in 0..2 { drop(plot::line(&data).|", {"show()"}, {"0", "figure()"}),
        ("let p = plot::|", {"line(y)", "Plot"}, {"Display", "builder::", "strings(labels)"}),
    ],
)
def test_private_names_are_not_offered(kernel, defined, marked, public, private):
    assert set(ask(kernel, kernel.client.complete, marked)["matches"]) & (public | private) == public


@pytest.mark.parametrize(
    ("marked", "said"),
    [
        ("hal|ve<<<1, 1>>>()", "void halve(float* data, int n)"),
        ("halve<<<1, 1>>>(&mut data, |", "void halve(float* data, int n)"),
        ("halve|", "void halve(float* data, int n)"),
        ("let g = blo|cks(1, 2);", "rounded up"),
        ("data.to_|vec()", "copies every element"),
        ("%%cuda\natomicAdd(|", "returns the old value"),
        (":che|ck", "rehearsed"),
    ],
)
def test_inspection(kernel, defined, marked, said):
    assert said in ask(kernel, kernel.client.inspect, marked)["data"]["text/plain"]


def test_nothing_to_inspect(kernel):
    assert ask(kernel, kernel.client.inspect, "no_such_na|me")["found"] is False


def test_help_is_one_screen(kernel):
    lines = kernel.run(":help").shown.splitlines()
    assert len(lines) <= 24 and any(":check" in line for line in lines)


CLEAN = """cuda! {
    __global__ void tell(int n) { printf("%d 日本語\\n", n + threadIdx.x); } // привет
}
tell<<<1, 2>>>(4)?; /* שלום */ println!("{}", "a  b".len());"""


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("    ", "\u00a0" * 4).replace(", ", ",\u00a0"),
        lambda text: text.replace("(", "\u200b(").replace("{\n", "{\u200b\n"),
        lambda text: text.replace("<<<", "<< <").replace(">>>", ">> >"),
        lambda text: text.replace("<<<", " < < < ").replace(">>>", " > > > "),
    ],
    ids=["crlf", "bom", "no-break", "zero-width", "two-one", "spaced"],
)
def test_a_pasted_cell_acts_as_a_clean_one(kernel, paste):
    assert sorted(kernel.run(paste(CLEAN)).stdout.splitlines()) == ["4", "4 日本語", "5 日本語"]


def test_blank_lines_above_a_magic_keep_line_numbers(kernel):
    result = kernel.fail("\ufeff\r\n \r\n%%cuda\r\n__global__ void k() { oops; }")
    assert f"cell {result.count}, line 4, column 23" in result.error


@pytest.mark.parametrize(
    ("cell", "named"),
    [
        ("%%cuda\n__global__ void k() { printf(“hi”); }", "curly"),
        ("%%cuda\n__global__ void k(int* p) { *p = 2 – 1; }", "dash"),
        ("println!(“hi”);", "curly"),
        ("let n = 2 – 1;", "dash"),
    ],
)
def test_curly_quotes_and_dashes_are_named(kernel, cell, named):
    assert named in kernel.fail(cell).error


def test_a_printf_format_that_does_not_fit_is_a_warning(kernel):
    assert "format" in kernel.run('%%cuda\n__global__ void k(float x) { printf("%d", x); }').shown.partition("-->")[0]


def test_a_cell_past_the_limits_is_refused(kernel):
    assert "200 deep" in kernel.fail("(" * 5000 + "1" + ")" * 5000).error
    assert "4 MiB" in kernel.fail("// " + "x" * (4 << 20)).error
