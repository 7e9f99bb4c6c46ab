"""The built-in lessons do what their sources say, and the notebooks are what the sources build."""

import json
import os
import re
import shutil
import subprocess
import sys

import jupytext
import nbformat
import pytest
from client import ROOT, warpbook

from course import source

PAGES = [ROOT / "lessons/00-start-here.md", ROOT / "lessons/glossary.md"]
SOURCES = sorted(set((ROOT / "lessons").glob("*.md")) - set(PAGES))
each_lesson = pytest.mark.parametrize("lesson", SOURCES, ids=lambda path: path.stem)


def read(folder, lesson):
    return json.loads((folder / f"{lesson.stem}.ipynb").read_text())


def is_withheld(cell):
    return bool(set(cell.metadata) & {"solution", "wrong", "hidden_check"})


@pytest.fixture(scope="module")
def proofs(request):
    """One command proves all the lessons that were selected, so that they share its kernels."""
    tests = [test for test in request.session.items if "proofs" in test.fixturenames]
    run = warpbook("lesson", "prove", *(test.callspec.params["lesson"] for test in tests))
    assert not run.stderr
    return dict(re.findall(r"^(\S+): (.*\n(?: .*\n)*)", run.stdout, re.M))


@each_lesson
def test_lesson_is_proved(lesson, proofs):
    assert proofs[lesson.stem].startswith("proved"), proofs[lesson.stem]


def exercises_alone(lesson, architecture):
    """A lesson with only the exercises that set limits on counts, and the device functions that they may call."""
    kept = [f"# Exercises\n\n```rust\n:flags -arch={architecture}\n```\n"]
    text, *exercises = lesson.read_text().split("\n### Exercise")
    blocks = re.findall(r"^cuda! \{\n.*?^\}\n", text, re.M | re.S)
    kept += [f"```rust\n{block}```\n" for block in blocks if re.search("__device__|constexpr|#define", block)]
    kept += [it for it in exercises if "inspect(" in it]
    return "\n".join(kept)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_120"])
def test_limits_on_counts_hold_for_other_cards(architecture, tmp_path):
    for lesson in SOURCES:
        if "```rust exercise" in (text := exercises_alone(lesson, architecture)):
            (tmp_path / lesson.name).write_text(text)
    run = warpbook("lesson", "prove", tmp_path, "--jobs", 1)
    assert run.returncode == 0 and run.stdout.count("proved") >= 8, run.stdout + run.stderr


def test_every_link_leads_to_a_notebook_and_the_index_has_every_lesson():
    links = {page: set(re.findall(r"\]\(([\w-]+\.ipynb)", page.read_text())) for page in PAGES + SOURCES}
    assert set().union(*links.values()) == {path.name for path in (ROOT / "notebooks").glob("*.ipynb")}
    assert all(
        f"{lesson.stem}.ipynb" in links[PAGES[0]] and "00-start-here.ipynb" in links[lesson] for lesson in SOURCES
    )


@pytest.mark.parametrize("lesson", PAGES + SOURCES, ids=lambda path: path.stem)
def test_notebook_is_what_its_source_builds(lesson, tmp_path):
    shutil.copy(ROOT / "notebooks" / f"{lesson.stem}.ipynb", tmp_path)
    built = warpbook("lesson", "build", lesson, "--output", tmp_path, "--keep-outputs")
    assert built.returncode == 0, built.stderr
    assert read(ROOT / "notebooks", lesson) == read(tmp_path, lesson), "build it again, with --keep-outputs"
    nbformat.validate(read(tmp_path, lesson))


@each_lesson
def test_jupytext_reads_the_same_cells(lesson, tmp_path):
    assert warpbook("lesson", "build", lesson, "--output", tmp_path, "--nbgrader").returncode == 0
    ours = []
    for cell in read(tmp_path, lesson)["cells"]:
        text = re.sub(r"\A:(answer|grade) .*\n|\n// BEGIN HIDDEN TESTS(?s:.*)", "", source(cell))
        text = re.sub(r"\A\*\*Your answer to .*\n\n", "", text)
        text = re.sub(r"<details><summary>Hint \d+</summary>\n\n(.*?)\n\n</details>", r"Hint: \1", text, flags=re.S)
        ours.append((cell["cell_type"], text.strip()))
    theirs = [cell for cell in jupytext.read(lesson).cells if not is_withheld(cell)]
    assert ours == [(cell.cell_type, cell.source.strip()) for cell in theirs]


@each_lesson
def test_saving_with_jupytext_keeps_every_option(lesson, tmp_path):
    jupytext.write(jupytext.read(lesson), tmp_path / lesson.name)
    for folder, text in {"before": lesson, "after": tmp_path / lesson.name}.items():
        built = warpbook("lesson", "build", text, "--output", tmp_path / folder, "--nbgrader")
        assert built.returncode == 0, built.stderr
    assert read(tmp_path / "before", lesson) == read(tmp_path / "after", lesson)


@each_lesson
def test_lesson_has_its_number_and_two_exercises(lesson):
    text = lesson.read_text()
    assert text.startswith(f"# {int(lesson.name[:2])}. ")
    assert text.count("```rust exercise=") >= 2


@each_lesson
def test_code_fits_a_window_of_1280_pixels(lesson):
    code = [cell for cell in read(ROOT / "notebooks", lesson)["cells"] if cell["cell_type"] == "code"]
    shown = [cell for cell in code if not cell["metadata"].get("jupyter", {}).get("source_hidden")]
    lines = [line for cell in shown for line in "".join(cell["source"]).splitlines()]
    assert [line for line in lines if len(line) > 106] == []


def test_every_notebook_has_a_source():
    notebooks = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
    assert notebooks == sorted(path.stem for path in PAGES + SOURCES)


@pytest.mark.parametrize("tool", ["nbconvert", "papermill"])
def test_jupyter_tools_run_a_notebook(tool, tmp_path):
    # The lesson writes a file into the folder that it runs in.
    given, made = shutil.copy(ROOT / "notebooks" / f"{SOURCES[0].stem}.ipynb", tmp_path), tmp_path / "made.ipynb"
    arguments = ["--to=notebook", "--execute", "--output", made, given] if tool == "nbconvert" else [given, made]
    ran = subprocess.run([sys.executable, "-m", tool, *arguments], env={**os.environ, "WARPBOOK_DEVICE": "sim"})
    # papermill runs past an expected error, and then fails for it all the same.
    assert ran.returncode == (1 if tool == "papermill" else 0)
    assert all(cell.execution_count for cell in nbformat.read(made, 4).cells if cell.cell_type == "code")
    assert "Running on the simulator" in made.read_text() and "All 1000 elements agree" in made.read_text()
