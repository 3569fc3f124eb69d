// The fleet: spend over time, and where to look next.

import { element, formatBytes, formatShare } from "../text.js";
import { choice, controlRow, csvButton, priceControls, tabs } from "./controls.js";
import { abreast, billGrid, fillSlot, grid, link, notice, panel, remark, shareBar, slot, tiles } from "./parts.js";
import { PRICE_NAMES, Place, go } from "./place.js";
import { findingsPanel, gapsPanel, rankingPanels, tiersPanel } from "./rankings.js";
import { labelControls, nothing, periodControl, sameSelection, selectionOf } from "./selection.js";
import { SeriesChart } from "./series.js";
import { welcome } from "./welcome.js";
import { UNKNOWN, cardTitle, counted, duration, grouped, money } from "./words.js";

/**
 * @typedef {import("./types.js").Overview} Overview
 * @typedef {import("./controls.js").Option} Option
 */

/** @type {Record<string, string>} */
const NEEDS = { price: "a price card", vcpus: "a vCPU count", memory: "a memory size" };
const OTHER_COLOUR = 8;

export class FleetView {
  #chart = new SeriesChart((from, to) => go({ from, to }));

  /** @param {import("./collector.js").Collector} collector */
  constructor(collector) {
    this.collector = collector;
  }

  /**
   * @param {Place} place
   * @returns {Promise<import("./types.js").Screen>}
   */
  async load(place) {
    const selection = new URLSearchParams([...selectionOf(place), ...place.pick(...PRICE_NAMES)]);
    const [overview, { cards }] = await Promise.all([
      this.collector.overview(new URLSearchParams([...selection, ...place.pick("by")])), this.collector.cards(),
    ]);
    const head = [
      element("div", { class: "heading", "data-key": "heading" }, element("h1", {}, "Fleet"), element("a", { class: "button", href: sameSelection(place, "job") }, "View as one job")),
      controlRow("controls", ...selectionControls(place, overview), element("span", { class: "spacer" }), ...priceControls(place, cards)),
    ];
    if (overview.totals.sandboxes === 0) {
      const { sandboxes: kept } = await this.collector.list(new Place("#/sandboxes"));
      return { title: "Fleet", nodes: kept.length > 0 ? [...head, nothing(place)] : [welcome(this.collector.hasTokens)] };
    }
    const figure = place.get("show") || (overview.totals.usd === undefined ? "cpu" : "usd");
    const series = seriesOf(overview, figure);
    return {
      title: "Fleet",
      nodes: [
        ...head, ...fleetNotices(overview), fleetTiles(overview.totals),
        panel("over-time", [series.title, tabs(place, "show", "What the chart shows", [["usd", "Spend"], ["cpu", "CPU"], ["memory", "Memory"]], figure)], slot("series")),
        abreast("shares", groupsPanel(place, overview), fleetBill(overview, selection)),
        abreast("rankings", ...rankingPanels(place, overview)),
        abreast("health", findingsPanel(place, overview), element("div", { class: "stacked" }, tiersPanel(overview), gapsPanel(place, overview))),
      ],
      fill: () => {
        fillSlot("series", this.#chart.element);
        this.#chart.setData(series);
      },
    };
  }
}

/**
 * @param {Place} place
 * @param {Overview} overview
 */
function selectionControls(place, { labels }) {
  return [
    periodControl(place),
    choice(place, "by", "Group by", [["", "tier"], ["provider", "provider"], ...labels.map(({ key }) => /** @type {Option} */ ([`label:${key}`, `label ${key}`]))]),
    ...labelControls(place, labels),
  ];
}

/** @param {Overview} overview */
function fleetNotices({ unpriced, pending }) {
  return [
    ...unpriced.map(({ needs, sandboxes }) => notice(`needs ${needs}`,
      `The spend lacks ${counted(sandboxes, "sandbox")}, for want of ${NEEDS[needs] ?? needs}. Give one above, or start the collector with `, element("code", {}, `--${needs}`), ".")),
    ...(pending.too_large > 0 ? [notice("too large", `There are no findings for ${counted(pending.too_large, "sandbox")} with too many windows to read at once.`)] : []),
  ];
}

/** @param {import("./types.js").Totals} totals */
function fleetTiles({ sandboxes, usd, wasted_usd: wasted, wall_seconds: wall, idle_seconds: idle, cpu_seconds: cpu, memory_gib_hours: memory }) {
  return tiles([
    ["Estimated spend", money(usd)],
    ["Bought no work", usd === undefined ? UNKNOWN : formatShare(wasted ?? 0, usd), "waiting and headroom"],
    ["Sandboxes", grouped(sandboxes)],
    ["Sandbox time", duration(wall), `${formatShare(idle, wall)} of it idle`],
    ["CPU", duration(cpu)],
    ["Memory", grouped(memory), "GiB-hours"],
  ]);
}

/** @param {import("./types.js").Group} group */
function groupName({ name, other }) {
  return other ? "[all others]" : name || "[none]";
}

/**
 * @param {Overview} overview
 * @param {string} figure
 */
function seriesOf({ from, step_seconds: step, steps, groups }, figure) {
  /** @type {[string, "usd" | "cpu_cores" | "memory_bytes", (value: number) => string]} */
  const [title, key, format] = figure === "cpu" ? ["CPU in use", "cpu_cores", (cores) => `${grouped(cores)} ${cores === 1 ? "core" : "cores"}`]
    : figure === "memory" ? ["Memory in use", "memory_bytes", formatBytes]
    : [`Spend in each ${duration(step).replace(/\.0+ | 00[ms]/, " ").trim()}`, "usd", money];
  const bands = groups.map((group, i) => ({ name: groupName(group), colour: group.other ? OTHER_COLOUR : i, values: group.series[key] ?? Array(steps).fill(0) }));
  return { title, start: Date.parse(from ?? ""), step: step * 1e3, base: figure === "memory" ? 1024 : 1000, bands, format };
}

/**
 * @param {Place} place
 * @param {Overview} overview
 */
function groupsPanel(place, { by, groups, totals }) {
  const key = by.replace(/^label:/, "");
  return panel("groups", [`By ${key}`], grid(["Group", "#Sandboxes", "#CPU", "#Spend", "#Share"], groups.map((group, i) => {
    const swatch = element("i", { class: "swatch" });
    swatch.style.background = `var(--group-${group.other ? OTHER_COLOUR : i})`;
    const others = place.params.getAll("label").filter((label) => !label.startsWith(`${key}=`));
    const name = key !== by && group.name ? link(place.with({ label: [...others, `${key}=${group.name}`] }), group.name) : groupName(group);
    return [element("span", {}, swatch, name), grouped(group.sandboxes), duration(group.cpu_seconds), money(group.usd),
      group.usd === undefined ? UNKNOWN : shareBar(group.usd, totals.usd ?? 0)];
  })));
}

/**
 * @param {Overview} overview
 * @param {URLSearchParams} selection
 */
function fleetBill({ lines, totals, cards, unpriced }, selection) {
  if (totals.usd === undefined) return panel("bill", ["What it paid for"], remark("No sandbox has a price yet."));
  const runs = unpriced.reduce((left, { sandboxes }) => left - sandboxes, totals.sandboxes);
  return panel("bill", ["What it paid for", csvButton(selection)], billGrid(lines, totals.usd, runs),
    remark(`Estimates on ${cards.map((card) => cardTitle(card.name, card.date, card.second_hand)).join(", ")}.`));
}
