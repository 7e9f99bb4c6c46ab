// The source, with the line that has just run.

import { classes, element } from "./dom.js";

/**
 * @param {import("./timeline.js").Timeline} timeline
 * @param {import("./timeline.js").Step} step
 * @param {(step: import("./timeline.js").Step) => void} goTo
 */
export function drawSource(timeline, step, goTo) {
  const { lines, listings } = timeline.launch;
  const [listing, current] = lines[step.line];
  const { rows } = listings[listing];
  const indent = Math.min(...rows.map(([, text]) => text.search(/\S/)).filter((column) => column >= 0));
  const ran = new Set(timeline.warps[step.warp].map((it) => it.line));
  return rows.map(([number, text], index) => {
    /** @param {number} line */
    const isHere = (line) => lines[line][0] === listing && lines[line][1] === number;
    const follows = index === 0 || rows[index - 1][0] === number - 1;
    const names = classes({ line: true, current: number === current, ran: [...ran].some(isHere), gap: !follows });
    const row = element("div", { class: names }, [
      element("span", { class: "number" }, [`${number}`]),
      text.slice(indent),
    ]);
    row.addEventListener("click", () => goTo(timeline.nextOn(step, isHere)));
    return row;
  });
}
