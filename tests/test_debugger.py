"""Jupyter's debug protocol, as a front end speaks it, on whichever device is selected."""

import itertools

import pytest
from client import PATIENCE, Kernel, Result

DEFINITIONS = """cuda! {
    __device__ float squared(float v) {
        float result = v * v;
        return result;
    }
    __global__ void squares(const float* x, float* y) {
        __shared__ float tile[64];
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        tile[threadIdx.x] = squared(x[i]);
        __syncthreads();
        y[i] += tile[63 - threadIdx.x];
    }
}
let x = DeviceBuffer::from_slice(&(0..128).map(|i| i as f32).collect::<Vec<_>>())?;"""
LAUNCH = """let mut y = DeviceBuffer::<f32>::zeros(128)?;
squares<<<2, 64>>>(&x, &mut y)?;
y.get(64)?"""
RESULT = f"{127.0 * 127}"

PROGRAM = """%%cuda
#include <cstdio>
__global__ void triple(int* out) {
    int i = threadIdx.x;
    out[i] = 3 * i;
}
int main() {
    int *out, last;
    cudaMalloc(&out, 8 * sizeof(int));
    triple<<<1, 8>>>(out);
    cudaMemcpy(&last, out + 7, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d\\n", last);
    cudaFree(out);
}"""


class Debugger:
    def __init__(self, kernel):
        self.kernel, self.numbers = kernel, itertools.count(1)
        self.request, self.result = None, Result()
        self.capabilities = self.ask("initialize")
        self.ask("attach")

    def respond(self, command, **arguments):
        client = self.kernel.client
        request = {"type": "request", "seq": next(self.numbers), "command": command, "arguments": arguments}
        client.control_channel.send(client.session.msg("debug_request", request))
        return client.get_control_msg(timeout=PATIENCE)["content"]

    def ask(self, command, **arguments):
        response = self.respond(command, **arguments)
        assert response["success"], response["message"]
        return response["body"]

    def break_at(self, code, *breakpoints):
        source = {"path": self.ask("dumpCell", code=code)["sourcePath"]}
        return self.ask("setBreakpoints", source=source, breakpoints=breakpoints)["breakpoints"]

    def wait(self):
        """Returns why the launch has stopped, or nothing once the cell has ended."""
        while True:
            message = self.kernel.client.get_iopub_msg(timeout=PATIENCE)
            content = message["content"]
            if content.get("event") == "stopped":
                return content["body"]
            if message["parent_header"].get("msg_id") == self.request:
                if content.get("execution_state") == "idle":
                    self.result.reply = self.kernel.reply_to(self.request)
                    return None
                self.result.messages.append(message)

    def start(self, code):
        self.request, self.result = self.kernel.client.execute(code), Result()
        return self.wait()

    def move(self, command):
        self.ask(command, threadId=1)
        return self.wait() and self.stack()

    def frames(self, thread=1):
        return self.ask("stackTrace", threadId=thread)["stackFrames"]

    def stack(self):
        return [(frame["name"], frame["line"]) for frame in self.frames()]

    def variables(self, frame):
        scope = self.ask("scopes", frameId=frame["id"])["scopes"][0]
        listed = self.ask("variables", variablesReference=scope["variablesReference"])["variables"]
        return {variable["name"]: variable["value"] for variable in listed}

    def evaluate(self, expression):
        return self.ask("evaluate", expression=expression, frameId=self.frames()[0]["id"])["result"]


@pytest.fixture(scope="module", autouse=True)
def kernels(shared_kernel):
    shared_kernel.run(DEFINITIONS)


@pytest.fixture
def debugger(kernel):
    debugger = Debugger(kernel)
    yield debugger
    debugger.ask("disconnect")


def test_stepping_in_over_out_and_back_leaves_the_results_of_one_run(debugger):
    debugger.break_at(DEFINITIONS, {"line": 9, "condition": "blockIdx.x == 1 && threadIdx.x == 37"})
    assert debugger.start(LAUNCH)["reason"] == "breakpoint"
    kernel, callee = "squares (thread 37 of block 1)", "squared (thread 37 of block 1)"
    assert debugger.stack() == [(kernel, 9)]
    assert debugger.ask("source", source=debugger.frames()[0]["source"])["content"] == DEFINITIONS

    assert debugger.move("stepIn") == [(callee, 3), (kernel, 9)]
    inner, outer = map(debugger.variables, debugger.frames())
    assert (inner["v"], inner["result"], outer["i"]) == ("101.0", "<unset>", "101")
    assert debugger.move("next") == [(callee, 4), (kernel, 9)]
    assert debugger.evaluate("result - 1") == "10200.0"
    assert debugger.capabilities["supportsStepBack"]
    assert debugger.move("stepBack") == [(callee, 3), (kernel, 9)]
    assert debugger.evaluate("result") == "<unset>"
    assert debugger.move("stepOut")[0][0] == kernel
    while debugger.move("next") != [(kernel, 11)]:
        pass
    assert debugger.evaluate("tile[63 - threadIdx.x]") == "8100.0"
    assert debugger.move("reverseContinue") == [(kernel, 9)]
    assert debugger.move("continue") is None and debugger.result.value == RESULT


