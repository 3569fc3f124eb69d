// Many sandboxes as one job: percentiles, outliers among the rollouts of a task, density, and one flame graph.

import { element } from "../text.js";
import { choice, controlRow } from "./controls.js";
import { densityPanel, densityTiles } from "./density.js";
import { GraphPane, typeTabs } from "./pane.js";
import { abreast, grid, link, notice, panel, remark, tiles } from "./parts.js";
import { labelControls, nothing, periodControl, sameSelection, selectionOf } from "./selection.js";
import { UNKNOWN, amountOfMemory, counted, duration, grouped, moment } from "./words.js";

/**
 * @typedef {import("./place.js").Place} Place
 * @typedef {import("./types.js").Job} Job
 */

/** @type {Record<string, [name: string, format: (value: number) => string]>} */
const JOB_FIGURES = {
  cpu_seconds: ["CPU", duration], sandbox_peak_bytes: ["Peak sandbox memory", amountOfMemory],
  rss_peak_bytes: ["Peak RSS", amountOfMemory], lifetime_seconds: ["Lifetime", duration],
};
// The graph may have to read every window, so the figures wait no longer than this for it.
const GRAPH_MILLISECONDS = 250;

export class JobView {
  pane = new GraphPane();

  /** @param {import("./collector.js").Collector} collector */
  constructor(collector) {
    this.collector = collector;
  }

  /**
   * @param {Place} place
   * @param {boolean} isUpdate
   * @returns {Promise<import("./types.js").Screen>}
   */
  async load(place, isUpdate) {
    const selection = selectionOf(place);
    const [job, { labels }] = await Promise.all([
      this.collector.job(new URLSearchParams([...selection, ...place.pick("task-label", "node-memory", "node-cores", "oom-risk", "density-on")])), this.collector.overview(selection),
    ]);
    const keys = labels.filter(({ key }) => key !== "task").map(({ key }) => /** @type {import("./controls.js").Option} */ ([key, key]));
    const head = [
      element("div", { class: "heading", "data-key": "heading" },
        element("div", {}, element("h1", {}, "Job"), element("p", { class: "muted" }, job.start ? `${moment(job.start)} – ${moment(job.end)}` : "")),
        element("a", { class: "button", href: sameSelection(place, "fleet") }, "View in the fleet")),
      controlRow("controls", periodControl(place), ...labelControls(place, labels), element("span", { class: "spacer" }),
        choice(place, "task-label", "Rollouts share the label", [["", "task"], ...keys])),
    ];
    if (job.sandboxes === 0) return { title: "Job", nodes: [...head, job.pending ? notice("pending", pendingWords(job)) : nothing(place)] };

    const coming = this.collector.drawing("flamegraph", new URLSearchParams([...selection, ...place.pick("type")]), place);
    const drawing = await (isUpdate ? coming : Promise.race([coming, /** @type {Promise<null>} */ (new Promise((wake) => setTimeout(wake, GRAPH_MILLISECONDS, null)))]));
    return {
      title: "Job",
      nodes: [
        ...head, jobTiles(job),
        abreast("answers", element("div", { class: "stacked", id: "job-figures" }, percentilesPanel(job), outliersPanel(place, job)), densityPanel(place, job.density)),
        panel("graph", ["Flame graph of the whole job", typeTabs(place)], ...this.pane.nodes(drawing ?? { error: `merging the stacks of ${counted(job.sandboxes, "sandbox")}` })),
      ],
      fill: () => drawing && this.pane.show(drawing),
      later: drawing ? undefined : coming.catch(() => null),
    };
  }
}

/** @param {Job} job */
function pendingWords({ pending = 0 }) {
  return `Provisional: the latest windows of ${counted(pending, "sandbox")} are yet to be added.`;
}

/**
 * @param {string} figure
 * @param {import("./types.js").Quantile} quantile
 */
function amountOf(figure, { value, at_least: isFloor }) {
  return `${isFloor ? "≥ " : ""}${JOB_FIGURES[figure][1](value)}`;
}

/** @param {Job} job */
function jobTiles({ sandboxes, running, percentiles, tasks, density }) {
  const life = percentiles.find(({ figure }) => figure === "lifetime_seconds");
  return tiles([
    ["Sandboxes", grouped(sandboxes), running > 0 ? `${grouped(running)} still running` : ""],
    ["Median life", life ? amountOf(life.figure, life.p50) : UNKNOWN],
    ["Outliers", tasks.judged > 0 ? grouped(tasks.outlier_count) : UNKNOWN, tasks.judged > 0 ? `in ${counted(tasks.judged, "task")}` : "no task is judged"],
    ...densityTiles(density),
  ]);
}

/** @param {Job} job */
function percentilesPanel(job) {
  return panel("percentiles", ["Per sandbox"],
    grid(["Figure", "#p50", "#p90", "#p99", "#Highest", "#Sandboxes"], job.percentiles.map(({ figure, sandboxes, p50, p90, p99, max }) =>
      [JOB_FIGURES[figure][0], ...[p50, p90, p99, max].map((quantile) => amountOf(figure, quantile)), grouped(sandboxes)]), "Nothing was measured."),
    ...[
      job.running > 0 && `Still running: ${grouped(job.running)}. A figure marked ≥ may yet rise; the other lifetimes allow for them.`,
      job.silent > 0 && `Fell silent, and taken to have ended when last heard: ${grouped(job.silent)}.`,
      job.pending && pendingWords(job),
    ].flatMap((words) => (words ? [remark(words)] : [])));
}

/**
 * @param {Place} place
 * @param {Job} job
 */
function outliersPanel(place, { tasks: { label, count, judged, least_rollouts: least, outlier_count: all, outliers } }) {
  const rows = outliers.map(({ sandbox, task, figure, value, median, rollouts, running }) => [
    link(place.to("sandbox", { id: sandbox }), sandbox),
    element("a", { href: place.with({ label: [...place.params.getAll("label").filter((other) => !other.startsWith(`${label}=`)), `${label}=${task}`] }), title: counted(rollouts, "rollout") }, task),
    JOB_FIGURES[figure][0], amountOf(figure, { value, at_least: running }), amountOf(figure, { value: median }),
  ]);
  const unjudged = `Not judged: ${counted(count - judged, "task")}. At least ${least} of a task's rollouts, and 75%, must have ended.`;
  const notes = [all > rows.length && `The farthest ${rows.length} of ${grouped(all)}.`, judged > 0 && judged < count && unjudged].filter(Boolean).join(" ");
  return panel("outliers", ["Outliers among a task's rollouts"],
    grid(["Sandbox", "Task", "Figure", "#Its own", "#Task median"], rows,
      count === 0 ? `No sandbox has the label "${label}". Choose above the one that rollouts share.` : judged === 0 ? unjudged : `None in ${counted(judged, "task")}.`),
    ...(notes ? [remark(notes)] : []));
}
