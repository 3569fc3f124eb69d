// Controls that each change one parameter of the URL, which their data-param names.

import { element } from "../text.js";

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {[value: string, label: string]} Option
 */

/**
 * @param {Place} place
 * @param {string} name
 * @param {string} label
 * @param {Option[]} options
 */
export function choice(place, name, label, options) {
  const value = place.get(name);
  const all = options.some(([own]) => own === value) ? options : [...options, [value, value]];
  const select = element("select", { "data-param": name }, ...all.map(([own, text]) => element("option", { value: own }, text)));
  select.value = value;
  return element("label", { "data-key": name }, element("span", {}, label), select);
}

/**
 * @param {Place} place
 * @param {string} name
 * @param {string} label
 * @param {Record<string, string>} attributes
 */
export function field(place, name, label, attributes) {
  return element("label", { "data-key": name }, element("span", {}, label),
    element("input", { "data-param": name, value: place.get(name), spellcheck: "false", autocomplete: "off", ...attributes }));
}

/**
 * @param {Place} place
 * @param {string} name
 * @param {string} label
 * @param {Option[]} options
 * @param {string} [current] for a default that depends on the data
 */
export function tabs(place, name, label, options, current = place.get(name)) {
  return element("nav", { class: "tabs", "aria-label": label, "data-key": name }, ...options.map(([value, text]) =>
    element("a", { href: place.with({ [name]: value }), "aria-current": String(current === value) }, text)));
}

/**
 * A filter that is in force. Following it lifts the filter.
 * @param {string} text
 * @param {string} href
 */
export function chip(text, href) {
  return element("a", { class: "chip", href, title: "Remove this filter" }, text, element("span", { "aria-hidden": "true" }, " ×"));
}

/** @param {Place} place */
export function labelChips(place) {
  const labels = place.params.getAll("label");
  return labels.map((label) => chip(label, place.with({ label: labels.filter((other) => other !== label), after: "" })));
}

/**
 * @param {Place} place
 * @param {import("./types.js").Card[]} cards
 */
export function priceControls(place, cards) {
  return [
    choice(place, "price", "Price card", [["", "Each one's own"], ...cards.map(({ card }) => /** @type {Option} */ ([card, card]))]),
    field(place, "vcpus", "vCPUs", { placeholder: "own", inputmode: "decimal", size: "4" }),
    field(place, "memory", "Memory", { placeholder: "own", size: "6", title: "A size, such as 4GiB" }),
    field(place, "disk", "Disk", { placeholder: "own", size: "6", title: "A size, such as 20GiB" }),
  ];
}

/** @param {URLSearchParams} query */
export function csvButton(query) {
  return element("button", { type: "button", "data-action": "csv", "data-query": String(query) }, "Download CSV");
}

/**
 * @param {string} key
 * @param {Node[]} controls
 */
export function controlRow(key, ...controls) {
  return element("div", { class: "controls", "data-key": key }, ...controls);
}