def test_another_thread_can_be_chosen(debugger):
    debugger.break_at(DEFINITIONS, {"line": 11})
    debugger.start(LAUNCH)
    threads = {thread["name"]: thread["id"] for thread in debugger.ask("threads")["threads"]}
    name, number = list(threads.items())[5]
    assert len(threads) == 32 and name.startswith(f"thread {debugger.variables(debugger.frames(number)[0])['i']} ")
    assert debugger.evaluate("block 1 thread 40") == "Now in thread 40 of block 1."
    debugger.wait()
    assert debugger.stack() == [("squares (thread 40 of block 1)", 11)] and debugger.evaluate("i") == "104"
    assert "no `j` in scope" in debugger.respond("evaluate", expression="j")["message"]
    debugger.break_at(DEFINITIONS)
    assert debugger.move("continue") is None and debugger.result.value == RESULT


def test_a_breakpoint_that_cannot_stop_is_refused_with_the_reason(debugger):
    rust, unreadable = debugger.break_at(DEFINITIONS, {"line": 14}, {"line": 8, "condition": "i = 3"})
    assert not rust["verified"] and "not in Rust" in rust["message"]
    assert not unreadable["verified"] and "write `==`" in unreadable["message"]
    debugger.break_at(LAUNCH, {"line": 2})
    assert debugger.start(LAUNCH) is None and "breakpoint on line 2 is ignored" in debugger.result.shown


def test_a_fault_stops_at_its_line_and_then_fails_the_cell(debugger):
    stop = debugger.start(LAUNCH.replace("<<<2,", "<<<3,"))
    assert stop["reason"] == "exception" and "`x[128]`" in stop["text"]
    assert debugger.stack() == [("squares (thread 0 of block 2)", 9)] and debugger.evaluate("i") == "128"
    assert debugger.move("continue") is None and debugger.result.name == "cudaErrorIllegalAddress"


def test_an_interrupt_while_stopped_keeps_the_buffers(debugger, kernel):
    debugger.break_at(DEFINITIONS, {"line": 8})
    debugger.start(LAUNCH)
    kernel.manager.interrupt_kernel()
    assert debugger.wait() is None and debugger.result.name == "Interrupted"
    assert kernel.value("x.get(5)?") == "5.0"


def test_a_reloaded_page_finds_the_stop_and_turning_the_debugger_off_lets_the_launch_go(debugger):
    debugger.break_at(DEFINITIONS, {"line": 8, "condition": "threadIdx.x == 2"})
    debugger.start(LAUNCH)
    state = debugger.ask("debugInfo")
    assert state["isStarted"] and state["stoppedThreads"] == [1]
    assert [it["breakpoints"] for it in state["breakpoints"]] == [[{"line": 8, "condition": "threadIdx.x == 2"}]]
    debugger.ask("disconnect")
    assert debugger.wait() is None and debugger.result.value == RESULT


def test_a_program_stops_in_its_kernel(debugger):
    device, host = debugger.break_at(PROGRAM, {"line": 5, "condition": "i == 6"}, {"line": 9})
    assert device["verified"] and "host code" in host["message"]
    debugger.start(PROGRAM)
    assert debugger.stack() == [("triple (thread 6)", 5)] and debugger.evaluate("3 * i") == "18"
    assert debugger.move("continue") is None and debugger.result.stdout == "21\n"


def test_a_restart_while_stopped_gives_a_working_kernel(tmp_path):
    with Kernel(tmp_path) as kernel:
        debugger = Debugger(kernel)
        debugger.break_at(PROGRAM, {"line": 5})
        assert debugger.start(PROGRAM)
        kernel.manager.restart_kernel()
        kernel.client.wait_for_ready(PATIENCE)
        assert kernel.run(PROGRAM).stdout == "21\n"
