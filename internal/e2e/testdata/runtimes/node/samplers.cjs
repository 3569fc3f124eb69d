"use strict";

const fs = require("node:fs");

// Returns the ids of V8's sampling threads, of which each thread that is being profiled starts one.
module.exports = () =>
  fs.readdirSync("/proc/self/task").filter((tid) => {
    try {
      return fs.readFileSync(`/proc/self/task/${tid}/comm`, "utf8").startsWith("v8:ProfEvntProc");
    } catch {
      return false;
    }
  }).map(Number);
