// The figures of one frame, beside the pointer or the keyboard's cursor.

import { ROOT, frameLocation } from "./model.js";
import { element, formatChange, formatShare } from "./text.js";

const POINTER_GAP = 14;

export class Tooltip {
  element = element("div", { class: "flame-tooltip", role: "status", hidden: "" });
  /** @type {number | null} */
  #node = null;

  /** @param {import("./model.js").CallTree} tree */
  constructor(tree) {
    this.tree = tree;
  }

  /**
   * @param {number} node
   * @param {{clientX: number, clientY: number}} point
   */
  show(node, { clientX, clientY }) {
    if (node !== this.#node) this.#describe(node);
    this.#node = node;
    this.element.hidden = false;
    const { offsetWidth, offsetHeight, style } = this.element;
    const { clientWidth, clientHeight } = document.documentElement;
    const below = clientY + POINTER_GAP;
    style.left = `${Math.max(0, Math.min(clientX + POINTER_GAP, clientWidth - offsetWidth - POINTER_GAP))}px`;
    style.top = `${below + offsetHeight <= clientHeight ? below : Math.max(0, clientY - POINTER_GAP - offsetHeight)}px`;
  }

  /** @param {import("./model.js").CallTree} tree */
  setTree(tree) {
    const node = this.#node === null ? ROOT : tree.find(this.tree.key(this.#node));
    this.tree = tree;
    this.#describe((this.#node = node));
  }

  hide() {
    this.element.hidden = true;
  }

  /** @param {number} node */
  #describe(node) {
    const frame = this.tree.frame(node);
    const hottestLine = this.tree.data.nodes.hottestLine[node];
    const where = hottestLine ? `${frameLocation(frame, hottestLine)} (hottest line)` : frameLocation(frame);
    const rows = this.#figures(node).map(([label, ...values]) =>
      element("tr", {}, element("th", {}, label), ...values.map((value) => element("td", {}, value))));
    this.element.replaceChildren(
      element("strong", {}, frame.name),
      element("p", {}, where),
      element("table", {}, ...rows),
    );
  }

  /** @param {number} node */
  #figures(node) {
    const { total, self, baseTotal, baseSelf, samples, data } = this.tree;
    /** @type {(label: string, base: number, current: number) => string[]} */
    const row = (label, base, current) => data.diff
      ? [label, `${this.tree.format(base)} → ${this.tree.format(current)}`, formatChange(base, current, this.tree.format)]
      : [label, this.tree.format(current), formatShare(current, total[ROOT])];
    const rows = [row("Total", baseTotal[node], total[node]), row("Self", baseSelf[node], self[node])];
    if (!data.diff && samples[node] > 0) rows.push(["Samples", samples[node].toLocaleString("en-US")]);
    return rows;
  }
}
