"""The commands other than `kernel`."""

import json
import os

import nbformat
import pytest
from client import ROOT, SAXPY, warpbook

from course import write_lesson


def test_run_writes_a_valid_notebook_and_stops_at_an_unexpected_error(tmp_path):
    cells = [("", SAXPY), (' tags=["raises-exception"]', "oops"), ("", 'println!("{n}"); panic!("no");'), ("", "1")]
    (tmp_path / "in.md").write_text("# Title\n" + "".join(f"```rust{tags}\n{code}\n```\n" for tags, code in cells))
    ran = warpbook("run", tmp_path / "in.md", "--output", "out.ipynb", cwd=tmp_path)
    assert ran.returncode == 1 and "1000" in ran.stdout and "stopped at cell 3" in ran.stderr
    notebook = nbformat.read(tmp_path / "out.ipynb", as_version=4)
    nbformat.validate(notebook)
    kinds = [[output.output_type for output in cell.outputs] for cell in notebook.cells[1:]]
    assert kinds == [["display_data", "execute_result"], ["error"], ["stream", "error"], []]

    del notebook.cells[3]
    nbformat.write(notebook, tmp_path / "mended.ipynb")
    assert warpbook("run", tmp_path / "mended.ipynb").returncode == 0


def test_a_lesson_source_runs_as_it_is_handed_out(tmp_path):
    ran = warpbook("run", write_lesson(tmp_path))
    assert ran.returncode == 0 and "`twice` fails its check" in ran.stderr


@pytest.mark.parametrize("name", ["x.md", "x.cu"])
def test_run_never_replaces_its_input_with_another_format(tmp_path, name):
    source, alias = tmp_path / name, tmp_path / f"alias-{name}"
    source.write_text("mine")
    alias.symlink_to(name)
    (tmp_path / "soft.ipynb").symlink_to(name)
    (tmp_path / "hard.ipynb").hardlink_to(source)
    (tmp_path / "here").symlink_to(".")
    outputs = [name, source, f"./here/{name}", "soft.ipynb", "hard.ipynb"]
    for given, output in [(alias, name), *((name, output) for output in outputs)]:
        ran = warpbook("run", given, "--output", output, cwd=tmp_path)
        assert ran.returncode == 1 and "would replace" in ran.stderr
    assert source.read_text() == "mine"


def test_run_refreshes_a_notebook_in_place(tmp_path):
    path = tmp_path / "x.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("!echo fresh")]), path)
    assert warpbook("run", path, "--output", path).returncode == 0
    assert nbformat.read(path, 4).cells[0].outputs[0].text == "fresh\n"


def test_building_a_lesson_never_replaces_a_source(tmp_path):
    source = write_lesson(tmp_path)
    text, kept = source.read_text(), source.rename(tmp_path / "homework.ipynb")
    source.symlink_to(kept)
    built = warpbook("lesson", "build", source, "--output", tmp_path, "--nbgrader")
    assert built.returncode == 1 and "would replace" in built.stderr and source.read_text() == text


SAVED = {
    "crlf-bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": lambda text: text.encode("latin-1"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_editors_save_them(tmp_path, save):
    program = '// größe\n#include <stdio.h>\nint main() {\n\xa0\xa0printf("größe %d\\n", __LINE__);\n}\n'
    (tmp_path / "A.CU").write_bytes(save(program))
    assert warpbook("run", tmp_path / "A.CU").stdout == "größe 4\n"
    cell = {"cell_type": "code", "input": ["// größe\n", "6 * 7"], "language": "rust", "outputs": []}
    old = {"nbformat": 3, "nbformat_minor": 0, "metadata": {}, "worksheets": [{"cells": [cell]}]}
    (tmp_path / "a.ipynb").write_bytes(save(json.dumps(old, indent=1, ensure_ascii=False)))
    assert warpbook("run", tmp_path / "a.ipynb").stdout == "42\n"


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("absent.ipynb", None, "cannot read"),
        ("broken.ipynb", "{", "not JSON"),
        ("future.ipynb", '{"nbformat": 9}', "version 9"),
        ("open.md", "```rust\n1", "never closed"),
        ("notes.txt", "", ".ipynb"),
    ],
)
def test_run_names_what_is_wrong_with_a_file(tmp_path, name, text, said):
    if text is not None:
        (tmp_path / name).write_text(text)
    ran = warpbook("run", tmp_path / name)
    assert ran.returncode == 1 and name in ran.stderr and said in ran.stderr


def test_doctor_passes_here_and_names_what_is_missing_elsewhere(tmp_path):
    healthy = warpbook("doctor")
    assert healthy.returncode == 0 and "CUDA 13.0" in healthy.stdout and "rustc 1.95" in healthy.stdout
    broken = {"WARPBOOK_CUDA": str(tmp_path), "WARPBOOK_DEVICE": "gpu", "CUDA_VISIBLE_DEVICES": ""}
    sick = warpbook("doctor", env=broken)
    assert sick.returncode == 1
    assert [line.split()[1] for line in sick.stdout.splitlines() if line.startswith("PROBLEM")] == ["device", "NVRTC"]


@pytest.mark.parametrize(
    ("flag", "variable", "folder"),
    [("--user", "JUPYTER_DATA_DIR", "."), ("--sys-prefix", "VIRTUAL_ENV", "share/jupyter")],
)
def test_install(tmp_path, flag, variable, folder):
    assert warpbook("install", flag, env={variable: str(tmp_path)}).returncode == 0
    spec = json.loads((tmp_path / folder / "kernels/warpbook/kernel.json").read_text())
    assert os.access(spec["argv"][0], os.X_OK) and spec["argv"][1:] == ["kernel", "{connection_file}"]


def test_lab_never_overwrites_a_lesson(tmp_path):
    lesson = tmp_path / "01-your-first-kernel.ipynb"
    assert warpbook("lab", tmp_path, "--", "--version", env={"JUPYTER_DATA_DIR": str(tmp_path)}).returncode == 0
    assert lesson.read_bytes() == (ROOT / "notebooks" / lesson.name).read_bytes()
    lesson.write_text("mine")
    assert warpbook("lab", tmp_path, "--", "--version").returncode == 0
    assert lesson.read_text() == "mine"
