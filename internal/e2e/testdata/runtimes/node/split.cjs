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
}

function spin(name, seconds) {
  const start = threadSeconds();
  let sum = 0;
  while (threadSeconds() - start < seconds) {
    for (let i = 0; i < 1e7; i++) sum = (sum * 31 + i) | 0;
  }
  fs.appendFileSync("split", `${name} ${threadSeconds() - start}\n`);
  return sum;
}

function fromFirstLine() {
  return spin("fromFirstLine", 1.2);
}

function inWorker() {
  return spin("inWorker", 0.8);
}

function inChild() {
  return spin("inChild", 0.8);
}

function beforeExit() {
  spin("beforeExit", 0.6);
  process.exit(7);
}

function waitsForChild() {
  execFileSync(process.execPath, [__filename, "child"]);
}

function sleeps() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
}

if (!isMainThread) {
  untilSampled();
  inWorker();
} else if (process.argv[2] === "child") {
  untilSampled();
  inChild();
} else {
  untilSampled();
  fromFirstLine();
  waitsForChild();
  new Worker(__filename).on("exit", () => {
    sleeps();
    untilSampled();
    beforeExit();
  });
}
