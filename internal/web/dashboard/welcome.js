// What stands in for a view: before the sign-in, before any data, and after a mistake.

import { element } from "../text.js";
import { link } from "./parts.js";
import { Place } from "./place.js";
import { sentence } from "./words.js";

/** @param {boolean} hasTokens */
export function welcome(hasTokens) {
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  /** @type {(text: string, command: string) => Node[]} */
  const way = (text, command) => [element("p", {}, text), element("pre", {}, command)];
  return element("section", { class: "alone", "data-key": "welcome" },
    element("h1", {}, "No sandbox has sent anything yet"),
    ...way("Wrap a workload with the agent, and give it an address at which the sandbox reaches this collector:",
      `sandprof-agent run --endpoint ${url} -- python3 job.py`),
    ...way("Or bring in a folder or a log that an agent has written:", `sandprof import --to ${url} profile`),
    ...(hasTokens ? way("Each needs a token that writes, the agent's as a header:", 'export SANDPROF_HEADER="authorization=Bearer TOKEN" SANDPROF_WRITE_TOKEN=TOKEN') : []),
    element("p", { class: "muted" }, "This page fills by itself when the first window arrives."));
}

/** @param {string} refusal Why the last token was not taken, if one was tried. */
export function signInForm(refusal) {
  return element("form", { class: "alone narrow", "data-key": "sign-in" },
    element("h1", {}, "Sign in"),
    element("label", { for: "token" }, "A token that reads, such as the collector's SANDPROF_READ_TOKEN"),
    element("input", { autocomplete: "username", value: "sandprof", hidden: "" }), // for password managers
    element("input", { id: "token", type: "password", autocomplete: "current-password", required: "", "aria-invalid": String(refusal !== "") }),
    element("p", { class: "refusal", role: "alert" }, refusal && `${sentence(refusal)}.`),
    element("button", { class: "primary" }, "Sign in"));
}

/**
 * @param {string} reason
 * @param {Place} place
 */
export function mistake(reason, place) {
  return element("section", { class: "alone", "data-key": "mistake" },
    element("h1", {}, "This cannot be shown"),
    element("p", { role: "alert" }, `${sentence(reason)}.`),
    element("p", {}, "Go back, or ", link(place.params.has("id") && place.params.size > 1 ? new Place("").to(place.view, { id: place.get("id") }) : "#/", "start afresh"), "."));
}
