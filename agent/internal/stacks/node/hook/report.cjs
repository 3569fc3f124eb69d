// Turns V8's profiles into the report that report.go reads.
"use strict";

/** @typedef {{functionName: string, url: string, lineNumber: number}} CallFrame */

const ROOT = -1;
const LONGEST_STRING = 512;
const DEEPEST_CALL = 128;
// Samples of a waiting thread would take a share of the CPU that it used around them, so only one in this long is kept.
const WAITING_GAP_US = 250_000;
// A thread rests where this many samples in a row have found it.
const RESTING_SAMPLES = 3;

/** @param {string} url */
const isOurs = (url) => url.includes(__dirname);

class ThreadReport {
  /** @param {number} tid */
  constructor(tid) {
    this.fields = {
      tid,
      strings: /** @type {string[]} */ ([]),
      nodes: /** @type {number[]} */ ([]),
      seen: /** @type {number[]} */ ([]),
      allocated: /** @type {number[]} */ ([]),
      resting: /** @type {number | undefined} */ (undefined),
      restingAt: 0,
      blocked: /** @type {number | undefined} */ (undefined),
      held: 0,
      live: 0,
      unread: false,
    };
    /** @type {Map<string, number>} */
    this.numbers = new Map();
    // How often the samples came to another place in the program's code.
    this.moves = 0;
  }

  /** @param {string} text */
  number(text) {
    let number = this.numbers.get(text);
    if (number === undefined) this.numbers.set(text, (number = this.fields.strings.push(text.slice(0, LONGEST_STRING)) - 1));
    return number;
  }

  /**
   * @param {number} parent
   * @param {CallFrame} frame
   * @returns {number}
   */
  addNode(parent, { functionName, url, lineNumber }) {
    return this.fields.nodes.push(parent, this.number(functionName), this.number(url), lineNumber + 1) / 4 - 1;
  }

  /**
   * @param {import("inspector").Profiler.Profile} profile
   * @param {number} interval in microseconds
   */
  addSamples({ nodes, samples = [], timeDeltas = [], startTime }, interval) {
    /** @type {Map<number, {node: number, waiting: boolean, outside: boolean}>} */
    const places = new Map();
    /** @type {Map<number, number>} */
    const parents = new Map(nodes[0].children?.map((child) => [child, ROOT]));
    /** @type {Set<number>} */
    const spawning = new Set();
    // V8 lists a parent before its children. What the hook calls is left out, and its samples with it, but for the wait for a child.
    for (const { id, callFrame, children } of nodes) {
      const parent = parents.get(id);
      if (parent === undefined) continue;
      if (spawning.has(id)) {
        places.set(id, { node: parent, waiting: true, outside: true });
        for (const child of children ?? []) {
          parents.set(child, parent);
          spawning.add(child);
        }
        continue;
      }
      if (isOurs(callFrame.url)) continue;
      if (callFrame.functionName === "spawnSync" && callFrame.url === "node:internal/child_process") children?.forEach((child) => spawning.add(child));
      const node = this.addNode(parent, callFrame);
      const waiting = callFrame.functionName === "(idle)";
      places.set(id, { node, waiting, outside: waiting || callFrame.functionName === "(program)" });
      if (children) for (const child of children) parents.set(child, node);
    }
    let [at, keptAt, previous, repeats] = [startTime, 0, ROOT, 0];
    for (let i = 0; i < samples.length; i++) {
      at += timeDeltas[i];
      const place = places.get(samples[i]);
      if (!place) continue;
      if (!place.outside && place.node !== previous) this.moves++;
      repeats = place.node === previous ? repeats + 1 : 1;
      previous = place.node;
      // V8 adds a sample at each deoptimisation, out of step with the others.
      if (place.waiting ? at - (keptAt || startTime) >= WAITING_GAP_US : at - keptAt >= 0.8 * interval) {
        this.fields.seen.push((keptAt = Math.round(at)), place.node);
      }
    }
    if (repeats >= RESTING_SAMPLES) [this.fields.resting, this.fields.restingAt] = [previous, Math.round(at)];
  }

  /** @param {import("inspector").HeapProfiler.SamplingHeapProfileNode} head */
  addAllocations(head) {
    const pending = head.children.map((site) => ({ site, parent: ROOT }));
    for (let next; (next = pending.pop()); ) {
      const { callFrame, selfSize, children } = next.site;
      if (isOurs(callFrame.url)) continue;
      const parent = this.addNode(next.parent, callFrame);
      if (selfSize > 0) this.fields.allocated.push(Math.round(selfSize), parent);
      for (const site of children) pending.push({ site, parent });
    }
  }

  /** Records the caller's stack as the one in which the thread is about to block. */
  addBlockingCall() {
    let node = ROOT;
    for (const frame of callers().reverse()) node = this.addNode(node, frame);
    if (node !== ROOT) this.fields.blocked = node;
  }
}

/**
 * Reports whether most samples end in a caller of the function that is running now, as if that were not on the stack.
 * @param {import("inspector").Profiler.Profile} profile
 */
function missesHotLoop({ nodes }) {
  const hits = nodes.reduce((sum, { hitCount = 0 }) => sum + hitCount, 0);
  const hot = nodes.find(({ hitCount = 0 }) => hitCount > 1 && 2 * hitCount > hits);
  // A script's top level may have no line.
  return hot !== undefined && callers().findIndex(({ lineNumber }) => lineNumber === Math.max(hot.callFrame.lineNumber, 0)) > 0;
}

/** @returns {CallFrame[]} the program's own, innermost first */
function callers() {
  return callSites()
    .map((site) => ({
      functionName: site.getFunctionName() ?? "",
      url: site.getFileName() ?? "",
      lineNumber: (site.getEnclosingLineNumber() ?? 0) - 1,
    }))
    .filter(({ url }) => url !== "" && !isOurs(url));
}

/** @returns {NodeJS.CallSite[]} */
function callSites() {
  // The program may have frozen Error, or be watching it through accessors.
  const settings = ["prepareStackTrace", "stackTraceLimit"].map((name) => Object.getOwnPropertyDescriptor(Error, name));
  if (!Object.isExtensible(Error) || settings.some((setting) => setting && !setting.writable)) return [];
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = DEEPEST_CALL;
    const sites = new Error().stack;
    return Array.isArray(sites) ? sites : [];
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
    Error.stackTraceLimit = stackTraceLimit;
    if (!settings[0]) Reflect.deleteProperty(Error, "prepareStackTrace");
  }
}

module.exports = { ThreadReport, missesHotLoop };
