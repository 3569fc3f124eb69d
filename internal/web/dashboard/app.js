// Draws the view that the URL names, and again when the URL or the collector's data changes.

import { patch } from "../patch.js";
import { barNodes } from "./bar.js";
import { Collector, Refusal } from "./collector.js";
import { CompareView } from "./compare.js";
import { FleetView } from "./fleet.js";
import { JobView } from "./job.js";
import { listScreen } from "./list.js";
import { notice } from "./parts.js";
import { go, here } from "./place.js";
import { Recorded } from "./recording.js";
import { SandboxPage } from "./sandbox.js";
import { recall, save } from "./saved.js";
import { mistake, signInForm } from "./welcome.js";
import { sentence } from "./words.js";

/** @typedef {import("./types.js").Screen} Screen */

const POLL_MILLISECONDS = 1500;
// An open page rests this many times as long as an update took, and so keeps to a small share of the collector.
const REST = 9;

class App {
  #main = /** @type {HTMLElement} */ (document.getElementById("view"));
  #prefersDark = matchMedia("(prefers-color-scheme: dark)");
  /** The view may lack windows. The version does not tell when that ends, so it is asked for again. */
  #lacking = false;
  /** @type {"live" | "paused" | "offline"} */
  #updates = "live";
  /** @type {string | null} Why the last token was refused, "" if none was tried, and null once the page may read. */
  #refusal = null;
  #drawings = 0;
  #shown = "";
  #version = "";
  /** @type {Promise<unknown> | undefined} What the view on the page still waits for. */
  #later;

  /** @param {import("./recording.js").Recording | null} recording */
  constructor(recording) {
    this.source = recording ? new Recorded(recording) : new Collector();
    this.collector = this.source instanceof Collector ? this.source : null;
    this.sandbox = new SandboxPage(this.source);
    this.fleet = this.collector && new FleetView(this.collector);
    this.job = this.collector && new JobView(this.collector);
    this.compare = this.collector && new CompareView(this.collector);
    this.home = !recording ? "fleet" : recording.sandboxes === 1 ? "sandbox" : "sandboxes";
  }

