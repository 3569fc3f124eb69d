// Drives V8's CPU and allocation samplers for the thread that it runs in.
"use strict";

const inspector = require("inspector");
const { ThreadReport, missesHotLoop } = require("./report.cjs");
const { NAME } = require("./shared.cjs");

/** @typedef {InstanceType<typeof ThreadReport>} Draft */

// Taken now, since a test may fake them.
const { uptime } = process;
const { stringify } = JSON;
const { profile: beginBridge, profileEnd: endBridge } = /** @type {any} */ (inspector).console;

// Starting the CPU sampler has V8 list all compiled code. Restarts get this share of the time, and this much in hand.
const RESTART_SHARE = 0.005;
const RESTART_ALLOWANCE_MS = 30;
// Reading allocations forces a full collection. It is done once this many times its likely cost have passed.
const ALLOCATION_SPACING = 200;
const LAST_ALLOCATION_SPACING = 50;
const ALLOCATION_STEP_BYTES = 1 << 20;

const now = () => uptime() * 1000;

class Sampler {
  /**
   * @param {number} tid
   * @param {boolean} shared whether the program uses the inspector too
   * @param {(reply: import("./shared.cjs").Reply) => void} send
   */
  constructor(tid, shared, send) {
    this.tid = tid;
    this.shared = shared;
    this.send = send;
    /**
     * It is never disconnected, which would end the program's own coverage.
     * @type {inspector.Session | undefined}
     */
    this.session = undefined;
    // In microseconds. Each is 0 unless the sampler runs, or is to run again after a blocking call.
    this.interval = 0;
    this.suspended = 0;
    this.startCost = 0;
    this.recompiled = false;
    this.allowance = RESTART_ALLOWANCE_MS;
    this.allowanceAt = 0;
    // It is 0 while allocations are not sampled.
    this.allocationsSince = 0;
    this.finished = false;
  }

  /** @param {unknown} session */
  owns(session) {
    return session === this.session;
  }

  /**
   * A session on its own thread answers at once.
   * @param {string} method
   * @param {object} [parameters]
   * @returns {any} undefined after an error
   */
  ask(method, parameters) {
    if (!this.session) {
      this.session = new inspector.Session();
      this.session.connect();
      this.session.post("Profiler.enable");
    }
    let answer;
    this.session.post(method, parameters, (_, result) => (answer = result));
    return answer;
  }

  /**
   * @param {import("./shared.cjs").Order} order
   * @param {boolean} interrupting whether the program is in the middle of its own code
   */
  obey({ interval, fixed }, interrupting) {
    if (this.finished) return;
    const report = new ThreadReport(this.tid);
    const ratio = interval / this.interval;
    if (!this.interval) {
      if (interval) this.start(interval);
    } else if (!interval || (fixed && ratio !== 1) || ((ratio >= 4 || ratio <= 1 / 4) && this.mayRestart())) {
      this.restart(report, interval);
    } else if (!this.shared && !inspector.url()) {
      this.rotate(report, interrupting);
    } else if (this.mayRestart()) {
      this.restart(report, interval);
    }
    this.readMemory(report, interval ? ALLOCATION_SPACING : LAST_ALLOCATION_SPACING);
    this.reply(report, { answers: true, moves: report.moves, startCost: this.startCost });
  }

  /** @param {number} interval */
  start(interval) {
    const began = now();
    this.ask("Profiler.setSamplingInterval", { interval });
    if (this.ask("Profiler.start")) this.interval = interval;
    this.startCost = now() - began;
    this.recompiled = false;
  }

  /**
   * @param {Draft} report
   * @param {number} interval or 0 to stay stopped
   */
  restart(report, interval) {
    const [taken, takenAt] = [this.ask("Profiler.stop"), this.interval];
    this.interval = 0;
    if (taken) report.addSamples(taken.profile, takenAt);
    if (interval) {
      this.start(interval);
      this.allowance -= this.startCost;
    }
  }

  /**
   * Takes the samples without a restart: V8 keeps its list of code while any profile is open, and the console's
   * is the only other that a session can have. Every session hears of that one, so it is not for a shared inspector.
   * @param {Draft} report
   * @param {boolean} interrupting
   */
  rotate(report, interrupting) {
    beginBridge(NAME);
    const taken = this.ask("Profiler.stop");
    this.ask("Profiler.start");
    endBridge(NAME);
    if (!taken) return;
    report.addSamples(taken.profile, this.interval);
    if (interrupting && !this.recompiled && missesHotLoop(taken.profile)) this.recompile();
  }

