// Works in a synchronous loop from its first line, in a worker and in a child, waits in two ways, and ends with
// process.exit. It leaves each function's true CPU in the file "split".
"use strict";

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { Worker, isMainThread } = require("node:worker_threads");
const samplers = require("./samplers.cjs");

function threadSeconds() {
  const fields = fs.readFileSync("/proc/thread-self/stat", "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

// The hook starts beside the program, which in gVisor on a busy machine takes as long as a whole phase.
function untilSampled() {
  const own = Number(fs.readlinkSync("/proc/thread-self").split("/").pop());
  for (const start = threadSeconds(); !samplers().some((tid) => tid > own) && threadSeconds() - start < 5; ) {
    for (let i = 0; i < 2e6; i++);
  }
  // The first samples also get some of the CPU from before them.
  burn(0.15);
}

function burn(seconds) {
  let sum = 0;
  for (const start = threadSeconds(); threadSeconds() - start < seconds; ) {
    for (let i = 0; i < 1e7; i++) sum = (sum * 31 + i) | 0;
  }
  return sum;
}

function timed(name, action) {
  const start = threadSeconds();
  action();
  fs.appendFileSync("split", `${name} ${threadSeconds() - start}\n`);
}

function inMain() {
  timed("inMain", () => burn(1));
}

function inWorker() {
  timed("inWorker", () => burn(0.8));
}

function inChild() {
  timed("inChild", () => burn(0.8));
}

function afterWaits() {
  timed("afterWaits", () => burn(0.6));
}

function exits() {
  burn(0.3);
  process.exit(7);
}

function waitsForChild() {
  timed("waitsForChild", () => execFileSync(process.execPath, [__filename, "child"]));
}

function sleeps() {
  timed("sleeps", () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000));
}

if (!isMainThread) {
  untilSampled();
  inWorker();
} else if (process.argv[2] === "child") {
  untilSampled();
  inChild();
} else {
  untilSampled();
  inMain();
  waitsForChild();
  new Worker(__filename).on("exit", () => {
    sleeps();
    untilSampled();
    afterWaits();
    exits();
  });
}
