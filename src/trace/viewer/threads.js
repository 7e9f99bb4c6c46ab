// The table of one warp's threads against their variables.

import { classes, element } from "./dom.js";

/**
 * Returns the kernel's parameters that are the same in every thread, and the table of the other variables.
 * @param {import("./timeline.js").Timeline} timeline
 * @param {import("./timeline.js").Step} step
 * @param {number | null} chosen The lane whose accesses alone are marked.
 * @param {(lane: number) => void} choose
 */
export function drawThreads(timeline, step, chosen, choose) {
  const { columns, frames, threads } = timeline.launch;
  const values = timeline.variables(step);
  const names = threads.slice(32 * step.warp, 32 * step.warp + 32);
  /** @param {number} column */
  const isGiven = (column) =>
    columns[column].is_parameter &&
    names.every((_, lane) => values[column][lane] && values[column][lane] === values[column][0]);
  const inScope = frames[step.frame].columns;
  const shown = inScope.filter((column) => !isGiven(column));

  const parameters = inScope.filter(isGiven).map((column) => {
    const { c_type, name } = columns[column];
    const type = element("span", { class: "type" }, [`${c_type} `]);
    return element("span", { class: "parameter" }, [
      type,
      values[column][0] === name ? name : `${name} = ${values[column][0]}`,
    ]);
  });
  const headers = shown.map((column) => {
    const { c_type, name } = columns[column];
    return element("th", { scope: "col" }, [element("div", { class: "type" }, [c_type]), name]);
  });
  const rows = names.map((name, lane) => {
    const cells = shown.map((column) => {
      const text = values[column][lane];
      const isNew = step.assignments.some(([assigned, lanes]) => assigned === column && (lanes >>> lane) & 1);
      const attributes = { class: classes({ unset: !text, new: isNew && !!text }), "data-name": columns[column].name };
      return element("td", attributes, [text || "unset"]);
    });
    const state = classes({ inactive: !((step.lanes >>> lane) & 1), chosen: lane === chosen });
    const row = element("tr", { class: state }, [element("th", { scope: "row" }, [name]), ...cells]);
    row.addEventListener("click", () => choose(lane));
    return row;
  });
  const head = element("thead", {}, [element("tr", {}, [element("th", { scope: "col" }, ["thread"]), ...headers])]);
  return { parameters, table: element("table", {}, [head, element("tbody", {}, rows)]) };
}
