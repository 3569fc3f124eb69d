// The helper thread: it decides when each thread samples and reports, and alone talks to the agent.
"use strict";

const { readFileSync } = require("fs");
const { Session } = require("inspector");
const { connect } = require("net");
const { BroadcastChannel, workerData } = require("worker_threads");
const { NAME, GATE, FLUSHED, SHIELDED, FIRST_WORKER, WORDS, OPEN, TAKEN, INTERRUPT } = require("./shared.cjs");

const LOOK_MS = 250;
const SOON_MS = 40;
// The gap between a thread's reports doubles, so that one that is killed early has left some.
const FIRST_GAP_MS = 100;
const LONGEST_GAP_MS = 700;
// A thread that has not answered by then is in synchronous code, and is interrupted.
const ANSWER_MS = 10;
// Sampling stops after this long without work, or after longer where starting again is dear.
const IDLE_MS = 1000;
const LONGEST_IDLE_MS = 5000;
// Less CPU than this in about a second is no work.
const WORK_MS = 20;
const STILL_WORK_MS = 100;
const UNSEEN_WORK_MS = 400;
const BACKLOG_BYTES = 1 << 20;
const CONNECT_TRIES = 6;

/** @type {{pid: number, tid: number, words: Int32Array, socket: string, port: import("worker_threads").MessagePort}} */
const { pid, tid: mainTid, words, socket: socketPath, port: mainPort } = workerData;
const now = () => process.uptime() * 1000;

/** @type {Map<number, Thread>} */
const threads = new Map();
/** @type {import("net").Socket | undefined} */
let agent;
/** @type {import("./shared.cjs").Order} */
let wanted = { interval: 10_000, fixed: false };
/** @type {NodeJS.Timeout | undefined} */
let timer;
let lookAt = Infinity;
let abandoned = false;

class Thread {
  /**
   * @param {number} tid
   * @param {import("worker_threads").MessagePort | BroadcastChannel} port
   */
  constructor(tid, port) {
    this.tid = tid;
    this.port = port;
    this.cpu = this.reportedCPU = this.readCPU();
    this.lookedAt = this.workedAt = now();
    // Recent CPU in milliseconds, which fades over a second.
    this.load = 0;
    this.sampling = this.begun = false;
    this.moves = 0;
    this.gap = FIRST_GAP_MS;
    this.reportAt = this.startCost = 0;
    // They are 0 unless an order is unanswered.
    this.orderedAt = this.interruptAt = 0;
    /** @type {any} */ (port).onmessage = (/** @type {MessageEvent} */ event) => this.receive(event.data);
  }

  /** @returns {number} milliseconds, or NaN once the thread has ended */
  readCPU() {
    try {
      const stat = readFileSync(`/proc/self/task/${this.tid}/stat`, "utf8");
      const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
      return (Number(fields[11]) + Number(fields[12])) * 10;
    } catch (error) {
      // The program may have used up its descriptors.
      return /** @type {NodeJS.ErrnoException} */ (error).code === "EMFILE" ? this.cpu : NaN;
    }
  }

  /** @param {import("./shared.cjs").Reply} reply */
  receive(reply) {
    tell(reply.line);
    if (reply.last) {
      Atomics.store(words, FLUSHED, 1);
      Atomics.notify(words, FLUSHED);
    }
    this.sampling = reply.sampling;
    if (reply.answers) {
      this.moves = reply.moves ?? 0;
      this.startCost = reply.startCost ?? 0;
      this.orderedAt = this.interruptAt = 0;
      if (!this.sampling) {
        // What it took to answer is no work.
        this.cpu = this.reportedCPU = this.readCPU();
        this.load = 0;
      }
    }
    if (this.sampling) lookBy(Math.min(this.reportAt, now() + LOOK_MS));
  }

  /**
   * @param {number} time
   * @param {number} cpu
   * @returns {number} when to look again, or Infinity if it can wait until the process uses CPU
   */
  look(time, cpu) {
    const [used, passed] = [cpu - this.cpu, time - this.lookedAt];
    [this.cpu, this.lookedAt] = [cpu, time];
    this.load = this.load * Math.exp(-passed / 1000) + used * Math.min(1, 1000 / (passed + 1));
    // Being sampled costs a waiting thread CPU too, above all in gVisor. So the less its samples move, the more it must use.
    const working = used > 0 && this.load >= (!this.sampling || this.moves > 1 ? WORK_MS : this.moves ? STILL_WORK_MS : UNSEEN_WORK_MS);
    if (working) this.workedAt = time;

    if (this.orderedAt) return this.interruptAt;
    if (this.sampling) {
      const idle = time - this.workedAt >= Math.min(Math.max(IDLE_MS, 50 * this.startCost), LONGEST_IDLE_MS);
      if (!idle && !abandoned && time < this.reportAt) return Math.min(this.reportAt, time + LOOK_MS);
      this.order(time, !idle && !abandoned);
    } else if (abandoned) {
      return Infinity;
    } else if (working || !this.begun) {
      [this.begun, this.workedAt, this.gap] = [true, time, FIRST_GAP_MS];
      this.order(time, true);
    } else if (cpu - this.reportedCPU >= WORK_MS && used === 0) {
      this.order(time, false); // for its heap
    } else {
      return used === 0 ? Infinity : time + (passed < 1000 ? LOOK_MS : SOON_MS);
    }
    return this.interruptAt;
  }

