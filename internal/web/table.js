// The hottest functions under the zoomed frame; in a diff, those that changed most.

import { ROOT, frameLocation } from "./model.js";
import { patch } from "./patch.js";
import { element, formatChange, formatShare } from "./text.js";

/**
 * @typedef {import("./model.js").FunctionRow} FunctionRow
 * @typedef {"self" | "total"} Order
 */

const MAX_TABLE_ROWS = 100;

export class FunctionTable {
  #body = element("tbody");
  #scope = element("span");
  /** @type {Map<Order, HTMLElement>} */
  #headings = new Map();

  /**
   * @param {import("./model.js").CallTree} tree
   * @param {{onOrder: (order: Order) => void, onPick: (label: string) => void}} listeners
   */
  constructor(tree, { onOrder, onPick }) {
    this.tree = tree;
    this.#body.addEventListener("click", ({ target }) => {
      const label = target instanceof Element ? target.closest("button")?.dataset.label : undefined;
      if (label !== undefined) onPick(label);
    });
    /** @type {(order: Order, text: string) => HTMLElement} */
    const sortable = (order, text) => {
      const button = element("button", { type: "button" }, text);
      button.addEventListener("click", () => onOrder(order));
      const heading = element("th", { colspan: "2", class: "flame-figures" }, button);
      this.#headings.set(order, heading);
      return heading;
    };
    const head = element("tr", {}, sortable("self", "Self"), sortable("total", "Total"),
      element("th", {}, tree.data.diff ? "Most changed functions" : "Hottest functions", this.#scope));
    const columns = ["time", "share", "time", "share"].map((kind) => element("col", { class: `flame-${kind}-column` }));
    this.element = element("div", { class: `flame-table${tree.data.diff ? " flame-diff" : ""}` },
      element("table", {}, element("colgroup", {}, ...columns), element("thead", {}, head), this.#body));
  }

  /**
   * @param {number} top
   * @param {Order} order
   * @param {((label: string) => boolean) | null} filter
   */
  show(top, order, filter) {
    this.#scope.textContent = top === ROOT ? "" : " in this view";
    for (const [column, heading] of this.#headings) heading.ariaSort = column === order ? "descending" : null;
    /** @param {FunctionRow} row */
    const size = (row) => Math.abs(order === "self" ? row.self - row.baseSelf : row.total - row.baseTotal);
    const rows = largest(this.tree.functions(top).filter((row) => (filter ? filter(row.label) : size(row) > 0)), size);
    const shown = rows.map((row) => this.#row(row, this.tree.total[top]));
    if (rows.length === 0) {
      const reason = filter ? "No function in view matches." : "Nothing changed.";
      shown.push(element("tr", {}, element("td", { colspan: "4" }), element("td", { class: "flame-muted" }, reason)));
    }
    patch(this.#body, shown);
  }

  /**
   * @param {FunctionRow} row
   * @param {number} whole
   */
  #row({ frame, label, self, total, baseSelf, baseTotal }, whole) {
    const where = frameLocation(frame);
    const pick = element("button", { type: "button", title: where, "data-label": label },
      element("span", { class: "flame-name" }, frame.name), element("span", { class: "flame-muted" }, where));
    return element("tr", {}, ...this.#cells(baseSelf, self, whole), ...this.#cells(baseTotal, total, whole), element("td", {}, pick));
  }

  /**
   * @param {number} base
   * @param {number} current
   * @param {number} whole
   */
  #cells(base, current, whole) {
    const time = element("td", { class: "flame-number" }, this.tree.format(current));
    if (this.tree.data.diff) {
      const direction = current > base ? "more" : current < base ? "less" : "muted";
      return [time, element("td", { class: `flame-number flame-${direction}` }, formatChange(base, current, this.tree.format))];
    }
    const share = element("td", { class: "flame-number flame-share" }, formatShare(current, whole));
    share.style.setProperty("--share", `${(100 * current) / whole}%`);
    return [time, share];
  }
}

/**
 * The first rows in order of size. Sorting bare numbers is many times sooner than sorting all the rows.
 * @param {FunctionRow[]} rows
 * @param {(row: FunctionRow) => number} size
 */
function largest(rows, size) {
  const least = Float64Array.from(rows.map(size)).sort().at(-MAX_TABLE_ROWS) ?? -1;
  const above = rows.filter((row) => size(row) > least).sort((a, b) => size(b) - size(a));
  return above.concat(rows.filter((row) => size(row) === least)).slice(0, MAX_TABLE_ROWS);
}
