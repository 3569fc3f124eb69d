// The collector that serves the page. An answer is kept until its data changes, so that a view can be drawn again for nothing.

import { PRICE_NAMES } from "./place.js";
import { recall, save } from "./saved.js";

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {{body?: any, error?: unknown, partial: string}} Answer
 */

/** @param {Response} response */
function partialOf(response) {
  return response.headers.get("Sandprof-Partial") ?? "";
}

/** The collector's word that it will not answer. */
export class Refusal extends Error {
  /**
   * @param {string} reason
   * @param {Response} response
   */
  constructor(reason, response) {
    super(reason);
    this.status = response.status;
    this.partial = partialOf(response);
  }
}

export class Collector {
  /** @type {Map<string, Promise<Answer>>} */
  #answers = new Map();
  /** @type {Map<string, Promise<Answer>>} Those of the drawing before this one. */
  #earlier = new Map();
  hasTokens = false;
  /** @type {Set<string>} What the answers of this drawing say that they may lack. */
  partial = new Set();

  /**
   * Returns why the token is refused, or "".
   * @param {string} token Without one, that of an earlier sign-in is tried.
   */
  async signIn(token = recall("session")) {
    if (/[^ -~]/.test(token)) return "the token is missing or wrong"; // no header could hold it
    const answer = await (await this.#fetch("dashboard/session", "POST", token)).json();
    this.hasTokens = answer.tokens;
    if (answer.session) save("session", answer.session);
    return answer.refused ?? "";
  }

  signOut() {
    save("session", "");
    this.forget();
  }

  /** Starts a drawing. The answers that it does not ask for are let go by the next. */
  turn() {
    [this.#earlier, this.#answers] = [this.#answers, new Map()];
    this.partial = new Set();
  }

  forget() {
    this.#answers.clear();
    this.#earlier.clear();
  }

  /**
   * @param {string} sandbox Empty for the whole fleet.
   * @returns {Promise<string>}
   */
  async version(sandbox) {
    const response = await this.#fetch(`api/v1/changes?${new URLSearchParams(sandbox ? { sandbox } : {})}`);
    return (await response.json()).version;
  }

  /**
   * @param {URLSearchParams} query
   * @returns {Promise<import("./types.js").Overview>}
   */
  overview(query) {
    return this.#ask(`api/v1/fleet?${query}`);
  }

  /**
   * @param {URLSearchParams} query
   * @returns {Promise<import("./types.js").Job>}
   */
  job(query) {
    return this.#ask(`api/v1/job?${query}`);
  }

  /** @returns {Promise<{cards: import("./types.js").Card[]}>} */
  cards() {
    return this.#ask("api/v1/cards");
  }

  /**
   * @param {Place} place
   * @returns {Promise<{sandboxes: import("./types.js").Listed[], next?: string}>}
   */
  list(place) {
    return this.#ask(`api/v1/sandboxes?limit=100&${place.pick("sandbox", "label", "after")}`);
  }

  /**
   * @param {Place} place
   * @returns {Promise<import("./types.js").SandboxView>}
   */
  sandbox(place) {
    return this.#ask(`dashboard/sandbox?${new URLSearchParams({ sandbox: place.get("id") })}&${place.pick(...PRICE_NAMES)}`);
  }

  /**
   * @param {import("./types.js").SandboxView} view
   * @param {Place} place
   */
  async graph(view, place) {
    const query = place.pick("type", "from", "to", "tool", "phase", "branch");
    if (query.size === 0) return view.cpu;
    query.set("sandbox", view.sandbox.id);
    return this.drawing("flamegraph", query, place);
  }

  /**
   * @param {"flamegraph" | "diff"} route
   * @param {URLSearchParams} query
   * @param {Place} place
   * @returns {Promise<import("./types.js").Drawing>}
   */
  async drawing(route, query, place) {
    try {
      return { data: await this.#ask(`api/v1/${route}?format=page-data&${query}&${place.pick(...PRICE_NAMES)}`) };
    } catch (error) {
      if (error instanceof Refusal && error.status !== 401) return { error: error.message };
      throw error;
    }
  }

  /** @param {string} query */
  async costs(query) {
    return (await this.#fetch(`api/v1/costs?${query}`)).blob();
  }

  /** @param {string} url */
  async #ask(url) {
    const { partial } = this;
    const answer = this.#answers.get(url) ?? this.#earlier.get(url) ?? this.#fetch(url).then(async (response) => {
      const lacking = [["Sandprof-Left-Out", "Sandboxes too large to add"], ["Sandprof-Unpriced", "Sandboxes without a price"]]
        .map(([header, label]) => ({ label, value: response.headers.get(header) ?? "0" })).filter(({ value }) => value !== "0");
      const body = await response.json();
      body.facts?.push(...lacking);
      return /** @type {Answer} */ ({ body, partial: partialOf(response) });
    }).catch((error) => ({ error, partial: error instanceof Refusal ? error.partial : "" }));
    this.#answers.set(url, answer);
    const came = /** @type {Answer} */ (await answer);
    if (came.partial) partial.add(came.partial);
    if (came.error) throw came.error;
    return came.body;
  }

  /** @param {string} url Relative, so that a proxy can serve the page under any path. */
  async #fetch(url, method = "GET", token = recall("session")) {
    const response = await fetch(url, { method, headers: { "Sandprof-Dashboard": "1", ...(token && { Authorization: `Bearer ${token}` }) } });
    if (response.ok) return response;
    const { error } = await response.json().catch(() => ({ error: `the answer was ${response.status}` }));
    throw new Refusal(error, response);
  }
}
