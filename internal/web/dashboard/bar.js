// The bar over every view.

import { element } from "../text.js";

/**
 * @typedef {object} BarState
 * @property {string[]} views
 * @property {import("../chart.js").Theme} theme
 * @property {"" | "live" | "paused" | "offline"} updates
 * @property {boolean} signedIn
 */

/** @type {Record<string, string>} */
const BAR_WORDS = { fleet: "Fleet", job: "Job", sandboxes: "Sandboxes", compare: "Compare", live: "Live", paused: "Paused", offline: "No connection" };

/**
 * @param {import("./place.js").Place} place
 * @param {BarState} state
 */
export function barNodes(place, { views, theme, updates, signedIn }) {
  const current = place.view === "sandbox" ? "sandboxes" : place.view || views[0];
  /** @type {(action: string, text: string, attributes?: Record<string, string>) => Node} */
  const button = (action, text, attributes) => element("button", { type: "button", "data-action": action, "data-key": action, ...attributes }, text);
  return [
    element("a", { class: "brand", href: "#/" }, "sandprof"),
    element("nav", { "aria-label": "Views" }, ...views.map((view) => element("a", { href: place.to(view), "aria-current": String(view === current) }, BAR_WORDS[view]))),
    ...(updates ? [button("pause", BAR_WORDS[updates], { class: `updates ${updates}`, title: "Pause or resume updates", "aria-live": "polite" })] : []),
    button("theme", theme === "dark" ? "Light theme" : "Dark theme"),
    ...(signedIn ? [button("sign-out", "Sign out")] : []),
  ];
}
