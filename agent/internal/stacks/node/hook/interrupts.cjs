// Keeps interrupts away from code that may be terminated.
//
// If V8 is told to terminate a thread while an interrupt runs JavaScript in it, only that ends, and the
// program's loop goes on. So a vm timeout, worker.terminate() or an exit could be lost for good.
"use strict";

const threads = require("worker_threads");
const vm = require("vm");
const { GATE, SENDING, UNSTARTED, RUNNING, CALM_UNTIL, FIRST_WORKER, OPEN, TAKEN, SHUT } = require("./shared.cjs");

const { uptime } = process;

const PATIENCE_MS = 2000;
// A worker that has not begun its interrupt by then is in native code, where a termination goes first.
const START_PATIENCE_MS = 100;
// In tenths of a second. The workers of a worker are terminated a little after it.
const CALM = 3;

const tenths = () => Math.floor(uptime() * 10);

class Interrupts {
  /**
   * @param {Int32Array} words
   * @param {number} slot this thread's word: SHIELDED, or a worker's own
   */
  constructor(words, slot) {
    this.words = words;
    this.slot = slot;
    this.shielded = false;
  }

  /** @param {() => void} drain runs any interrupt that is due */
  shieldScripts(drain) {
    const shield = () => {
      if (this.shielded) return;
      this.shield();
      drain();
    };
    beforeEachUse(Object.getPrototypeOf(vm.Script.prototype), "runInContext", shield);
    beforeEachUse(vm.Module?.prototype, "evaluate", shield);
  }

  /** Lasts until the stack is empty, since seeing the script return would take a frame in the program's stack traces. */
  async shield() {
    const { words, slot } = this;
    const before = Atomics.load(words, slot);
    this.shielded = true;
    Atomics.store(words, slot, threads.isMainThread ? 1 : -before);
    if (threads.isMainThread) Atomics.wait(words, GATE, TAKEN, PATIENCE_MS);
    else Atomics.wait(words, SENDING, 1, PATIENCE_MS);
    await undefined;
    Atomics.store(words, slot, before);
    this.shielded = false;
  }

  /** @param {(count: (sent: number) => void) => void} send interrupts every worker, and first says how many there are */
  sendToWorkers(send) {
    const { words } = this;
    Atomics.store(words, SENDING, 1);
    try {
      const workers = words.slice(FIRST_WORKER);
      if (workers.some(Boolean) && workers.every((tid) => tid >= 0) && Atomics.load(words, CALM_UNTIL) <= tenths()) {
        send((sent) => Atomics.store(words, UNSTARTED, sent));
      }
    } finally {
      Atomics.store(words, SENDING, 0);
      Atomics.notify(words, SENDING);
    }
  }

  /** @param {() => void} action is all of a worker's interrupt */
  runInWorker(action) {
    Atomics.add(this.words, RUNNING, 1);
    countDown(this.words, UNSTARTED);
    action();
    countDown(this.words, RUNNING);
  }

  /** Precedes the termination of workers. */
  calmWorkers() {
    const { words } = this;
    Atomics.store(words, CALM_UNTIL, tenths() + CALM);
    Atomics.wait(words, SENDING, 1, PATIENCE_MS);
    awaitZero(words, UNSTARTED, START_PATIENCE_MS);
    awaitZero(words, RUNNING, PATIENCE_MS);
  }

  /** If the helper had a session at exit, Node would print that it waits for a debugger. */
  shutGate() {
    while (Atomics.compareExchange(this.words, GATE, OPEN, SHUT) === TAKEN) {
      if (Atomics.wait(this.words, GATE, TAKEN, PATIENCE_MS) === "timed-out") return;
    }
  }
}

/**
 * @param {object | undefined} owner
 * @param {string} method
 * @param {() => void} action
 */
function beforeEachUse(owner, method, action) {
  const { value: original, enumerable } = (owner && Object.getOwnPropertyDescriptor(owner, method)) ?? {};
  let value = original;
  if (!value) return;
  Object.defineProperty(owner, method, {
    enumerable,
    configurable: true,
    get() {
      action();
      return value;
    },
    set(next) {
      if (this === owner) value = next;
      else Object.defineProperty(this, method, { value: next, writable: true, enumerable: true, configurable: true });
    },
  });
}

/**
 * @param {Int32Array} words
 * @param {number} index
 */
function countDown(words, index) {
  for (let left; (left = Atomics.load(words, index)) > 0 && Atomics.compareExchange(words, index, left, left - 1) !== left; );
  Atomics.notify(words, index);
}

/**
 * @param {Int32Array} words
 * @param {number} index
 * @param {number} patience in milliseconds, after which the count is written off
 */
function awaitZero(words, index, patience) {
  for (let left; (left = Atomics.load(words, index)) > 0; ) {
    if (Atomics.wait(words, index, left, patience) === "timed-out") Atomics.store(words, index, 0);
  }
}

module.exports = { Interrupts };
