"""Reads a trace as the viewer's script does."""

import json
import re


def launches(bundle):
    (text,) = re.findall(r'<script type="application/json">(.*?)</script>', bundle["text/html"])
    return json.loads(text)["launches"]


def lanes_of(mask):
    return [lane for lane in range(32) if mask >> lane & 1]


def after_each_line(launch):
    """Yields a thread, a line that it has run to its end, and the type and text of each variable that is then set."""
    values, running = {}, {}

    def finish(thread, line, frame):
        columns = ((launch["columns"][it], values.get((thread, it))) for it in launch["frames"][frame]["columns"])
        return thread, line, {column["name"]: (column["c_type"], text) for column, text in columns if text}

    for warp, lanes, line, frame, _, assignments, _ in launch["steps"]:
        number, depth = launch["lines"][line][1], len(launch["frames"][frame]["stack"])
        for thread in (32 * warp + lane for lane in lanes_of(lanes)):
            calls = running.setdefault(thread, {})
            for level in sorted(calls, reverse=True):
                if level > depth or (level == depth and calls[level][0] != number):
                    yield finish(thread, *calls.pop(level))
            calls[depth] = (number, frame)
        for column, assigned, texts in assignments:
            for place, lane in enumerate(lanes_of(assigned)):
                values[32 * warp + lane, column] = texts[place % len(texts)]
    for thread, calls in running.items():
        yield from (finish(thread, *calls[level]) for level in sorted(calls, reverse=True))
