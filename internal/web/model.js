// The call tree and the questions asked of it. Nothing here touches the page.

import { formatBytes, formatDollars, formatTime } from "./text.js";

/**
 * @typedef {{name: string, file?: string, line?: number, program?: string}} Frame
 * @typedef {{label: string, tones: {light: string, dark: string}[]}} Swatch
 *
 * @typedef {object} GraphData What render.HTML writes.
 * @property {string} title
 * @property {{label: string, value: string}[]} facts
 * @property {string} advice Shown when there is nothing to draw.
 * @property {"nanoseconds" | "bytes" | "nanodollars"} unit
 * @property {boolean} diff
 * @property {import("./timeline.js").TimelineData} [timeline]
 * @property {Swatch[]} palette
 * @property {Frame[]} frames
 * @property {{depth: number[], frame: number[], hottestLine: number[], swatch: number[],
 *   tone: number[], self: number[], samples: number[], baseSelf?: number[]}} nodes
 *
 * @typedef {{frame: Frame, label: string, self: number, total: number, baseSelf: number, baseTotal: number}} FunctionRow
 */

export const ROOT = 0;

/** How a node stands to a search. */
export const Match = { NONE: 0, BELOW: 1, HERE: 2 };

/** A node is an index. Node n's descendants are those after it and before end[n]. */
export class CallTree {
  /** @type {Map<number, FunctionRow[]>} Those of the root, and of the last other frame that was asked about. */
  #functions = new Map();

  /** @param {GraphData} data */
  constructor(data) {
    const { depth, self, samples, baseSelf } = data.nodes;
    this.data = data;
    this.format = { nanoseconds: formatTime, bytes: formatBytes, nanodollars: formatDollars }[data.unit];
    this.size = depth.length;
    this.depth = depth;
    this.parent = new Int32Array(this.size);
    this.end = new Int32Array(this.size);

    const ancestors = [ROOT];
    for (let node = 1; node < this.size; node++) {
      this.parent[node] = ancestors[depth[node] - 1];
      ancestors[depth[node]] = node;
    }
    const sizes = this.#sumUp(new Float64Array(this.size).fill(1));
    sizes.forEach((size, node) => (this.end[node] = node + size));

    this.self = self;
    this.baseSelf = baseSelf ?? new Float64Array(this.size);
    this.total = this.#sumUp(this.self);
    this.baseTotal = this.#sumUp(this.baseSelf);
    this.samples = this.#sumUp(samples);
    this.width = this.total.map((total, node) => total + this.baseTotal[node]);
    this.labels = data.frames.map(frameLabel);
    this.pathHashes = this.#hashPaths();
  }

  /** @param {number} node */
  frame(node) {
    return this.data.frames[this.data.nodes.frame[node]];
  }

  /**
   * Names a node by its stack, so that a link still holds when the data grows.
   * @param {number} node
   */
  key(node) {
    return node === ROOT ? "" : this.pathHashes[node].toString(36);
  }

  /** @param {string} key */
  find(key) {
    return Math.max(ROOT, this.pathHashes.indexOf(parseInt(key, 36)));
  }

  /**
   * Returns a Match for each node.
   * @param {(label: string) => boolean} test
   */
  search(test) {
    const frameMatches = this.labels.map(test);
    const matches = new Uint8Array(this.size);
    for (let node = this.size - 1; node > ROOT; node--) {
      if (frameMatches[this.data.nodes.frame[node]]) matches[node] = Match.HERE;
      if (matches[node]) matches[this.parent[node]] ||= Match.BELOW;
    }
    return matches;
  }

  /**
   * Sums the matches from top down, counting nested ones once.
   * @param {Uint8Array} matches
   * @param {number} top
   */
  matched(matches, top) {
    const sum = { total: 0, baseTotal: 0 };
    for (let node = top; node < this.end[top]; node = matches[node] === Match.BELOW ? node + 1 : this.end[node]) {
      if (matches[node] === Match.HERE) {
        sum.total += this.total[node];
        sum.baseTotal += this.baseTotal[node];
      }
    }
    return sum;
  }

  /**
   * Sums each function from top down, counting recursive calls once.
   * @param {number} top
   */
  functions(top) {
    const known = this.#functions.get(top);
    if (known) return known;
    /** @type {FunctionRow[]} */
    const rows = [];
    const places = new Int32Array(this.labels.length);
    const countedUntil = new Int32Array(this.labels.length);
    for (let node = Math.max(top, ROOT + 1); node < this.end[top]; node++) {
      const index = this.data.nodes.frame[node];
      places[index] ||= rows.push({ frame: this.frame(node), label: this.labels[index], self: 0, total: 0, baseSelf: 0, baseTotal: 0 });
      const row = rows[places[index] - 1];
      row.self += this.self[node];
      row.baseSelf += this.baseSelf[node];
      if (node >= countedUntil[index]) {
        countedUntil[index] = this.end[node];
        row.total += this.total[node];
        row.baseTotal += this.baseTotal[node];
      }
    }
    for (const node of this.#functions.keys()) if (node !== ROOT) this.#functions.delete(node);
    this.#functions.set(top, rows);
    return rows;
  }

  /** @param {ArrayLike<number>} own */
  #sumUp(own) {
    const sums = Float64Array.from(own);
    for (let node = this.size - 1; node > ROOT; node--) sums[this.parent[node]] += sums[node];
    return sums;
  }

  #hashPaths() {
    /** @type {(hash: number, value: number) => number} */
    const mix = (hash, value) => Math.imul(hash ^ (hash >>> 15) ^ value, 0x01000193);
    const frameHashes = this.labels.map((label) => {
      let hash = 1;
      for (let at = 0; at < label.length; at++) hash = mix(hash, label.charCodeAt(at));
      return hash;
    });
    const hashes = new Uint32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      hashes[node] = mix(hashes[this.parent[node]] + 1, frameHashes[this.data.nodes.frame[node]]);
    }
    return hashes;
  }
}

/**
 * Says where a frame is: its file and line, or for a bracketed frame its program.
 * @param {Frame} frame
 */
export function frameLocation(frame, line = frame.line) {
  if (!frame.file) return frame.program ?? "";
  return line ? `${frame.file}:${line}` : frame.file;
}

/**
 * The text that a search is tried on.
 * @param {Frame} frame
 */
function frameLabel(frame) {
  const where = frameLocation(frame);
  return where ? `${frame.name} (${where})` : frame.name;
}

/**
 * Reads a search: "an exact label", a /regular expression/, or any part of a label in any case.
 * Throws a SyntaxError for a bad expression.
 * @param {string} query
 * @returns {(label: string) => boolean}
 */
export function parseSearch(query) {
  const inner = query.slice(1, -1);
  if (inner && query.startsWith('"') && query.endsWith('"')) return (label) => label === inner;
  if (inner && query.startsWith("/") && query.endsWith("/")) {
    const pattern = new RegExp(inner, "i");
    return (label) => pattern.test(label);
  }
  const part = new RegExp(query.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "i");
  return (label) => part.test(label);
}
