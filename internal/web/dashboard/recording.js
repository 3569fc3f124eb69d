// What a file holds in place of a collector.

import { formatBytes, formatDollars, formatTime } from "../text.js";
import { sharesOf } from "./range.js";

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {import("./types.js").Drawing} Drawing
 * @typedef {import("./types.js").SandboxView & {others: Record<string, Drawing>, slices: Record<string, [number, number][][] | null>}} RecordedView
 * @typedef {{sandboxes: number, usd?: number, listed: import("./types.js").Listed[], views: RecordedView[]}} Recording
 */

export class Recorded {
  /** @param {Recording} recording */
  constructor(recording) {
    this.recording = recording;
  }

  /** @param {string} id */
  find(id) {
    return this.recording.views.find((view) => view.sandbox.id === id);
  }

  /** @param {Place} place */
  async list(place) {
    const sandboxes = this.recording.listed.filter(({ id, labels }) => id.startsWith(place.get("sandbox")) &&
      place.params.getAll("label").every((label) => Object.entries(labels ?? {}).some((pair) => pair.join("=") === label)));
    return { sandboxes, next: "" };
  }

  /** @param {Place} place */
  async sandbox(place) {
    const view = place.get("id") ? this.find(place.get("id")) : this.recording.views[0];
    if (!view) throw new Error("this file has no view of that sandbox; sandprof report --sandbox ID --html FILE writes one");
    return view;
  }

  /**
   * Adds up the slices that the place's range is nearest to.
   * @param {import("./types.js").SandboxView} view
   * @param {Place} place
   * @returns {Promise<Drawing>}
   */
  async graph(view, place) {
    const { others, slices } = /** @type {RecordedView} */ (view);
    const type = Object.hasOwn(others, place.get("type")) ? place.get("type") : "cpu";
    const [whole, sliced, timeline] = [others[type] ?? view.cpu, slices[type], view.cpu.data?.timeline];
    const range = timeline && sharesOf(timeline, place);
    if (!whole.data || !sliced || !range) return whole;

    const first = Math.min(Math.round(range[0] * sliced.length), sliced.length - 1);
    const end = Math.max(Math.round(range[1] * sliced.length), first + 1);
    const none = whole.data.nodes.self.map(() => 0);
    const self = [...none];
    for (const [node, weight] of sliced.slice(first, end).flat()) self[node] += weight;
    const format = { nanoseconds: formatTime, bytes: formatBytes, nanodollars: formatDollars }[whole.data.unit];
    const facts = [
      { label: whole.data.facts[0].label, value: format(self.reduce((sum, weight) => sum + weight)) },
      ...whole.data.facts.filter(({ label }) => label === "Warning"),
      { label: "Range, to this file's nearest step", value: [first, end].map((edge) => formatTime(Math.round((timeline.length * edge) / sliced.length))).join(" – ") },
    ];
    return { data: { ...whole.data, facts, nodes: { ...whole.data.nodes, self, samples: none, hottestLine: none } } };
  }
}
