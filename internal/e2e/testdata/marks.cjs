// Marks as overlap.py does, with the helper for Node.
const sandprof = require("./node");

/** @param {number} milliseconds */
function spin(milliseconds) {
  const start = process.cpuUsage();
  for (let used = 0; used < milliseconds * 1000; ) {
    const { user, system } = process.cpuUsage(start);
    used = user + system;
  }
}

async function main() {
  sandprof.ready();
  sandprof.phase("nesting", () => sandprof.tool("outer_200", () => {
    spin(200);
    sandprof.tool("inner_400", () => spin(400));
  }));
  await sandprof.wait("model", async () => {
    for (const usd of [0.125, 0.125, NaN, undefined]) sandprof.addCost(/** @type {number} */ (usd));
    // A timer counts from when the event loop last read the clock, so one can end early.
    const end = performance.now() + 300;
    while (performance.now() < end) await new Promise((resolve) => setTimeout(resolve, end - performance.now()));
  });
  await sandprof.tool("failing", () => Promise.reject(new Error("expected"))).catch(() => {});
  await sandprof.checkpoint("save");
  for (let i = 0; i < 2000; i++) sandprof.tool("quick", () => i);
  sandprof.begin("tool", "unclosed");
  console.log("done");
}

main();
