/**
 * Sends a request, and tries it again while the daemon is away or busy.
 *
 * All tries of a write carry one request id, so the write takes effect at most once. If a try may have been applied and
 * no later try settles that, the write throws `OutcomeUnknown`. It is never reported as not applied.
 * @module
 */

import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Connection, Line } from "./connection.js";
import type { Calls } from "./generated.js";
import {
  Busy,
  Damaged,
  OutcomeUnknown,
  Refusal,
  StoreFull,
  TooLarge,
  Unauthenticated,
  Unavailable,
} from "./refusal.js";
import { type Sender, send, TRY_MS } from "./send.js";
import { canShare, sendShared } from "./shared-calls.js";
import { encode, type Reply, type Request } from "./wire.js";

/** A try that lasts this long had a live daemon, since pings give up a silent one sooner. */
const SERVED_MS = 20_000;
/** The pause stays short, because after a restart a lease may have only a second to be renewed. */
const LONGEST_PAUSE_MS = 250;
const REQUEST_BYTES = (4 << 20) - 1024;
/** The daemon gives these before it has looked for the request's id, so they say nothing of an earlier try. */
const ABOUT_ONE_TRY: unknown[] = [Refusal, Unavailable, Busy, Unauthenticated, StoreFull, Damaged, OutcomeUnknown];
const CASUALTY_HINT = "see those daemons' output before you send it again, since it may be what stopped them";

/** A connection, with what one client adds to its calls. */
export interface Caller extends Sender {
  readonly connection: Connection;
  readonly retryForMs: number;
  /** The fences of the leases that the client writes under, by folded path. */
  readonly fences: ReadonlyMap<string, { path: string; fence: number }>;
}

/** The pauses between tries. They grow, with jitter so that clients do not retry together. */
export class Backoff {
  failingSince: number | undefined;
  #pauseMs = 4;

  constructor(private readonly caller: Caller) {}

  /** Sleeps and returns true, unless the client's time for retries is over. */
  async pause(): Promise<boolean> {
    const { retryForMs, signal } = this.caller;
    this.failingSince ??= performance.now();
    if (performance.now() - this.failingSince >= retryForMs) return false;
    this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS);
    return sleep((this.#pauseMs * (1 + Math.random())) / 2, true, { signal }).catch(() => false);
  }
}

/** Returns a signal that is aborted when either is, and that any number of calls may listen to. */
export function eitherSignal(one: AbortSignal, other: AbortSignal | undefined): AbortSignal {
  const sources = other ? [one, other] : [one];
  // Node 20 collects the signal of a timeout that only such a signal refers to, which then never fires.
  const signal = Object.assign(AbortSignal.any(sources), { sources });
  setMaxListeners(0, signal);
  return signal;
}

/** Settles as `work` does, or throws as soon as the signal is aborted. */
function unlessAborted<T>(work: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work();
  return new Promise((resolve, reject) => {
    const abort = () =>
      reject(Object.assign(new Unavailable("the call's signal was aborted"), { cause: signal.reason }));
    if (signal.aborted) return abort();
    signal.addEventListener("abort", abort);
    work()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", abort));
  });
}

/** The tries of one request. */
class Tries {
  /** When the first try with an unknown outcome began, on both clocks, since the steady one stands still in a sleeping laptop. */
  inDoubtSince: [steady: number, wall: number] | undefined;
  /** Each try that was cut off, with its daemon if that went down with it. */
  #cutOff: { at: number; lost: string[] }[] = [];

  constructor(private readonly caller: Caller) {}

  /** The age is never 0, which tells the daemon of a first try. */
  get ageMs(): number | undefined {
    const since = this.inDoubtSince;
    return since && Math.max(performance.now() - since[0], Date.now() - since[1], 0.001);
  }

