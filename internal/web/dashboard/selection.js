// The labels and the period that choose the sandboxes of the fleet's view and of a job's.

import { element } from "../text.js";
import { chip, choice, labelChips } from "./controls.js";
import { link } from "./parts.js";
import { moment } from "./words.js";

/** @typedef {import("./place.js").Place} Place */

/** @type {import("./controls.js").Option[]} */
const PERIODS = [["-15m", "Last 15 minutes"], ["-1h", "Last hour"], ["-6h", "Last 6 hours"], ["", "Last day"], ["-168h", "Last week"], ["0s", "All that is kept"]];

/**
 * As the API takes it.
 * @param {Place} place
 */
export function selectionOf(place) {
  const selection = place.pick("label", "from", "to");
  const from = selection.get("from") ?? "-24h";
  if (from.startsWith("-") && !selection.has("to")) {
    // To the API, an offset is from the end of what is selected, which would move with each filter.
    selection.delete("from");
    selection.set("last", from.slice(1));
  }
  return selection;
}

/**
 * @param {Place} place
 * @param {string} view
 */
export function sameSelection(place, view) {
  return place.to(view, { label: place.params.getAll("label"), from: place.get("from"), to: place.get("to") });
}

/** @param {Place} place */
export function periodControl(place) {
  return place.get("to")
    ? chip(`${moment(place.get("from") || undefined)} – ${moment(place.get("to"))}`, place.with({ from: "", to: "" }))
    : choice(place, "from", "Period", PERIODS);
}

/**
 * @param {Place} place
 * @param {import("./types.js").Overview["labels"]} labels
 */
export function labelControls(place, labels) {
  const chosen = place.params.getAll("label").map((label) => label.split("=")[0]);
  const filters = labels.filter(({ key }) => !chosen.includes(key)).map(({ key, values }) =>
    element("optgroup", { label: key }, ...values.map((value) => element("option", { value: `${key}=${value}` }, value))));
  return [
    element("label", { "data-key": "filter" }, element("span", {}, "Filter"),
      element("select", { "data-adds": "label" }, element("option", { value: "" }, "Add a label…"), ...filters)),
    ...labelChips(place),
  ];
}

/** @param {Place} place */
export function nothing(place) {
  const whole = place.get("from") === "0s" && !place.get("to");
  return element("p", { class: "nothing" }, `No sandbox ${place.get("label") ? "fits these filters" : "ran"}${whole ? "." : " in this period. "}`,
    ...(whole ? [] : [link(place.with({ from: "0s", to: "" }), "Show all that is kept")]));
}
