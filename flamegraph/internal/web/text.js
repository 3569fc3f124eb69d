// Figures and names as people read them. Names reach the page only as text nodes.

/** @type {[number, string][]} */
const TIME_UNITS = [[3600e9, "h"], [60e9, "min"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

/** @param {number} nanoseconds */
export function formatTime(nanoseconds) {
  const unit = TIME_UNITS.find(([size]) => nanoseconds >= size * 0.9995);
  if (!unit) return "0 s";
  const value = nanoseconds / unit[0];
  return `${value >= 100 ? Math.round(value) : value.toPrecision(3)} ${unit[1]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  if (part === 0) return "0%";
  const percent = (100 * part) / whole;
  return percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/**
 * @param {number} base
 * @param {number} current
 */
export function formatChange(base, current) {
  if (base === current) return "no change";
  const sign = current > base ? "+" : "−";
  const size = Math.abs(current - base);
  const relative = base === 0 ? "new" : current === 0 ? "gone" : `${sign}${((100 * size) / base).toFixed(1)}%`;
  return `${sign}${formatTime(size)} (${relative})`;
}

/**
 * Spells out characters that would be invisible, or would reorder the text around them.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}
