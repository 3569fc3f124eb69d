// What the browser keeps between visits. Where it may keep nothing, a value lasts as long as the page.

/** @type {Map<string, string>} */
const savedNow = new Map();

/** @param {string} name */
export function recall(name) {
  try {
    return localStorage.getItem(`sandprof.${name}`) ?? "";
  } catch {
    return savedNow.get(name) ?? "";
  }
}

/**
 * @param {string} name
 * @param {string} value
 */
export function save(name, value) {
  try {
    localStorage.setItem(`sandprof.${name}`, value);
  } catch {
    savedNow.set(name, value);
  }
}
