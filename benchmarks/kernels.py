"""Starting a Jupyter kernel and timing its cells, through a real client."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

PATIENCE = 600


class Kernel:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        (folder / "timed").mkdir()
        spec = {"argv": [*command, "{connection_file}"], "display_name": "timed", "language": "rust"}
        (folder / "timed/kernel.json").write_text(json.dumps(spec))
        specs = KernelSpecManager(kernel_dirs=[str(folder)])
        self.manager = KernelManager(kernel_name="timed", kernel_spec_manager=specs)
        self.started = time.perf_counter()
        self.manager.start_kernel(cwd=str(folder), env=dict(os.environ))
        self.client: Any = self.manager.client()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(PATIENCE)
        self.ready_after = time.perf_counter() - self.started
        self.printed, self.output_bytes = "", 0

    def run(self, code: str) -> float:
        """Returns the seconds that the cell took, and keeps its standard output and the size of what it showed."""
        messages: list[dict[str, Any]] = []
        start = time.perf_counter()
        reply = self.client.execute_interactive(code, timeout=PATIENCE, output_hook=messages.append)
        seconds = time.perf_counter() - start
        if reply["content"]["status"] != "ok":
            raise RuntimeError(f"{code}\nfailed: {[message['content'] for message in messages]}")
        contents = [message["content"] for message in messages]
        self.printed = "".join(content["text"] for content in contents if content.get("name") == "stdout")
        self.output_bytes = len(json.dumps([content.get("data") for content in contents]))
        return seconds

    def mebibytes(self) -> float:
        """The memory of all its processes, with shared pages counted once."""
        provisioner: Any = self.manager.provisioner
        root = psutil.Process(provisioner.pid)
        return float(sum(process.memory_full_info().pss for process in [root, *root.children(recursive=True)]) / 2**20)


@contextmanager
def start(command: Sequence[str]) -> Iterator[Kernel]:
    with TemporaryDirectory() as folder:
        kernel = Kernel(command, Path(folder))
        try:
            yield kernel
        finally:
            kernel.client.stop_channels()
            kernel.manager.shutdown_kernel()


@dataclass
class Row:
    work: str
    peer: str
    ours: float
    theirs: float | None = None
    unit: str = "ms"

    def shown(self, figure: float) -> str:
        scaled = figure * {"ms": 1e3, "µs": 1e6, "MiB": 1, "KiB": 1}[self.unit]
        return f"{scaled:.{0 if scaled >= 100 else 1}f} {self.unit}"

    def __str__(self) -> str:
        own = f"| {self.work} | {self.shown(self.ours)} |"
        if self.theirs is None:
            return f"{own} | | |"
        return f"{own} {self.peer} | {self.shown(self.theirs)} | {self.ours / self.theirs:.2f} |"


def interleave(rounds: int, ours: Callable[[int], float], theirs: Callable[[int], float]) -> tuple[float, float]:
    """The median of each, taken in turn so that both meet the same load. Two rounds warm up first."""
    pairs = [(ours(turn), theirs(turn)) for turn in range(rounds + 2)][2:]
    return median(pair[0] for pair in pairs), median(pair[1] for pair in pairs)
