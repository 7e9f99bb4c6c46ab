"""What the set-up and `doctor` make of drivers and cards that this machine lacks."""

import os
import subprocess
import sys

import pytest
from client import ROOT, warpbook


@pytest.fixture(scope="module")
def pretend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = ROOT / "tests/programs/pretend_driver.c"
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"], check=True)
    (folder / "libcuda.so").symlink_to("libcuda.so.1")
    unset = {"WARPBOOK_DEVICE": "", "WARPBOOK_CUDA_VERSION": ""}
    return lambda **answers: {"LD_LIBRARY_PATH": str(folder), **unset, **{k: str(v) for k, v in answers.items()}}


def choose(env):
    command = [sys.executable, "-B", ROOT / "setup/choose_cuda.py"]
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("driver", "card", "chosen"),
    [
        (0, 0, "13.0 because there is no NVIDIA driver"),
        (13020, 120, "13.0 because the driver supports CUDA 13.2"),
        (13000, 61, "12.9 because the driver supports CUDA 13.0 and the GPU has compute capability 6.1"),
        (12080, 89, "12.8"),
        (12070, 86, "12.6"),
        (12040, 75, "12.4"),
        (12020, 52, "12.2"),
        (11040, 37, "13.0 because the driver supports CUDA 11.4 and the GPU has compute capability 3.7, which is too"),
    ],
)
def test_the_set_up_picks_the_newest_cuda_that_runs(pretend, driver, card, chosen):
    assert choose(pretend(DRIVER=driver, CARD=card)).stdout.startswith(chosen)


def test_a_version_can_be_asked_for():
    assert choose({"WARPBOOK_CUDA_VERSION": "12.4"}).stdout.startswith("12.4 because WARPBOOK_CUDA_VERSION")
    refused = choose({"WARPBOOK_CUDA_VERSION": "11"})
    assert refused.returncode == 1 and "one of 13.0, 12.9" in refused.stderr


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        ({"DRIVER": 12040, "CARD": 86}, ["`warpbook setup` fetches older compilers", "cells run on the simulator"]),
        ({"DRIVER": 13000, "CARD": 61}, ["`warpbook setup` fetches older compilers", "cells run on the simulator"]),
        ({"DRIVER": 13000, "CARD": 86}, ["drives a display", "as in WSL", "cannot keep memory", "run on the GPU"]),
        ({"DRIVER": 13000, "CARD": 86, "CONTEXT_ERROR": 46}, ["the GPU is busy", "run on the GPU, and fail"]),
    ],
    ids=["old driver", "old card", "laptop", "busy"],
)
def test_doctor_explains(pretend, answers, said):
    report = warpbook("doctor", env=pretend(**answers)).stdout
    assert all(words in report for words in said), report
