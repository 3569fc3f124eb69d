// Holds 32 MiB, and then allocates in one synchronous loop until the file "stop" exists.
"use strict";

const fs = require("node:fs");

const held = Array.from({ length: 32 }, () => new Array(1 << 17).fill(0.5));

function litter() {
  return new Array(1000).fill(held.length);
}

function endless() {
  while (!fs.existsSync("stop")) {
    for (let i = 0; i < 200; i++) held[32] = litter();
    // It spares the machine, and is still no turn of the event loop.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  }
}

endless();
