import os

import pytest
from client import Kernel, warpbook


def pytest_addoption(parser):
    parser.addoption("--all-released", action="store_true", help="try all that earlier releases held, not a sample")
    parser.addoption("--all-traced", action="store_true", help="trace every conformance kernel, not a sample")


@pytest.fixture(scope="session", autouse=True)
def kernelspec(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("jupyter")
    installed = warpbook("install", "--prefix", prefix)
    assert installed.returncode == 0, installed.stderr
    os.environ["JUPYTER_PATH"] = str(prefix / "share/jupyter")


@pytest.fixture(scope="session", autouse=True)
def outside_the_checkout(tmp_path_factory):
    """What a test's processes write into their current folder must not land among the sources."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("current"))
        yield


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("notebook")) as kernel:
        kernel.run(":device")
        yield kernel


@pytest.fixture
def kernel(shared_kernel):
    """One kernel serves a whole file, so tests use names of their own."""
    yield shared_kernel
    shared_kernel.run(":flags\n:check auto")
