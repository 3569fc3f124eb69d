// A sandbox's bill, what would lower it, and what it would be elsewhere.

import { element, formatShare } from "../text.js";
import { field, tabs } from "./controls.js";
import { billGrid, grid, notice, panel, remark } from "./parts.js";
import { amountOfMemory, cardTitle, grouped, money, sentence } from "./words.js";

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {import("./types.js").Sandbox} Sandbox
 */

/**
 * @param {Sandbox} sandbox
 * @param {Place} place
 * @param {Node | undefined} prices The controls that change it.
 */
export function billPanel({ cost, cost_unknown: why }, place, prices) {
  const controls = prices ? [prices] : [];
  if (!cost) return panel("bill", ["Bill"], ...controls, notice("unknown", `The cost is unknown, since ${why ?? "no time was recorded"}.`));
  const breakdowns = new Map([["phase", cost.by_phase], ["tool", cost.by_tool], ["program", cost.by_program], ["function", cost.by_function]]);
  const options = [...breakdowns.keys()].map((name) => /** @type {[string, string]} */ ([name, sentence(name)]));
  const { size, models } = cost;
  const terms = [
    ["Estimate", `${money(cost.total_usd)} on ${cardTitle(cost.card, cost.card_date, cost.second_hand)}`],
    ["Charges", `${cost.model}: ${cost.charges.map(({ name, usd }) => `${name} ${money(usd)}`).join(", ")}`],
    ["Size", [size.vcpus && `${grouped(size.vcpus)} vCPU (${size.vcpus_from})`, size.memory_bytes && `${amountOfMemory(size.memory_bytes)} (${size.memory_from})`,
      size.disk_bytes && `${amountOfMemory(size.disk_bytes)} of disk (${size.disk_from})`].filter(Boolean).join(", ")],
    ["Basis", `CPU as the ${cost.cpu_basis} counted it${cost.bucket_error_usd ? `; up to ${money(cost.bucket_error_usd)} too low for bucket error` : ""}`],
    ["Left out", cost.left_out?.join(", ") ?? ""],
    ["Models", models ? `their calls cost ${money(models.calls_usd)}, so the sandbox is ${formatShare(models.sandbox_share, 1)} of the whole` : ""],
  ].filter(([, text]) => text);
  return panel("bill", ["Bill", tabs(place, "split", "How the bill is divided", [["", "Line"], ...options])], ...controls,
    billGrid(breakdowns.get(place.get("split")) ?? cost.lines, cost.total_usd, 1),
    element("dl", { class: "terms" }, ...terms.flatMap(([label, text]) => [element("dt", {}, label), element("dd", {}, text)])));
}

/** @param {Sandbox} sandbox */
export function advicePanel({ cost }) {
  if (!cost) return [];
  const items = (cost.advice ?? []).map(({ saves_usd: saves, summary, message }) => element("li", { class: "advice" },
    element("p", { class: "saving" }, formatShare(saves, cost.total_usd), element("small", {}, money(saves))),
    element("div", {}, element("h3", {}, sentence(summary)), element("p", { class: "muted" }, sentence(message.replace(`${sentence(summary)}: `, ""))))));
  return [panel("advice", ["What would save most"], ...(items.length > 0
    ? [element("ul", { class: "items" }, ...items), remark("The savings overlap, so they do not add up.")]
    : [remark("Nothing was found that would save much.")]))];
}

/**
 * @param {import("./types.js").WhatIf | undefined} whatIf It is for one sandbox at a time.
 * @param {Place} place
 */
export function whatIfPanel(whatIf, place) {
  if (!whatIf) return [];
  const concurrency = Number(place.get("concurrency")) > 0 ? Number(place.get("concurrency")) : 1;
  const rows = whatIf.quotes.map((quote) => [
    quote.card, element("span", { class: "muted" }, `${quote.card_date}${quote.second_hand ? ", second-hand" : ""}`),
    money(quote.total_usd), money(quote.month_usd && quote.month_usd * concurrency),
  ]);
  const notes = whatIf.quotes.flatMap(notesOn);
  const assumptions = [...whatIf.assumed.map((text) => sentence(text.replace(/^1 (?=at a time)/, `${grouped(concurrency)} `))), ...new Set(notes)];
  return [panel("what-if", ["On every card", field(place, "concurrency", "At once", { type: "number", min: "1", placeholder: "1" })],
    grid(["Card", "Rates of", "#As measured", "#A month"], rows),
    element("details", { class: "remark" }, element("summary", {}, "What this assumes"),
      element("ul", { class: "plain" }, ...assumptions.map((note) => element("li", {}, note)))))];
}

/** @param {import("./types.js").WhatIf["quotes"][number]} quote */
function notesOn({ card, unknown, assumed = [], left_out: leftOut = [] }) {
  if (unknown) return [sentence(unknown)];
  const lacks = leftOut.filter((item) => !item.endsWith("(the card has no rate)")); // that is said once, for all cards
  const notes = lacks.length > 0 ? [...assumed, `without ${lacks.join(", ")}`] : assumed;
  return notes.length > 0 ? [`${card}: ${notes.join("; ")}`] : [];
}
