// Brings what is on the page up to date in place, so that focus, scroll and selection outlast new figures.

/**
 * Makes the children of live like the wanted nodes, which it may take. Siblings are matched in order, or
 * by their data-key. One with data-slot is left to the component that fills it.
 * @param {Element} live
 * @param {Node[]} wanted
 */
export function patch(live, wanted) {
  const wantedKeys = new Set(wanted.map(keyOf));
  /** @type {Map<string, Element>} */
  const keyed = new Map();
  for (const child of [...live.children]) {
    const key = keyOf(child);
    if (key !== null && wantedKeys.has(key)) keyed.set(key, child);
    else if (key !== null) child.remove();
  }

  let at = live.firstChild;
  const dropNext = () => {
    const gone = at;
    at = gone?.nextSibling ?? null;
    gone?.remove();
  };
  for (const want of wanted) {
    const key = keyOf(want);
    const match = key !== null ? keyed.get(key) : at && keyOf(at) === null && at.nodeName === want.nodeName ? at : null;
    keyed.delete(key ?? "");
    // An element that is moved loses the focus, so the others give way to that one.
    if (match?.contains(document.activeElement)) while (at && at !== match) dropNext();
    if (match && match === at) at = at.nextSibling;
    else live.insertBefore(match ?? want, at);
    if (match) patchNode(match, want);
  }
  while (at) dropNext();
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * @param {Node} live
 * @param {Node} want
 */
function patchNode(live, want) {
  if (!(live instanceof HTMLElement && want instanceof HTMLElement)) {
    if (live.nodeValue !== want.nodeValue) live.nodeValue = want.nodeValue;
    return;
  }
  if (live.hasAttribute("data-slot")) return;
  const before = live.getAttribute("value");
  const chosen = want instanceof HTMLSelectElement ? want.value : "";
  for (const name of new Set([...live.getAttributeNames(), ...want.getAttributeNames()])) {
    const value = want.getAttribute(name);
    if (name === "open" || value === live.getAttribute(name)) continue;
    if (name === "style") live.style.cssText = value ?? ""; // the page's policy allows no style attribute
    else if (value === null) live.removeAttribute(name);
    else live.setAttribute(name, value);
  }
  patch(live, [...want.childNodes]);
  if (live instanceof HTMLSelectElement && live.value !== chosen) live.value = chosen;
  if (live instanceof HTMLInputElement && want instanceof HTMLInputElement) {
    live.checked = want.checked;
    // What is being typed stays, unless the value itself has changed.
    if (before !== want.getAttribute("value")) live.value = want.value;
  }
}
