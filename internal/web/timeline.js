// Memory, CPU and overhead over time, with the marks beneath them.

import { Brush } from "./brush.js";
import { patch } from "./patch.js";
import { element, formatBytes, formatTime } from "./text.js";

/**
 * @typedef {{kind: string, name: string, start: number, length: number, calls: number, chosen?: boolean}} TimelineMark
 *
 * @typedef {object} TimelineData What render.Timeline holds.
 * @property {number} length
 * @property {number[]} cores
 * @property {number[]} rss
 * @property {number[]} heap
 * @property {number[]} live
 * @property {number[]} sandbox
 * @property {number[]} [overhead]
 * @property {number[]} [overheadCores]
 * @property {TimelineMark[]} [marks]
 * @property {{start: number, at: number}[]} stretches
 */

/** @type {{key: "sandbox" | "rss" | "heap" | "live" | "overhead", label: string}[]} */
const FIGURES = [
  { key: "sandbox", label: "Sandbox" },
  { key: "rss", label: "RSS" },
  { key: "heap", label: "Heap held" },
  { key: "live", label: "Heap in use" },
  { key: "overhead", label: "Overhead" },
];
const MARK_ROWS = [
  { label: "Phases", kinds: ["phase"] },
  { label: "Tools", kinds: ["tool"] },
  { label: "Steps", kinds: ["step"] },
  { label: "Installs", kinds: ["install"] },
  { label: "Waits", kinds: ["wait"] },
  { label: "Branches", kinds: ["branch"] },
  { label: "Events", kinds: ["ready", "checkpoint", "restore", "oom", "break"] },
];
/** @type {Record<string, string>} */
const EVENT_NAMES = { break: "time left out: a pause, a restore or no run", oom: "out of memory" };
const TRACK_CHARACTERS = 170;
const MOST_LANES = 4;
const MARK_COLOURS = 6;

export class Timeline {
  element = element("details", { class: "timeline", open: "" });
  #cursor = element("div", { class: "timeline-cursor", hidden: "" });
  #legend = element("ul", { class: "timeline-legend" });
  #readout = element("p", { class: "timeline-readout", role: "status" });
  #hidden = new Set();
  /** @type {number | null} */
  #step = null;
  /** @type {{key: string, label: string, values: number[]}[]} */
  #figures = [];

