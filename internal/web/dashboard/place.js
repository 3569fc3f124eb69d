// A view and all its choices, kept in the URL's hash so that a file has them too.

/** @typedef {Record<string, string | string[]>} Changes An empty value is the default, and is left out. */

export const PRICE_NAMES = ["price", "vcpus", "memory", "disk"];

export class Place {
  /** @param {string} hash As in #/sandbox?id=box. */
  constructor(hash) {
    const [, view = "", query = ""] = /^#\/([a-z]*)(?:\?(.*))?$/s.exec(hash) ?? [];
    this.view = view;
    this.params = new URLSearchParams(query);
  }

  /** @param {string} name */
  get(name) {
    return this.params.get(name) ?? "";
  }

  /** @param {string[]} names */
  pick(...names) {
    return new URLSearchParams([...this.params].filter(([name, value]) => value && names.includes(name)));
  }

  /**
   * The link to this view with some choices changed.
   * @param {Changes} changes
   */
  with(changes) {
    return hashOf(this.view, this.params, changes);
  }

  /**
   * The link to another view, at the same prices.
   * @param {string} view
   * @param {Changes} [changes]
   */
  to(view, changes = {}) {
    return hashOf(view, this.pick(...PRICE_NAMES), changes);
  }
}

/**
 * @param {string} view
 * @param {URLSearchParams} kept
 * @param {Changes} changes
 */
function hashOf(view, kept, changes) {
  const params = new URLSearchParams(kept);
  for (const [name, values] of Object.entries(changes)) {
    params.delete(name);
    for (const value of [values].flat()) if (value) params.append(name, value);
  }
  return `#/${view}${params.size > 0 ? `?${params}` : ""}`;
}

export function here() {
  return new Place(location.hash);
}

/** @param {Changes} changes */
export function go(changes) {
  location.hash = here().with(changes);
}
