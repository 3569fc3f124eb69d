// How many of a job's sandboxes fit a node. docs/jobs.md has the method.

import { element } from "../text.js";
import { choice, controlRow, field } from "./controls.js";
import { grid, notice, panel, remark } from "./parts.js";
import { UNKNOWN, amountOfMemory, counted, duration, grouped } from "./words.js";

/** @typedef {import("./types.js").Density} Density */

/** @type {import("./controls.js").Option[]} */
const RISKS = [["10%", "10%"], ["5%", "5%"], ["", "1%"], ["0.1%", "0.1%"], ["0.01%", "0.01%"]];

/** @param {Density} density */
function riskOf({ risk }) {
  return `${Number((100 * risk).toPrecision(6))}%`;
}

/**
 * @param {Density | undefined} density
 * @returns {[string, string, string][]}
 */
export function densityTiles(density) {
  /** @type {(title: string, fit?: import("./types.js").Fit) => [string, string, string]} */
  const tile = (title, fit) => !density || fit?.sandboxes === undefined ? [title, UNKNOWN, "too little was measured"] : [title, grouped(fit.sandboxes),
    fit.bound === "cpu" ? `bound by ${density.node_cores} cores` : `on ${amountOfMemory(density.node_memory_bytes)}, at ${riskOf(density)} risk`];
  return [tile("Fit a node", density?.resident), tile("With pausing", density?.paused)];
}

/**
 * @param {import("./place.js").Place} place
 * @param {Density | undefined} density
 */
export function densityPanel(place, density) {
  const controls = controlRow("node",
    field(place, "node-memory", "Node memory", { placeholder: "256GiB", size: "7", title: "What a node has for sandboxes, such as 1.5TiB" }),
    field(place, "node-cores", "Cores", { placeholder: "any", inputmode: "decimal", size: "4" }),
    choice(place, "oom-risk", "OOM risk", RISKS), choice(place, "density-on", "Count", [["", "all memory"], ["rss", "RSS"]]));
  if (!density) return panel("density", ["How many fit a node"], controls, remark("No memory was measured."));
  const warnings = [density.refused, ...density.warnings].flatMap((words, i) => (words ? [notice(`warning ${i}`, words)] : []));
  return panel("density", ["How many fit a node"], controls, fitGrid(density), ...warnings,
    element("ul", { class: "plain remark" }, ...assumptionsOf(density).flatMap((words) => (words ? [element("li", {}, words)] : []))));
}

/** @param {Density} density */
function fitGrid(density) {
  const { resident, paused } = density;
  /** @type {[name: string, resident: number | undefined, paused: number | undefined, kind?: string][]} */
  const all = [
    [`At ${riskOf(density)} OOM risk`, resident.sandboxes, paused.sandboxes, "answer"],
    ["by memory alone", [resident.bound, paused.bound].includes("cpu") ? resident.by_memory : undefined, paused.by_memory, "indented"],
    ["with rollouts scattered", resident.scattered, paused.scattered, "indented"],
    ["if they peaked independently", resident.independent, paused.independent, "indented"],
    ["By mean memory", resident.by_mean, paused.by_mean],
    ["By each one's peak", density.by_peak, undefined],
    ["By the highest peak", density.by_highest_peak, undefined],
    ["By mean CPU", density.by_cpu, density.by_cpu],
  ];
  const rows = all.filter((row) => row[1] !== undefined);
  // Cores to spare would dwarf the other bars.
  const longest = Math.max(resident.by_mean, paused.by_mean, 1);
  return grid(["Sandboxes at once", "#Never paused", "#Paused while waiting"], rows.map(([name, first, second, kind = ""]) => [
    element(kind === "answer" ? "strong" : "span", { class: kind }, name),
    ...[first, second].map((count) => {
      const bar = element("span", { class: kind === "answer" ? "fit answer" : "fit" }, count === undefined ? "" : grouped(count));
      bar.style.setProperty("--share", `${(100 * (count ?? 0)) / longest}%`);
      return bar;
    }),
  ]));
}

/**
 * Without a node's cores, the answer is by memory alone, and may be more than any node could run.
 * @param {Density} density
 */
function coresNeeded({ resident, paused, cores_each: each, node_cores: given }) {
  if (given || each === undefined || resident.sandboxes === undefined) return "";
  const [kept, withPausing] = [resident, paused].map(({ sandboxes = 0 }) => Math.ceil(each * sandboxes));
  return `A full node needs ${counted(kept, "core")} on average${withPausing === kept ? "" : `, or ${grouped(withPausing)} with pausing`}. Give Cores to make CPU a bound.`;
}

/** @param {Density} density */
function assumptionsOf(density) {
  const { resident, paused, sandboxes, with_overhead: measured, cores_each: cores } = density;
  return [
    coresNeeded(density),
    resident.bound === "cpu" ? "CPU is the bound, not memory." : paused.bound === "cpu" && "With pausing CPU is the bound, not memory.",
    !density.refused && `Risk is the share of time that a full node lacks memory${resident.scattered === undefined ? "" : ", with a task's rollouts on one node"}.`,
    `About ${grouped(Math.round(density.at_once))} ran at once for ${duration(density.measured_seconds)}${cores === undefined ? "" : `, on ${grouped(cores)} cores each`}.`,
    `Pausing frees a sandbox's memory after ${density.pause_after_seconds} s of a wait, at no cost.`,
    measured === 0 ? "No host measured the sandboxes' overhead, so it is not counted."
      : `The host's overhead is counted, ${amountOfMemory(density.overhead_bytes ?? 0)} a sandbox${measured < sandboxes ? `, for the ${grouped(measured)} where it was measured` : ""}.`,
    density.on_rss && `The memory of ${counted(density.on_rss, "sandbox")} is RSS, which lacks page cache and tmpfs.`,
  ];
}
