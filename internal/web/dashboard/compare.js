// Two sandboxes, labels or periods as one diff flame graph.

import { element } from "../text.js";
import { controlRow, field, tabs } from "./controls.js";
import { GraphPane, typeTabs } from "./pane.js";
import { abreast, link, panel } from "./parts.js";

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {import("./types.js").Overview} Overview
 */

const SIDE_NAMES = ["sandbox", "label", "from", "to"];

export class CompareView {
  pane = new GraphPane();

  /** @param {import("./collector.js").Collector} collector */
  constructor(collector) {
    this.collector = collector;
  }

  /**
   * @param {Place} place
   * @returns {Promise<import("./types.js").Screen>}
   */
  async load(place) {
    const query = place.pick(...SIDE_NAMES, "type", "normalize");
    // An empty part of the base is given too, or it would be taken from the other side.
    for (const name of SIDE_NAMES) query.set(`base-${name}`, place.get(`base-${name}`));
    const chosen = ["base-", ""].every((side) => SIDE_NAMES.some((name) => place.get(side + name)));
    const [overview, drawing] = await Promise.all([
      this.collector.overview(new URLSearchParams({ from: "-24h" })), chosen ? this.collector.drawing("diff", query, place) : null,
    ]);
    const swapped = Object.fromEntries(SIDE_NAMES.flatMap((name) => [[name, place.get(`base-${name}`)], [`base-${name}`, place.get(name)]]));
    return {
      title: "Compare",
      nodes: [
        element("div", { class: "heading", "data-key": "heading" }, element("h1", {}, "Compare"), element("a", { class: "button", href: place.with(swapped) }, "Swap sides")),
        abreast("sides", sidePanel(place, "base-", "Base"), sidePanel(place, "", "Current")),
        suggestionList("sandboxes", [...new Set([...overview.dearest, ...overview.wasteful].map(({ id }) => id))]),
        suggestionList("labels", overview.labels.flatMap(({ key, values }) => values.map((value) => `${key}=${value}`))),
        drawing
          ? panel("graph", ["What changed", tabs(place, "normalize", "How the sides are weighed", [["", "As measured"], ["true", "Equal totals"]]), typeTabs(place)],
            ...this.pane.nodes(drawing))
          : panel("start", ["Choose both sides, or try one of these"], element("ul", { class: "plain" }, ...comparisons(place, overview).map((one) => element("li", {}, one)))),
      ],
      fill: () => drawing && this.pane.show(drawing),
    };
  }
}

/**
 * @param {Place} place
 * @param {string} prefix
 * @param {string} title
 */
function sidePanel(place, prefix, title) {
  const time = { title: "An RFC 3339 time, or an offset from the start (30s) or the end (-5m)", size: "4" };
  return panel(`${prefix}side`, [title], controlRow("side",
    field(place, `${prefix}sandbox`, "Sandbox", { list: "sandboxes", placeholder: "any", size: "24" }),
    field(place, `${prefix}label`, "Label", { list: "labels", placeholder: "key=value", size: "11" }),
    field(place, `${prefix}from`, "From", { placeholder: "start", ...time }),
    field(place, `${prefix}to`, "To", { placeholder: "end", ...time })));
}

/**
 * @param {string} id
 * @param {string[]} values
 */
function suggestionList(id, values) {
  return element("datalist", { id, "data-key": id }, ...values.map((value) => element("option", { value })));
}

/**
 * @param {Place} place
 * @param {Overview} overview
 */
function comparisons(place, { dearest, labels, from, to }) {
  const links = [];
  const current = place.get("sandbox") || dearest[0]?.id;
  const base = dearest.find(({ id }) => id !== current)?.id;
  if (base) links.push(link(place.to("compare", { sandbox: current, "base-sandbox": base }), `Two sandboxes: ${current} against ${base}`));
  for (const { key, values } of labels.filter((label) => label.values.length > 1).slice(0, 3)) {
    const [before, after] = values.map((value) => `${key}=${value}`);
    links.push(link(place.to("compare", { label: after, "base-label": before }), `Two labels: ${after} against ${before}`));
  }
  if (from && to) {
    const middle = new Date((Date.parse(from) + Date.parse(to)) / 2).toISOString();
    links.push(link(place.to("compare", { from: middle, to, "base-from": from, "base-to": middle }), "Two periods: the later half of the last day's data against the earlier"));
  }
  return links.length > 0 ? links : ["There is nothing to compare yet."];
}
