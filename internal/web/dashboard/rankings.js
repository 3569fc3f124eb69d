// The fleet's lists, which lead to single sandboxes.

import { element, formatShare } from "../text.js";
import { grid, link, panel, remark, shareBar } from "./parts.js";
import { UNKNOWN, amountOfMemory, counted, duration, grouped, money, sentence } from "./words.js";

const GRAVE_KINDS = ["oom", "leak", "growth"];

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {import("./types.js").Overview} Overview
 */

/**
 * @param {Place} place
 * @param {string} id
 */
function sandboxLink(place, id) {
  return link(place.to("sandbox", { id }), id);
}

/**
 * @param {Place} place
 * @param {Overview} overview
 */
export function rankingPanels(place, { dearest, wasteful }) {
  return [
    panel("dearest", ["Dearest sandboxes"], grid(["Sandbox", "Card", "#Time", "#CPU", "#Cost"], dearest.map((one) =>
      [sandboxLink(place, one.id), one.card ?? UNKNOWN, duration(one.wall_seconds), duration(one.cpu_seconds), money(one.usd)]))),
    panel("wasteful", ["Most wasteful sandboxes"], grid(["Sandbox", "#Idle", "#Bought no work", "#Of its cost"], wasteful.map((one) =>
      [sandboxLink(place, one.id), duration(one.idle_seconds), money(one.wasted_usd), one.usd === undefined ? UNKNOWN : shareBar(one.wasted_usd ?? 0, one.usd)]))),
  ];
}

/** @param {string} kind */
export function kindBadge(kind) {
  return element("span", { class: `badge${GRAVE_KINDS.includes(kind) ? " grave" : ""}`, "data-kind": kind }, kind === "oom" ? "Out of memory" : sentence(kind.replaceAll("_", " ")));
}

/**
 * @param {Place} place
 * @param {Overview} overview
 */
export function findingsPanel(place, { findings, pending }) {
  const kinds = findings.toSorted((a, b) => Number(GRAVE_KINDS.includes(b.kind)) - Number(GRAVE_KINDS.includes(a.kind))).map(({ kind, sandboxes, examples }) => element("li", {},
    element("p", {}, kindBadge(kind), ` in ${counted(sandboxes, "sandbox")}`),
    ...examples.map(({ sandbox, summary }) => element("p", {}, sandboxLink(place, sandbox), element("span", { class: "muted" }, ` ${summary}`)))));
  const waiting = pending.findings > 0 ? [remark(`The latest windows of ${counted(pending.findings, "sandbox")} are yet to be judged.`)] : [];
  return panel("findings", ["Findings"], kinds.length > 0 ? element("ul", { class: "items" }, ...kinds) : remark("None."), ...waiting);
}

/**
 * @param {Place} place
 * @param {Overview} overview
 */
export function gapsPanel(place, { gaps }) {
  return panel("gaps", ["Delivery gaps"],
    grid(["Sandbox", "#Windows missing", "#Time"], gaps.worst.map((gap) => [sandboxLink(place, gap.sandbox), grouped(gap.missing), duration(gap.missing_seconds)]),
      "No window is known to be missing."),
    ...(gaps.sandboxes > gaps.worst.length ? [remark(`In all, ${counted(gaps.sandboxes, "sandbox")} lack ${counted(gaps.missing, "window")}.`)] : []));
}

/** @param {Overview} overview */
export function tiersPanel({ tiers }) {
  return panel("tiers", ["Overhead by tier"],
    grid(["Tier", "#Sandboxes", "#Overhead CPU", "#Of the host's", "#Memory each", "#Profiler's CPU"], tiers.map(({ name, sandboxes, overhead, agent_cpu_seconds: agent }) => [
      name || "[unknown]", grouped(sandboxes), duration(overhead?.cpu_seconds), overhead ? formatShare(overhead.cpu_share, 1) : UNKNOWN,
      amountOfMemory(overhead?.memory_bytes), duration(agent),
    ])),
    ...(tiers.some(({ overhead }) => !overhead) ? [remark("Overhead is known only of sandboxes that run on this collector's host.")] : []));
}