  async start() {
    addEventListener("hashchange", () => this.#draw());
    addEventListener("change", ({ target }) => takeControl(target));
    addEventListener("click", ({ target }) => target instanceof Element && this.#press(target));
    addEventListener("submit", (event) => {
      event.preventDefault();
      this.#signIn(/** @type {HTMLInputElement} */ (document.getElementById("token")).value.trim());
    });
    this.#prefersDark.addEventListener("change", () => this.#applyTheme());
    this.#applyTheme();
    await this.#signIn();
    if (this.collector) this.#follow(this.collector);
  }

  /** @param {string} [token] */
  async #signIn(token) {
    const refusal = await this.collector?.signIn(token).catch(() => "");
    this.#refusal = !refusal ? null : token !== undefined || !this.collector?.hasTokens ? refusal : "";
    await this.#draw();
  }

  /** @param {Collector} collector */
  async #follow(collector) {
    for (let took = 0; ; ) {
      await new Promise((wake) => setTimeout(wake, Math.max(POLL_MILLISECONDS, REST * took)));
      const began = performance.now();
      if (this.#updates !== "paused" && this.#refusal === null && !document.hidden) await this.#update(collector);
      took = Math.min(performance.now() - began, 30_000);
    }
  }

  /** @param {Collector} collector */
  async #update(collector) {
    try {
      const changed = (await versionOf(collector)) !== this.#version || this.#lacking || this.#updates === "offline";
      if (this.#updates === "paused" || this.#main.ariaBusy === "true" || this.#later) return;
      this.#updates = "live";
      if (changed) await this.#draw(true);
    } catch (error) {
      this.#fail(error);
    }
    this.#drawBar();
  }

  /** @param {boolean} [isUpdate] The URL is the same, and the data is not. */
  async #draw(isUpdate = false) {
    const [place, own] = [here(), ++this.#drawings];
    const subject = `${place.view} ${place.get("id")}`;
    this.#main.ariaBusy = String(!isUpdate);
    this.#drawBar();
    /** @type {Screen | null} */
    let screen = null;
    let version = this.#version;
    let isPartial = false;
    try {
      if (this.#refusal === null && this.collector) {
        // The version is read first, so that a change during the drawing is not missed.
        if (isUpdate || subject !== this.#shown) {
          version = await versionOf(this.collector);
          this.collector.forget();
        }
        this.collector.turn();
      }
      if (this.#refusal === null) screen = await this.#load(place, isUpdate);
      isPartial = Boolean(this.collector?.partial.size);
    } catch (error) {
      this.#fail(error);
      const lost = this.#updates === "offline";
      if (lost && isUpdate) return; // the last figures stay
      screen = { title: "Error", nodes: [mistake(lost ? "the collector does not answer" : /** @type {Error} */ (error).message, place)] };
    }
    if (own !== this.#drawings) return;
    [this.#version, this.#lacking] = [version, isPartial];
    screen?.nodes.unshift(...[...(this.collector?.partial ?? [])].map((lacking) => notice(`partial ${lacking}`, sentence(lacking))));
    this.#later = screen?.later?.then(() => (own === this.#drawings ? this.#draw() : undefined));
    this.#show(this.#refusal === null && screen ? screen : { title: "Sign in", nodes: [signInForm(this.#refusal ?? "")] }, this.#refusal === null ? subject : "sign-in");
  }

  /**
   * @param {Screen} screen
   * @param {string} subject
   */
  #show({ title, nodes, fill }, subject) {
    const moved = subject !== this.#shown;
    if (moved) this.#main.replaceChildren();
    patch(this.#main, nodes);
    fill?.();
    document.title = `${title} · sandprof`;
    this.#main.ariaBusy = "false";
    if (moved) {
      scrollTo(0, 0);
      (document.getElementById("token") ?? (this.#shown ? this.#main : null))?.focus({ preventScroll: true });
    }
    this.#shown = subject;
    this.#drawBar();
  }

  /**
   * @param {import("./place.js").Place} place
   * @param {boolean} isUpdate
   */
  #load(place, isUpdate) {
    const view = place.view || this.home;
    if (view === "sandbox") return this.sandbox.load(place);
    if (view === "sandboxes") return listScreen(this.source, place);
    if (view === "job" && this.job) return this.job.load(place, isUpdate);
    const other = view === "fleet" ? this.fleet : view === "compare" ? this.compare : null;
    if (!other) throw new Error(`there is no view named ${view}`);
    return other.load(place);
  }

  /** @param {unknown} error */
  #fail(error) {
    if (error instanceof Refusal && error.status === 401) {
      this.#signOut();
    } else if (error instanceof Refusal ? error.status >= 500 : this.collector && error instanceof TypeError) {
      this.#updates = "offline";
    }
  }

  #signOut() {
    this.collector?.signOut();
    this.#refusal = "";
    this.#draw();
  }

  /** @param {Element} target */
  #press(target) {
    document.getElementById(target.closest("a")?.dataset.reveals ?? "none")?.scrollIntoView();
    const button = target.closest("button");
    switch (button?.dataset.action) {
      case "theme":
        save("theme", this.#theme() === "dark" ? "light" : "dark");
        return this.#applyTheme();
      case "pause":
        this.#updates = this.#updates === "paused" ? "live" : "paused";
        return this.#drawBar();
      case "sign-out":
        return this.#signOut();
      case "csv":
        return this.collector?.costs(button.dataset.query ?? "").then(downloadCosts, (error) => alert(error.message));
    }
  }

  /** @returns {import("../chart.js").Theme} */
  #theme() {
    const chosen = recall("theme");
    return chosen === "light" || chosen === "dark" ? chosen : this.#prefersDark.matches ? "dark" : "light";
  }

  #applyTheme() {
    document.documentElement.style.colorScheme = this.#theme();
    for (const view of [this.sandbox, this.job, this.compare]) view?.pane.setTheme(this.#theme());
    this.#drawBar();
  }

  #drawBar() {
    const open = this.collector !== null && this.#refusal === null;
    patch(/** @type {HTMLElement} */ (document.getElementById("bar")), barNodes(here(), {
      views: open ? ["fleet", "job", "sandboxes", "compare"] : this.home === "sandboxes" ? ["sandboxes"] : [],
      theme: this.#theme(), updates: open ? this.#updates : "", signedIn: open && this.collector?.hasTokens === true,
    }));
  }
}

/**
 * The period of the fleet or a job moves on with the clock, so it is drawn each minute even if nothing arrives.
 * @param {Collector} collector
 */
async function versionOf(collector) {
  const minute = ["", "fleet", "job"].includes(here().view) ? Math.floor(Date.now() / 60_000) : "";
  return `${await collector.version(watchedSandbox())} ${minute}`;
}

function watchedSandbox() {
  return here().view === "sandbox" ? here().get("id") : "";
}

/** @param {EventTarget | null} control */
function takeControl(control) {
  if (!(control instanceof HTMLInputElement || control instanceof HTMLSelectElement)) return;
  const { param, adds, clears } = control.dataset;
  if (param) go({ [param]: control.value.trim(), ...(clears && { [clears]: "" }) });
  if (adds) go({ [adds]: [...here().params.getAll(adds), control.value] });
}

/** @param {Blob} csv */
function downloadCosts(csv) {
  const anchor = Object.assign(document.createElement("a"), { href: URL.createObjectURL(csv), download: "sandprof-costs.csv" });
  anchor.click();
  URL.revokeObjectURL(anchor.href);
}

new App(JSON.parse(document.getElementById("data")?.textContent ?? "null")).start();
