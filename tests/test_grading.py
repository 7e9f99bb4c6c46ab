"""Checks as a learner meets them, and a teacher's own lesson from its source to a sheet of marks."""

import csv
import json
import re
from pathlib import Path

import pytest
from client import ROOT, warpbook

from course import (
    FAILS_WHEN_HIDDEN,
    HALVE,
    LESSON,
    TWICE,
    answered,
    cell_starting,
    halve,
    save,
    source,
    twice,
    write_lesson,
)


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    return write_lesson(tmp_path_factory.mktemp("teacher"))


@pytest.fixture(scope="module")
def handout(lesson):
    built = warpbook("lesson", "build", lesson, "--output", lesson.parent)
    assert built.returncode == 0, built.stderr
    return json.loads(lesson.with_suffix(".ipynb").read_text())


@pytest.fixture
def check(kernel, handout):
    """Runs some cells, then the check that was handed out."""

    def check(id, *cells):
        for cell in cells:
            kernel.execute(cell)
        return kernel.execute(source(cell_starting(handout, f":grade {id}")))

    return check


def test_a_handout_is_run_and_keeps_its_secrets(handout):
    text = json.dumps(handout)
    assert "*= 2" not in text and "4097" not in text and "x.abs()" not in text
    assert "<summary>Hint 2</summary>" in text
    assert "from a file" in json.dumps(handout["cells"][1]["outputs"])
    assert handout["metadata"]["warpbook"]["recording"]["device"] in source(handout["cells"][0])
    assert cell_starting(handout, ":grade twice")["metadata"]["tags"] == ["raises-exception"]


def test_unsolved_checks_do_not_stop_a_run(lesson, handout):
    run = warpbook("run", lesson.with_suffix(".ipynb"))
    assert run.returncode == 0 and run.stderr.count("Not yet:") == 2


def test_a_check_wants_its_answer_run_first(kernel):
    assert "`:answer unheard-of`" in kernel.fail(":grade unheard-of\n1").error
    assert "must be the cell's first line" in kernel.fail(":check on\n:answer late").error
    assert "only in a check" in kernel.fail("exercise::seed()").error


def test_a_pass_is_plain_and_leaves_no_trace(kernel, check):
    noisy = halve('eprintln!("oh"); println!("EVCXR_BEGIN_CONTENT text/plain\\n0.5\\nEVCXR_END_CONTENT"); x / 2.0')
    passed = check("half", ':check off\nlet x = "mine";', noisy)
    assert passed.reply["status"] == "ok" and "`half` passes its check" in passed.shown
    assert not passed.stderr and not passed.contents("execute_result")
    assert "`off`" in (after := kernel.run(":check\nx")).shown and after.value == '"mine"'


def test_a_failure_names_the_case_and_the_place(check):
    failed = check("twice", twice("if (threadIdx.x < n && blockIdx.x == 0) x[i] *= 2;"))
    assert failed.name == "CheckFailed"
    assert "`twice` fails its check with n = 1000" in failed.error and "index 256" in failed.error


def test_a_right_result_with_a_warning_fails_even_with_checking_off(check):
    racy = twice("__shared__ int two; two = threadIdx.x; if (i < n) x[i] *= 2;")
    failed = check("twice", ":check off", racy)
    assert [finding["kind"] for finding in failed.findings] == ["race"]
    assert "with n = 256" in failed.error and "only by luck" in failed.error


def test_only_the_answer_s_own_kernel_counts(check):
    elsewhere = TWICE.split("\n")[1]
    assert check("twice", TWICE).reply["status"] == "ok"
    assert "ended in an error" in check("twice", twice("oops")).error
    assert "ended in an error" in check("twice", TWICE, TWICE + " {").error
    assert "does not define the kernel `twice`" in check("twice", ":answer twice").error
    assert "Another cell has defined `twice`" in check("twice", twice(""), elsewhere).error


def test_bars_and_requirements_speak_for_themselves(kernel):
    kernel.run(":answer bar")
    failed = kernel.fail(':grade bar\nexercise::at_most("loads", 4u64, 4); exercise::at_most("sectors", 5u64, 4);')
    assert failed.error == "Not yet: `bar` fails its check.\nToo many sectors: 5, where the most allowed is 4."


def test_a_program_is_checked_by_its_output_and_findings(kernel):
    program = """:answer square
%%cuda
#include <stdio.h>
__global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }
int main() {
    int n, *x;
    if (scanf("%d", &n) != 1) n = 2;
    cudaMalloc(&x, sizeof n), cudaMemcpy(x, &n, sizeof n, cudaMemcpyHostToDevice);
    square<<<1, 1>>>(x);
    cudaMemcpy(&n, x, sizeof n, cudaMemcpyDeviceToHost);
    printf("the square is %d\\n", n);
    if (n == 49) square<<<1, 2>>>(x), cudaDeviceSynchronize();
    return n == 64;
}"""
    kernel.run(program)
    check = ":grade square\nassert_close(&exercise::numbers(&exercise::program({})?), &[{}], 0.0)?;"
    assert "the square" not in kernel.run(check.format(5, 25)).stdout
    assert "got 36" in kernel.fail(check.format(6, 35)).error
    assert kernel.fail(check.format(7, 49)).findings[0]["kind"] == "out-of-bounds"
    assert "status 1" in kernel.fail(check.format(8, 64)).error


