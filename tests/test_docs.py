"""Every example in the manual runs, and every link leads somewhere."""

import re

import pytest
from client import ROOT, Kernel

FENCE = re.compile(r"^(`{3,})([^\n]*)\n(.*?)\n\1$", re.DOTALL | re.MULTILINE)


def pages(root):
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def examples(page):
    fences = FENCE.findall(page.read_text())
    return [(info, code) for _, info, code in fences if info.split()[:1] == ["rust"] and ".noeval" not in info]


def run_examples(page, folder):
    with Kernel(folder) as kernel:
        for info, code in examples(page):
            result = kernel.fail(code) if "raises-exception" in info else kernel.run(code)
            kinds = re.findall(r'"finds-([\w-]+)"', info)
            if kinds or "raises-exception" not in info:
                assert [finding["kind"] for finding in result.findings] == kinds, code + result.shown + result.error


@pytest.mark.parametrize("page", [page for page in pages(ROOT) if examples(page)], ids=lambda page: page.name)
def test_examples_run(tmp_path, page):
    run_examples(page, tmp_path)


def test_the_readme_tells_what_a_missing_guard_gives(kernel):
    ((_, code),) = examples(ROOT / "README.md")
    result = kernel.fail(code.replace("if (i < n) ", ""))
    (finding,) = result.findings
    assert (finding["thread"], finding["block"], finding["count"]) == ([232, 0, 0], [3, 0, 0], 24)
    assert "`x[1000]`" in finding["message"] and "lesson 1" in result.shown


@pytest.mark.parametrize("page", pages(ROOT), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", FENCE.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
