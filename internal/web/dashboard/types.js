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
 * @typedef {{value: number, at_least?: boolean}} Quantile
 * @typedef {{sandboxes?: number, bound?: string, by_memory?: number, scattered?: number, independent?: number, by_mean: number}} Fit
 * @typedef {{node_memory_bytes: number, node_cores?: number, risk: number, sandboxes: number, on_rss?: number, at_once: number, measured_seconds: number,
 *   resolution_seconds: number, with_overhead: number, overhead_bytes?: number, cores_each?: number, by_cpu?: number, by_peak: number, by_highest_peak: number,
 *   resident: Fit, paused: Fit, pause_after_seconds: number, refused?: string, warnings: string[]}} Density
 *
 * @typedef {object} Job
 * @property {number} sandboxes
 * @property {number} running
 * @property {number} silent
 * @property {number} [pending]
 * @property {string} [start]
 * @property {string} [end]
 * @property {{figure: string, sandboxes: number, p50: Quantile, p90: Quantile, p99: Quantile, max: Quantile}[]} percentiles
 * @property {{label: string, count: number, judged: number, least_rollouts: number, outlier_count: number,
 *   outliers: {sandbox: string, task: string, figure: string, value: number, median: number, rollouts: number, running?: boolean}[]}} tasks
 * @property {Density} [density]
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
 * @property {{total_seconds: number, agent_seconds: number, host_seconds?: number}} cpu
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
 * @property {Promise<unknown>} [later] A part that is still on its way. The view is drawn again when it has come.
 *
 * @typedef {import("./collector.js").Collector | import("./recording.js").Recorded} Source
 */

export {};
