// The range that is selected on a timeline, by dragging or by keyboard.

import { element } from "./text.js";

/** @typedef {[number, number]} Shares Two places, as shares of the timeline's length. */

const LEAST_DRAG_PIXELS = 4;

export class Brush {
  #band = element("div", { hidden: "" });
  element = element("div", { class: "timeline-brush" }, this.#band);
  /** @type {Shares | null} */
  #range = null;
  /** @type {number | null} Where the range that is being made began. */
  #anchor = null;
  #onSelect;

  /**
   * @param {HTMLElement} surface
   * @param {() => DOMRect} plotBox
   * @param {(range: Shares | null) => void} onSelect
   */
  constructor(surface, plotBox, onSelect) {
    this.#onSelect = onSelect;
    /** @param {number} clientX */
    const shareAt = (clientX) => Math.max(0, Math.min((clientX - plotBox().left) / plotBox().width, 1));
    /** @type {{x: number, mark: Shares | null} | null} */
    let pressed = null;
    surface.addEventListener("pointerdown", ({ button, clientX, pointerId, target }) => {
      if (button !== 0) return;
      const mark = target instanceof Element && target.closest("[data-kind]")?.getBoundingClientRect();
      pressed = { x: clientX, mark: mark ? [shareAt(mark.left), shareAt(mark.right)] : null };
      this.#anchor = shareAt(clientX);
      surface.setPointerCapture(pointerId);
    });
    surface.addEventListener("pointermove", ({ clientX }) => {
      if (pressed) this.#paint(this.#reaching(shareAt(clientX)));
    });
    surface.addEventListener("pointerup", ({ clientX }) => {
      if (pressed) this.#finish(Math.abs(clientX - pressed.x) < LEAST_DRAG_PIXELS ? pressed.mark : this.#reaching(shareAt(clientX)));
      pressed = null;
    });
    for (const type of ["pointercancel", "blur"]) {
      surface.addEventListener(type, () => {
        pressed = this.#anchor = null;
        this.#paint(this.#range);
      });
    }
  }

  /** @param {Shares | null} range */
  setRange(range) {
    this.#range = range;
    if (this.#anchor === null) this.#paint(range);
  }

  /**
   * Takes a key, and says whether it was one of its own.
   * @param {string} key
   * @param {number} cursor The share at which the cursor stands after it.
   */
  press(key, cursor) {
    if (key === "Escape") this.#finish(null);
    else if (key === "Enter" && this.#anchor !== null) this.#finish(this.#reaching(cursor));
    else if (key === "Enter") this.#anchor = cursor;
    if (this.#anchor !== null) this.#paint(this.#reaching(cursor));
    return key === "Escape" || key === "Enter";
  }

  /**
   * @param {number} share
   * @returns {Shares | null}
   */
  #reaching(share) {
    return this.#anchor === null ? null : [Math.min(this.#anchor, share), Math.max(this.#anchor, share)];
  }

  /** @param {Shares | null} range */
  #finish(range) {
    this.#anchor = null;
    this.setRange(range && range[0] < range[1] ? range : null);
    this.#onSelect(this.#range);
  }

  /** @param {Shares | null} range */
  #paint(range) {
    this.#band.hidden = !range;
    if (range) Object.assign(this.#band.style, { left: `${100 * range[0]}%`, width: `${100 * (range[1] - range[0])}%` });
  }
}
