"""Notebooks as jupytext saves them."""

import jupytext
import nbformat
import pytest
from client import warpbook
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

KERNEL = {"kernelspec": {"name": "warpbook", "display_name": "warpbook", "language": "rust"}}


@pytest.mark.parametrize("form", ["md", "md:myst"])
def test_the_cells_that_run_are_the_notebooks_code_cells(tmp_path, form):
    long_options = {"tags": ["raises-exception", "other"], "nested": {"option": True}}
    cells = [
        new_markdown_cell("Only shown:\n\n```rust\nnot Rust\n```\n\n```bash\nexit 1\n```"),
        new_code_cell("%%bash\necho from bash"),
        new_code_cell(":device sim"),
        new_code_cell(":nonsense", metadata={"tags": ["raises-exception"]}),
        new_code_cell(":nonsense", metadata=long_options),
    ]
    file = tmp_path / "SAVED.MD"
    file.write_text(jupytext.writes(new_notebook(cells=cells, metadata=KERNEL), form))
    ended = warpbook("run", file, "--output", tmp_path / "ran.ipynb")
    assert ended.returncode == 0 and "from bash" in ended.stdout, ended.stderr
    ran = nbformat.read(tmp_path / "ran.ipynb", 4).cells
    assert [(cell.cell_type, cell.source) for cell in ran] == [(cell.cell_type, cell.source) for cell in cells]