  /**
   * @param {TimelineData} data
   * @param {(range: import("./brush.js").Shares | null) => void} [onSelect] If given, a range can be selected.
   */
  constructor(data, onSelect) {
    this.data = data;
    const help = onSelect ? " Enter starts a range and ends it, and Escape clears it." : "";
    this.rows = element("div", {
      class: "timeline-rows", tabindex: "0", role: onSelect ? "application" : "group", "aria-label": `Timeline. The arrow keys move along it.${help}`,
    });
    this.brush = onSelect && new Brush(this.rows, () => this.#plotBox(), onSelect);
    this.element.append(element("summary", {}, "Timeline"), this.#legend, this.rows, this.#readout);
    this.#legend.addEventListener("click", ({ target }) => {
      const key = target instanceof Element && target.closest("button")?.dataset.figure;
      if (key && !this.#hidden.delete(key)) this.#hidden.add(key);
      this.#draw();
    });
    this.rows.addEventListener("pointermove", (event) => this.#pointAt(event.clientX));
    this.rows.addEventListener("pointerleave", () => this.#show(null));
    this.rows.addEventListener("blur", () => this.#show(null));
    this.rows.addEventListener("keydown", (event) => this.#press(event));
    this.setData(data);
  }

  /** @param {TimelineData} data */
  setData(data) {
    this.data = data;
    this.#figures = FIGURES.map(({ key, label }) => ({ key, label, values: data[key] ?? [] })).filter(({ values }) => values.some((bytes) => bytes > 0));
    this.#draw();
  }

  #draw() {
    const { cores, overheadCores, length, marks = [] } = this.data;
    // A sandbox can be so much larger than its workload that it has to be put aside.
    patch(this.#legend, this.#figures.map(({ key, label, values }) => element("li", {},
      element("button", { type: "button", "aria-pressed": String(!this.#hidden.has(key)), title: "Show or hide", "data-figure": key },
        element("i", { class: `timeline-${key}` }), `${label}, up to ${formatBytes(Math.max(...values))}`))));
    const shown = this.#figures.filter(({ key }) => !this.#hidden.has(key));
    const mostBytes = Math.max(1, ...shown.flatMap(({ values }) => values));
    const mostCores = Math.max(1, ...cores);
    const mostOverhead = Math.max(0.01, ...(overheadCores ?? []));
    /** @type {(label: string, scale: string, track: Element) => Element[]} */
    const row = (label, scale, track) => [element("div", { class: "timeline-label" }, label, element("small", {}, scale)), track];
    const ticks = [0, 1, 2, 3, 4].map((quarter) => element("span", {}, formatTime(Math.round((length * quarter) / 4))));
    this.rows.replaceChildren(
      ...row("Memory", `0 – ${formatBytes(mostBytes)}`, plot("memory", mostBytes, shown.map(({ key, values }) => [key, values]))),
      ...row("CPU", `0 – ${mostCores.toFixed(1)} cores`, plot("cpu", mostCores, [["cores", cores]])),
      ...(overheadCores ? row("Overhead CPU", `0 – ${mostOverhead.toFixed(2)} cores`, plot("machinery", mostOverhead, [["cores", overheadCores]])) : []),
      ...MARK_ROWS.flatMap(({ label, kinds }) => {
        const own = marks.filter((mark) => kinds.includes(mark.kind));
        return own.length > 0 ? row(label, "", this.#track(own)) : [];
      }),
      ...row("", "", element("div", { class: "timeline-ticks" }, ...ticks)),
      this.#cursor,
      this.brush?.element ?? "",
    );
    this.#show(this.#step);
  }

  /** @param {TimelineMark[]} marks */
  #track(marks) {
    const track = element("div", { class: "timeline-marks" });
    const filtered = this.data.marks?.some((mark) => mark.chosen);
    const names = [...new Set(marks.map((mark) => mark.name))];
    /** @type {number[]} */
    const laneEnds = [];
    for (const mark of marks) {
      const free = laneEnds.findIndex((end) => end <= mark.start);
      const lane = free >= 0 ? free : Math.min(laneEnds.length, MOST_LANES - 1);
      laneEnds[lane] = Math.max(laneEnds[lane] ?? 0, mark.start + mark.length);
      const share = mark.length / this.data.length;
      const bar = element("div", {
        title: describeMark(mark),
        "data-kind": mark.kind,
        "data-colour": String(names.indexOf(mark.name) % MARK_COLOURS),
        class: filtered && !mark.chosen ? "timeline-dimmed" : "",
      }, share * TRACK_CHARACTERS > Math.min(mark.name.length, 12) ? mark.name : "");
      Object.assign(bar.style, { left: `${(100 * mark.start) / this.data.length}%`, width: `${100 * share}%` });
      bar.style.setProperty("--lane", String(lane));
      track.append(bar);
    }
    track.style.setProperty("--lanes", String(laneEnds.length));
    return track;
  }

  #plotBox() {
    return /** @type {Element} */ (this.rows.querySelector("svg")).getBoundingClientRect();
  }

  /** @param {number} clientX */
  #pointAt(clientX) {
    const { left, width } = this.#plotBox();
    const steps = this.data.cores.length;
    this.#show(clientX < left ? null : Math.min(Math.floor(((clientX - left) / width) * steps), steps - 1));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const last = this.data.cores.length - 1;
    const stride = event.shiftKey ? 1 : 10;
    /** @type {Record<string, number | undefined>} */
    const targets = { ArrowRight: (this.#step ?? -stride) + stride, ArrowLeft: (this.#step ?? last + stride) - stride, Home: 0, End: last };
    const target = targets[event.key];
    const step = Math.max(0, Math.min(target ?? this.#step ?? 0, last));
    if (!this.brush?.press(event.key, step / last) && target === undefined) return;
    event.preventDefault();
    event.stopPropagation();
    this.#show(step);
  }

  /** @param {number | null} step */
  #show(step) {
    this.#step = step;
    this.#cursor.hidden = step === null;
    if (step === null) {
      this.#readout.replaceChildren(this.brush
        ? "Drag a range, or click a mark, for its flame graph. By keyboard: the arrows move, and Enter starts and ends a range."
        : "Point at the timeline for the figures and the calls at that moment.");
      return;
    }
    const { cores, overheadCores, length, marks = [] } = this.data;
    const [from, to] = [step, step + 1].map((edge) => (edge * length) / cores.length);
    const { left, width } = this.#plotBox();
    this.#cursor.style.left = `${left - this.rows.getBoundingClientRect().left + ((step + 0.5) * width) / cores.length}px`;
    const parts = [
      `At ${formatTime(Math.round(from))}`,
      `${cores[step].toFixed(2)} cores`,
      ...(overheadCores ? [`${overheadCores[step].toFixed(3)} cores of overhead`] : []),
      ...this.#figures.filter(({ values }) => values[step] > 0).map(({ label, values }) => `${label} ${formatBytes(values[step])}`),
      ...marks.filter((mark) => mark.start <= to && mark.start + mark.length >= from).slice(0, 5).map(describeMark),
    ];
    this.#readout.replaceChildren(...parts.map((part) => element("span", {}, part)));
  }
}

/** @param {TimelineMark} mark */
function describeMark({ kind, name, length, calls }) {
  const what = [EVENT_NAMES[kind] ?? kind, name === kind ? "" : name].filter(Boolean).join(" ");
  if (length === 0) return what;
  return calls > 1 ? `${what} (${calls} calls within ${formatTime(length)})` : `${what} (${formatTime(length)})`;
}

/**
 * Draws each series as steps. CPU is an area; a line of memory breaks off where it is unknown.
 * @param {string} name
 * @param {number} most
 * @param {[string, number[]][]} series
 */
function plot(name, most, series) {
  /** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
  const shape = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [attribute, value] of Object.entries(attributes)) made.setAttribute(attribute, value);
    return made;
  };
  const svg = shape("svg", { class: `timeline-plot timeline-${name}`, viewBox: "0 -3 100 103", preserveAspectRatio: "none", "aria-hidden": "true" });
  for (const [key, values] of series) {
    const isArea = key === "cores";
    const moves = values.map((value, i) => {
      const [x, y, next] = [(100 * i) / values.length, 100 - (100 * value) / most, (100 * (i + 1)) / values.length].map((n) => n.toFixed(2));
      if (value === 0 && !isArea) return "";
      return isArea || values[i - 1] > 0 ? `V${y}H${next}` : `M${x} ${y}H${next}`;
    });
    svg.append(shape("path", { class: `timeline-${key}`, d: isArea ? `M0 100${moves.join("")}V100Z` : moves.join("") }));
  }
  return svg;
}
