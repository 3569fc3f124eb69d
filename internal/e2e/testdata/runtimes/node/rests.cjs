// Waits for V8's sampling thread to come and to go, and then works until it has come again.
"use strict";

const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

function sampled() {
  return fs.readdirSync("/proc/self/task").some((tid) => {
    try {
      return fs.readFileSync(`/proc/self/task/${tid}/comm`, "utf8").startsWith("v8:ProfEvntProc");
    } catch {
      return false;
    }
  });
}

function compute() {
  let sum = 0;
  for (let i = 0; i < 1e7; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function afterRest() {
  while (!sampled()) compute();
  for (const start = process.cpuUsage().user; process.cpuUsage().user - start < 4e5; ) compute();
}

async function main() {
  while (!sampled()) await sleep(100);
  while (sampled()) await sleep(1000);
  afterRest();
}

main();
