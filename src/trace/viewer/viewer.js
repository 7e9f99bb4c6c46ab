// The viewer: its controls, and the panels that they redraw.

import { classes, element, prose, reveal } from "./dom.js";
import { drawMemory, layOutArrays } from "./memory.js";
import { drawSource } from "./source.js";
import { drawThreads } from "./threads.js";
import { Timeline, lanesOf } from "./timeline.js";

/** @typedef {import("./timeline.js").Step} Step */
/** @typedef {(timeline: Timeline, step: Step) => Step} Move */

/**
 * Each move's key, and the label and sign of its button.
 * @type {[key: string, label: string, sign: string, move: Move][]}
 */
const MOVES = [
  ["Home", "First step", "|◀", (timeline, step) => timeline.after(step, -Infinity)],
  ["PageUp", "Previous barrier", "◀◀", (timeline, step) => timeline.barrier(step, -1)],
  ["ArrowLeft", "Previous line", "◀", (timeline, step) => timeline.after(step, -1)],
  ["ArrowRight", "Next line", "▶", (timeline, step) => timeline.after(step, 1)],
  ["PageDown", "Next barrier", "▶▶", (timeline, step) => timeline.barrier(step, 1)],
  ["End", "Last step", "▶|", (timeline, step) => timeline.after(step, Infinity)],
  ["ArrowUp", "", "", (timeline, step) => timeline.inWarp(step, step.warp - 1)],
  ["ArrowDown", "", "", (timeline, step) => timeline.inWarp(step, step.warp + 1)],
];

const HELP =
  "Keys: ← → line, Page Up and Page Down barrier, ↑ ↓ warp. Click a line to go to its next run, " +
  "a thread to mark only its accesses, or an element to go to its write.";

/** One launch's block, at one of its steps. It has at least one. */
class BlockViewer {
  /** @param {Launch} launch */
  constructor(launch) {
    this.timeline = new Timeline(launch);
    this.layout = layOutArrays(launch);
    this.step = this.timeline.steps[launch.findings.find((finding) => finding.isError)?.step ?? 0];
    /** @type {number | null} */
    this.lane = null;

    const warps = this.timeline.warps.map((steps, warp) => {
      const names = launch.threads.slice(32 * warp, 32 * warp + 32);
      const option = element("option", {}, [`warp ${warp}: threads ${names[0]} to ${names.at(-1)}`]);
      option.disabled = steps.length === 0;
      return option;
    });
    this.warps = element("select", { "aria-label": "Warp" }, warps);
    this.warps.addEventListener("change", () => this.goTo(this.timeline.inWarp(this.step, this.warps.selectedIndex)));
    this.slider = element("input", { type: "range", min: "0", "aria-label": "Step" });
    this.slider.addEventListener("input", () =>
      this.goTo(this.timeline.warps[this.step.warp][this.slider.valueAsNumber]),
    );
    const buttons = MOVES.filter(([, label]) => label).map(([, label, sign, move]) => {
      const button = element("button", { type: "button", title: label, "aria-label": label }, [sign]);
      button.addEventListener("click", () => this.goTo(move(this.timeline, this.step)));
      return button;
    });

    this.status = element("div", { class: "status", role: "status" });
    this.source = element("div", { class: "source" });
    this.parameters = element("div", { class: "parameters" });
    this.threads = element("div", { class: "threads" });
    this.memory = element("div", { class: "memory" });
    const legend = element("div", { class: "legend" }, [
      element("span", { class: "new" }, ["written on this line"]),
      element("span", { class: "read" }, ["read on this line"]),
      HELP,
    ]);
    this.parts = [
      element("div", { class: "controls" }, [...buttons, this.slider, this.warps]),
      this.status,
      element("div", { class: "panels" }, [
        element("div", { class: "code" }, [this.source, this.parameters, this.memory]),
        this.threads,
      ]),
      legend,
    ];
  }