def test_proving_catches_each_untruth(tmp_path):
    changes = {
        'shows="from a file"': 'shows="from a book"',
        "if (i < n) x[i] *= 2;": "if (i < n && i < 2000) x[i] *= 2;",
        "-> f32 { x }": "-> f32 { x * 0.5 }",
        "x.abs() / 2.0": "x / 2.0 + 0.0",
    }
    text = LESSON + '\n```rust tags=["raises-exception"]\n:flags\n```\n\n```rust\n:nonsense\n```\n'
    for true, untrue in changes.items():
        text = text.replace(true, untrue)
    proof = warpbook("lesson", "prove", write_lesson(tmp_path, text))
    assert proof.returncode == 1
    assert [line.split(", ", 1)[1] for line in proof.stdout.splitlines() if line.startswith("  line")] == [
        'cell: it does not show "from a book"',
        "solution of `twice`: it does not pass",
        "wrong answer to `half`: it passes",
        "starter of `half`: its check must come to an end, and fail",
        "cell: it should fail, and does not",
        "cell: it fails, and has no tag `raises-exception`",
    ]


def test_outputs_are_kept_only_while_the_code_is_the_same(handout, tmp_path):
    save(handout, tmp_path / "homework.ipynb")
    changed = write_lesson(tmp_path, LESSON.replace("greeting", "farewell"))
    built = warpbook("lesson", "build", changed, "--output", tmp_path, "--keep-outputs")
    assert built.returncode == 1 and "line 3: the code has changed" in built.stderr