  /** One daemon may die of anything. A request that was cut off twice while two went down may be killing them. */
  #checkCasualties(): void {
    const { connection } = this.caller;
    const [first, second] = this.#cutOff;
    if (!first || !second || connection.route.addresses.length < 2) return;
    const [one, other] = new Set([...this.#cutOff.flatMap((it) => it.lost), ...connection.unreachableSince(first.at)]);
    if (!other) return;
    const message = `${one} and ${other} both went down while this request was being tried, so it was not sent again`;
    throw new OutcomeUnknown(message, { hint: CASUALTY_HINT });
  }

  async run<T>(attempt: (line: Line) => Promise<T>, waitMs = 0): Promise<T> {
    const { connection, signal } = this.caller;
    const backoff = new Backoff(this.caller);
    for (;;) {
      const began: [number, number] = [performance.now(), Date.now()];
      let line: Line | undefined;
      try {
        line = await unlessAborted(() => connection.line(), signal);
        this.#checkCasualties();
        return await attempt(line);
      } catch (why) {
        if (why instanceof OutcomeUnknown) {
          this.inDoubtSince ??= began;
          if (signal?.aborted || why.hint === CASUALTY_HINT) throw why;
          this.#cutOff.push({ at: began[0], lost: line?.channel.isLost ? [line.channel.address] : [] });
        }
        const isAway = why instanceof OutcomeUnknown || why instanceof Unavailable;
        // The admin token is read again too, since it may have been rotated.
        if (line && (isAway || why instanceof Unauthenticated) && !signal?.aborted) connection.discard(line);
        if (!isAway && !(why instanceof Busy)) throw why;
        const tookMs = performance.now() - began[0];
        if (!line) {
          backoff.failingSince ??= began[0];
        } else if (waitMs && tookMs >= SERVED_MS && tookMs < TRY_MS + waitMs) {
          // A call that waited long for its turn was being served, so the outage is new.
          backoff.failingSince = undefined;
          this.#cutOff = this.#cutOff.slice(-1);
        }
        this.#checkCasualties();
        if (!(await backoff.pause())) throw why;
      }
    }
  }
}

/** Retries an attempt that is safe to repeat, so its outcome is never unknown. */
export async function repeat<T>(caller: Caller, attempt: (line: Line) => Promise<T>): Promise<T> {
  try {
    return await new Tries(caller).run(attempt);
  } catch (why) {
    if (!(why instanceof OutcomeUnknown)) throw why;
    throw new Unavailable(why.message, {
      hint: why.hint === CASUALTY_HINT ? why.hint : "check that the daemon is running",
    });
  }
}

export async function read<Name extends keyof Calls>(
  caller: Caller,
  name: Name,
  request: Request<Name>,
  timeoutMs = TRY_MS,
): Promise<Reply<Name>> {
  const body = encode(name, request);
  const tryOnce = canShare(name, request, body) ? sendShared : send;
  return repeat(caller, (line) => tryOnce(caller, line, name, body, timeoutMs));
}

export async function write<Name extends keyof Calls>(
  caller: Caller,
  name: Name,
  request: Request<Name>,
): Promise<Reply<Name>> {
  const { requestId, waitMs = 0 } = request as Request<"Commit">;
  // Ids that start with the time land together in the daemon's table.
  const id = requestId?.id || (BigInt(Date.now()) * 1_000_000n).toString(16) + randomBytes(10).toString("hex");
  const body = encode(name, { ...(request as object), requestId: { ...requestId, id } } as Request<Name>);
  if (body.length > REQUEST_BYTES) {
    throw new TooLarge(`the request has ${body.length} bytes, more than gRPC carries`, {
      hint: "shorten it, or split it into smaller parts",
    });
  }
  const tries = new Tries(caller);
  const tryOnce = canShare(name, request, body) ? sendShared : send;
  const attempt = (line: Line) => {
    // Protobuf merges messages that are joined, so a retry need not read the caller's objects again.
    const { ageMs } = tries;
    const aged = ageMs ? Buffer.concat([body, encode(name, { requestId: { ageMs } } as Request<Name>)]) : body;
    return tryOnce(caller, line, name, aged, TRY_MS + waitMs);
  };
  try {
    return await tries.run(attempt, waitMs);
  } catch (why) {
    if (!tries.inDoubtSince || !(why instanceof Refusal) || !ABOUT_ONE_TRY.includes(why.constructor)) throw why;
    const hint =
      (why instanceof OutcomeUnknown && why.hint) || "retry with the same request id, or read to see what happened";
    throw new OutcomeUnknown(`request ${id} may or may not have been applied: ${why.message}`, { hint, requestId: id });
  }
}
