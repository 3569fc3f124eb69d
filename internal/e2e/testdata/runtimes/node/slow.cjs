// For an emulated machine, on which the hook takes seconds to start: divides CPU 60:40 after a long
// warm-up, and leaves the true split in the file "split".
"use strict";

const fs = require("node:fs");

function threadSeconds() {
  const fields = fs.readFileSync("/proc/thread-self/stat", "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

/** @param {number} seconds */
function burn(seconds) {
  const start = threadSeconds();
  // Each reading makes garbage, whose collection has no JavaScript stack.
  while (threadSeconds() - start < seconds) {
    for (let i = 0; i < 3e7; i++);
  }
  return threadSeconds() - start;
}

const heavy = () => burn(6);
const light = () => burn(4);

burn(8);
fs.writeFileSync("split", JSON.stringify({ heavy: heavy(), light: light() }));
burn(1);
