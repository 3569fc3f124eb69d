// The report's figures, which come in seconds and dollars. What is unknown is a dash, never a zero.

import { formatBytes, formatDollars, formatTime } from "../text.js";

export const UNKNOWN = "–";

/** @param {number | undefined} dollars */
export function money(dollars) {
  return dollars === undefined ? UNKNOWN : formatDollars(dollars * 1e9);
}

/** @param {number | undefined} seconds */
export function duration(seconds) {
  return seconds === undefined ? UNKNOWN : formatTime(Math.round(seconds * 1e9));
}

/** @param {number | undefined} bytes */
export function amountOfMemory(bytes) {
  return bytes === undefined ? UNKNOWN : `${bytes < 0 ? "−" : ""}${formatBytes(Math.abs(bytes))}`;
}

/** @param {number} number */
export function grouped(number) {
  return number.toLocaleString("en-US", Number.isInteger(number) || number >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : noun.endsWith("x") ? "es" : "s"}`;
}

/**
 * A time in the reader's zone.
 * @param {string | number | undefined} time
 * @param {Intl.DateTimeFormatOptions} parts
 */
export function moment(time, parts = { dateStyle: "medium", timeStyle: "medium" }) {
  return time === undefined ? UNKNOWN : new Date(time).toLocaleString("en-GB", parts);
}

/** @param {string} text */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {string} name
 * @param {string | undefined} date
 * @param {boolean | undefined} secondHand
 */
export function cardTitle(name, date, secondHand) {
  return `${name} (${date}${secondHand ? ", second-hand" : ""})`;
}
