// Every Node process of the workload loads this file, so the oldest must be able to parse it.
"use strict";

try {
  const versions = process.versions;
  const flags = process.execArgv.join(" ") + " " + process.env.NODE_OPTIONS;
  const foreign = versions.electron || versions.bun || versions.deno;
  // The permission model forbids the inspector, and a snapshot cannot hold a worker.
  const forbidden = process.permission || flags.indexOf("--build-snapshot") >= 0;
  // Before 18.16 and 19.8, Node aborts when a worker ends a session with the main thread.
  const major = Number(versions.node.split(".")[0]);
  const minor = Number(versions.node.split(".")[1]);
  const sound = major >= 20 || (major === 18 && minor >= 16) || (major === 19 && minor >= 8);
  if (sound && process.env.SANDPROF_AGENT && !foreign && !forbidden) {
    require("./thread.cjs").install(flags);
  }
} catch (ignored) { // eslint-disable-line no-unused-vars
  // The program runs without stacks, and the agent says so.
}

Object.keys(require.cache).forEach(function (file) {
  if (file.indexOf(__dirname + "/") === 0) delete require.cache[file];
});
