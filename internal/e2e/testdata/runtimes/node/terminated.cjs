// terminated.cjs: has V8 terminate loops while a profiler would interrupt them, and prints how many ran on to their end.
"use strict";

const { once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const vm = require("node:vm");
const { Worker } = require("node:worker_threads");

const finished = (globalThis.finished = new Int32Array(new SharedArrayBuffer(4)));
// It counts steps, so that a busy machine cannot make it end before a termination that is merely late.
const loop = "for (let i = 0; i < 3e9; i++); finished[0]++;";

async function main() {
  for (const start = Date.now(); Date.now() - start < 1200; ) {
    try {
      vm.runInThisContext(`{${loop}}`, { timeout: 4 });
    } catch {
      // It timed out.
    }
  }
  for (let wait = 40; wait < 160; wait += 6) {
    const worker = new Worker(`const finished = require("worker_threads").workerData; ${loop}`, { eval: true, workerData: finished });
    await once(worker, "online");
    await sleep(wait);
    await worker.terminate();
  }
  console.log(finished[0]);
  for (let i = 0; i < 10; i++) process.on("exit", () => {});
  console.log(vm.runInNewContext("new Error().stack").split("\n").slice(0, 4));
}

main();
