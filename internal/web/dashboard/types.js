// The parts of the collector's answers that the pages read. docs/api.md and docs/report.md describe them.

/**
 * @typedef {Record<string, string>} Labels
 * @typedef {{name: string, usd: number}} Line
 * @typedef {{data?: import("../model.js").GraphData, error?: string}} Drawing A graph, or why there is none.
 *
 * @typedef {{sandboxes: number, usd?: number, wasted_usd?: number, wall_seconds: number, idle_seconds: number,
 *   cpu_seconds: number, memory_gib_hours: number}} Totals
 * @typedef {Totals & {name: string, other?: boolean, series: {usd?: number[], cpu_cores: number[], memory_bytes: number[]}}} Group
 * @typedef {Totals & {id: string, tier?: string, card?: string, labels?: Labels}} Ranked
 *
 * @typedef {object} Overview
 * @property {string} [from]
 * @property {string} [to]
 * @property {number} step_seconds
 * @property {number} steps
 * @property {string} by
 * @property {Totals} totals
 * @property {Line[]} lines
 * @property {{name: string, date?: string, second_hand?: boolean}[]} cards
 * @property {{needs: string, sandboxes: number}[]} unpriced
 * @property {Group[]} groups
 * @property {Ranked[]} dearest
 * @property {Ranked[]} wasteful
 * @property {{kind: string, sandboxes: number, examples: {sandbox: string, summary: string}[]}[]} findings
 * @property {{sandboxes: number, missing: number, worst: {sandbox: string, missing: number, missing_seconds: number}[]}} gaps
 * @property {{name: string, sandboxes: number, cpu_seconds: number, agent_cpu_seconds: number,
 *   overhead?: {cpu_seconds: number, cpu_share: number, memory_bytes?: number}}[]} tiers
 * @property {{key: string, values: string[]}[]} labels
 * @property {{figures: number, findings: number, too_large: number}} pending
 *
 * @typedef {{id: string, tier?: string, provider?: string, labels?: Labels, start?: string, end?: string,
 *   wall_seconds?: number, cpu_seconds?: number, usd?: number}} Listed
 *
 * @typedef {{card: string, model: string, card_date: string, second_hand: boolean}} Card
 * @typedef {{name: string, kind: string, calls: number, cpu_seconds: number, wall_seconds: number, peak_rss_bytes?: number,
 *   retained_bytes?: number, shared_cpu_seconds?: number}} Activity
 *
 * @typedef {object} BillParts
 * @property {number} total_usd
 * @property {number} per_thousand_usd
 * @property {number} [bucket_error_usd]
 * @property {{vcpus?: number, memory_bytes?: number, vcpus_from?: string, memory_from?: string, disk_bytes?: number, disk_from?: string}} size
 * @property {string} cpu_basis
 * @property {Line[]} charges
 * @property {Line[]} lines
 * @property {Line[]} by_phase
 * @property {Line[]} by_tool
 * @property {Line[]} by_program
 * @property {Line[]} by_function
 * @property {string[]} [left_out]
 * @property {{calls_usd: number, sandbox_share: number}} [models]
 * @property {{saves_usd: number, summary: string, message: string}[]} [advice]
 * @typedef {Card & BillParts} Cost
 *
 * @typedef {object} Sandbox
 * @property {string} id
 * @property {string} [tier]
 * @property {string} [runtime]
 * @property {string} [provider]
 * @property {Labels} [labels]
 * @property {string} [start]
 * @property {number} [exit_code]
 * @property {boolean} [oom_killed]
 * @property {number} wall_seconds
 * @property {{total_seconds: number, agent_seconds: number}} cpu
 * @property {{rss_peak_bytes?: number, sandbox_peak_bytes?: number, heap_held_bytes?: number, heap_live_bytes?: number, limit_bytes?: number}} memory
 * @property {{cpu_seconds: number, memory_bytes?: number}} [overhead]
 * @property {{running: boolean, cold_start_seconds?: number}} [host]
 * @property {{waiting_share: number}} [waiting]
 * @property {Activity[]} [tools]
 * @property {Activity[]} [phases]
 * @property {Activity[]} [waits]
 * @property {{name: string, parent?: string, wall_seconds: number, cpu_seconds: number, rss_peak_bytes?: number, finished: boolean}[]} [branch_tree]
 * @property {{kind: string, summary?: string, message?: string}[]} [findings]
 * @property {Cost} [cost]
 * @property {string} [cost_unknown]
 * @property {{unfinished: number}} delivery
 *
 * @typedef {{assumed: string[], quotes: (Card & {total_usd?: number, month_usd?: number, unknown?: string, assumed?: string[], left_out?: string[]})[]}} WhatIf
 * @typedef {{sandbox: Sandbox, whatIf?: WhatIf, unseen?: string[], cpu: Drawing}} SandboxView
 *
 * @typedef {object} Screen What a view makes of a place.
 * @property {string} title
 * @property {Node[]} nodes
 * @property {() => void} [fill] Fills its slots, once the nodes are on the page.
 *
 * @typedef {import("./collector.js").Collector | import("./recording.js").Recorded} Source
 */

export {};
