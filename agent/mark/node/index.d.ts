export type Kind = "tool" | "phase" | "wait" | "checkpoint" | "restore" | "ready";

export interface Call {
  /** Adds to what the open call cost, as a model's does, in US dollars. */
  addCost(usd: number): void;
  /** Ends the call, if it is open. */
  end(): void;
}

export interface Options {
  /** A W3C traceparent. The call's span becomes its child. */
  traceparent?: string;
}

/** Runs `work` as a tool call, which lasts until it returns or its promise settles. */
export function tool<T>(name: string, work: () => T, options?: Options): T;
/** Runs `work` as a phase, such as planning. */
export function phase<T>(name: string, work: () => T, options?: Options): T;
/** Runs `work` as time spent waiting, as for a model. */
export function wait<T>(name: string, work: () => T, options?: Options): T;
/** Runs `work` as the restoring of a snapshot. */
export function restore<T>(name: string, work: () => T, options?: Options): T;
/** Waits, 5 s at most, until the profile so far is exported, and then runs `work` as the taking of a snapshot. */
export function checkpoint<T>(name: string, work?: () => T): Promise<Awaited<T> | undefined>;
/** Begins a call that lasts until its `end()` is called, or the process ends. */
export function begin(kind: Kind, name?: string, options?: Options): Call;
/** Marks a moment. */
export function event(kind: Kind, name?: string): void;
/** Adds to what the call whose `work` is running cost, in US dollars. Outside any, it counts for the wait "model". */
export function addCost(usd: number): void;
/** Says that start-up is over and the task begins. */
export function ready(): void;
