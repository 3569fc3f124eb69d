// Figures and names as people read them. Names reach the page only as text nodes.

/** @param {number} nanoseconds */
export function formatTime(nanoseconds) {
  const seconds = nanoseconds / 1e9;
  /** @type {(count: number, large: string, small: string) => string} */
  const sixtieths = (count, large, small) => `${Math.floor(count / 60)}${large} ${String(count % 60).padStart(2, "0")}${small}`;
  if (seconds >= 3599.5) return sixtieths(Math.round(seconds / 60), "h", "m");
  if (seconds >= 59.95) return sixtieths(Math.round(seconds), "m", "s");
  if (seconds >= 0.9995) return `${seconds.toPrecision(3)} s`;
  if (nanoseconds >= 999_500) return `${(nanoseconds / 1e6).toFixed(nanoseconds < 9.5e6 ? 1 : 0)} ms`;
  if (nanoseconds >= 1000) return `${Math.round(nanoseconds / 1e3)} µs`;
  return nanoseconds > 0 ? `${nanoseconds} ns` : "0 s";
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; bytes >= 999.5 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${unit === 0 || bytes >= 100 ? Math.round(bytes) : bytes.toFixed(bytes >= 10 ? 1 : 2)} ${units[unit]}`;
}

/** @param {number} nanodollars */
export function formatDollars(nanodollars) {
  const dollars = nanodollars / 1e9;
  if (dollars === 0) return "$0";
  const digits = dollars >= 0.9995 ? 2 : Math.min(2 - Math.floor(Math.log10(dollars * 1.0005)), 9);
  return `$${dollars.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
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
 * @param {(amount: number) => string} format
 */
export function formatChange(base, current, format) {
  if (base === current) return "no change";
  const sign = current > base ? "+" : "−";
  const size = Math.abs(current - base);
  const relative = base === 0 ? "new" : current === 0 ? "gone" : `${sign}${((100 * size) / base).toFixed(1)}%`;
  return `${sign}${format(size)} (${relative})`;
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
