/**
 * Keeps a client's current channel, and turns to the next address when that fails.
 * @module
 */

import { Channel, type Timeouts } from "./channel.js";
import { Unavailable } from "./refusal.js";
import type { Route } from "./route.js";

const ONE_ADDRESS: Timeouts = { connectMs: 3000, pingIntervalMs: 5000, pingTimeoutMs: 10_000 };
/** A client with other addresses to try waits about as long as the daemons wait for a silent leader. */
const SEVERAL_ADDRESSES: Timeouts = { connectMs: 1000, pingIntervalMs: 1000, pingTimeoutMs: 1500 };

/** A channel, with the token that was read for it. */
export interface Line {
  channel: Channel;
  token: string;
}

export class Connection {
  #line: Line | undefined;
  #opening: Promise<Line> | undefined;
  #next = 0;
  /** This says when each of several daemons last failed to answer, unless it has since. */
  readonly #unreachable = new Map<string, number>();

  constructor(readonly route: Route) {}

  /** Calls that find no channel share one attempt to open it. */
  async line(): Promise<Line> {
    if (this.#line?.channel.isOpen) return this.#line;
    this.#opening ??= this.#open().finally(() => {
      this.#opening = undefined;
    });
    return this.#opening;
  }

  async #open(): Promise<Line> {
    const addresses = this.route.find();
    const timeouts = addresses.length > 1 ? SEVERAL_ADDRESSES : ONE_ADDRESS;
    const token = this.route.token();
    const failures = [];
    const start = this.#next % addresses.length;
    for (const address of [...addresses.slice(start), ...addresses.slice(0, start)]) {
      this.#next += 1;
      try {
        this.#line = { channel: await Channel.open(address, this.route.authorities, timeouts), token };
        this.#unreachable.delete(address);
        return this.#line;
      } catch (error) {
        this.#unreachable.set(address, performance.now());
        failures.push(`${address}: ${(error as Error).message}`);
      }
    }
    throw new Unavailable(`cannot reach ${failures.join("; ")}`, {
      hint: "check the address, and that the daemon is running",
    });
  }

  unreachableSince(time: number): string[] {
    return [...this.#unreachable].filter(([, at]) => at > time).map(([address]) => address);
  }

  /** Makes the next call connect again, unless another call has already seen to that. */
  discard(line = this.#line): void {
    if (line !== this.#line) return;
    this.#line = undefined;
    line?.channel.close();
  }
}
