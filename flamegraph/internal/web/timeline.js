// Memory and CPU over time, with the marks beneath them.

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
 * @property {TimelineMark[]} [marks]
 */

/** @type {{key: "sandbox" | "rss" | "heap" | "live", label: string}[]} */
const FIGURES = [
  { key: "sandbox", label: "Sandbox" },
  { key: "rss", label: "RSS" },
  { key: "heap", label: "Heap held" },
  { key: "live", label: "Heap in use" },
];
const MARK_ROWS = [
  { label: "Phases", kinds: ["phase"] },
  { label: "Tools", kinds: ["tool"] },
  { label: "Steps", kinds: ["step"] },
  { label: "Installs", kinds: ["install"] },
  { label: "Waits", kinds: ["wait"] },
  { label: "Events", kinds: ["ready", "checkpoint", "restore", "oom", "break"] },
];
/** @type {Record<string, string>} */
const EVENT_NAMES = { break: "time left out: a pause, a restore or no run", oom: "out of memory" };
const TRACK_CHARACTERS = 170;
const MOST_LANES = 3;
const MARK_COLOURS = 6;

export class Timeline {
  element = element("details", { class: "timeline", open: "" });
  #cursor = element("div", { class: "timeline-cursor", hidden: "" });
  #legend = element("ul", { class: "timeline-legend" });
  #readout = element("p", { class: "timeline-readout", role: "status" });
  #hidden = new Set();
  /** @type {number | null} */
  #step = null;

  /** @param {TimelineData} data */
  constructor(data) {
    this.data = data;
    this.figures = FIGURES.filter(({ key }) => data[key].some((bytes) => bytes > 0));
    this.rows = element("div", {
      class: "timeline-rows", tabindex: "0", role: "group", "aria-label": "Timeline. The arrow keys move along it.",
    });
    this.element.append(element("summary", {}, "Timeline"), this.#legend, this.rows, this.#readout);
    this.#legend.append(...this.figures.map(({ key, label }) => this.#switchFor(key, label)));
    this.rows.addEventListener("pointermove", (event) => this.#pointAt(event.clientX));
    this.rows.addEventListener("pointerleave", () => this.#show(null));
    this.rows.addEventListener("blur", () => this.#show(null));
    this.rows.addEventListener("keydown", (event) => this.#press(event));
    this.#draw();
  }

  /**
   * A sandbox can be so much larger than its workload that it has to be put aside.
   * @param {"sandbox" | "rss" | "heap" | "live"} key
   * @param {string} label
   */
  #switchFor(key, label) {
    const peak = formatBytes(Math.max(...this.data[key]));
    const button = element("button", { type: "button", "aria-pressed": "true", title: "Show or hide" },
      element("i", { class: `timeline-${key}` }), `${label}, up to ${peak}`);
    button.addEventListener("click", () => {
      if (!this.#hidden.delete(key)) this.#hidden.add(key);
      button.setAttribute("aria-pressed", String(!this.#hidden.has(key)));
      this.#draw();
    });
    return element("li", {}, button);
  }

  #draw() {
    const { cores, length, marks = [] } = this.data;
    const shown = this.figures.filter(({ key }) => !this.#hidden.has(key));
    const mostBytes = Math.max(1, ...shown.flatMap(({ key }) => this.data[key]));
    const mostCores = Math.max(1, ...cores);
    /** @type {(label: string, scale: string, track: Element) => Element[]} */
    const row = (label, scale, track) => [element("div", { class: "timeline-label" }, label, element("small", {}, scale)), track];
    const ticks = [0, 1, 2, 3, 4].map((quarter) => element("span", {}, formatTime(Math.round((length * quarter) / 4))));
    this.rows.replaceChildren(
      ...row("Memory", `0 – ${formatBytes(mostBytes)}`, plot("memory", mostBytes, shown.map(({ key }) => [key, this.data[key]]))),
      ...row("CPU", `0 – ${mostCores.toFixed(1)} cores`, plot("cpu", mostCores, [["cores", cores]])),
      ...MARK_ROWS.flatMap(({ label, kinds }) => {
        const own = marks.filter((mark) => kinds.includes(mark.kind));
        return own.length > 0 ? row(label, "", this.#track(own)) : [];
      }),
      ...row("", "", element("div", { class: "timeline-ticks" }, ...ticks)),
      this.#cursor,
    );
    this.#show(null);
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
    if (target === undefined) return;
    event.preventDefault();
    event.stopPropagation();
    this.#show(Math.max(0, Math.min(target, last)));
  }

  /** @param {number | null} step */
  #show(step) {
    this.#step = step;
    this.#cursor.hidden = step === null;
    if (step === null) {
      this.#readout.replaceChildren("Point at the timeline for the figures and the calls at that moment.");
      return;
    }
    const { cores, length, marks = [] } = this.data;
    const [from, to] = [step, step + 1].map((edge) => (edge * length) / cores.length);
    const { left, width } = this.#plotBox();
    this.#cursor.style.left = `${left - this.rows.getBoundingClientRect().left + ((step + 0.5) * width) / cores.length}px`;
    const parts = [
      `At ${formatTime(Math.round(from))}`,
      `${cores[step].toFixed(2)} cores`,
      ...this.figures.filter(({ key }) => this.data[key][step] > 0).map(({ key, label }) => `${label} ${formatBytes(this.data[key][step])}`),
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
