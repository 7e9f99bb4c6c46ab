"""Drives warpbook as Jupyter does."""

import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from jupyter_client import KernelManager

ROOT = Path(__file__).parent.parent
WARPBOOK = os.environ.get("WARPBOOK_BIN") or shutil.which("warpbook")
DEVICE = os.environ.get("WARPBOOK_DEVICE", "sim")
FINDING = "application/vnd.warpbook.finding+json"
# Only a hang takes this long.
PATIENCE = 240

SAXPY = """cuda! {
    __global__ void saxpy(int n, float a, const float* x, float* y) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] = a * x[i] + y[i];
    }
}
let n = 1000;
let x = DeviceBuffer::from_slice(&vec![1.0f32; n])?;
let mut y = DeviceBuffer::from_slice(&vec![2.0f32; n])?;
saxpy<<<blocks(n, 256), 256>>>(n, 2.0, &x, &mut y)?;
plot::line(&y.to_vec()?)"""


def warpbook(*arguments, env=None, timeout=3 * PATIENCE, **options):
    env = {**os.environ, "WARPBOOK_DEVICE": DEVICE, **(env or {})}
    command = [WARPBOOK, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout, **options)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@dataclass
class Result:
    messages: list = field(default_factory=list)
    reply: dict = field(default_factory=dict)

    def contents(self, *kinds):
        return [message["content"] for message in self.messages if message["msg_type"] in kinds]

    def stream(self, name):
        return "".join(content["text"] for content in self.contents("stream") if content["name"] == name)

    @property
    def count(self):
        return self.reply["execution_count"]

    @property
    def stdout(self):
        return self.stream("stdout")

    @property
    def stderr(self):
        return self.stream("stderr")

    @property
    def data(self):
        (result,) = self.contents("execute_result")
        return result["data"]

    @property
    def value(self):
        return self.data["text/plain"]

    @property
    def displays(self):
        return [content["data"] for content in self.contents("display_data")]

    @property
    def shown(self):
        return "\n".join(data.get("text/plain", "") for data in self.displays)

    @property
    def findings(self):
        return [data[FINDING] for data in self.displays if FINDING in data]

    @property
    def name(self):
        return self.reply["ename"]

    @property
    def error(self):
        return re.sub("\x1b\\[[0-9;]*m", "", "\n".join(self.reply.get("traceback", [])))


class Kernel:
    def __init__(self, cwd, env=None):
        self.cwd = cwd
        self.manager = KernelManager(kernel_name="warpbook")
        env = {**os.environ, "WARPBOOK_DEVICE": DEVICE, **(env or {})}
        self.manager.start_kernel(cwd=cwd, env={name: value for name, value in env.items() if value is not None})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        if self.manager.is_alive():
            self.manager.shutdown_kernel()

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def children(self, command):
        """The kernel's living processes that run one of warpbook's commands, such as `worker`."""
        children = psutil.Process(self.pid).children()
        return [child for child in children if command in (child.as_dict(["cmdline"])["cmdline"] or [])]

    def reply_to(self, request):
        while (reply := self.client.get_shell_msg(timeout=PATIENCE))["parent_header"]["msg_id"] != request:
            pass
        return reply["content"]

    def collect(self, request, watch=None):
        """Gathers a request's output. `watch` sees the result after every message."""
        result = Result()
        while True:
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            result.messages.append(message)
            if watch:
                watch(result)
        result.reply = self.reply_to(request)
        return result

    def execute(self, code, watch=None):
        return self.collect(self.client.execute(code), watch)

    def run(self, code, watch=None):
        result = self.execute(code, watch)
        assert result.reply["status"] == "ok", result.error
        return result

    def value(self, code):
        return self.run(code).value

    def fail(self, code, watch=None):
        result = self.execute(code, watch)
        assert result.reply["status"] == "error", result.messages
        assert len(result.contents("error")) == 1
        return result

    def interrupt_after(self, printed, code):
        """Runs a cell that never ends, and interrupts it once it has printed the text."""
        sent = []

        def watch(result):
            if printed in result.stdout and not sent:
                sent.append(self.manager.interrupt_kernel())

        result = self.fail(code, watch)
        assert result.name == "Interrupted", result.error
        return result
