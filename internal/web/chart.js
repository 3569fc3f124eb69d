// The canvas. It lays out only frames wide enough to see and paints only the rows
// in view, so its cost follows the size of the screen and not that of the tree.

import { Match, ROOT } from "./model.js";
import { element, visible } from "./text.js";

/**
 * @typedef {import("./model.js").CallTree} CallTree
 * @typedef {"light" | "dark"} Theme
 * @typedef {{node: number, x: number, width: number}} Box
 */

const ROW_HEIGHT = 20;
const LABEL_PADDING = 5;
const MIN_LABEL_WIDTH = 28;
const ANCESTORS_IN_VIEW = 5;
const DIMMED = 0.25;
const ANCESTOR_FADE = 0.5;

export class Chart {
  /** @type {Box[][]} */
  #rows = [];
  #zoom = ROOT;
  #width = 0;
  #paintPending = false;
  #extent = element("div", { class: "flame-extent" });

  /** @type {Theme} */
  theme = "light";
  /** @type {Uint8Array | null} */
  matches = null;
  /** @type {number | null} The outlined node. */
  cursor = null;

  /** @param {CallTree} tree */
  constructor(tree) {
    this.tree = tree;
    this.canvas = element("canvas");
    this.#extent.append(this.canvas);
    this.element = element("div", { class: "flame-chart", tabindex: "0", role: "application",
      "aria-label": "Flame graph. Arrow keys move, Enter zooms in, Escape zooms out." }, this.#extent);
    this.element.addEventListener("scroll", () => this.repaint());
    new ResizeObserver(() => this.repaint()).observe(this.element);
    this.#watchPixelRatio();
  }

  /**
   * Draws another tree, scrolled as before.
   * @param {CallTree} tree
   * @param {number} zoom
   */
  setTree(tree, zoom) {
    this.cursor = this.cursor === null ? null : tree.find(this.tree.key(this.cursor));
    this.tree = tree;
    this.#zoom = zoom;
    const rows = tree.depth.reduce((deepest, depth) => Math.max(deepest, depth)) + 1;
    this.element.style.setProperty("--full-height", `${rows * ROW_HEIGHT}px`);
    this.#layOut();
  }

  /** @param {number} node */
  zoomTo(node) {
    this.#zoom = node;
    this.#layOut();
    this.element.scrollTop = (this.tree.depth[node] - ANCESTORS_IN_VIEW) * ROW_HEIGHT;
    this.repaint();
  }

  /**
   * Scrolls a node into view.
   * @param {number} node
   */
  reveal(node) {
    const top = this.tree.depth[node] * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
  }

  /** @param {MouseEvent} event */
  nodeAt({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const row = this.#rows[Math.floor((clientY - top + this.element.scrollTop) / ROW_HEIGHT)];
    return row?.find((box) => clientX - left >= box.x && clientX - left < box.x + box.width)?.node ?? null;
  }

  /**
   * The nodes that are drawn at a depth, from left to right.
   * @param {number} depth
   */
  row(depth) {
    return (this.#rows[depth] ?? []).map((box) => box.node);
  }

  /**
   * The point under a node's left end, in the viewport.
   * @param {number} node
   */
  anchor(node) {
    const depth = this.tree.depth[node];
    const { left, top } = this.canvas.getBoundingClientRect();
    const x = this.#rows[depth]?.find((box) => box.node === node)?.x ?? 0;
    return { clientX: left + x, clientY: top + (depth + 0.5) * ROW_HEIGHT - this.element.scrollTop };
  }

  repaint() {
    if (this.#paintPending) return;
    this.#paintPending = true;
    requestAnimationFrame(() => {
      this.#paintPending = false;
      if (this.#width !== this.element.clientWidth) this.#layOut();
      this.#paint();
    });
  }

  // Moving to a screen of another density changes no size that can be observed.
  #watchPixelRatio() {
    matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", () => {
      if (!this.element.isConnected) return;
      this.repaint();
      this.#watchPixelRatio();
    }, { once: true });
  }

  #layOut() {
    const { depth, end, parent, width: weight } = this.tree;
    const zoom = this.#zoom;
    this.#width = this.element.clientWidth;
    this.#rows = [];
    for (let node = zoom; node !== ROOT; node = parent[node]) {
      this.#rows[depth[node] - 1] = [{ node: parent[node], x: 0, width: this.#width }];
    }

    const scale = this.#width / (weight[zoom] || 1);
    const nextX = new Array(depth[zoom] + 1).fill(0);
    for (let node = zoom; node < end[zoom]; ) {
      const level = depth[node];
      const x = nextX[level];
      const width = weight[node] * scale;
      nextX[level] = x + width;
      nextX[level + 1] = x;
      // Frames under a pixel wide share a sliver, and their callees are left out.
      if (width >= 1 || Math.floor(x + width) > Math.floor(x)) {
        (this.#rows[level] ??= []).push({ node, x, width: Math.max(width, 1) });
      }
      node = width >= 1 ? node + 1 : end[node];
    }
    this.#extent.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
  }

  #paint() {
    const context = this.canvas.getContext("2d");
    if (!context) return;
    const { scrollTop, clientHeight } = this.element;
    const height = Math.min(clientHeight, this.#rows.length * ROW_HEIGHT);
    this.canvas.width = Math.round(this.#width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    this.canvas.style.height = `${height}px`;
    context.scale(devicePixelRatio, devicePixelRatio);

    const style = getComputedStyle(this.canvas);
    context.font = `${style.fontSize} ${style.fontFamily}`;
    context.textBaseline = "middle";
    context.strokeStyle = style.color;
    context.lineWidth = 2;
    const ink = style.color;
    for (let level = Math.floor(scrollTop / ROW_HEIGHT); level * ROW_HEIGHT < scrollTop + height; level++) {
      for (const box of this.#rows[level] ?? []) this.#paintBox(context, box, level * ROW_HEIGHT - scrollTop, ink);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Box} box
   * @param {number} top
   * @param {string} ink
   */
  #paintBox(context, box, top, ink) {
    const { node } = box;
    const { palette, nodes } = this.tree.data;
    const x = snap(box.x);
    const y = snap(top);
    const width = Math.max(snap(box.x + box.width) - x - (box.width >= 3 ? 1 : 0), 1 / devicePixelRatio);
    const opacity = this.#opacity(box);

    context.globalAlpha = opacity;
    context.fillStyle = palette[nodes.swatch[node]].tones[nodes.tone[node]][this.theme];
    if (width < MIN_LABEL_WIDTH) {
      context.fillRect(x, y, width, ROW_HEIGHT - 1); // far cheaper than a path, and there may be thousands
    } else {
      context.beginPath();
      context.roundRect(x, y, width, ROW_HEIGHT - 1, 3);
      context.fill();
    }

    context.globalAlpha = Math.sqrt(opacity);
    if (width >= MIN_LABEL_WIDTH) {
      context.fillStyle = ink;
      this.#paintLabel(context, node, x + LABEL_PADDING, y + ROW_HEIGHT / 2, width - 2 * LABEL_PADDING);
    }
    if (node === this.cursor) {
      context.globalAlpha = 1;
      context.beginPath();
      context.roundRect(x + 1, y + 1, Math.max(width - 2, 0), ROW_HEIGHT - 3, 2);
      context.stroke();
    }
  }

  /** @param {Box} box */
  #opacity({ node, width }) {
    if (!this.matches) return node < this.#zoom ? ANCESTOR_FADE : 1;
    // A sliver stands in for the callees that are left out.
    return this.matches[node] >= (width <= 1 ? Match.BELOW : Match.HERE) ? 1 : DIMMED;
  }

  /**
   * Writes a node's name, and its file's too if there is room.
   * @param {CanvasRenderingContext2D} context
   * @param {number} node
   * @param {number} x
   * @param {number} y
   * @param {number} room
   */
  #paintLabel(context, node, x, y, room) {
    const { name, file, line } = this.tree.frame(node);
    const text = visible(name);
    const used = context.measureText(text).width;
    context.fillText(used <= room ? text : shorten(context, withoutImportPath(text), room), x, y);
    if (!file || used > room) return;
    // A name like __init__.py means nothing without its folder.
    const tail = file.split("/").slice(file.endsWith("__.py") ? -2 : -1).join("/");
    const where = visible(`  ${tail}${line ? `:${line}` : ""}`);
    if (used + context.measureText(where).width <= room) {
      context.globalAlpha *= 0.68;
      context.fillText(where, x + used, y);
    }
  }
}

/**
 * Drops the folders before a Go function's package, which are all that a narrow frame would show.
 * @param {string} name
 */
function withoutImportPath(name) {
  return name.replace(/^[^[(< ]*\//, "");
}

/**
 * Rounds to the screen's own pixels, to keep edges sharp.
 * @param {number} position
 */
function snap(position) {
  return Math.round(position * devicePixelRatio) / devicePixelRatio;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 */
function shorten(context, text, room) {
  if (context.measureText(text).width <= room) return text;
  const characters = [...text];
  /** @param {number} count */
  const cut = (count) => `${characters.slice(0, count).join("")}…`;
  let [fits, overflows] = [0, characters.length];
  while (overflows - fits > 1) {
    const middle = (fits + overflows) >> 1;
    if (context.measureText(cut(middle)).width <= room) fits = middle;
    else overflows = middle;
  }
  return fits > 0 ? cut(fits) : "";
}
