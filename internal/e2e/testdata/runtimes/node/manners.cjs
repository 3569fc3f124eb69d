// manners.cjs ENDING: works until a profiler has had time to interrupt it, prints what it can see, and ends in some way.
"use strict";

const { execSync } = require("node:child_process");
const inspector = require("node:inspector");

function work(seconds) {
  const used = () => process.cpuUsage().user + process.cpuUsage().system;
  for (const start = used(); used() - start < seconds * 1e6; ) {
    debugger; // eslint-disable-line no-debugger
  }
}

function profileItself() {
  const session = new inspector.Session();
  session.connect();
  session.on("inspectorNotification", ({ method }) => console.log(method));
  for (const method of ["Profiler.enable", "Profiler.start", "HeapProfiler.startSampling"]) session.post(method);
  work(0.2);
  for (const method of ["Profiler.stop", "HeapProfiler.stopSampling"]) session.post(method, (error) => console.log(method, error));
}

process.on("worker", () => console.log("a worker"));
Promise.resolve().then(() => console.log("a microtask"));
process.nextTick(() => console.log("a tick"));
/(matched)/.test("matched");
work(0.25);
console.log(RegExp.$1, Object.keys(require.cache).length, process.getActiveResourcesInfo(), process.title);
console.log(String(execSync("echo a child")), Error.stackTraceLimit, typeof Error.prepareStackTrace);

({
  throw() {
    throw "thrown";
  },
  signal: () => process.kill(process.pid, "SIGTERM"),
  profile: profileItself,
})[process.argv[2]]?.();
