// What warpbook adds to JupyterLab: colours for the CUDA in a cell, a word to the kernel about edited answers,
// links to headings that have quotation marks, and pictures that fit a narrow window.
//
// JupyterLab loads an extension as a container of webpack's module federation. This one is written by hand, and
// takes all that it needs from the packages that JupyterLab shares.
"use strict";

(() => {
  /** @typedef {Record<string, Record<string, { get(): Promise<() => any> }>>} Shared */

  const KEYWORDS = `alignas auto break case catch class const constexpr continue decltype default delete do else enum
    extern false for goto if inline namespace new nullptr operator private public reinterpret_cast return sizeof static
    static_assert static_cast struct switch template this true try typedef typename union using virtual volatile while
    bool char double float int long short signed unsigned void size_t dim3 half
    __global__ __device__ __host__ __shared__ __constant__ __managed__ __restrict__ __forceinline__ __launch_bounds__`;
  const BUILT_IN = String.raw`threadIdx|blockIdx|blockDim|gridDim|warpSize|atomic[A-Z]\w*|cuda[A-Z]\w*|__\w+`;

  /** Each is one of the theme's colours, with the text that has it. The first that fits is taken. */
  const TOKENS = {
    comment: String.raw`//.*|/\*[^]*?(?:\*/|$)`,
    string: String.raw`"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|(?<=#include\s*)<.*>`,
    meta: String.raw`#\s*\w+`,
    keyword: String.raw`(?:${KEYWORDS.trim().split(/\s+/).join("|")})\b`,
    builtin: String.raw`(?:${BUILT_IN})\b|<<<|>>>`,
    number: String.raw`\.?\d(?:[eE][-+]|[\w.])*`,
    variable: String.raw`\w+|[^\s\w]`,
  };
  const TOKEN = Object.entries(TOKENS)
    .map(([colour, pattern]) => `(?<${colour}>${pattern})`)
    .join("|");

  /**
   * The tokens from `start` to the end of the text, or, in a block, to the brace that closes that.
   * @param {string} text
   * @param {number} start
   * @param {boolean} isBlock
   */
  function* tokens(text, start, isBlock) {
    const pattern = new RegExp(TOKEN, "g");
    pattern.lastIndex = start;
    for (let depth = 1, found; (found = pattern.exec(text));) {
      depth += Number(found[0] === "{") - Number(found[0] === "}");
      if (isBlock && depth === 0) return;
      const groups = found.groups ?? {};
      yield { from: found.index, to: pattern.lastIndex, colour: Object.keys(TOKENS).find((name) => groups[name]) };
    }
  }

  /** @param {string} text */
  function cudaTokens(text) {
    const magic = /^%%(cu|writefile .*\.(cuh?|h|c|cpp)\b).*/m.exec(text);
    if (magic) return [...tokens(text, magic.index + magic[0].length, false)];
    const blocks = [...text.matchAll(/^[ \t]*cuda!\s*\{/gm)];
    return blocks.flatMap((block) => [...tokens(text, block.index + block[0].length, true)]);
  }

  /** @param {Shared} shared */
  async function plugin(shared) {
    const names = ["@codemirror/state", "@codemirror/view", "@jupyterlab/codemirror", "@jupyterlab/notebook"];
    const load = async (/** @type {string} */ name) => (await Object.values(shared[name])[0].get())();
    const [{ Prec }, { Decoration, EditorView }, editors, notebooks] = await Promise.all(names.map(load));

    const mark = (/** @type {string | undefined} */ colour) => {
      const weight = colour === "keyword" || colour === "builtin" ? "bold" : "normal";
      const style = `color: var(--jp-mirror-editor-${colour}-color); font-weight: ${weight}`;
      return Decoration.mark({ class: `warpbook-${colour}`, attributes: { style } });
    };
    const colours = EditorView.decorations.compute(["doc"], (/** @type {{ doc: object }} */ state) => {
      const marks = cudaTokens(state.doc.toString()).map(({ from, to, colour }) => mark(colour).range(from, to));
      return Decoration.set(marks, true);
    });

    /**
     * Before a check runs, sends its answer's text in a request that changes nothing.
     * @param {unknown} _
     * @param {{ notebook: any, cell: any }} scheduled
     */
    const showAnswer = (_, { notebook, cell }) => {
      const source = (/** @type {any} */ cell) => String(cell.model.sharedModel.getSource());
      const id = /^:grade (\S+)/.exec(source(cell))?.[1];
      const answers = notebook.widgets.map(source).filter((/** @type {string} */ text) => {
        return id !== undefined && /^:answer (\S+)/.exec(text)?.[1] === id;
      });
      if (answers.length === 1)
        notebook.parent?.sessionContext?.session?.kernel?.requestIsComplete({ code: answers[0] });
    };

    // A browser escapes these characters in a link, and JupyterLab looks for a heading that has the escapes.
    const { setFragment } = notebooks.Notebook.prototype;
    notebooks.Notebook.prototype.setFragment = function (/** @type {string} */ fragment) {
      return setFragment.call(this, fragment.replace(/%(22|3C|3E)/g, decodeURIComponent));
    };

    return {
      id: "warpbook:cuda",
      description: "Highlights CUDA, and lets a check know that its answer has been edited.",
      autoStart: true,
      requires: [editors.IEditorExtensionRegistry],
      activate(/** @type {unknown} */ _, /** @type {{ addExtension(extension: object): void }} */ registry) {
        // The highest precedence puts these marks inside Rust's, so that their colours are the ones seen.
        const factory = () => editors.EditorExtensionRegistry.createImmutableExtension(Prec.highest(colours));
        registry.addExtension({ name: "warpbook:cuda", factory });
        document.head.appendChild(document.createElement("style")).textContent =
          ".jp-RenderedSVG img { max-width: 100%; height: auto }";
        notebooks.NotebookActions.executionScheduled.connect(showAnswer);
      },
    };
  }

  /** @type {Shared} */
  let shared = {};
  const page = /** @type {{ _JUPYTERLAB?: Record<string, object> }} */ (globalThis);
  (page._JUPYTERLAB ??= {}).warpbook = {
    init: (/** @type {Shared} */ scope) => void (shared = scope),
    async get() {
      const loaded = { __esModule: true, default: await plugin(shared) };
      return () => loaded;
    },
  };
})();
