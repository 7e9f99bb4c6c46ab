// The shared arrays, and the parts of buffers that the block touches.

import { classes, element } from "./dom.js";
import { lanesOf } from "./timeline.js";

/** An array with more cells has only those around the step's drawn. */
const MOST_CELLS = 1100;
/** The elements in a row, unless the array has rows of its own that are no longer than twice this. */
const ROW = 16;
/** An array with a value of more characters has rows of half the length. */
const LONGEST_NARROW = 6;

/**
 * @param {TracedArray} array
 * @param {number} index
 */
function indexText({ dimensions }, index) {
  let text = "";
  for (let place = dimensions.length - 1; place >= 0; place--) {
    text = `[${place ? index % dimensions[place] : index}]${text}`;
    index = Math.floor(index / dimensions[place]);
  }
  return text;
}

/**
 * For each array, the indices of the elements to draw, in rows.
 * @param {Launch} launch
 */
export function layOutArrays(launch) {
  const touched = launch.arrays.map(() => /** @type {Set<number>} */ (new Set()));
  /** @param {string} text */
  const isLong = (text) => text.length > LONGEST_NARROW;
  const isWide = launch.arrays.map(({ initial }) => initial.some(([, text]) => isLong(text)));
  for (const [array, , , cells, texts] of launch.steps.flatMap((step) => step[6])) {
    isWide[array] ||= texts.some(isLong);
    for (const cell of cells) touched[array].add(Math.floor(cell / launch.arrays[array].fields.length));
  }
  return launch.arrays.map(({ is_shared, dimensions, fields }, array) => {
    const count = dimensions.reduce((product, length) => product * length, 1);
    const indices =
      is_shared && count <= MOST_CELLS ? [...Array(count).keys()] : [...touched[array]].sort((a, b) => a - b);
    const inner = dimensions.length > 1 ? dimensions[dimensions.length - 1] : Infinity;
    const length = inner <= 2 * ROW + 2 ? inner : ROW / (isWide[array] ? 2 : 1);
    const width = Math.max(1, Math.floor(length / fields.length));
    /** @type {number[][]} */
    const rows = [];
    for (const index of indices) {
      const row = rows.at(-1);
      if (row?.at(-1) === index - 1 && row.length < width && index % inner !== 0) row.push(index);
      else rows.push([index]);
    }
    return rows;
  });
}

/**
 * The rows to draw, of which the first with a marked cell is one.
 * @param {number[][]} rows
 * @param {number} fields
 * @param {(index: number) => boolean} isMarked
 */
function nearestRows(rows, fields, isMarked) {
  const most = Math.ceil(MOST_CELLS / fields / rows.reduce((widest, row) => Math.max(widest, row.length), 4));
  const marked = rows.findIndex((row) => row.some(isMarked));
  const first = Math.max(0, Math.min(rows.length - most, marked - 2));
  return rows.slice(first, first + most);
}

/**
 * @param {import("./timeline.js").Timeline} timeline
 * @param {number[][][]} layout
 * @param {import("./timeline.js").Step} step
 * @param {number | null} chosen The lane whose accesses alone are marked.
 * @param {(step: import("./timeline.js").Step, lane: number) => void} goTo
 */
export function drawMemory(timeline, layout, step, chosen, goTo) {
  const { arrays, threads, lines } = timeline.launch;
  const contents = timeline.memory(step);
  const marks = arrays.map(() => ({ read: new Set(), written: new Set() }));
  for (const [array, isWrite, lanes, cells] of step.accesses) {
    lanesOf(lanes).forEach((lane, place) => {
      if (chosen === null || lane === chosen) marks[array][isWrite ? "written" : "read"].add(cells[place]);
    });
  }

  const drawn = arrays.map((array, number) => {
    const { read, written } = marks[number];
    /** @param {number} index */
    const cellsOf = (index) => array.fields.map((_, field) => index * array.fields.length + field);
    /** @param {number} cell */
    const drawCell = (cell) => {
      const { text, writer } = contents[number].get(cell) ?? { text: array.is_shared ? "" : undefined };
      const label =
        array.name +
        indexText(array, Math.floor(cell / array.fields.length)) +
        array.fields[cell % array.fields.length];
      const by =
        writer &&
        `, written by thread ${threads[32 * writer.step.warp + writer.lane]} on line ${lines[writer.step.line][1]}`;
      const title =
        text === undefined
          ? `${label} has yet to be written by this block`
          : `${label} = ${text || "unset"}${by ?? ""}`;
      const names = classes({ unset: !text, read: read.has(cell), new: written.has(cell), written: !!writer });
      const made = element("td", { class: names, title }, [text === undefined ? "·" : text || "unset"]);
      if (writer) made.addEventListener("click", () => goTo(writer.step, writer.lane));
      return made;
    };
    const rows = nearestRows(layout[number], array.fields.length, (index) =>
      cellsOf(index).some((it) => read.has(it) || written.has(it)),
    );
    const body = rows.map((row) => {
      return element("tr", {}, [
        element("th", { scope: "row" }, [indexText(array, row[0])]),
        ...row.flatMap(cellsOf).map(drawCell),
      ]);
    });
    const size = array.dimensions.map((length) => `[${length}]`).join("");
    const fields = array.fields.length > 1 ? ` as ${array.fields.slice(0, 8).join(" ")}` : "";
    const part = rows.length < layout[number].length ? `, ${rows.length} of ${layout[number].length} touched rows` : "";
    const caption = element("div", { class: "caption" }, [
      element("span", { class: "type" }, [`${array.is_shared ? "__shared__ " : ""}${array.c_type} `]),
      array.name + size,
      element("span", { class: "type" }, [fields + part]),
    ]);
    const cells = element("div", { class: "cells" }, [element("table", {}, body)]);
    return element("div", { class: "array", "data-name": array.name }, [caption, cells]);
  });
  return [...drawn.filter((_, it) => arrays[it].is_shared), ...drawn.filter((_, it) => !arrays[it].is_shared)];
}
