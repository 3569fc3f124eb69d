// Marks tool calls, phases and waits for the sandprof agent; index.d.ts describes each function.
// Without an agent a mark does nothing. It never throws, and only a checkpoint waits.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const fs = require("node:fs");
const net = require("node:net");
const { threadId } = require("node:worker_threads");

/** @typedef {import("./index").Kind} Kind */
/** @typedef {import("./index").Options} Options */
/** @typedef {{kind: Kind, id: string, outer: Open | undefined, addCost(usd: number): void, end(): void}} Open */

const BACKLOG_BYTES = 1 << 20;
const RETRY_MS = 1000;
const EXIT_MS = 500;
const CHECKPOINT_MS = 5000;
// Past the agent's limit, so that a name that is too long is counted as such.
const NAME_CHARACTERS = 160;
const MOST_DOLLARS = 1e6;

/** @type {AsyncLocalStorage<Open>} */
const innermost = new AsyncLocalStorage();
/** @type {net.Socket | undefined} */
let link;
/** @type {Buffer[]} */
const unsent = [];
let unsentBytes = 0;
let retryAt = process.platform === "linux" ? 0 : Infinity;
let retrying = false;
let calls = 0;
let dropped = 0;

/** @returns {net.Socket} */
function connect() {
  const address = process.env.SANDPROF_AGENT || "@sandprof";
  return net.connect({ path: "\0" + address.slice(1) }).on("error", () => {});
}

/**
 * Returns the socket's descriptor, or -1. A unix socket connects at once, but its
 * stream would hold lines until the event loop turns, so they are written directly.
 * @returns {number}
 */
function descriptor() {
  if ((!link || link.destroyed) && performance.now() >= retryAt) {
    retryAt = performance.now() + RETRY_MS;
    link = connect().unref();
  }
  return /** @type {{_handle?: {fd?: number}} | undefined} */ (/** @type {unknown} */ (link))?._handle?.fd ?? -1;
}

/** @param {number} patience in milliseconds */
function flush(patience) {
  const deadline = performance.now() + patience;
  for (let reconnected = false; unsent.length > 0; ) {
    const batch = Buffer.concat(unsent.splice(0, 256));
    let written = 0;
    try {
      written = fs.writeSync(descriptor(), batch);
    } catch (error) {
      const code = /** @type {NodeJS.ErrnoException} */ (error).code;
      if (code !== "EAGAIN") {
        link?.destroy();
        link = undefined;
        if (code !== "EPIPE" || reconnected) {
          unsent.length = unsentBytes = 0;
          return;
        }
        [reconnected, retryAt] = [true, 0];
      }
    }
    unsentBytes -= written;
    if (written < batch.length) {
      unsent.unshift(batch.subarray(written));
      if (link && performance.now() >= deadline) return flushSoon();
    }
  }
}

function flushSoon() {
  if (retrying) return;
  retrying = true;
  setTimeout(() => {
    retrying = false;
    flush(0);
  }, 20).unref();
}

/**
 * @param {string} verb
 * @param {Kind} kind
 * @param {string} name
 * @param {string} fields
 * @returns {string}
 */
function lineOf(verb, kind, name, fields) {
  const words = `${verb} ${kind} ${String(name).slice(0, NAME_CHARACTERS)}`.replace(/\p{Cc}/gu, " ");
  const lost = dropped > 0 ? `\tdropped=${dropped}` : "";
  dropped = 0;
  return `${words}${fields}${lost}\tpid=${process.pid}`;
}

/**
 * Reports whether the mark was taken. An end has more room, since its call would stay open.
 * @param {string} verb
 * @param {Kind} kind
 * @param {string} name
 * @param {string} fields
 * @returns {boolean}
 */
