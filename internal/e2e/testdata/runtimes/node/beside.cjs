// beside.cjs SCRIPT ARGUMENT...: under --cpu-prof, runs a script once the hook samples too, so that both see all of it.
"use strict";

const samplers = require("./samplers.cjs");

function work(seconds, done) {
  for (const end = process.cpuUsage().user + seconds * 1e6; process.cpuUsage().user < end && !done(); ) {
    for (let i = 0; i < 2e6; i++);
  }
}

work(5, () => samplers().length > 1);
// The first samples also get some of the CPU from before them.
work(0.2, () => false);
process.argv.splice(1, 1);
require(process.argv[1]);
