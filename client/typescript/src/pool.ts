/**
 * The calls on leases and on the pool, which are part of `Memory`. The pool hands paths to workers that may die or hang.
 * @module
 */

import type { Options } from "./client.js";
import { Commits } from "./commits.js";
import type * as v1 from "./generated.js";
import { Claim, Lease } from "./lease.js";
import type { Listing } from "./listing.js";
import { Busy, OutcomeUnknown, PoolEmpty, Refusal, StoreFull, Unauthenticated, Unavailable } from "./refusal.js";
import { milliseconds, object, wrongType } from "./wire.js";

export interface ClaimOptions extends Options<"Claim", "folder" | "untilFinished" | "waitMs"> {
  /** Once nothing is waiting or held, how long to wait for more work to be offered. */
  waitMs?: number;
  /** First puts the page back as it was when it was offered, so that a dead worker's facts are not there twice. */
  clean?: boolean;
}

const PATHS_PER_CALL = 1000;
/** One request waits this long for work, which is far less than the time in which it can be retried. */
const CLAIM_WAIT_MS = 20_000;
/** These refusals are not about one page, so the next claim would meet them too. */
const ABOUT_ALL = [Busy, OutcomeUnknown, StoreFull, Unauthenticated, Unavailable];

async function inParts(
  paths: readonly string[],
  call: (paths: string[]) => Promise<{ work: v1.Work[] }>,
): Promise<v1.Work[]> {
  if (!Array.isArray(paths)) throw new TypeError("paths must be an array");
  const work = [];
  for (let at = 0; at < paths.length; at += PATHS_PER_CALL)
    work.push(...(await call(paths.slice(at, at + PATHS_PER_CALL))).work);
  return work;
}

/** Says whether a claim's page is clean. One that cannot be put back, as after a purge, is given back. */
async function cleaned(claim: Claim): Promise<boolean> {
  try {
    await claim.clean();
    return true;
  } catch (why) {
    await claim.release(`the page could not be cleaned: ${(why as Error).message}`);
    if (why instanceof Refusal && !ABOUT_ALL.some((Kind) => why instanceof Kind)) return false;
    throw why;
  }
}

export class Pool extends Commits {
  /** Takes the lease on a page that the caller owns. Without a renewal it lives for `ttlMs`, 30 seconds by default. */
  async lease(path: string, options?: Options<"AcquireLease", "path">): Promise<Lease<this>> {
    return new Lease(this, (await this.call("AcquireLease", { ...object(options), path })).lease);
  }

  /** For a manager: ends whichever lease a page has, or only the one with this `fence`. */
  async breakLease(path: string, options?: Options<"BreakLease", "path">): Promise<v1.Lease> {
    return (await this.call("BreakLease", { ...object(options), path })).lease;
  }

  /** Lists the live leases below a folder. */
  leases(folder = ""): Promise<Listing<v1.Lease>> {
    return this.listing("ListLeases", { folder }, (it) => it.leases);
  }

  /** For a manager: offers pages as work, whether or not they exist. Each 1,000 are offered all or none. */
  offer(paths: readonly string[], options?: Options<"Offer", "paths">): Promise<v1.Work[]> {
    return inParts(paths, (paths) => this.call("Offer", { ...object(options), paths }));
  }

  /** For a manager: takes paths out of the pool. */
  withdraw(paths: readonly string[]): Promise<v1.Work[]> {
    return inParts(paths, (paths) => this.call("Withdraw", { paths }));
  }

  /** Claims the next path in a folder. While others hold work that may come back, it waits. `undefined` means that none is left. */
  async nextClaim(folder = "", given: ClaimOptions = {}): Promise<Claim<this> | undefined> {
    const { waitMs = 0, clean = false, ...options } = object(given);
    if (typeof clean !== "boolean") throw wrongType("clean", "a boolean", clean);
    milliseconds("waitMs", waitMs);
    // This is when the pool was first found with nothing waiting or held.
    let idleSince: number | undefined;
    for (;;) {
      const untilFinished = idleSince === undefined;
      const leftMs = idleSince === undefined ? CLAIM_WAIT_MS : idleSince + waitMs - performance.now();
      if (leftMs <= 0) return undefined;
      try {
        const { lease, work } = await this.call("Claim", {
          ...options,
          folder,
          untilFinished,
          waitMs: Math.min(leftMs, CLAIM_WAIT_MS),
        });
        const claim = new Claim(this, lease, work);
        if (!clean || (await cleaned(claim))) return claim;
        idleSince = undefined;
      } catch (why) {
        if (!(why instanceof PoolEmpty)) throw why;
        idleSince = why.held ? undefined : (idleSince ?? performance.now());
      }
    }
  }

  /** Lists the work at a page or in a folder, by path. */
  work(path = "", options?: Options<"ListWork", "path">): Promise<Listing<v1.Work>> {
    return this.listing("ListWork", { ...object(options), path }, (it) => it.work);
  }

  /** Counts the work in a folder by its state. */
  countWork(folder = ""): Promise<v1.CountWorkResponse> {
    return this.call("CountWork", { folder });
  }
}
