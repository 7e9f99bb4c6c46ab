"""install.sh and the script that fetches the tools, as far as they go without a build."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from client import PATIENCE, ROOT, WARPBOOK

OLDEST_PYTHON = "3.10"


def run(*command, **env):
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, timeout=PATIENCE)


def test_bad_input_is_refused_at_once(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "warpbook-0.1.0-py3-none-manylinux_2_28_s390x.whl").touch()
    for arguments, said in [
        (["--fast"], "unknown option"),
        (["--prefix"], "needs a folder"),
        ([tmp_path / "warpbook.whl"], "there is no file"),
        (["--wheel", *tmp_path.glob("*.whl")], "for this processor"),
        (["--prefix", tmp_path], "other programs"),
    ]:
        ran = run(ROOT / "install.sh", *arguments)
        assert ran.returncode == 1 and said in ran.stderr


# NVIDIA's large wheels hold no Python, and are not fetched again.
@pytest.mark.parametrize("requirements", [["jupyter.txt"], ["cuda.txt", "--no-deps"]], ids=lambda words: words[0])
def test_the_requirements_resolve_for_the_oldest_python(tmp_path, requirements):
    file, *options = requirements
    options += ["--dry-run", "--only-binary=:all:", f"--python-version={OLDEST_PYTHON}", f"--target={tmp_path}"]
    resolved = run(sys.executable, "-m", "pip", "install", *options, "-r", ROOT / "setup" / file)
    assert resolved.returncode == 0, resolved.stderr


def test_the_set_up_leaves_one_copy_of_each_compiler():
    prefix = Path(WARPBOOK).parent.parent
    copies = {path.resolve() for name in ["libnvrtc.*so*", "libLLVM.so*"] for path in prefix.rglob(name)}
    assert len(copies) == 2, copies
    assert run(prefix / "bin/python", "-B", ROOT / "setup/damaged.py").stdout == ""


def test_an_environment_whose_python_is_gone_is_made_again_and_pip_gives_its_own_cause(tmp_path):
    for folder in ["bin", "share/warpbook", "lib/python3.9"]:
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "share/warpbook/prefix").write_text("own\n")
    (tmp_path / "pyvenv.cfg").write_text("home = /gone\n")
    for name in ["python", "python3"]:
        (tmp_path / "bin" / name).symlink_to("/gone/python3.9")
    ran = run("sh", ROOT / "setup/tools.sh", tmp_path, PIP_NO_INDEX="1")
    assert run(tmp_path / "bin/python", "-m", "pip", "--version").returncode == 0
    assert not (tmp_path / "lib/python3.9").exists()
    assert ran.returncode == 1 and "No matching distribution found for jupyterlab" in ran.stderr
    assert "JupyterLab could not be installed for Python 3." in ran.stderr and "network" not in ran.stderr
