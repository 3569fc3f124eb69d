// spin.cjs ROUNDS: computes and allocates.

/** @param {number} x */
function multiply(x) {
  /** @type {Map<number, number[]>} */
  const seen = new Map();
  for (let i = 0; i < 100_000; i++) {
    x = (Math.imul(x, 1664525) + 1013904223) | 0;
    seen.set(x >>> 22, [x]);
  }
  return x + seen.size;
}

let value = 1;
for (let rounds = Number(process.argv[2]); rounds > 0; rounds--) value = multiply(value);
console.log(value);
