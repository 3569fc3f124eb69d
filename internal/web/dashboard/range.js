// A link holds a range as two times, which stay the same while the timeline grows.

/** @typedef {import("../timeline.js").TimelineData} TimelineData */

/**
 * @param {TimelineData} timeline
 * @param {number} share
 */
export function timeAt({ length, stretches }, share) {
  const offset = share * length;
  const { start, at } = stretches.findLast((stretch) => stretch.start <= offset) ?? stretches[0];
  return new Date(Math.round(at / 1e3 + (offset - start) / 1e6)).toISOString();
}

/**
 * @param {TimelineData} timeline
 * @param {import("./place.js").Place} place
 * @returns {import("../brush.js").Shares | null}
 */
export function sharesOf({ length, stretches }, place) {
  const [from, to] = ["from", "to"].map((name) => {
    const micros = Date.parse(place.get(name)) * 1e3;
    const index = Math.max(stretches.findLastIndex(({ at }) => at <= micros), 0);
    const { start, at } = stretches[index];
    return Math.min(start + Math.max(micros - at, 0) * 1e3, stretches[index + 1]?.start ?? length) / length;
  });
  return from < to ? [from, to] : null;
}
