// A flame graph whose zoom, search and order are part of the URL.

import { FlameGraph } from "../flamegraph.js";
import { element } from "../text.js";
import { tabs } from "./controls.js";
import { fillSlot, slot } from "./parts.js";
import { here } from "./place.js";
import { sentence } from "./words.js";

/** @typedef {import("./types.js").Drawing} Drawing */

export class GraphPane {
  #container = element("div");
  /** @type {FlameGraph | null} */
  #graph = null;
  /** @type {import("../model.js").GraphData | undefined} */
  #data;
  /** @type {import("../chart.js").Theme} */
  #theme = "light";

  constructor() {
    addEventListener("keydown", (event) => {
      const { target, ctrlKey, metaKey, altKey, key } = event;
      if (!this.#container.isConnected || ctrlKey || metaKey || altKey || !(target instanceof Element)) return;
      const isOurs = this.#container.contains(target) || (key === "/" && !target.matches("input, select"));
      if (isOurs && this.#graph?.handleKey(event)) event.preventDefault();
    });
  }

  /**
   * Call show once the nodes are on the page.
   * @param {Drawing} drawing
   */
  nodes({ data, error }) {
    if (!data) return [element("p", { class: "nothing", "data-key": "no graph" }, `${sentence(error ?? "")}.`)];
    const facts = data.facts.map(({ label, value }) => element("div", {}, element("dt", {}, label), element("dd", {}, value)));
    return [element("dl", { class: "facts", "data-key": "facts" }, ...facts), slot("graph")];
  }

  /** @param {Drawing} drawing */
  show({ data }) {
    if (!data) return;
    fillSlot("graph", this.#container);
    if (!this.#graph) {
      this.#graph = new FlameGraph(this.#container, data, remember);
      this.#graph.setTheme(this.#theme);
    } else if (data !== this.#data) {
      this.#graph.setData(data);
    }
    this.#data = data;
    // Not the place that was asked for, since the user may have typed on meanwhile.
    const place = here();
    this.#graph.setState({ zoom: place.get("zoom"), search: place.get("search"), order: place.get("order") === "total" ? "total" : "self" });
  }

  /** @param {import("../chart.js").Theme} theme */
  setTheme(theme) {
    this.#graph?.setTheme(theme);
    this.#theme = theme;
  }
}

/** @param {import("../flamegraph.js").ViewState} state */
function remember({ zoom, search, order }) {
  // Only zooms enter the history, so that Back undoes one.
  history[zoom === here().get("zoom") ? "replaceState" : "pushState"](null, "", here().with({ zoom, search, order: order === "self" ? "" : order }));
}

/** @param {import("./place.js").Place} place */
export function typeTabs(place) {
  return tabs(place, "type", "What the graph weighs", [["", "CPU"], ["wall", "Wall clock"], ["alloc", "Allocations"], ["cost", "Cost"]]);
}