  /** V8 does not list a loop that it optimised while it ran. A moment of coverage has it compiled again, and so listed. */
  recompile() {
    this.ask("Profiler.startPreciseCoverage");
    this.ask("Profiler.stopPreciseCoverage");
    this.recompiled = true;
  }

  mayRestart() {
    const time = now();
    this.allowance = Math.min(this.allowance + (time - this.allowanceAt) * RESTART_SHARE, RESTART_ALLOWANCE_MS);
    this.allowanceAt = time;
    return this.allowance > 0;
  }

  /**
   * @param {Draft} report
   * @param {number} spacing
   */
  readMemory(report, spacing) {
    const { usedSize, totalSize } = this.ask("Runtime.getHeapUsage");
    report.fields.live = Math.round(usedSize);
    report.fields.held = Math.round(totalSize);
    const collectionMs = 2 + usedSize / (2 << 20);
    if (this.allocationsSince && now() - this.allocationsSince >= spacing * collectionMs) {
      this.stopAllocations(report);
    } else if (this.allocationsSince && this.finished && this.interval) {
      report.fields.unread = true;
    }
    if (!this.allocationsSince && !this.shared && !this.finished) {
      // A larger heap is read less often, so it takes larger steps to hold as few samples.
      const samplingInterval = Math.max(ALLOCATION_STEP_BYTES, Math.round(usedSize / 64));
      this.ask("HeapProfiler.startSampling", { samplingInterval, includeObjectsCollectedByMajorGC: true, includeObjectsCollectedByMinorGC: true });
      this.allocationsSince = now();
    }
  }

  /** @param {Draft} report */
  stopAllocations(report) {
    const taken = this.ask("HeapProfiler.stopSampling");
    this.allocationsSince = 0;
    if (taken) report.addAllocations(taken.profile.head);
  }

  /** Gives way to a session of the program's: a thread has only one allocation sampler. */
  share() {
    this.shared = true;
    if (this.allocationsSince) {
      const report = new ThreadReport(this.tid);
      this.stopAllocations(report);
      this.reply(report);
    }
  }

  /** Precedes a wait for a child, in which no order can arrive, so that the sampler could not be stopped later. */
  block() {
    const report = new ThreadReport(this.tid);
    if (this.interval && this.mayRestart()) {
      this.suspended = this.interval;
      this.restart(report, 0);
    }
    report.addBlockingCall();
    this.reply(report);
  }

  unblock() {
    if (this.suspended) {
      this.start(this.suspended);
      this.allowance -= this.startCost;
      this.suspended = 0;
    }
    this.reply(new ThreadReport(this.tid));
  }

  /**
   * @param {boolean} last whether the whole process ends
   * @returns {boolean} whether there was anything to report
   */
  finish(last) {
    if (this.finished) return false;
    this.finished = true;
    if (!this.session) return false;
    const report = new ThreadReport(this.tid);
    const taken = this.interval && this.ask("Profiler.stop");
    if (taken) report.addSamples(taken.profile, this.interval);
    this.readMemory(report, LAST_ALLOCATION_SPACING);
    this.interval = 0;
    this.reply(report, { last });
    return true;
  }

  /**
   * Only the main thread can reach the inspector of a worker.
   * @param {string} method
   * @param {object} params
   * @param {(count: number) => void} announce
   */
  tellWorkers(method, params, announce) {
    /** @type {string[]} */
    const sessions = [];
    this.session?.on("NodeWorker.attachedToWorker", (event) => {
      if (!event.params.workerInfo.url.endsWith(`${__dirname}/helper.cjs`)) sessions.push(event.params.sessionId);
    });
    this.ask("NodeWorker.enable", { waitForDebuggerOnStart: false });
    const message = stringify({ id: 1, method, params });
    announce(sessions.length);
    for (const sessionId of sessions) this.ask("NodeWorker.sendMessageToWorker", { sessionId, message });
    this.ask("NodeWorker.disable");
    this.session?.removeAllListeners("NodeWorker.attachedToWorker");
  }

  /**
   * @param {Draft} report
   * @param {Partial<import("./shared.cjs").Reply>} [more]
   */
  reply(report, more) {
    const sampling = this.interval > 0;
    this.send({ line: stringify({ ...report.fields, sampling, shared: this.shared }), sampling, ...more });
  }
}

module.exports = { Sampler };