function send(verb, kind, name, fields) {
  try {
    if (descriptor() < 0) return false;
    if (unsentBytes >= BACKLOG_BYTES) flush(0);
    if (unsentBytes >= BACKLOG_BYTES * (verb === "end" ? 2 : 1)) {
      dropped++;
      return false;
    }
    const usage = process.resourceUsage();
    const memory = `\trss=${process.memoryUsage.rss()}\tpeak=${usage.maxRSS * 1024}`;
    const clocks = `\tcpu=${usage.userCPUTime + usage.systemCPUTime}000\tat=${process.hrtime.bigint()}`;
    const line = Buffer.from(`${lineOf(verb, kind, name, fields)}${memory}${clocks}\n`);
    unsent.push(line);
    unsentBytes += line.length;
    flush(0);
    return link !== undefined;
  } catch {
    return false;
  }
}

/**
 * @param {Kind} kind
 * @param {string} name
 * @param {(fields: string) => boolean} announce
 * @returns {Open}
 */
function open(kind, name, announce) {
  let outer = innermost.getStore();
  while (outer && !outer.id) outer = outer.outer;
  let parent = outer;
  while (parent && (parent.kind !== kind || !parent.id)) parent = parent.outer;
  const id = `${threadId}.${++calls}`;
  let cost = 0;
  /** @type {Open} */
  const call = {
    kind,
    outer,
    id: announce(`\tid=${id}${parent ? `\tparent=${parent.id}` : ""}`) ? id : "",
    addCost(usd) {
      cost = Math.min(cost + dollars(usd), MOST_DOLLARS);
    },
    end() {
      if (call.id) send("end", kind, name, `\tid=${id}${cost > 0 ? `\tcost=${cost}` : ""}`);
      call.id = "";
    },
  };
  return call;
}

/**
 * @template T
 * @param {Open} call
 * @param {() => T} work
 * @returns {T}
 */
function during(call, work) {
  if (!call.id) return work();
  let result;
  try {
    result = innermost.run(call, work);
  } finally {
    if (!(result instanceof Promise)) call.end();
  }
  return result instanceof Promise ? /** @type {T} */ (result.finally(call.end)) : result;
}

/**
 * @param {Kind} kind
 * @param {string} [name]
 * @param {Options} [options]
 * @returns {Open}
 */
function begin(kind, name = "", options = undefined) {
  const caller = /^[\w-]{1,128}$/.test(options?.traceparent ?? "") ? `\ttraceparent=${options?.traceparent}` : "";
  return open(kind, name, (fields) => send("begin", kind, name, fields + caller));
}

/**
 * @param {Kind} kind
 * @param {string} [name]
 */
function event(kind, name = "") {
  send("event", kind, name, "");
}

/**
 * What is no amount is 0.
 * @param {unknown} usd
 */
function dollars(usd) {
  const amount = typeof usd === "number" || typeof usd === "string" ? Number(usd) : 0;
  return amount > 0 && amount <= MOST_DOLLARS ? amount : 0;
}

/** @param {number} usd */
function addCost(usd) {
  let call = innermost.getStore();
  while (call && !call.id) call = call.outer;
  if (call) call.addCost(usd);
  else if (dollars(usd) > 0) send("event", "wait", "model", `\tcost=${dollars(usd)}`);
}

function ready() {
  event("ready");
}

/**
 * @param {Kind} kind
 * @returns {<T>(name: string, work: () => T, options?: Options) => T}
 */
function around(kind) {
  return (name, work, options) => during(begin(kind, name, options), work);
}

/**
 * @template T
 * @param {string} name
 * @param {() => T} [work]
 * @returns {Promise<Awaited<T> | undefined>}
 */
async function checkpoint(name, work) {
  let line = "";
  const call = open("checkpoint", name, (fields) => {
    line = lineOf("begin", "checkpoint", name, fields);
    return descriptor() >= 0;
  });
  if (call.id) {
    flush(EXIT_MS);
    const asking = connect().setTimeout(CHECKPOINT_MS);
    asking.write(line + "\n");
    await new Promise((resolve) => asking.on("data", resolve).on("timeout", resolve).on("close", resolve));
    asking.destroy();
  }
  return await during(call, () => work?.());
}

process.on("exit", () => flush(EXIT_MS));

const [tool, phase, wait, restore] = [around("tool"), around("phase"), around("wait"), around("restore")];
module.exports = { tool, phase, wait, restore, checkpoint, begin, event, ready, addCost };