  /**
   * @param {number} time
   * @param {boolean} sample
   */
  order(time, sample) {
    this.port.postMessage(sample ? wanted : { interval: 0, fixed: false });
    [this.orderedAt, this.interruptAt, this.reportAt] = [time, time + ANSWER_MS, time + this.gap];
    this.gap = Math.min(2 * this.gap, LONGEST_GAP_MS);
  }
}

/** @param {number} time */
function lookBy(time) {
  if (time >= lookAt) return;
  clearTimeout(timer);
  lookAt = time;
  timer = setTimeout(look, Math.min(Math.max(Math.ceil(time - now()), 1), 2 ** 30));
}

function look() {
  clearTimeout(timer);
  lookAt = Infinity;
  const time = now();
  let [next, overdue, resting] = [Infinity, false, true];
  for (const tid of words.slice(FIRST_WORKER, WORDS).map(Math.abs)) {
    if (tid && !threads.has(tid)) threads.set(tid, new Thread(tid, new BroadcastChannel(`${NAME}.${tid}`)));
  }
  for (const thread of threads.values()) {
    const cpu = thread.readCPU();
    if (Number.isNaN(cpu)) {
      forget(thread);
      continue;
    }
    if (thread.orderedAt && time >= thread.interruptAt) {
      // Interrupts queue up for a thread that is in native code, so they come ever more rarely.
      thread.interruptAt = time + Math.max(LOOK_MS, time - thread.orderedAt);
      overdue = true;
    }
    const at = thread.look(time, cpu);
    next = Math.min(next, at);
    resting &&= at > time + LOOK_MS;
  }
  if (overdue) interrupt();
  if (resting) tell('{"asleep":true}');
  lookBy(next);
}

/** @param {Thread} thread */
function forget(thread) {
  threads.delete(thread.tid);
  // Its last report may still be on its way.
  setImmediate(() => {
    thread.port.close();
    tell(JSON.stringify({ tid: thread.tid, ended: true }));
  });
  const slot = words.findIndex((tid, at) => at >= FIRST_WORKER && Math.abs(tid) === thread.tid);
  if (slot >= 0) Atomics.store(words, slot, 0);
}

/** The session lasts no longer than it takes to ask, since Node does not end quietly while it is open. */
function interrupt() {
  if (Atomics.compareExchange(words, GATE, OPEN, TAKEN) !== OPEN) return;
  const session = new Session();
  try {
    if (Atomics.load(words, SHIELDED)) return;
    session.connectToMainThread();
    session.post("Runtime.evaluate", INTERRUPT);
  } finally {
    session.disconnect();
    Atomics.store(words, GATE, OPEN);
    Atomics.notify(words, GATE);
  }
}

let lost = false;

/** @param {string} line */
function tell(line) {
  if (!agent) return;
  if (agent.writableLength > BACKLOG_BYTES) {
    lost = true;
    return;
  }
  agent.write(`${lost ? '{"lost":true}\n' : ""}${line}\n`);
  lost = false;
}

/** @param {number} tries */
function dial(tries) {
  const socket = connect(socketPath);
  let heard = "";
  socket.on("error", () => {});
  socket.on("connect", () => {
    agent = socket;
    tell(JSON.stringify({ pid }));
    threads.set(mainTid, new Thread(mainTid, mainPort));
    new BroadcastChannel(NAME).onmessage = () => lookBy(now() + SOON_MS);
    look();
  });
  // Each line from the agent is an order, and also says that the process is using CPU.
  socket.on("data", (data) => {
    const lines = (heard + data).split("\n");
    heard = lines.pop() ?? "";
    for (const line of lines) wanted = JSON.parse(line);
    look();
  });
  socket.on("close", () => {
    if (agent) {
      [agent, abandoned] = [undefined, true];
      look();
    } else if (tries < CONNECT_TRIES) {
      setTimeout(dial, SOON_MS << tries, tries + 1); // the agent may still be starting
    }
  });
}

dial(0);
