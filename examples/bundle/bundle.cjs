// A build in Node, whose tools spend their CPU in JavaScript and in zlib. Usage: bundle.cjs [ROUNDS]
const zlib = require("node:zlib");
const sandprof = require("../../agent/mark/node");

/** @param {number} round */
function generateModules(round) {
  const line = (/** @type {number} */ n) => `export function handler${n}(request) { return request.items[${n % 97}] * ${round}; }`;
  return Array.from({ length: 30000 }, (_, n) => line(n)).join("\n");
}

/** @param {string} source */
function shortenNames(source) {
  const short = new Map();
  return source.replace(/[a-z]\w+/g, (name) => {
    if (!short.has(name)) short.set(name, `_${short.size.toString(36)}`);
    return short.get(name);
  });
}

/** @param {number} rounds */
async function main(rounds) {
  sandprof.ready();
  for (let round = 0; round < rounds; round++) {
    await sandprof.wait("model", () => new Promise((resolve) => setTimeout(resolve, 800)));
    const source = sandprof.tool("generate", () => generateModules(round));
    const minified = sandprof.tool("minify", () => shortenNames(source));
    sandprof.tool("compress", () => zlib.gzipSync(minified, { level: 9 }));
  }
}

main(Number(process.argv[2] ?? 10));
