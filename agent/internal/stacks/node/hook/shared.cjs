// What the program's threads and the helper thread agree on.
"use strict";

/**
 * An order asks a thread for a report, and says whether and how it is to sample from then on.
 * @typedef {object} Order
 * @property {number} interval in microseconds, or 0 to stop
 * @property {boolean} fixed whether the user chose the interval
 */

/**
 * A thread's message to the helper.
 * @typedef {object} Reply
 * @property {string} line for the agent; report.go describes it
 * @property {boolean} sampling
 * @property {boolean} [answers] whether it follows an order
 * @property {number} [moves] how often the samples came to another place in the program's code
 * @property {number} [startCost] how long the sampler took to start, in milliseconds
 * @property {boolean} [last] whether the process is ending
 */

module.exports = {
  // The name of the shared words, of the channels, and of the symbol under which an interrupt finds a thread's hook.
  NAME: "sandprof.hook",
  // Indexes of the shared words. Each from FIRST_WORKER on is 0 or a worker's thread id, negated while it is shielded.
  GATE: 0,
  FLUSHED: 1,
  // Whether the main thread is shielded from interrupts, and whether it is sending them to the workers.
  SHIELDED: 2,
  SENDING: 3,
  // How many of the workers' interrupts have yet to start, and how many run.
  UNSTARTED: 4,
  RUNNING: 5,
  // No worker is interrupted before this uptime, in tenths of a second.
  CALM_UNTIL: 6,
  FIRST_WORKER: 7,
  WORDS: 7 + 128,
  // The gate is taken while the helper has a session with the main thread, and shut when the process is ending.
  OPEN: 0,
  TAKEN: 1,
  SHUT: 2,
  INTERRUPT: { expression: 'process[Symbol.for("sandprof.hook")]()', silent: true },
};
