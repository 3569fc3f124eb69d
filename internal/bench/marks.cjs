// marks.cjs SECONDS: what marks.py does.
const sandprof = require("../../agent/mark/node");

sandprof.ready();
console.log("ready");
const start = performance.now();
const never = new Int32Array(new SharedArrayBuffer(4));
let calls = 0;
let spent = 0;
while (calls < 500 * Number(process.argv[2])) {
  const name = `tool ${(calls % 2) * calls}`;
  const before = performance.now();
  sandprof.tool(name, () => {});
  spent += performance.now() - before;
  calls++;
  Atomics.wait(never, 0, 0, Math.max(start + 2 * calls - performance.now(), 0));
}
console.log(2 * calls, (1000 * spent) / (2 * calls));
