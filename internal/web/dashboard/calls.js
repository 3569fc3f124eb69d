// A sandbox's tools, phases, waits and branches. With a place, a name leads to its flame graph.

import { element } from "../text.js";
import { grid, panel, remark } from "./parts.js";
import { amountOfMemory, duration, grouped, money } from "./words.js";

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {import("./types.js").Sandbox} Sandbox
 */

const MOST_CALL_ROWS = 50;

/**
 * @param {Place | null} place
 * @param {string} filter
 * @param {string} name
 */
function graphLink(place, filter, name) {
  if (!place || !filter) return name;
  return element("a", { href: place.with({ tool: "", phase: "", [filter]: name }), title: "Show its flame graph", "data-reveals": "graph" }, name);
}

/**
 * @param {Sandbox} sandbox
 * @param {Place | null} place
 */
export function callsPanel({ tools = [], phases = [], waits = [], cost }, place) {
  const kinds = [{ calls: tools, filter: "tool", lines: cost?.by_tool }, { calls: phases, filter: "phase", lines: cost?.by_phase }, { calls: waits, filter: "" }];
  const rows = kinds.flatMap(({ calls, filter, lines }) => calls.slice(0, MOST_CALL_ROWS).map((call) => [
    graphLink(place, filter, call.name), element("span", { class: "muted" }, call.kind), grouped(call.calls), duration(call.wall_seconds), duration(call.cpu_seconds),
    amountOfMemory(call.peak_rss_bytes), amountOfMemory(call.retained_bytes), money(lines?.find(({ name }) => name === call.name)?.usd),
  ]));
  const remarks = [
    tools.some((call) => call.shared_cpu_seconds) && "Where calls overlapped, CPU that could not be told between them is shared equally.",
    kinds.some(({ calls }) => calls.length > MOST_CALL_ROWS) && `These are the first ${MOST_CALL_ROWS} of each kind; sandprof report --json has all.`,
  ].filter(Boolean);
  if (rows.length === 0) return [];
  return [panel("tools", ["Tools"], grid(["Name", "Kind", "#Calls", "#Time", "#CPU", "#Peak RSS", "#Retained", "#Cost"], rows),
    ...(remarks.length > 0 ? [remark(remarks.join(" "))] : []))];
}

/**
 * @param {Sandbox} sandbox
 * @param {Place | null} place
 */
export function branchesPanel({ branch_tree: segments }, place) {
  if (!segments) return [];
  const parents = new Set(segments.map(({ parent }) => parent));
  return [panel("branches", ["Branches"], grid(["Segment", "Follows", "Ends", "#Time", "#CPU", "#Peak RSS"], segments.map((segment) => [
    graphLink(place, "branch", segment.name), segment.parent ?? "", parents.has(segment.name) ? "in a fork" : segment.finished ? "with its run" : "abandoned, or unfinished",
    duration(segment.wall_seconds), duration(segment.cpu_seconds), amountOfMemory(segment.rss_peak_bytes),
  ])))];
}
