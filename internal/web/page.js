// The stand-alone page: one graph, with its view and theme kept in the URL's hash.

import { FlameGraph } from "./flamegraph.js";
import { element } from "./text.js";
import { Timeline } from "./timeline.js";

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

function startPage() {
  /** @type {import("./model.js").GraphData} */
  const data = JSON.parse(byId("data").textContent ?? "");
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const graph = new FlameGraph(byId("graph"), data, ({ zoom, search, order }) =>
    remember({ zoom, search, order: order === "self" ? "" : order }));
  let hash = new URLSearchParams();

  /** @param {Record<string, string>} changes An empty value is the default, and is left out. */
  function remember(changes) {
    const zoomBefore = hash.get("zoom");
    for (const [name, value] of Object.entries(changes)) {
      if (value) hash.set(name, value);
      else hash.delete(name);
    }
    // Only zooms enter the history, so that Back undoes one.
    history[hash.get("zoom") === zoomBefore ? "replaceState" : "pushState"](null, "", `#${hash}`);
  }

  function currentTheme() {
    const chosen = hash.get("theme");
    if (chosen === "light" || chosen === "dark") return chosen;
    return prefersDark.matches ? "dark" : "light";
  }

  function applyTheme() {
    const theme = currentTheme();
    document.documentElement.style.colorScheme = theme;
    byId("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
    graph.setTheme(theme);
  }

  function toggleTheme() {
    remember({ theme: currentTheme() === "dark" ? "light" : "dark" });
    applyTheme();
  }

  function restore() {
    hash = new URLSearchParams(location.hash.slice(1));
    applyTheme();
    graph.setState({
      zoom: hash.get("zoom") ?? "",
      search: hash.get("search") ?? "",
      order: hash.get("order") === "total" ? "total" : "self",
    });
  }

  byId("facts").append(...data.facts.map(({ label, value }) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, value))));
  if (data.timeline) byId("graph").before(new Timeline(data.timeline).element);
  byId("theme").addEventListener("click", toggleTheme);
  prefersDark.addEventListener("change", applyTheme);
  addEventListener("hashchange", restore);
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (graph.handleKey(event)) event.preventDefault();
    else if (event.key === "t" && !(event.target instanceof HTMLInputElement)) toggleTheme();
  });
  restore();
}

startPage();
