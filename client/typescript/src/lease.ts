/**
 * A lease that renews itself, and a claim on work, which is such a lease too.
 *
 * Renewals run on the event loop, so code that blocks it for a whole time to live loses the lease.
 * @module
 */

import { setTimeout as sleep } from "node:timers/promises";
import { read } from "./caller.js";
import { Change } from "./change.js";
import type { Commits } from "./commits.js";
import type * as v1 from "./generated.js";
import { LeaseLost, Refusal, StoreFull } from "./refusal.js";

/** Renewals are at most this far apart, so a holder soon hears that its lease was broken. */
const LONGEST_INTERVAL_MS = 5000;
const SHORTEST_INTERVAL_MS = 10;

/** An owner's exclusive hold on one page. It is renewed until it is released or lost, or the process ends. */
export class Lease<Memory extends Commits = Commits> implements AsyncDisposable {
  readonly path: string;
  /** The number that proves the lease. */
  readonly fence: number;
  /** This client's changes to the page carry the fence. Those of the client that took the lease do not. */
  readonly memory: Memory;
  readonly #ended = new AbortController();
  /** The lease must be renewed and released even after the signal of the client that took it. */
  protected readonly keeper: Memory;

  /** @internal */
  constructor(
    memory: Memory,
    /** The lease as it was granted. Renewals do not change it. */
    readonly granted: v1.Lease,
  ) {
    this.path = granted.path;
    this.fence = granted.fence;
    this.memory = memory.withFence(this.path, this.fence);
    this.keeper = this.memory.with({ signal: undefined });
    this.#renew().catch((why: unknown) => this.#ended.abort(why));
  }

  /**
   * This is aborted when the lease ends, with the refusal that says why. Hand it to whatever does the work. Safety does
   * not depend on it: a change under a lost lease is always refused.
   */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  async #renew(): Promise<never> {
    const { path, fence, ttlMs } = this.granted;
    const { signal } = this;
    // A daemon that comes back gives the lease a fresh time to live, so it is worth waiting for.
    const caller = { ...this.keeper.caller, retryForMs: this.keeper.caller.retryForMs + ttlMs, signal };
    for (let { timeLeftMs } = this.granted; ; ) {
      // The time left is less than an interval only when the longest hold is about to end.
      const interval = Math.max(Math.min(ttlMs / 3, LONGEST_INTERVAL_MS, timeLeftMs), SHORTEST_INTERVAL_MS);
      await sleep(interval, undefined, { signal, ref: false });
      try {
        ({ timeLeftMs } = (await read(caller, "RenewLease", { path, fence }, ttlMs / 2)).lease);
      } catch (why) {
        // On a full disk the daemon still renews the lease, and logs that at a later renewal.
        if (!(why instanceof StoreFull)) throw why;
      }
    }
  }

  protected stopRenewing(): void {
    this.#ended.abort(new LeaseLost("the lease is no longer being renewed", { path: this.path }));
  }

  /**
   * Ends the lease, with a message for the log. It never fails: the lease has then ended or will lapse, and every change
   * under it has had its own answer.
   */
  async release(message = ""): Promise<void> {
    if (this.signal.aborted) return;
    this.stopRenewing();
    await this.keeper.call("ReleaseLease", { path: this.path, fence: this.fence, message }).catch((why: unknown) => {
      if (!(why instanceof Refusal)) throw why;
    });
  }

  /** Runs `work` under the lease, and then releases it. */
  async run<T>(work: (memory: Memory, signal: AbortSignal) => T | Promise<T>): Promise<T> {
    try {
      return await work(this.memory, this.signal);
    } finally {
      await this.release();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}

/** Claimed work. Unless it is marked done before its lease ends, it goes back to the pool, which uses up an attempt. */
export class Claim<Memory extends Commits = Commits> extends Lease<Memory> {
  /** The worker has said what becomes of the work. */
  #isSettled = false;

  /** @internal */
  constructor(
    memory: Memory,
    granted: v1.Lease,
    readonly work: v1.Work,
  ) {
    super(memory, granted);
  }

  /** Marks the work done. `LeaseLost` means that it had already gone back to the pool. */
  async done(): Promise<void> {
    this.#isSettled = true;
    this.stopRenewing();
    await this.keeper.call("MarkDone", { path: this.path, fence: this.fence });
  }

  /** Makes the last change and marks the work done, in one commit. If that is refused, the work goes back. */
  async doneWith(change: Change, message = ""): Promise<v1.PageResult> {
    this.#isSettled = true;
    try {
      const result = await this.memory.apply({ ...change, fence: this.fence, done: true }, { message });
      this.stopRenewing();
      return result;
    } catch (why) {
      await this.release(`its last change was refused with ${why instanceof Refusal ? why.reason : "an error"}`);
      throw why;
    }
  }

  /** Gives the work back. The message says why, for the log. */
  override release(message = ""): Promise<void> {
    this.#isSettled = true;
    return super.release(message);
  }

  /** Runs `work`, and then marks it done. If it throws, the work is given back and the error thrown on. */
  override async run<T>(work: (memory: Memory, signal: AbortSignal) => T | Promise<T>): Promise<T> {
    let result: T;
    try {
      result = await work(this.memory, this.signal);
    } catch (error) {
      // Only the error's name is logged, because its message may hold a secret.
      await this.release(`the worker threw ${error instanceof Error ? error.name : "a value"}`);
      throw error;
    }
    if (!this.#isSettled) await this.done();
    return result;
  }

  /**
   * Puts the page back as it was when the work was offered.
   * @internal
   */
  async clean(): Promise<void> {
    const { path, memory, work } = this;
    if (work.attempt === 1) return;
    const [then, now] = await Promise.all([memory.find(path, { at: work.offeredRevision }), memory.find(path)]);
    if (then)
      await memory.apply(now ? Change.replace(path, then.content, now.revision) : Change.create(path, then.content));
    else if (now) await memory.delete(path, now.revision);
  }
}
