// The steps of one block: moving among them, and the values after any one of them.

/**
 * @typedef {object} Step
 * @property {number} index Among all the block's steps.
 * @property {number} warp
 * @property {number} lanes
 * @property {number} line
 * @property {number} frame
 * @property {number} barriers
 * @property {Assignment[]} assignments
 * @property {Access[]} accesses
 */

/** @typedef {{text: string, writer?: {step: Step, lane: number}}} Cell */

/** @param {number} mask */
export function lanesOf(mask) {
  return [...Array(32).keys()].filter((lane) => (mask >>> lane) & 1);
}

export class Timeline {
  /** @param {Launch} launch */
  constructor(launch) {
    this.launch = launch;
    /** @type {Step[]} */
    this.steps = launch.steps.map(([warp, lanes, line, frame, barriers, assignments, accesses], index) => {
      return { index, warp, lanes, line, frame, barriers, assignments, accesses };
    });
    /** @type {Step[][]} */
    this.warps = Array.from({ length: Math.ceil(launch.threads.length / 32) }, () => []);
    for (const step of this.steps) this.warps[step.warp].push(step);
  }

  /**
   * The step that is `count` later in the same warp, or its first or last.
   * @param {Step} step
   * @param {number} count
   */
  after(step, count) {
    const own = this.warps[step.warp];
    return own[Math.max(0, Math.min(own.length - 1, own.indexOf(step) + count))];
  }

  /**
   * Whether the warp does no more until the block has passed a barrier, or at all.
   * @param {Step} step
   */
  waits(step) {
    const next = this.after(step, 1);
    return next === step || next.barriers > step.barriers;
  }

  /**
   * The warp's next or previous barrier, or else its last or first step.
   * @param {Step} step
   * @param {1 | -1} direction
   */
  barrier(step, direction) {
    const own = this.warps[step.warp];
    let place = own.indexOf(step) + direction;
    while (own[place] && own[place + 1]?.barriers === own[place].barriers) place += direction;
    return own[place] ?? own[direction > 0 ? own.length - 1 : 0];
  }

  /**
   * Where another warp runs the same line for the same time since the same barrier, or else is nearest to that.
   * @param {Step} step
   * @param {number} warp
   */
  inWarp(step, warp) {
    const own = this.warps[step.warp].filter((it) => it.barriers === step.barriers && it.line === step.line);
    const theirs = this.warps[warp] ?? [];
    const phase = theirs.filter((it) => it.barriers === step.barriers);
    const visits = phase.filter((it) => it.line === step.line);
    return visits[own.indexOf(step)] ?? visits.at(-1) ?? phase.at(-1) ?? theirs.at(-1) ?? step;
  }

  /**
   * The warp's next run of a line, going round to its first.
   * @param {Step} step
   * @param {(line: number) => boolean} isWanted
   */
  nextOn(step, isWanted) {
    const visits = this.warps[step.warp].filter((it) => isWanted(it.line));
    return visits.find((it) => it.index > step.index) ?? visits[0] ?? step;
  }

  /**
   * For each column, the text of each lane of the step's warp.
   * @param {Step} last
   */
  variables(last) {
    /** @type {string[][]} */
    const values = this.launch.columns.map(() => []);
    for (const step of this.warps[last.warp].filter((it) => it.index <= last.index)) {
      for (const [column, lanes, texts] of step.assignments) {
        lanesOf(lanes).forEach((lane, place) => (values[column][lane] = texts[place] ?? texts[0]));
      }
    }
    return values;
  }

  /**
   * For each array, the cells whose values are known. A warp that waits sees what the others do meanwhile.
   * @param {Step} last
   */
  memory(last) {
    /** @type {Map<number, Cell>[]} */
    const arrays = this.launch.arrays.map((array) => new Map(array.initial.map(([cell, text]) => [cell, { text }])));
    const waits = this.waits(last);
    for (const step of this.steps.filter((it) => (waits ? it.barriers <= last.barriers : it.index <= last.index))) {
      for (const [array, , lanes, cells, texts] of step.accesses.filter(([, isWrite]) => isWrite)) {
        lanesOf(lanes).forEach((lane, place) => {
          arrays[array].set(cells[place], { text: texts[place] ?? texts[0], writer: { step, lane } });
        });
      }
    }
    return arrays;
  }
}
