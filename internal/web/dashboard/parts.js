// What the views are built from. None has a listener, since patch may keep an older twin: app.js hears their events.

import { element, formatShare } from "../text.js";
import { money } from "./words.js";

/** @typedef {Node | string} Content */

/**
 * @param {string} key
 * @param {Content[]} heading The title, and what stands beside it.
 * @param {Content[]} body
 */
export function panel(key, [title, ...beside], ...body) {
  return element("section", { class: "panel", id: key, "data-key": key },
    element("div", { class: "panel-head" }, element("h2", {}, title), ...beside), ...body);
}

/**
 * Sets panels side by side.
 * @param {string} key
 * @param {Node[]} panels
 */
export function abreast(key, ...panels) {
  return element("div", { class: "abreast", "data-key": key }, ...panels);
}

/** @param {[label: string, value: string, detail?: string][]} figures */
export function tiles(figures) {
  return element("dl", { class: "tiles", "data-key": "tiles" }, ...figures.map(([label, value, detail = ""]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, value, element("small", {}, detail)))));
}

/**
 * @param {string[]} headings One that starts with "#" is over figures.
 * @param {Content[][]} rows
 * @param {string} [ifEmpty]
 */
export function grid(headings, rows, ifEmpty = "None.") {
  if (rows.length === 0) return remark(ifEmpty);
  const kinds = headings.map((heading) => ({ class: heading.startsWith("#") ? "figure" : "" }));
  return element("div", { class: "grid" }, element("table", {},
    element("thead", {}, element("tr", {}, ...headings.map((heading, i) => element("th", { scope: "col", ...kinds[i] }, heading.replace("#", ""))))),
    element("tbody", {}, ...rows.map((cells) => element("tr", {}, ...cells.map((cell, i) => element("td", kinds[i], cell)))))));
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function shareBar(part, whole) {
  const made = element("span", { class: "share" }, formatShare(part, whole));
  made.style.setProperty("--share", `${whole > 0 ? (100 * part) / whole : 0}%`);
  return made;
}

/**
 * A bill's lines. Small sums also read per thousand runs.
 * @param {import("./types.js").Line[]} lines
 * @param {number} total
 * @param {number} runs
 */
export function billGrid(lines, total, runs) {
  const small = total / runs < 0.1;
  return grid(["Line", "#Cost", ...(small ? ["#Per 1,000 runs"] : []), "#Share"], lines.toSorted((a, b) => b.usd - a.usd).map(({ name, usd }) => [
    element("span", { class: name.startsWith("[") ? "muted" : "" }, name), money(usd), ...(small ? [money((usd * 1000) / runs)] : []), shareBar(usd, total),
  ]), "Nothing was billed.");
}

/**
 * @param {string} href
 * @param {Content[]} content
 */
export function link(href, ...content) {
  return element("a", { href }, ...content);
}

/** @param {Content[]} content */
export function remark(...content) {
  return element("p", { class: "remark" }, ...content);
}

/**
 * @param {string} key
 * @param {Content[]} content
 */
export function notice(key, ...content) {
  return element("p", { class: "notice", role: "status", "data-key": key }, ...content);
}

/**
 * The place of a component that keeps its own state.
 * @param {string} name
 */
export function slot(name) {
  return element("div", { "data-key": name, "data-slot": name });
}

/**
 * @param {string} name
 * @param {Element} component
 */
export function fillSlot(name, component) {
  const holder = document.querySelector(`[data-slot="${name}"]`);
  if (component.parentNode !== holder) holder?.replaceChildren(component);
}
