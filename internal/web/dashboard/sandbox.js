// One sandbox: its timeline and flame graph, its tools, and its bill.

import { element, formatShare, formatTime } from "../text.js";
import { Timeline } from "../timeline.js";
import { advicePanel, billPanel, whatIfPanel } from "./bill.js";
import { branchesPanel, callsPanel } from "./calls.js";
import { Collector } from "./collector.js";
import { chip, controlRow, csvButton, priceControls } from "./controls.js";
import { labelLinks } from "./list.js";
import { GraphPane, typeTabs } from "./pane.js";
import { abreast, fillSlot, panel, slot, tiles } from "./parts.js";
import { PRICE_NAMES, go } from "./place.js";
import { sharesOf, timeAt } from "./range.js";
import { kindBadge } from "./rankings.js";
import { amountOfMemory, duration, moment, money } from "./words.js";

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {import("./types.js").Sandbox} Sandbox
 */

export class SandboxPage {
  pane = new GraphPane();
  /** @type {Timeline | null} */
  #timeline = null;

  /** @param {import("./types.js").Source} source */
  constructor(source) {
    this.source = source;
  }

  /**
   * @param {Place} place
   * @returns {Promise<import("./types.js").Screen>}
   */
  async load(place) {
    const live = this.source instanceof Collector ? this.source : null;
    const [view, known] = await Promise.all([this.source.sandbox(place), live?.cards()]);
    const drawing = await this.source.graph(view, place);
    const [{ sandbox }, timeline] = [view, view.cpu.data?.timeline];
    const range = timeline ? sharesOf(timeline, place) : null;
    const filters = [
      ...(timeline && range ? [chip(range.map((share) => formatTime(Math.round(share * timeline.length))).join(" – "), place.with({ from: "", to: "" }))] : []),
      ...["tool", "phase", "branch"].filter((name) => live && place.get(name)).map((name) => chip(`${name} ${place.get(name)}`, place.with({ [name]: "" }))),
    ];
    const prices = known && controlRow("prices", ...priceControls(place, known.cards),
      ...(sandbox.cost ? [csvButton(new URLSearchParams([["sandbox", sandbox.id], ...place.pick(...PRICE_NAMES)]))] : []));
    return {
      title: sandbox.id,
      nodes: [
        sandboxHeading(sandbox, place, live !== null), sandboxTiles(sandbox), ...ownFindings(sandbox),
        ...(timeline ? [element("section", { class: "panel", "data-key": "timeline" }, slot("timeline"))] : []),
        panel("graph", ["Flame graph", element("span", { class: "tags" }, ...filters), typeTabs(place)], ...this.pane.nodes(drawing)),
        ...callsPanel(sandbox, live && place), ...branchesPanel(sandbox, live && place),
        abreast("money", billPanel(sandbox, place, prices), element("div", { class: "stacked" }, ...advicePanel(sandbox), ...whatIfPanel(view.whatIf, place))),
        ...(view.unseen ? [panel("unseen", ["Not seen, and why"], element("ul", { class: "plain" }, ...view.unseen.map((line) => element("li", {}, line))))] : []),
      ],
      fill: () => {
        if (timeline) this.#showTimeline(timeline, range);
        this.pane.show(drawing);
      },
    };
  }

  /**
   * @param {import("../timeline.js").TimelineData} data
   * @param {import("../brush.js").Shares | null} range
   */
  #showTimeline(data, range) {
    const timeline = (this.#timeline ??= new Timeline(data, (shares) => {
      const [from, to] = shares?.map((share) => timeAt(timeline.data, share)) ?? ["", ""];
      go(from === to ? { from: "", to: "" } : { from, to });
    }));
    fillSlot("timeline", timeline.element);
    if (timeline.data !== data) timeline.setData(data);
    timeline.brush?.setRange(range);
  }
}

/**
 * @param {Sandbox} sandbox
 * @param {Place} place
 * @param {boolean} live
 */
function sandboxHeading({ id, tier, runtime, provider, labels, start, exit_code: code, oom_killed: killed, delivery, host }, place, live) {
  const state = killed ? "ran out of memory" : delivery.unfinished > 0 || host?.running ? "not ended" : code === undefined ? "" : `exit code ${code}`;
  const facts = [...new Set([tier === "none" ? "no sandbox" : tier, runtime, provider, start && `began ${moment(start)}`, state])].filter(Boolean);
  return element("div", { class: "heading", "data-key": "heading" },
    element("div", {}, element("h1", {}, id), element("p", { class: "tags" }, element("span", { class: "muted" }, facts.join(" · ")),
      ...labelLinks(labels, (label) => place.to(live ? "fleet" : "sandboxes", { label })))),
    ...(live ? [element("a", { class: "button", href: place.to("compare", { sandbox: id }) }, "Compare…")] : []));
}

/** @param {Sandbox} sandbox */
function sandboxTiles({ cost, wall_seconds: wall, waiting, cpu, memory, overhead }) {
  const { limit_bytes: limit, heap_live_bytes: used } = memory;
  // The fleet and the bill go by the host's figure, which in gVisor can be far below the guest's.
  const onHost = cpu.host_seconds === undefined ? "" : `; the host measured ${duration(cpu.host_seconds)} in all`;
  return tiles([
    ["Estimated cost", money(cost?.total_usd), !cost ? "see the bill" : cost.total_usd < 0.1 ? `${money(cost.per_thousand_usd)} per 1,000 runs` : `on ${cost.card}`],
    ["Time", duration(wall), waiting && `${formatShare(waiting.waiting_share, 1)} of it waiting`],
    ["CPU", duration(cpu.total_seconds), `the profiler's is ${duration(cpu.agent_seconds)}${onHost}`],
    ["Peak RSS", amountOfMemory(memory.rss_peak_bytes)],
    ["Heap held at last", amountOfMemory(memory.heap_held_bytes), used ? `${amountOfMemory(used)} in use` : ""],
    ["Peak sandbox memory", amountOfMemory(memory.sandbox_peak_bytes), limit ? `of ${amountOfMemory(limit)}` : ""],
    ["Overhead CPU", duration(overhead?.cpu_seconds), !overhead ? "no host measured it" : overhead.memory_bytes ? `and ${amountOfMemory(overhead.memory_bytes)}` : ""],
  ]);
}

/** @param {Sandbox} sandbox */
function ownFindings({ findings = [] }) {
  const items = findings.map(({ kind, message }) => element("li", { class: "finding" }, kindBadge(kind), element("p", {}, message ?? "")));
  return items.length > 0 ? [panel("findings", ["Findings"], element("ul", { class: "items" }, ...items))] : [];
}
