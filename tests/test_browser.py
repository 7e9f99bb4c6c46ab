"""`warpbook lab`, its debugger and an exported trace in Chromium, as a learner meets them."""

import os
import shutil
import socket
import subprocess

import nbformat
import pytest
from client import DEVICE, WARPBOOK
from nbconvert import HTMLExporter
from playwright.sync_api import expect, sync_playwright

TOKEN = "for-this-test"
SUM = """cuda! {
    __global__ void total(const float* in, float* out) {
        __shared__ float s[64]; // </script><img src=x onerror="document.title='ran'"> $x$
        int t = threadIdx.x;
        s[t] = in[t];
        __syncthreads();
        for (int d = 32; d > 0; d /= 2) {
            if (t < d)
                s[t] += s[t + d];
            __syncthreads();
        }
        out[t] = s[0];
    }
}
let input = DeviceBuffer::from_slice(&(0..64).map(|i| i as f32).collect::<Vec<_>>())?;
let mut output = DeviceBuffer::<f32>::zeros(64)?;
"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-sandbox"])


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 1400})
    page.set_default_timeout(120_000)
    yield page
    page.close()


@pytest.fixture
def lab(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ["CONFIG", "DATA", "RUNTIME"]}
    options = ["--no-browser", "--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={TOKEN}"]
    offline = ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [
        WARPBOOK,
        "lab",
        tmp_path / "my lessons",
        "--",
        *options,
        *offline,
        "--LabApp.extension_manager=readonly",
    ]
    env = {**os.environ, **folders, "WARPBOOK_DEVICE": DEVICE}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("is running at" in line for line in server.stderr)
            yield f"http://127.0.0.1:{port}/?token={TOKEN}"
        finally:
            server.terminate()
            server.communicate()


def choose(page, menu, item):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(".lm-Menu").get_by_text(item, exact=True).click()


def run_new_cell(page, code):
    page.locator(".jp-WindowedPanel-outer").evaluate("panel => panel.scrollTo(0, 0)")
    page.locator(".jp-Notebook h1").click()
    page.keyboard.press("b")
    cell = page.locator(".jp-Notebook .jp-CodeCell.jp-mod-active")
    expect(cell.locator(".cm-content")).to_have_text("")
    cell.locator(".cm-content").fill(code)
    page.keyboard.press("Control+Enter")
    return page.locator(".jp-Notebook .jp-CodeCell").first


def test_a_lesson_runs_and_can_be_interrupted_and_restarted(lab, page, tmp_path):
    page.set_viewport_size({"width": 1200, "height": 9000})
    page.goto(lab)
    page.locator(".jp-Notebook").get_by_role("link", name="1. Your first kernel").first.click()
    expect(page.locator(".jp-Notebook h1", has_text="Your first kernel")).to_be_visible()
    page.add_locator_handler(page.get_by_role("button", name="Discard"), lambda button: button.click())
    page.locator(".lm-TabBar-tab", has_text="00-start-here").locator(".lm-TabBar-tabCloseIcon").first.click()
    expect(page.get_by_text("warpbook (CUDA and Rust) | Idle")).to_be_visible()
    expect(page.locator(".jp-RenderedSVG img").first).to_be_visible()
    choose(page, "Edit", "Clear Outputs of All Cells")
    expect(page.locator(".jp-OutputArea-output")).to_have_count(0)

    choose(page, "Run", "Run All Cells")
    expect(run_new_cell(page, "let kept = 41; kept + 1").locator(".jp-OutputArea-output")).to_have_text("42")
    plot = page.locator(".jp-RenderedSVG img").first
    assert plot.evaluate("image => image.naturalWidth") > 100
    expect(page.locator(".jp-RenderedHTML").get_by_text("out-of-bounds error").first).to_be_visible()
    colours = page.locator(".jp-CodeCell .cm-line span").evaluate_all("all => all.map(s => getComputedStyle(s).color)")
    assert len(set(colours)) >= 4
    page.screenshot(path=tmp_path / "lesson.png")

    endless = run_new_cell(page, 'println!("{}", kept * 2); loop { synchronize()?; }')
    expect(endless.locator(".jp-OutputArea")).to_contain_text("82")
    choose(page, "Kernel", "Interrupt Kernel")
    expect(endless).to_contain_text("interrupted")
    expect(run_new_cell(page, "kept").locator(".jp-OutputArea-output")).to_have_text("41")

    choose(page, "Kernel", "Restart Kernel and Clear Outputs of All Cells…")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(page.locator(".jp-OutputArea-output")).to_have_count(0)
    expect(run_new_cell(page, "kept")).to_contain_text("cannot find value")


def open_notebook(lab, page, folder, *cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in cells])
    notebook.metadata.kernelspec = {"name": "warpbook", "display_name": "warpbook"}
    nbformat.write(notebook, folder / "my lessons/mine.ipynb")
    page.goto(lab.replace("/?", "/lab/tree/mine.ipynb?"))
    expect(page.get_by_text("warpbook (CUDA and Rust) | Idle")).to_be_visible()
    return page.locator(".jp-Notebook .jp-CodeCell")


def test_cuda_is_coloured_an_edit_is_noticed_and_a_finding_links_to_its_section(lab, page, tmp_path):
    answer = ":answer put\ncuda! {\n    __global__ void put(int* x) { x[threadIdx.x] = 1; }\n}"
    check = ":grade put\nlet mut x = DeviceBuffer::<i32>::zeros(8)?;\nput<<<1, 9>>>(&mut x)?;"
    cells = open_notebook(lab, page, tmp_path, answer, check)
    colour = "word => getComputedStyle(word).color"
    keyword = cells.first.locator(".warpbook-keyword", has_text="__global__").evaluate(colour)
    assert keyword != cells.first.locator(".warpbook-variable", has_text="put").evaluate(colour)

    choose(page, "Run", "Run All Cells")
    expect(cells.last).to_contain_text("Not yet")
    cells.first.locator(".cm-content").fill(answer.replace("= 1", "= 2"))
    cells.last.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    expect(cells.last).to_contain_text("You have edited your answer")
    cells.last.get_by_role("link", name="lesson 1").click()
    expect(page.locator(".jp-Notebook h2", has_text="Why does everyone write")).to_be_in_viewport()

    page.set_viewport_size({"width": 800, "height": 9000})
    picture = page.locator(".jp-RenderedSVG img").first
    assert picture.evaluate("it => it.width <= it.parentElement.clientWidth && it.width < it.naturalWidth")


def test_the_debugger_stops_at_a_breakpoint_and_again_after_a_reload(lab, page, tmp_path):
    cells = [
        SUM + "total<<<1, 64>>>(&input, &mut output)?;\noutput.get(0)?",
        "trace(|| total<<<1, 64>>>(&input, &mut output))?",
    ]
    open_notebook(lab, page, tmp_path, *cells)
    page.locator(".jp-DebuggerBugButton[aria-disabled=false]").click()
    cell = page.locator(".jp-Notebook .jp-CodeCell").first
    # The gutter's first element only gives it its width.
    cell.locator(".cm-breakpoint-gutter .cm-gutterElement").nth(5).click()
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_count(1)
    cell.locator(".cm-content").press("Control+Enter")

    stopped_on = cell.locator(".jp-DebuggerEditor-highlight")
    expect(stopped_on).to_contain_text("s[t] = in[t];")
    expect(page.locator(".jp-DebuggerCallstack")).to_contain_text("total (thread 0)")
    expect(page.locator(".jp-DebuggerVariables")).to_contain_text("threadIdx")
    page.keyboard.press("F10")
    expect(stopped_on).to_contain_text("__syncthreads();")
    expect(page.locator(".jp-DebuggerVariables")).to_contain_text("s (float[64]){0.0, 1.0, 2.0")
    page.screenshot(path=tmp_path / "stopped.png")

    page.keyboard.press("Control+s")
    page.reload()
    expect(page.locator(".jp-DebuggerCallstack")).to_contain_text("total (thread 0)")
    page.locator(".jp-DebuggerBugButton[aria-pressed=true]").click()
    last = page.locator(".jp-Notebook .jp-CodeCell").last
    last.locator(".cm-content").press("Control+Enter")
    last.locator(".page").press("ArrowRight")
    expect(last.get_by_role("status")).to_contain_text("Step 2 of")


def exported(kernel, code):
    output = nbformat.v4.new_output("display_data", kernel.run(code).data)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    return HTMLExporter(template_name="basic").from_notebook_node(notebook)[0]


def test_an_exported_trace_steps_both_ways(kernel, page):
    page.context.set_offline(True)
    page.set_content(exported(kernel, SUM + "trace(|| total<<<1, 64>>>(&input, &mut output))?"))
    line, shared = page.locator(".line.current"), page.locator('.array[data-name="s"] td')
    expect(shared.first).to_have_text("unset")
    expect(page.locator(".source")).to_contain_text("</script><img")
    assert page.title() == "" and page.locator("img").count() == 0

    page.get_by_label("Next barrier").click()
    expect(shared.last).to_have_text("63.0")
    for key in ["PageDown", "ArrowRight", "ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
    expect(line).to_contain_text("s[t] += s[t + d];")
    expect(page.locator("tr.inactive")).to_have_count(16)
    expect(page.locator('.array[data-name="s"] td.new').first).to_have_text("96.0")
    page.get_by_label("Previous line").click()
    expect(line).to_contain_text("if (t < d)")
    expect(shared.first).to_have_text("32.0")

    page.get_by_label("Warp").select_option(index=1)
    expect(page.locator('td[data-name="t"]').first).to_have_text("32")
    page.get_by_label("Step", exact=True).fill("0")
    expect(line).to_contain_text("__global__ void total")


def test_a_trace_goes_to_a_finding_and_is_a_table_without_scripts(kernel, browser, page):
    racing = SUM.replace("in[t];\n        __syncthreads();", "in[t];")
    html = exported(kernel, racing + "trace(|| total<<<1, 64>>>(&input, &mut output))?")
    page.set_content(html)
    page.locator(".finding", has_text="race").get_by_role("button").first.click()
    expect(page.locator(".line.current")).to_contain_text("s[t]")
    with browser.new_context(java_script_enabled=False) as plain:
        page = plain.new_page()
        page.set_content(html)
        expect(page.locator("body")).to_contain_text("At barrier 1")
        expect(page.locator("table").first).to_contain_text("int d")
