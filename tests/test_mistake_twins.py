"""The corrected twins of mistakes/ are told nothing. They have a file of their own, so that both can run at once."""

import pytest
from test_mistakes import TOLD, as_cell


@pytest.mark.parametrize("name", TOLD)
def test_a_twin_is_told_nothing(kernel, name):
    result = kernel.run(as_cell(f"{name}_ok")[0])
    assert result.stdout and not result.findings, result.shown
