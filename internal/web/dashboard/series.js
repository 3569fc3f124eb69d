// The fleet over time: a column for each step, with a band for each group.

import { Brush } from "../brush.js";
import { patch } from "../patch.js";
import { element } from "../text.js";
import { moment } from "./words.js";

/**
 * @typedef {object} SeriesData
 * @property {number} start In milliseconds, as step is.
 * @property {number} step
 * @property {number} base Of the units: 1000 or 1024.
 * @property {{name: string, colour: number, values: number[]}[]} bands
 * @property {(value: number) => string} format
 */

const HOUR = 3600e3;

/**
 * Returns a top for the scale whose half is a round number too.
 * @param {number} value
 * @param {number} base
 */
function roundUp(value, base) {
  if (value <= 0) return 0;
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(value / unit));
  return decade * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((step) => step * decade >= value) ?? 10);
}

export class SeriesChart {
  #columns = element("div", { class: "series-columns" });
  #scale = element("div", { class: "series-scale" });
  #ticks = element("div", { class: "timeline-ticks" });
  #readout = element("p", { class: "series-readout", role: "status" });
  #surface = element("div", { class: "series", tabindex: "0", role: "application",
    "aria-label": "The fleet over time. The arrow keys move along it, and Enter starts a range and ends it." }, this.#scale, this.#columns);
  element = element("div", {}, this.#surface, this.#ticks, this.#readout);
  /** @type {SeriesData} */
  #data = { start: 0, step: 0, base: 1000, bands: [], format: String };
  /** @type {number[]} */
  #sums = [];
  /** @type {number | null} */
  #at = null;

  /** @param {(from: string, to: string) => void} onSelect */
  constructor(onSelect) {
    const box = () => this.#columns.getBoundingClientRect();
    const brush = new Brush(this.#surface, box, (range) => {
      brush.setRange(null);
      if (range) onSelect(this.#edge(Math.floor(range[0] * this.#sums.length)), this.#edge(Math.ceil(range[1] * this.#sums.length)));
    });
    this.#surface.append(brush.element);
    this.#surface.addEventListener("pointermove", ({ clientX }) => this.#point(Math.floor(((clientX - box().left) / box().width) * this.#sums.length)));
    for (const type of ["pointerleave", "blur"]) this.#surface.addEventListener(type, () => this.#point(null));
    this.#surface.addEventListener("keydown", (event) => {
      const last = this.#sums.length - 1;
      /** @type {Record<string, number | undefined>} */
      const moves = { ArrowRight: (this.#at ?? -1) + 1, ArrowLeft: (this.#at ?? last + 1) - 1, Home: 0, End: last };
      const at = Math.max(0, Math.min(moves[event.key] ?? this.#at ?? 0, last));
      if (!brush.press(event.key, (at + 0.5) / (last + 1)) && moves[event.key] === undefined) return;
      event.preventDefault();
      this.#point(at);
    });
  }

  /** @param {SeriesData} data */
  setData(data) {
    const { bands, format, start, step } = (this.#data = data);
    this.#sums = bands[0].values.map((_, i) => bands.reduce((sum, { values }) => sum + values[i], 0));
    const most = roundUp(Math.max(...this.#sums), data.base);
    patch(this.#scale, [most, most / 2, 0].map((value) => element("span", {}, format(value))));
    patch(this.#columns, this.#sums.map((_, i) => {
      let below = 0;
      const stops = bands.map(({ colour, values }) => `var(--group-${colour}) 0 ${(100 * (below += values[i])) / (most || 1)}%`);
      const column = element("div");
      column.style.backgroundImage = `linear-gradient(to top, ${stops.join(", ")}, transparent 0)`;
      return column;
    }));
    const length = step * this.#sums.length;
    /** @type {Intl.DateTimeFormatOptions} */
    const parts = { timeStyle: length < HOUR ? "medium" : "short", ...(length > 12 * HOUR && { dateStyle: "medium" }) };
    patch(this.#ticks, [0, 1, 2, 3, 4].map((quarter) => element("span", {}, moment(start + (length * quarter) / 4, parts))));
    this.#point(this.#at);
  }

  /** @param {number} index */
  #edge(index) {
    return new Date(this.#data.start + index * this.#data.step).toISOString();
  }

  /** @param {number | null} index */
  #point(index) {
    const at = (this.#at = index !== null && index in this.#sums ? index : null);
    [...this.#columns.children].forEach((column, i) => column.classList.toggle("series-pointed", i === at));
    if (at === null) {
      this.#readout.replaceChildren("Point at a column for its figures. Drag a range to look closer.");
      return;
    }
    const { bands, format } = this.#data;
    const parts = [moment(this.#edge(at)), `All ${format(this.#sums[at])}`,
      ...bands.filter(({ values }) => values[at] > 0).map(({ name, values }) => `${name} ${format(values[at])}`)];
    this.#readout.replaceChildren(...parts.map((part) => element("span", {}, part)));
  }
}
