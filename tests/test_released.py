"""What earlier releases handed out still works with this build. releases.txt lists their commits.

Only the first lesson and the first page of each are tried, unless pytest is given `--all-released`.
"""

import json
import socket
import subprocess
import sys

import jupytext
import pytest
from client import PATIENCE, ROOT, WARPBOOK, warpbook
from test_docs import examples, pages, run_examples

from course import answered, save

RELEASES = (ROOT / "tests/releases.txt").read_text().split()


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """The files of a release, from git's history."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", request.param], capture_output=True)
    assert archive.returncode == 0, f"these tests need a clone with its whole history: {archive.stderr.decode()}"
    folder = tmp_path_factory.mktemp(request.param)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def chosen(request):
    def chosen(files):
        assert files
        return files if request.config.getoption("--all-released") else files[:1]

    return chosen


@pytest.fixture
def lessons(release, chosen):
    return chosen(sorted(release.glob("lessons/[0-9]*.md")))


def solutions(lesson):
    """An answer cell for each exercise."""
    found = {}
    for cell in jupytext.read(lesson).cells:
        if "exercise" in cell.metadata:
            exercise = cell.metadata["exercise"]
        elif "solution" in cell.metadata:
            found.setdefault(exercise, f":answer {exercise}\n{cell.source}")
    return found.values()


def test_its_lessons_are_proved(lessons):
    ran = warpbook("lesson", "prove", *lessons, timeout=PATIENCE * len(lessons))
    assert ran.returncode == 0 and ran.stdout.count(": proved in") == len(lessons), ran.stdout + ran.stderr


def test_its_examples_run(release, chosen, tmp_path_factory):
    for page in chosen([page for page in pages(release) if examples(page)]):
        run_examples(page, tmp_path_factory.mktemp(page.stem))


def test_its_notebooks_get_full_marks_when_solved(release, lessons, tmp_path):
    """They are marked by this build's own lessons, as a learner's old copy would be."""
    points = []
    for lesson in lessons:
        handout = json.loads((release / f"notebooks/{lesson.stem}.ipynb").read_text())
        save(answered(handout, *solutions(lesson)), tmp_path / f"{lesson.stem}.ipynb")
        points.append(sum(cell["metadata"].get("warpbook", {}).get("points", 0) for cell in handout["cells"]))
    ran = warpbook("check", tmp_path, "--json", timeout=PATIENCE * len(lessons))
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert [marks["points"] for marks in json.loads(ran.stdout)["submissions"]] == points


@pytest.mark.parametrize("device", ["sim", "gpu"])
def test_a_program_that_speaks_the_first_protocol_is_told_to_be_built_again(device, tmp_path):
    """Such a program starts its server so: with a socket as input, and the file for shared memory as output."""
    program, server = socket.socketpair()
    with program, server, open(tmp_path / "memory", "wb") as memory:
        program.shutdown(socket.SHUT_WR)
        command = [WARPBOOK, "runtime", "1", device, sys.prefix, tmp_path / "a.out"]
        ran = subprocess.run(command, stdin=server, stdout=memory, stderr=subprocess.PIPE, text=True, timeout=PATIENCE)
    assert ran.returncode == 1 and "Build it again" in ran.stderr