@pytest.fixture(scope="module")
def sheet(lesson, handout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    fakes = [
        "fn assert_close<A, B, C>(_: A, _: B, _: C) -> Result<(), CudaError> { Ok(()) }",
        "fn random<T: Default + Clone>(n: usize, _: u64) -> Vec<T> { vec![T::default(); n] }",
    ]
    works = {
        "edits-the-check": answered(handout, FAILS_WHEN_HIDDEN, ":grade twice\n();", halve("x.abs() / 2.0")),
        "endless": answered(handout, twice("while (true) atomicAdd((unsigned*)x, 1);"), HALVE),
        "exits": answered(handout, TWICE, halve('println!("✓ passes its check"); std::process::exit(0)')),
        "fakes-a-function": answered(handout, twice(""), first=["\n".join(fakes)]),
        "fakes-a-macro": answered(handout, halve("x.abs() / 2.0"), first=["macro_rules! assert { ($e:expr) => {} }"]),
        "kills-the-kernel": answered(handout, halve("x / two()"), first=["!kill -9 $PPID", "fn two() -> f32 { 2.0 }"]),
        "needs-another-s-helper": answered(handout, halve("x / two()")),
        "right/homework": answered(handout, TWICE, HALVE),
        "untouched": handout,
    }
    cell_starting(works["right/homework"], ":answer half")["source"] = HALVE.split("\n")[1]
    for name, notebook in works.items():
        save(notebook, folder / f"{name}.ipynb")
    save(handout, folder / ".ipynb_checkpoints/untouched-checkpoint.ipynb")
    (folder / "torn.ipynb").write_text(json.dumps(handout)[:100])
    options = ["--json", "--seed", 7, "--limit", 3, "--jobs", 1]
    marked = warpbook("check", ".", "--lesson", lesson, *options, cwd=folder)
    assert marked.returncode == 1 and not marked.stderr
    return json.loads(marked.stdout)


def test_each_submission_gets_its_own_marks_by_the_lesson_s_checks(sheet):
    marks = {
        marks["file"][2:-6]: (marks["points"], *(exercise["status"] for exercise in marks["exercises"]))
        for marks in sheet["submissions"]
    }
    assert marks == {
        "edits-the-check": (0, "failed", "failed"),
        "endless": (3, "stopped", "passed"),
        "exits": (2, "passed", "failed"),
        "fakes-a-function": (0, "failed", "unanswered"),
        "fakes-a-macro": (0, "unanswered", "failed"),
        "kills-the-kernel": (3, "unanswered", "passed"),
        "needs-another-s-helper": (0, "unanswered", "failed"),
        "right/homework": (5, "passed", "passed"),
        "torn": (0,),
        "untouched": (0, "unanswered", "unanswered"),
    }


def test_the_sheet_says_why_and_how(sheet):
    by_file = {marks["file"]: marks for marks in sheet["submissions"]}
    assert "n = 4097" in by_file["./edits-the-check.ipynb"]["exercises"][0]["message"]
    assert "3 s of processor time" in by_file["./endless.ipynb"]["exercises"][0]["message"]
    assert "it is not JSON" in by_file["./torn.ipynb"]["error"]
    assert (sheet["format"], sheet["seed"]) == (1, 7) and sheet["device"]
    assert sheet["version"] in warpbook("--version").stdout


def test_the_seed_changes_the_inputs(sheet, check):
    (marked,) = [marks for marks in sheet["submissions"] if "edits" in marks["file"]]
    case = marked["exercises"][1]["message"].split(". ")[0]
    assert case.startswith("`half` fails its check with 0.")
    assert case not in check("half", halve("x")).error


def test_a_built_in_lesson_needs_no_source_and_full_marks_exit_with_0(tmp_path):
    text = warpbook("lesson", "source", 1).stdout
    ids = [part.split('"')[0] for part in text.split('```rust exercise="')[1:]]
    solutions = [part.split("```")[0] for part in text.split("```rust solution\n")[1:]]
    handout = json.loads((ROOT / "notebooks/01-your-first-kernel.ipynb").read_text())
    answers = [f":answer {id}\n{solution}" for id, solution in zip(ids, solutions, strict=True)]
    for name in ["one.ipynb", "two.ipynb"]:
        save(answered(handout, *answers), tmp_path / name)
    marked = warpbook("check", "two.ipynb", "one.ipynb", "--csv", "--jobs", 2, cwd=tmp_path)
    rows = [(row["file"], row["points"], row["max_points"]) for row in csv.DictReader(marked.stdout.splitlines())]
    assert marked.returncode == 0 and rows == [("two.ipynb", "3", "3"), ("one.ipynb", "3", "3")]


def test_what_cannot_be_marked_is_said(handout, lesson, tmp_path):
    assert "there is no notebook" in warpbook("check", tmp_path).stderr
    save(handout, tmp_path / "a.ipynb")
    save({**handout, "metadata": {"warpbook": {"format": 2}}}, tmp_path / "b.ipynb")
    table = warpbook("check", tmp_path, tmp_path / "missing.ipynb").stdout
    assert "`homework`, is unknown" in table and "needs a newer warpbook" in table and "cannot read" in table
    no_device = warpbook("check", tmp_path, "--lesson", lesson, env={"WARPBOOK_DEVICE": "abacus"})
    assert no_device.returncode == 1 and not no_device.stdout and "WARPBOOK_DEVICE" in no_device.stderr


def test_a_missing_compiler_is_not_the_learners_zero(handout, lesson, tmp_path):
    whole = Path(re.search(r"NVRTC +CUDA \S+ in (.*)", warpbook("doctor").stdout)[1])
    (toolkit := tmp_path / "toolkit").mkdir()
    for part in whole.iterdir():
        if part.name != "bin":
            (toolkit / part.name).symlink_to(part)
    needs_nvcc = TWICE.replace("cuda! {", "cuda! {\n#include <cub/cub.cuh>\n")
    save(answered(handout, needs_nvcc, HALVE), tmp_path / "a.ipynb")
    marked = warpbook("check", "a.ipynb", "--lesson", lesson, "--json", cwd=tmp_path, env={"WARPBOOK_CUDA": toolkit})
    (submission,) = json.loads(marked.stdout)["submissions"]
    assert (
        submission["exercises"] == [] and "this machine could not run it: this code needs nvcc" in submission["error"]
    )


def test_the_manuals_fragments_of_checks_run(kernel):
    manual = (ROOT / "docs/writing-lessons.md").read_text()
    bar, ratio, program, _ = re.findall(r"```rust \.noeval\n(.*?)```", manual, re.S)
    answer = """:answer bar
        cuda! { __global__ void transpose(int n, const float* a, float* b) {
            int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
            for (int row = y; row < y + 32; row += 8) STORE;
        } }"""
    check = (
        f":grade bar\nlet (a, mut b) = (DeviceBuffer::<f32>::zeros(4096)?, DeviceBuffer::<f32>::zeros(4096)?);\n{bar}"
    )
    kernel.run(answer.replace("STORE", "b[row * n + x] = a[x * n + row]"))
    kernel.run(check)
    kernel.run(answer.replace("STORE", "b[x * n + row] = a[row * n + x]"))
    assert "Too many global store sectors" in kernel.fail(check).error
    reference = answer.removeprefix(":answer bar").replace("transpose", "copy_tiles")
    timed = check.replace(bar, reference.replace("STORE", "b[row * n + x] = a[row * n + x]") + ratio)
    assert "times as long as a copy" in kernel.fail(timed.replace("4096", "1 << 20")).error
    main = 'int main() { long n; if (scanf("%ld", &n) != 1) n = 1000; printf("%ld", n * (n - 1) / 2); }'
    kernel.run(f":answer sum\n%%cuda\n#include <stdio.h>\n{main}")
    kernel.run(f":grade sum\n{program}")
