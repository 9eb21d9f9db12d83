/**
 * Follows the changes to pages. The cursor moves only when a whole reply has been taken in, and a stream that breaks is
 * opened again from it, so no event is missed or repeated.
 * @module
 */

import { type Caller, eitherSignal, repeat } from "./caller.js";
import type * as v1 from "./generated.js";
import { Unavailable } from "./refusal.js";
import { watchReplies } from "./shared-watches.js";
import { encode } from "./wire.js";

/**
 * Page events in order, once and without gaps. It resumes by itself after a broken connection or a restart, for as long as
 * its client retries. After an error it is where it was, and can be iterated again. Leaving a loop over it closes it.
 */
export class Watch implements AsyncIterable<v1.Event>, Disposable {
  readonly #closed = new AbortController();
  readonly #caller: Caller;
  readonly #request: { path: string; since?: number };
  #stream: AsyncGenerator<v1.WatchResponse, void> | undefined;
  /** The events that have come and are yet to be returned, with the next one last. */
  #ready: v1.Event[] = [];
  #filling: Promise<void> | undefined;

  private constructor(caller: Caller, path: string, since: number | undefined) {
    this.#caller = { ...caller, signal: eitherSignal(this.#closed.signal, caller.signal) };
    this.#request = { path, since };
  }

  /** @internal */
  static async start(caller: Caller, path: string, since: number | undefined): Promise<Watch> {
    const watch = new Watch(caller, path, since);
    await watch.#open();
    return watch;
  }

  /** Everything up to here has been returned. Give it as `since` to go on in another process. */
  get revision(): number {
    const next = this.#ready.at(-1);
    return next ? next.revision - 1 : (this.#request.since ?? 0);
  }

  async #open(): Promise<void> {
    // A request that is wrong fails here, and not after a connection has been made.
    encode("Watch", this.#request);
    await repeat(this.#caller, async (line) => {
      const stream = watchReplies(this.#caller, line, this.#request);
      await this.#take(stream);
      this.#stream = stream;
    });
  }

  async #take(stream: AsyncGenerator<v1.WatchResponse, void>): Promise<void> {
    const { done, value } = await stream.next();
    if (done) throw new Unavailable("the stream ended");
    this.#ready = value.events.reverse();
    this.#request.since = value.revision;
  }

  async #advance(): Promise<void> {
    try {
      if (this.#stream) return await this.#take(this.#stream);
    } catch {
      // However the stream ends, opening it again gives the daemon's final word.
      this.#stream = undefined;
    }
    await this.#open().catch((why: unknown) => {
      if (!this.#closed.signal.aborted) throw why;
    });
  }

  /** Waits until there is an event, or the watch is closed. Readers that wait together share one step. */
  async #fill(): Promise<boolean> {
    while (!this.#ready.length && !this.#closed.signal.aborted) {
      this.#filling ??= this.#advance().finally(() => {
        this.#filling = undefined;
      });
      await this.#filling;
    }
    return !this.#closed.signal.aborted;
  }

  /** Returns the next commit's events, or none once the watch is closed. */
  async nextCommit(): Promise<v1.Event[]> {
    while (await this.#fill()) {
      const revision = this.#ready.at(-1)?.revision;
      const events = this.#ready.splice(this.#ready.findLastIndex((it) => it.revision !== revision) + 1);
      if (events.length) return events.reverse();
    }
    return [];
  }

  [Symbol.asyncIterator](): AsyncIterator<v1.Event> {
    return {
      next: async () => {
        while (await this.#fill()) {
          const value = this.#ready.pop();
          if (value) return { value };
        }
        return { done: true, value: undefined };
      },
      return: async () => {
        this.close();
        return { done: true, value: undefined };
      },
    };
  }

  /** Ends the watch, and any loop over it. Until then it keeps the process alive. */
  close(): void {
    this.#closed.abort();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
