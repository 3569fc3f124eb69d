// Waits for V8's sampling thread to come and to go, and then works until it has come again.
"use strict";

const { setTimeout: sleep } = require("node:timers/promises");
const samplers = require("./samplers.cjs");

const sampled = () => samplers().length > 0;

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
