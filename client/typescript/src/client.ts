/**
 * Reads a client's settings, and makes any call of the protocol. The classes of calls on each subject build on this.
 * @module
 */

import { type Caller, eitherSignal, read, write } from "./caller.js";
import { fold } from "./change.js";
import { Connection } from "./connection.js";
import type { Calls } from "./generated.js";
import { Listing } from "./listing.js";
import { Invalid } from "./refusal.js";
import { Route, type RouteOptions, variable } from "./route.js";
import { method, milliseconds, only, type Reply, type Request, text } from "./wire.js";

export interface MemoryOptions extends RouteOptions {
  /** The label under which its reads and writes are logged, or `MEMHOLD_SESSION`. */
  session?: string;
  /** The agent that admin acts as, or `MEMHOLD_AS`. */
  actAs?: string;
  /** How long to keep trying while the daemon is away or busy, or `MEMHOLD_RETRY_FOR`. It is 30 seconds by default. */
  retryForMs?: number;
}

/** The names of the calls that have one request and one reply. */
export type UnaryCall = { [Name in keyof Calls]: Calls[Name]["kind"] extends "unary" ? Name : never }[keyof Calls];
/** A call's request, less the fields that its method takes as arguments or fills in by itself. */
export type Options<Name extends keyof Calls, Given extends string = never> = Omit<
  Request<Name>,
  Given | "requestId" | "cursor"
>;

const OPTIONS = ["address", "data", "caFile", "token", "tokenFile", "session", "actAs", "retryForMs"];
const RETRY_FOR_MS = 30_000;
const UNITS: [RegExp, number][] = [
  [/^(ms|msec|millis)$/, 1],
  [/^(s|secs?|seconds?|)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
];

/** Reads a duration as the command line does: `500ms`, `1m 30s`, or bare seconds. */
function retryFromVariable(): number {
  const given = variable("MEMHOLD_RETRY_FOR");
  if (!given) return RETRY_FOR_MS;
  let total = 0;
  const rest = given.replace(/(\d+(?:\.\d+)?)\s*([a-z]*)\s*/g, (_, count: string, unit: string) => {
    total += Number(count) * (UNITS.find(([names]) => names.test(unit))?.[1] ?? Number.NaN);
    return "";
  });
  if (!rest && !Number.isNaN(total)) return total;
  throw new Invalid(`MEMHOLD_RETRY_FOR is "${given}", which is not a duration`, {
    hint: "write it as 500ms, 30s or 5m",
  });
}

/** `memhold lease run` and `pool work` hold a lease for the whole of their command. */
function inheritedFences(): Caller["fences"] {
  const [path, fence] = [variable("MEMHOLD_PATH"), variable("MEMHOLD_FENCE")];
  if (!path || !fence) return new Map();
  if (!/^\d+$/.test(fence)) throw new Invalid(`MEMHOLD_FENCE is "${fence}", which is not a number`);
  return new Map([[fold(path), { path, fence: Number(fence) }]]);
}

export class Client {
  /** @internal */
  declare readonly caller: Caller;

  /**
   * Checks the settings. The first call connects.
   *
   * With no address and no data folder, the client uses the profile that `memhold join` saved. Without one it looks in
   * the usual data folder. With no token it uses the folder's admin token, for that folder's daemon alone.
   */
  constructor(options: MemoryOptions = {}) {
    // A misspelt token would otherwise make the caller admin.
    only(options, OPTIONS);
    const actAs = "actAs" in options ? text("actAs", options.actAs) : process.env.MEMHOLD_AS?.trim();
    if (actAs === "")
      throw new Invalid("the agent to act as is empty", { hint: "name one, or leave actAs and MEMHOLD_AS unset" });
    const caller: Caller = {
      connection: new Connection(new Route(options)),
      session: text("session", options.session ?? variable("MEMHOLD_SESSION") ?? ""),
      actAs,
      retryForMs: milliseconds("retryForMs", options.retryForMs ?? retryFromVariable()),
      fences: inheritedFences(),
    };
    // It is hidden, so that printing a client shows no token.
    Object.defineProperty(this, "caller", { value: caller });
  }

  /** @internal */
  with(changes: Partial<Caller>): this {
    return Object.create(Object.getPrototypeOf(this), { caller: { value: { ...this.caller, ...changes } } });
  }

  /** Returns a client for the same agent and connection, under another session label. */
  withSession(label: string): this {
    return this.with({ session: text("label", label) });
  }

  /** Returns a client that keeps trying for this long while the daemon is away or busy. */
  withRetryFor(ms: number): this {
    return this.with({ retryForMs: milliseconds("ms", ms) });
  }

  /**
   * Returns a client whose calls end when the signal is aborted, with their retries and waits. A change that is cut
   * short throws `OutcomeUnknown` if it may have been sent. Any other call throws `Unavailable`.
   */
  withSignal(signal: AbortSignal): this {
    return this.with({ signal: eitherSignal(signal, this.caller.signal) });
  }

  /** Returns a client whose changes to this page carry a lease's fence, as for a lease that another process holds. */
  withFence(path: string, fence: number): this {
    return this.with({ fences: new Map(this.caller.fences).set(fold(path), { path, fence }) });
  }

  /** Closes the connection once its calls have ended. An idle one never keeps the process alive, and a call opens another. */
  close(): void {
    this.caller.connection.discard();
  }

  /** Makes any call that has one reply. It is retried safely, and a change gets a request id if it has none. */
  async call<Name extends UnaryCall>(name: Name, request: Request<Name>): Promise<Reply<Name>> {
    const { input, methodKind } = method(name);
    if (methodKind !== "unary") throw new TypeError(`${name} is a stream`);
    return (input.field.requestId ? write : read)(this.caller, name, request);
  }

  /** @internal */
  listing<Name extends UnaryCall, Item>(
    name: Name,
    request: Request<Name>,
    items: (reply: Reply<Name>) => Item[],
  ): Promise<Listing<Item>> {
    return Listing.start(async (cursor) => {
      const reply = await this.call(name, cursor ? ({ ...(request as object), cursor } as Request<Name>) : request);
      const { nextCursor, revision } = reply as Reply<"ListPages">;
      return { items: items(reply), nextCursor, revision };
    });
  }
}
