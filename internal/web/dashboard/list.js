// Sandboxes by id, to find one.

import { element } from "../text.js";
import { controlRow, field, labelChips } from "./controls.js";
import { grid, link, panel, remark } from "./parts.js";
import { Recorded } from "./recording.js";
import { UNKNOWN, counted, duration, moment, money } from "./words.js";

/**
 * @param {import("./types.js").Source} source
 * @param {import("./place.js").Place} place
 * @returns {Promise<import("./types.js").Screen>}
 */
export async function listScreen(source, place) {
  const { sandboxes, next } = await source.list(place);
  const file = source instanceof Recorded ? source : null;
  const rows = sandboxes.map((one) => [
    !file || file.find(one.id) ? link(place.to("sandbox", { id: one.id }), one.id) : one.id,
    one.tier ?? UNKNOWN,
    element("span", { class: "tags" }, ...labelLinks(one.labels, (label) => place.with({ label, after: "" }))),
    ...(file ? [duration(one.wall_seconds), duration(one.cpu_seconds), money(one.usd)] : [one.provider ?? UNKNOWN, moment(one.start), moment(one.end)]),
  ]);
  const headings = ["Sandbox", "Tier", "Labels", ...(file ? ["#Time", "#CPU", "#Estimated cost"] : ["Provider", "#Began", "#Last seen"])];
  const { sandboxes: count = 0, views = [], usd } = file?.recording ?? {};
  return {
    title: "Sandboxes",
    nodes: [
      element("h1", { "data-key": "title" }, "Sandboxes"),
      controlRow("controls", field(place, "sandbox", "Id starts with", { type: "search", "data-clears": "after" }), ...labelChips(place)),
      panel("list", [file ? `${counted(count, "sandbox")}${usd === undefined ? "" : `, an estimated ${money(usd)}`}` : "In the order of ids"],
        grid(headings, rows, "No sandbox fits."),
        ...(next ? [remark(link(place.with({ after: next }), "Next page"))] : []),
        ...(count > views.length ? [remark(`This file has the views of the ${views.length} that used most CPU. For another, run sandprof report --sandbox ID --html FILE.`)] : [])),
    ],
  };
}

/**
 * @param {import("./types.js").Labels | undefined} labels
 * @param {(label: string) => string} hrefOf
 */
export function labelLinks(labels, hrefOf) {
  return Object.entries(labels ?? {}).map((pair) => element("a", { class: "tag", href: hrefOf(pair.join("=")) }, pair.join("=")));
}