  /**
   * @param {Step} step
   * @param {number | null} lane
   */
  goTo(step, lane = this.lane) {
    [this.step, this.lane] = [step, lane];
    const { timeline } = this;
    const { lines, listings, frames, threads } = timeline.launch;
    const own = timeline.warps[step.warp];
    this.warps.selectedIndex = step.warp;
    this.slider.max = `${own.length - 1}`;
    this.slider.value = `${own.indexOf(step)}`;

    const [listing, line] = lines[step.line];
    const active = `${lanesOf(step.lanes).length} of ${Math.min(32, threads.length - 32 * step.warp)} threads active`;
    const barrier = timeline.waits(step) && step !== own.at(-1) ? `, at barrier ${step.barriers + 1}` : "";
    const place = `${listings[listing].title}, line ${line} in \`${frames[step.frame].stack.join(" › ")}\``;
    this.status.replaceChildren(
      ...prose(`Step ${own.indexOf(step) + 1} of ${own.length}: after ${place}, with ${active}${barrier}`),
    );

    this.source.replaceChildren(...drawSource(timeline, step, (next) => this.goTo(next)));
    reveal(this.source, this.source.querySelector(".current"));
    const { parameters, table } = drawThreads(timeline, step, lane, (next) =>
      this.goTo(step, next === lane ? null : next),
    );
    this.parameters.replaceChildren(...parameters);
    this.threads.replaceChildren(table);

    const panels = () => [...this.memory.querySelectorAll("div")].filter((it) => it.className === "cells");
    const scrolled = panels().map((panel) => [panel.scrollLeft, panel.scrollTop]);
    this.memory.replaceChildren(
      ...drawMemory(timeline, this.layout, step, lane, (next, writer) => this.goTo(next, writer)),
    );
    panels().forEach((panel, index) => {
      [panel.scrollLeft, panel.scrollTop] = scrolled[index] ?? [0, 0];
      reveal(panel, panel.querySelector(".new, .read"));
    });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const move = MOVES.find(([key]) => key === event.key)?.[3];
    if (!move || event.target instanceof HTMLSelectElement || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    this.goTo(move(this.timeline, this.step));
  }
}

/**
 * @param {HTMLElement} page
 * @param {Launch} launch
 */
function showLaunch(page, launch) {
  const viewer = launch.steps.length ? new BlockViewer(launch) : null;
  const findings = launch.findings.map(({ text, isError, step }) => {
    const row = element("div", { class: classes({ finding: true, error: isError }) }, prose(text));
    if (viewer && step !== null) {
      const button = element("button", { type: "button" }, ["Go to it"]);
      button.addEventListener("click", () => viewer.goTo(viewer.timeline.steps[step]));
      row.append(" ", button);
    }
    return row;
  });
  const notes = launch.notes.map((note) => element("div", { class: "note" }, prose(note)));
  page.replaceChildren(...findings, ...notes, ...(viewer?.parts ?? []));
  page.onkeydown = (event) => viewer?.press(event);
  viewer?.goTo(viewer.step);
}

/** Puts a viewer in place of each summary that has none yet. A shadow root keeps the page's styles and its own apart. */
export function mountAll() {
  for (const host of document.querySelectorAll(".warpbook-trace")) {
    const json = host.querySelector("script")?.textContent;
    if (host.shadowRoot || !json) continue;
    /** @type {Trace} */
    const { launches, opensAt, style } = JSON.parse(json);
    const page = element("div", { class: "page", tabindex: "0", role: "group", "aria-label": "Trace" });
    const options = launches.map(({ title }) => element("option", {}, [title.replaceAll("`", "")]));
    const picker = element("select", { "aria-label": "Launch" }, options);
    picker.selectedIndex = opensAt;
    picker.addEventListener("change", () => showLaunch(page, launches[picker.selectedIndex]));
    const title = element("div", { class: "title" }, launches.length > 1 ? [picker] : prose(launches[0].title));
    // JupyterLab would take the arrow keys for itself.
    host.setAttribute("data-lm-suppress-shortcuts", "true");
    host.attachShadow({ mode: "open" }).append(element("style", {}, [style]), title, page);
    host.replaceChildren();
    showLaunch(page, launches[opensAt]);
  }
}
