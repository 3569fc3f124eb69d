// The flame graph component: toolbar, chart, legend and table in one container.
// It keeps no global state. Its host owns the theme and the URL.

import { Chart } from "./chart.js";
import { CallTree, ROOT, parseSearch } from "./model.js";
import { FunctionTable } from "./table.js";
import { element, formatChange, formatShare } from "./text.js";
import { Tooltip } from "./tooltip.js";

/**
 * @typedef {object} ViewState All that a link needs to show the same view.
 * @property {string} zoom The key of the zoomed frame, empty for the root.
 * @property {string} search
 * @property {import("./table.js").Order} order
 */

export class FlameGraph {
  /** @type {ViewState} */
  #state = { zoom: "", search: "", order: "self" };
  #zoomed = ROOT;
  #container;
  #tree;
  #chart;
  #table;
  #tooltip;
  #onChange;

  #search = element("input", { type: "search", placeholder: "Search functions and files", spellcheck: "false",
    "aria-label": "Search", title: 'Any part of a name, a /regular expression/ or an "exact label"' });
  #matched = element("output", { class: "flame-matched" });
  #zoomLabel = element("span", { class: "flame-zoomed" });
  #reset = element("button", { type: "button", class: "flame-reset" }, "Reset zoom");
  #legend = element("ul", { class: "flame-legend" });

  /**
   * Call setTheme and setState to draw it.
   * @param {HTMLElement} container
   * @param {import("./model.js").GraphData} data
   * @param {(state: ViewState) => void} onChange Hears what the user changes.
   */
  constructor(container, data, onChange) {
    this.#onChange = onChange;
    this.#tree = new CallTree(data);
    this.#chart = new Chart(this.#tree);
    this.#tooltip = new Tooltip(this.#tree);
    this.#table = new FunctionTable(this.#tree, {
      onOrder: (order) => this.#change({ order }),
      onPick: (label) => {
        this.#change({ search: this.#state.search === `"${label}"` ? "" : `"${label}"` });
        this.#chart.element.focus(); // the row that had the focus may be another function's now
      },
    });

    container.classList.add("flame");
    this.#container = container;
    this.#listen();
    this.#showTree();
  }

  /**
   * Shows other data of the same kind, a diff or not, and keeps the focus, the zoom and the scroll.
   * @param {import("./model.js").GraphData} data
   */
  setData(data) {
    this.#tree = this.#table.tree = new CallTree(data);
    this.#tooltip.setTree(this.#tree);
    this.#showTree();
    this.setTheme(this.#chart.theme);
    this.setState(this.#state);
  }

  #showTree() {
    const tree = this.#tree;
    if (tree.width[ROOT] === 0) {
      this.#container.replaceChildren(element("div", { class: "flame-empty" }, element("h2", {}, "Nothing to draw"), element("p", {}, tree.data.advice)));
    } else if (!this.#container.contains(this.#chart.element)) {
      this.#container.replaceChildren(
        element("div", { class: "flame-toolbar" }, this.#search, this.#matched, this.#zoomLabel, this.#reset),
        this.#chart.element,
        element("div", { class: "flame-footer" }, this.#legend, keyHints()),
        this.#table.element,
        this.#tooltip.element,
      );
    }
    this.#chart.setTree(tree, tree.find(this.#state.zoom));
  }

  /** @param {import("./chart.js").Theme} theme */
  setTheme(theme) {
    this.#chart.theme = theme;
    this.#chart.repaint();
    this.#legend.replaceChildren(...this.#tree.data.palette.map(({ label, tones }) => {
      const chips = tones.map((tone) => {
        const chip = element("i");
        chip.style.background = tone[theme];
        return chip;
      });
      return element("li", {}, element("span", {}, ...chips), label);
    }));
  }

  /** @param {ViewState} state */
  setState(state) {
    const tree = this.#tree;
    const moved = state.zoom !== this.#state.zoom;
    this.#state = state;
    this.#zoomed = tree.find(state.zoom);
    if (moved) this.#chart.zoomTo(this.#zoomed);
    this.#reset.disabled = this.#zoomed === ROOT;
    this.#zoomLabel.replaceChildren(...(this.#zoomed === ROOT ? [] : [
      element("span", { class: "flame-name" }, tree.frame(this.#zoomed).name),
      element("span", { class: "flame-muted" }, this.#describe(tree.baseTotal[this.#zoomed], tree.total[this.#zoomed], ROOT)),
    ]));
    this.#table.show(this.#zoomed, state.order, this.#applySearch(state.search));
    this.#chart.repaint();
  }

  /**
   * Acts on a key pressed anywhere that the host gives to the graph, and says whether it did.
   * @param {KeyboardEvent} event
   */
  handleKey({ key, target }) {
    if (target === this.#search) {
      if (key === "Escape") this.#change({ search: "" });
      if (key === "Escape" || key === "Enter") this.#chart.element.focus();
      return key === "Escape" || key === "Enter";
    }
    const cursor = this.#chart.cursor;
    if (key === "/") this.#startSearch();
    else if (key === "0") this.#zoomTo(ROOT);
    else if (key === "Escape" && this.#zoomed === ROOT) this.#change({ search: "" });
    else if (key === "Escape") this.#zoomTo(this.#tree.parent[this.#zoomed]);
    else if (target !== this.#chart.element && target !== document.body) return false;
    else if (key === "Enter" && cursor !== null) this.#zoomTo(cursor);
    else if (key.startsWith("Arrow")) this.#moveCursor(cursor === null ? this.#zoomed : this.#neighbour(cursor, key));
    else return false;
    return true;
  }

  #listen() {
    const chart = this.#chart;
    this.#search.addEventListener("input", () => this.#change({ search: this.#search.value }));
    this.#reset.addEventListener("click", () => this.#zoomTo(ROOT));
    chart.canvas.addEventListener("mousemove", (event) => this.#point(chart.nodeAt(event), event));
    chart.canvas.addEventListener("mouseleave", (event) => this.#point(null, event));
    chart.element.addEventListener("blur", () => this.#tooltip.hide());
    chart.element.addEventListener("wheel", () => this.#tooltip.hide(), { passive: true });
    chart.canvas.addEventListener("click", (event) => {
      const node = chart.nodeAt(event);
      if (node !== null) this.#zoomTo(node);
    });
  }

  #startSearch() {
    this.#search.focus();
    this.#search.select();
  }

  /** @param {Partial<ViewState>} change */
  #change(change) {
    this.setState({ ...this.#state, ...change });
    this.#onChange(this.#state);
  }

  /** @param {number} node */
  #zoomTo(node) {
    this.#tooltip.hide();
    this.#chart.cursor = node === ROOT ? null : node;
    this.#change({ zoom: this.#tree.key(node) });
  }

  /**
   * @param {number | null} node
   * @param {{clientX: number, clientY: number}} point
   */
  #point(node, point) {
    if (node !== this.#chart.cursor) this.#chart.repaint();
    this.#chart.cursor = node;
    this.#chart.canvas.classList.toggle("flame-pointing", node !== null);
    if (node === null) this.#tooltip.hide();
    else this.#tooltip.show(node, point);
  }

  /** @param {number} node */
  #moveCursor(node) {
    this.#chart.element.focus({ preventScroll: true });
    this.#chart.reveal(node);
    this.#point(node, this.#chart.anchor(node));
  }

  /**
   * @param {number} node
   * @param {string} arrow
   */
  #neighbour(node, arrow) {
    const { parent, depth } = this.#tree;
    if (arrow === "ArrowUp") return parent[node];
    if (arrow === "ArrowDown") return this.#chart.row(depth[node] + 1).find((below) => parent[below] === node) ?? node;
    const row = this.#chart.row(depth[node]);
    return row[row.indexOf(node) + (arrow === "ArrowLeft" ? -1 : 1)] ?? node;
  }

  /**
   * Marks the matches, and returns the test that they passed.
   * @param {string} query
   */
  #applySearch(query) {
    if (this.#search.value !== query) this.#search.value = query;
    this.#chart.matches = null;
    this.#matched.value = "";
    if (query === "") return null;
    let test;
    try {
      test = parseSearch(query);
    } catch {
      this.#matched.value = "Not a valid regular expression";
      return null;
    }
    this.#chart.matches = this.#tree.search(test);
    const { total, baseTotal } = this.#tree.matched(this.#chart.matches, this.#zoomed);
    this.#matched.value = total + baseTotal === 0 ? "No matches" : `Matched ${this.#describe(baseTotal, total, this.#zoomed)}`;
    return test;
  }

  /**
   * @param {number} base
   * @param {number} current
   * @param {number} whole The node that a share is taken of.
   */
  #describe(base, current, whole) {
    if (this.#tree.data.diff) return `${this.#tree.format(current)}, ${formatChange(base, current, this.#tree.format)}`;
    return `${this.#tree.format(current)}, ${formatShare(current, this.#tree.total[whole])} of ${whole === ROOT ? "all" : "this view"}`;
  }
}

function keyHints() {
  const hints = [["Click", "zoom"], ["Esc", "back"], ["←↑↓→", "move"], ["/", "search"]];
  return element("p", { class: "flame-hints" },
    ...hints.map(([key, action]) => element("span", {}, element("kbd", {}, key), ` ${action}`)));
}
