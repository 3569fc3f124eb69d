// Connects one of the program's threads to the helper.
//
// An order may be carried out between any two statements of the program. So nothing here, in
// sampler.cjs or in report.cjs loads a module late, or uses a regular expression or Buffer's pool.
"use strict";

const EventEmitter = require("events");
const { existsSync, readFileSync, readlinkSync } = require("fs");
const inspector = require("inspector");
const threads = require("worker_threads");
const { Interrupts } = require("./interrupts.cjs");
const { Sampler } = require("./sampler.cjs");
const { NAME, FLUSHED, SHIELDED, FIRST_WORKER, WORDS, INTERRUPT } = require("./shared.cjs");

const EXIT_PATIENCE_MS = 500;
const STACK_ROOM_CALLS = 400;
// V8 runs interrupts as it enters a function, unless it has inlined that.
const DRAIN_CALLS = 8;
const LEAST_DESCRIPTORS = 64;

/** @param {string} flags Node's options */
function install(flags) {
  if (inspector.url()) return; // a debugger would show the helper, and stop in it
  if (flags.split(" ").includes("--prof")) return; // the helper would write a log of its own
  const [pid, , tid] = readlinkSync("/proc/thread-self").split("/").map(Number);
  const link = threads.isMainThread ? startHelper(pid, tid) : joinHelper(tid);
  if (!link) return;
  const { port, words, slot } = link;
  const interrupts = new Interrupts(words, slot);
  const profiled = flags.includes("-prof") || flags.includes("_prof") || flags.includes("coverage");
  const sampler = new Sampler(tid, profiled || Boolean(process.env.NODE_V8_COVERAGE), (reply) => port.postMessage(reply));

  let busy = false;
  /** @param {() => void} action */
  function guarded(action) {
    if (busy) return;
    busy = true;
    try {
      descend(STACK_ROOM_CALLS);
      action();
    } catch {
      // The helper asks again.
    }
    busy = false;
  }

  port.addEventListener("message", (event) => {
    busy = false; // a vm timeout ends an action without a word
    guarded(() => sampler.obey(/** @type {MessageEvent} */ (event).data, false));
  });
  port.unref();
  const interrupted = () => {
    for (let order; (order = threads.receiveMessageOnPort(port)); ) sampler.obey(order.message, true);
    if (threads.isMainThread) interrupts.sendToWorkers((announce) => sampler.tellWorkers("Runtime.evaluate", INTERRUPT, announce));
  };
  const interrupt = () => guarded(interrupted);
  Object.defineProperty(process, Symbol.for(NAME), { value: threads.isMainThread ? interrupt : () => interrupts.runInWorker(interrupt) });
  interrupts.shieldScripts(() => descend(DRAIN_CALLS));
  around(threads.Worker.prototype, "terminate", () => interrupts.calmWorkers());

  onExit(() => {
    if (threads.isMainThread) interrupts.shutGate();
    interrupts.calmWorkers();
    guarded(() => {
      if (sampler.finish(threads.isMainThread) && threads.isMainThread) Atomics.wait(words, FLUSHED, 0, EXIT_PATIENCE_MS);
    });
  });
  around(inspector.Session.prototype, "connect", (session) => sampler.owns(session) || guarded(() => sampler.share()));
  // With --pending-deprecation it has another name, and warns.
  const { binding } = /** @type {{binding?: (name: string) => object}} */ (process);
  if (binding?.name === "binding") {
    around(binding("spawn_sync"), "spawn", () => guarded(() => sampler.block()), () => guarded(() => sampler.unblock()));
  }
}

/**
 * Adds a listener that does not bring on Node's warning of too many.
 * @param {() => void} listener
 */
function onExit(listener) {
  process.on("exit", listener);
  let own = /** @type {{_maxListeners?: number}} */ (process)._maxListeners;
  Object.defineProperty(process, "_maxListeners", {
    get() {
      const most = own ?? EventEmitter.defaultMaxListeners;
      return most > 0 && process.listenerCount("exit") === most + 1 ? most + 1 : own;
    },
    set(most) {
      own = most;
    },
  });
}

/**
 * Throws if the stack is nearly full, as the inspector would where we could not catch it.
 * @param {number} calls
 * @returns {number}
 */
function descend(calls) {
  return calls && descend(calls - 1) + 1;
}

/**
 * @param {any} owner
 * @param {string} method
 * @param {(receiver: unknown) => void} before
 * @param {() => void} [after]
 */
function around(owner, method, before, after) {
  const original = owner[method];
  owner[method] = function (/** @type {unknown[]} */ ...args) {
    before(this);
    try {
      return Reflect.apply(original, this, args);
    } finally {
      after?.();
    }
  };
}

/** @typedef {{port: threads.MessagePort, words: Int32Array, slot: number}} Link */

/**
 * It cannot wait until the program has proved long: only another thread can interrupt a synchronous loop.
 * @param {number} pid
 * @param {number} tid
 * @returns {Link | undefined}
 */
function startHelper(pid, tid) {
  if (lacksRoom()) return;
  const words = new Int32Array(new SharedArrayBuffer(4 * WORDS));
  const { port1, port2 } = new threads.MessageChannel();
  const socket = `${__dirname}/${process.env.SANDPROF_AGENT?.split("/").pop()}.sock`;
  const { nextTick } = process;
  process.nextTick = () => {}; // which would announce the helper to the program's listeners for "worker"
  try {
    const helper = new threads.Worker(`${__dirname}/helper.cjs`, {
      workerData: { pid, tid, words, socket, port: port2 },
      transferList: [port2],
      // It takes none of the program's options, and is not piped to its streams.
      env: {},
      execArgv: [],
      stdout: true,
      stderr: true,
      resourceLimits: { maxYoungGenerationSizeMb: 2, codeRangeSizeMb: 16 },
    });
    helper.on("error", () => {}).unref();
  } finally {
    process.nextTick = nextTick;
  }
  threads.setEnvironmentData(NAME, words);
  return { port: port1, words, slot: SHIELDED };
}

/** V8 aborts the process if it cannot reserve a second heap, and the helper must leave the program its descriptors. */
function lacksRoom() {
  const path = "/proc/self/limits"; // which gVisor may lack
  if (!existsSync(path)) return false;
  const limits = readFileSync(path, "utf8");
  const limit = (/** @type {string} */ name) => limits.split(name)[1].trimStart().split(" ")[0];
  return limit("Max address space") !== "unlimited" || Number(limit("Max open files")) < LEAST_DESCRIPTORS;
}

/**
 * @param {number} tid
 * @returns {Link | undefined}
 */
function joinHelper(tid) {
  const words = threads.getEnvironmentData(NAME);
  if (!(words instanceof Int32Array)) return;
  const channel = new threads.BroadcastChannel(`${NAME}.${tid}`);
  for (let slot = FIRST_WORKER; slot < WORDS; slot++) {
    if (Atomics.compareExchange(words, slot, 0, tid) === 0) {
      const bell = new threads.BroadcastChannel(NAME);
      bell.postMessage(tid);
      bell.close();
      return { port: /** @type {threads.MessagePort} */ (/** @type {unknown} */ (channel)), words, slot };
    }
  }
  channel.close();
}

module.exports = { install };
