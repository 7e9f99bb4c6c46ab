// The data of a trace, as `../data.rs` writes it.

/** There is a text for each lane of the mask, or one for them all. An empty text means unset. */
type Assignment = [column: number, lanes: number, texts: string[]];

/** There is a cell for each lane of the mask. A write has texts, as an assignment does. */
type Access = [array: number, isWrite: boolean, lanes: number, cells: number[], texts: string[]];

/** Some lanes of one warp run one line. `barriers` counts those that the block has passed. */
type PackedStep = [
  warp: number,
  lanes: number,
  line: number,
  frame: number,
  barriers: number,
  assignments: Assignment[],
  accesses: Access[],
];

interface Listing {
  title: string;
  rows: [line: number, text: string][];
}

/** Its cells are numbered element by element, and field by field within each. */
interface TracedArray {
  name: string;
  is_shared: boolean;
  c_type: string;
  dimensions: number[];
  fields: string[];
  initial: [cell: number, text: string][];
}

interface Launch {
  title: string;
  threads: string[];
  listings: Listing[];
  lines: [listing: number, line: number][];
  columns: { name: string; c_type: string; is_parameter: boolean }[];
  frames: { stack: string[]; columns: number[] }[];
  arrays: TracedArray[];
  /** In the order in which they ran. */
  steps: PackedStep[];
  findings: { text: string; isError: boolean; step: number | null }[];
  notes: string[];
}

interface Trace {
  launches: Launch[];
  opensAt: number;
  style: string;
}
