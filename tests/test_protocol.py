"""The kernel as Jupyter sees it."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import zmq
from client import PATIENCE, SAXPY, WARPBOOK, Kernel, eventually
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session


def connect(info, port, kind):
    socket = zmq.Context.instance().socket(kind)
    socket.linger, socket.rcvtimeo = 0, PATIENCE * 1000
    socket.connect(f"tcp://{info['ip']}:{info[port]}")
    return socket


def test_kernel_info(kernel):
    info = kernel.reply_to(kernel.client.kernel_info())
    assert (info["implementation"], info["language_info"]["name"]) == ("warpbook", "rust")


def test_saxpy_runs_and_plots(kernel):
    assert "<svg" in kernel.run(SAXPY).data["image/svg+xml"]
    assert kernel.value("y.to_vec()? == vec![4.0; 1000]") == "true"


def test_the_heartbeat_echoes(kernel):
    with connect(kernel.manager.get_connection_info(), "hb_port", zmq.REQ) as socket:
        socket.send(b"any \xff bytes")
        assert socket.recv() == b"any \xff bytes"


def test_a_wrong_signature_is_ignored(kernel):
    info = kernel.manager.get_connection_info()
    with connect(info, "shell_port", zmq.DEALER) as socket:
        Session(key=b"wrong").send(socket, "execute_request", {"code": "!touch forged"})
        socket.send_multipart([b"not a message"])
        honest = Session(key=info["key"])
        honest.send(socket, "kernel_info_request", {})
        assert honest.recv(socket, mode=0)[1]["msg_type"] == "kernel_info_reply"
    assert not (kernel.cwd / "forged").exists()


def test_a_malformed_request_gets_an_error_that_names_the_cause(kernel):
    request = kernel.client.session.msg("execute_request", {"code": 7})
    kernel.client.shell_channel.send(request)
    reply = kernel.reply_to(request["header"]["msg_id"])
    assert reply["status"] == "error" and "expected a string" in reply["evalue"]


def test_output_streams_while_the_cell_runs(kernel):
    code = """println!("waiting"); eprintln!("on stderr");
    while !std::path::Path::new("go").exists() { std::thread::yield_now(); }
    print!("no newline");"""
    result = kernel.run(code, lambda result: "waiting" in result.stdout and (kernel.cwd / "go").touch())
    assert (result.stdout, result.stderr) == ("waiting\nno newline", "on stderr\n")


def test_text_and_displays_keep_their_order(kernel):
    result = kernel.run('print!("a"); plot::line(&[1, 2]).show(); println!("b"); 7')
    kinds = [message["msg_type"] for message in result.messages]
    assert kinds == ["status", "execute_input", "stream", "display_data", "stream", "execute_result"]


def test_a_last_expression_that_moves_a_variable_still_shows_itself(kernel):
    assert "image/svg+xml" in kernel.run('let moved = plot::line(&[1, 2]);\nmoved.x_label("a")').data


def test_crates_made_for_evcxr_can_display(kernel):
    code = r"""struct Bold;
    impl Bold { fn evcxr_display(&self) { println!("EVCXR_BEGIN_CONTENT text/html\n<b>x</b>\nEVCXR_END_CONTENT"); } }
    Bold"""
    assert kernel.run(code).data == {"text/html": "<b>x</b>"}


def test_cells_queued_behind_an_error_are_aborted(kernel):
    requests = [kernel.client.execute(code) for code in ['panic!("stop");', "1"]]
    assert [kernel.collect(request).reply["status"] for request in requests] == ["error", "aborted"]
    assert kernel.value("2") == "2"


def test_a_subscriber_that_stops_reading_holds_up_no_other(kernel):
    info = kernel.manager.get_connection_info()
    with zmq.Context.instance().socket(zmq.SUB) as stalled:
        stalled.linger, stalled.rcvhwm, stalled.rcvbuf, stalled.rcvtimeo = 0, 1, 4096, PATIENCE * 1000
        stalled.connect(f"tcp://{info['ip']}:{info['iopub_port']}")
        stalled.subscribe(b"")
        assert b"iopub_welcome" in b"".join(stalled.recv_multipart())
        for _ in range(20):
            assert len(kernel.run("!head -c 1000000 /dev/zero | tr '\\0' x").stdout) == 1_000_000


def test_an_unknown_comm_is_closed(kernel):
    request = kernel.client.session.msg("comm_open", {"comm_id": "one", "target_name": "nobody", "data": {}})
    kernel.client.shell_channel.send(request)
    while (message := kernel.client.get_iopub_msg(timeout=PATIENCE))["msg_type"] != "comm_close":
        pass
    assert message["content"]["comm_id"] == "one"


def test_user_expressions_are_evaluated_after_the_cell(kernel):
    request = kernel.client.execute("let asked = 20;", user_expressions={"good": "asked + 1", "bad": "nowhere"})
    result = kernel.collect(request)
    good, bad = (result.reply["user_expressions"][name] for name in ["good", "bad"])
    assert good == {"status": "ok", "data": {"text/plain": "21"}, "metadata": {}}
    assert bad["status"] == "error" and "nowhere" in bad["evalue"]
    assert not result.contents("execute_result", "error")


@pytest.mark.parametrize("delay", [0, 0.01])
def test_an_interrupt_right_after_a_request_stops_it_and_no_later_one(kernel, delay):
    # The completion keeps the cell waiting for its turn.
    kernel.client.complete("Vec::")
    request = kernel.client.execute("!sleep 20")
    time.sleep(delay)
    kernel.manager.interrupt_kernel()
    assert kernel.collect(request).reply.get("ename") == "Interrupted"
    assert kernel.run("!echo next").stdout == "next\n"


def test_an_interrupt_of_an_idle_kernel_stops_nothing(kernel):
    kernel.client.control_channel.send(kernel.client.session.msg("interrupt_request", {}))
    assert kernel.client.get_control_msg(timeout=PATIENCE)["msg_type"] == "interrupt_reply"
    assert kernel.run("!echo next").stdout == "next\n"


def test_jupyter_run_over_ipc_beside_a_users_evcxr_settings(tmp_path):
    (tmp_path / "evcxr.toml").write_text(f'[evcxr]\ntmpdir = "{tmp_path}/theirs"\nopt_level = "1"\n')
    (tmp_path / "cell.rs").write_text('println!("{}", std::fs::exists("cell.rs")?);')
    command = [sys.executable, "-m", "jupyter_client.runapp", "--kernel=warpbook", "--transport=ipc", "cell.rs"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert (ended.returncode, ended.stdout) == (0, "true\n"), ended.stderr
    assert not (tmp_path / "theirs").exists()


def test_output_from_before_the_client_subscribed_is_kept(tmp_path):
    path, info = write_connection_file(str(tmp_path / "kernel.json"), ip="127.0.0.1", key=b"secret")
    process, session = subprocess.Popen([WARPBOOK, "kernel", path], cwd=tmp_path), Session(key=b"secret")
    try:
        with connect(info, "shell_port", zmq.DEALER) as shell:
            session.send(shell, "execute_request", {"code": "!echo early"})
            assert session.recv(shell, mode=0)[1]["content"]["status"] == "ok"
        with connect(info, "iopub_port", zmq.SUB) as iopub:
            iopub.subscribe(b"")
            while (message := session.recv(iopub, mode=0)[1])["msg_type"] != "stream":
                pass
        assert message["content"]["text"] == "early\n"
        with connect(info, "control_port", zmq.DEALER) as control:
            session.send(control, "shutdown_request", {"restart": False})
            assert session.recv(control, mode=0)[1]["content"] == {"status": "ok", "restart": False}
        assert process.wait(PATIENCE) == 0
    finally:
        process.kill()


def test_a_bad_connection_file_is_named(tmp_path):
    (tmp_path / "kernel.json").write_text(json.dumps({"ip": "127.0.0.1"}))
    ended = subprocess.run([WARPBOOK, "kernel", tmp_path / "kernel.json"], capture_output=True, text=True)
    assert ended.returncode == 1 and "is not a connection file" in ended.stderr


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", ["shutdown", "kill"])
def test_nothing_outlives_the_kernel(tmp_path, ending):
    temporary = tmp_path / "temporary é"
    temporary.mkdir()
    with Kernel(tmp_path, {"TMPDIR": str(temporary)}) as kernel:
        kernel.run("!sleep 1000 &\ncuda! { __global__ void spin(volatile int* p) { for (;;) *p += 1; } }")
        kernel.run("let mut turns = DeviceBuffer::<i32>::zeros(1)?;")
        kernel.client.execute('spin<<<1, 1>>>(&mut turns)?; std::fs::write("on", "")?; loop {}')
        assert eventually((tmp_path / "on").exists)
        (scratch,) = temporary.iterdir()
        assert scratch.stat().st_mode & 0o077 == 0
        started = set(psutil.Process(kernel.pid).children(recursive=True))
        started |= {process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(tmp_path)}
        assert len(started) >= 5
        if ending == "kill":
            os.kill(kernel.pid, signal.SIGKILL)
        else:
            kernel.manager.shutdown_kernel()
        assert eventually(lambda: not any(map(is_running, started)) and not any(temporary.iterdir()))
