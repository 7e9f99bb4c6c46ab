"""A homework with points for each case and a written question, from the hand-out to the feedback."""

import csv
import io
import json

import pytest
from client import warpbook

from course import answered, save, source, twice

HOMEWORK = """# Week 3

```rust exercise="twice" points=4
cuda! { __global__ void twice(int n, float* x) {} }
```

```rust check
exercise::forbid_use("thrust");
let try_size = |n: usize| -> Result<(), CudaError> {
    let x = random::<f32>(n, exercise::seed());
    let mut on_device = DeviceBuffer::from_slice(&x)?;
    twice<<<blocks(n, 256), 256>>>(n, &mut on_device)?;
    assert_close(&on_device, &x.iter().map(|x| 2.0 * x).collect::<Vec<_>>(), 0.0)?;
    exercise::require_parallel(8)
};
exercise::part("whole blocks", 2, || try_size(512));
exercise::part("threads to spare", 1, || try_size(300));
```

Hint: Guard it.

```rust solution
cuda! { __global__ void twice(int n, float* x) { int i = blockIdx.x * 256 + threadIdx.x; if (i < n) x[i] *= 2; } }
```

```rust wrong shows="passes 1 of the 3 parts"
cuda! { __global__ void twice(int n, float* x) { x[blockIdx.x * 256 + threadIdx.x] *= 2; } }
```

```rust hidden_check
exercise::part("an odd size", 1, || try_size(777));
```

Why is the guard needed?

<!-- #region written="why" points=2 -->
Write here.
<!-- #endregion -->
"""
RIGHT = twice("if (i < n) x[i] *= 2;")
WORDS = "=Threads come in <b>whole</b> blocks."


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    (folder / "week3.md").write_text(HOMEWORK)
    assert warpbook("lesson", "build", "week3.md", "--output", ".", cwd=folder).returncode == 0
    handout = json.loads((folder / "week3.ipynb").read_text())

    ada = answered(handout, RIGHT.replace("\n", "\n:device gpu\n", 1))
    ada["cells"][-1]["source"] = source(ada["cells"][-1]).replace("Write here.", WORDS)
    save(ada, folder / "in/ada/week3.ipynb")
    save(answered(handout, twice("x[i] *= 2;")), folder / "in/bo.ipynb")
    save(answered(handout, twice("for (int k = 0; i == 0 && k < n; k++) x[k] *= 2;")), folder / "in/cy.ipynb")
    stripped = answered(handout, RIGHT)
    stripped["metadata"] = {}
    for cell in stripped["cells"]:
        cell["metadata"], cell["source"] = {}, source(cell).removeprefix(":answer twice\n")
    save(stripped, folder / "in/di.ipynb")
    program = "__global__ void twice(int n, float* x) { int i = blockIdx.x * 256 + threadIdx.x; if (i < n) x[i] *= 2; }"
    (folder / "in/ed_twice.cu").write_text(f"// No thrust here.\r\n{program}\r\n", encoding="utf-8-sig")
    (folder / "in/flo_twice.cu").write_text(f"namespace thrust {{}}\n{program}\n")

    options = ["--lesson", "week3.md", "--csv", "--feedback", "pages"]
    run = warpbook("check", "in", *options, cwd=folder)
    assert not run.stderr
    return folder, {row["student"]: row for row in csv.DictReader(io.StringIO(run.stdout))}


def test_the_lesson_proves_and_its_parts_must_add_up(tmp_path):
    (tmp_path / "good.md").write_text(HOMEWORK)
    (tmp_path / "short.md").write_text(HOMEWORK.replace("points=4", "points=5"))
    told = warpbook("lesson", "prove", tmp_path).stdout
    assert "good: proved" in told and "its check's parts have 4 points, and the exercise 5" in told


def test_the_sheet_has_partial_credit_and_written_answers(marked):
    rows = marked[1]
    points = {student: row["week3/twice"] for student, row in rows.items()}
    assert points == {"ada": "4", "bo": "2", "cy": "0", "di": "4", "ed": "4", "flo": "0"}
    assert (rows["ada"]["week3/why (written)"], rows["bo"]["week3/why (written)"]) == (f"'{WORDS}", "")
    assert rows["ada"]["max_points"] == "4"


def test_each_student_gets_a_page(marked):
    page = {path.stem: path.read_text() for path in (marked[0] / "pages").iterdir()}
    assert set(page) == set(marked[1])
    assert "2 of 4 points" in page["bo"] and "out-of-bounds" in page["bo"] and "try_size" not in page["bo"]
    assert "not shared among the threads" in page["cy"] and "solved without" in page["flo"]
    assert "&lt;b&gt;whole" in page["ada"]


def test_gradescope_and_a_pattern_for_ids(marked):
    options = ["--lesson", "week3.md", "--json", "--gradescope", "results.json", "--student", r"/(\w)\w*\.ipynb"]
    (marks,) = json.loads(warpbook("check", "in/bo.ipynb", *options, cwd=marked[0]).stdout)["submissions"]
    assert marks["student"] == "b" and [part["points"] for part in marks["exercises"][0]["parts"]] == [2, 0, 0]
    results = json.loads((marked[0] / "results.json").read_text())
    assert results["score"] == 2 and [test.get("max_score") for test in results["tests"]] == [4, None]


def test_a_verdict_leads_with_the_finding_and_leaves_out_the_checks_code(kernel):
    kernel.run(":answer count\ncuda! { __global__ void count(int* total) { *total += 1; } }")
    check = """:grade count
    let mut secret = DeviceBuffer::<i32>::zeros(1)?;
    count<<<1, 32>>>(&mut secret)?;
    assert_close(&secret, &[32], 0)?;"""
    result = kernel.fail(check)
    assert result.error.splitlines()[1].startswith("race warning in `count`") and "wanted 32" in result.error
    assert "secret" not in result.error + result.shown

    kernel.client.is_complete(":answer count\ncuda! { __global__ void count(int* total) { atomicAdd(total, 1); } }")
    assert "You have edited your answer" in kernel.fail(check).shown


def test_a_result_that_the_host_wrote_is_not_the_devices(kernel):
    kernel.run("""cuda! { __global__ void one(int* x) { *x = 1; } }""")
    check = """:grade make
    let mut x = DeviceBuffer::<i32>::zeros(1)?;
    make(&mut x)?;
    exercise::require_device_result(&x)?;"""
    answer = (
        ":answer make\nfn make(x: &mut DeviceBuffer<i32>) -> Result<(), CudaError> { one<<<1, 1>>>(&mut *x)?; END }"
    )
    kernel.run(answer.replace("END", "Ok(())"))
    kernel.run(check)
    kernel.run(answer.replace("END", "x.copy_from(&[2])"))
    assert "not written by a kernel" in kernel.fail(check).error
