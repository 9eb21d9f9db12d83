/**
 * The stream that a session's watches share. It lasts for as long as one of them is on it.
 *
 * The stream is read at once and each watch is handed its replies, so a watch that nobody reads holds up no other. One that
 * has too much unread is closed. Its reader finds that it has ended once it has had the rest, and opens it again from its
 * revision.
 * @module
 */

import { PassThrough } from "node:stream";
import { framed } from "./channel.js";
import type { Line } from "./connection.js";
import type * as v1 from "./generated.js";
import { Unavailable } from "./refusal.js";
import { replies, type Sender, senderKey } from "./send.js";
import { isUnknownCall, refusalOf } from "./status.js";
import { encode, type Request } from "./wire.js";

/** A stream that misses four progress marks is taken for dead. */
const SILENCE_MS = 20_000;
/** A watch is closed when it has this many events unread. A reply counts as one more than it has. */
const UNREAD_EVENTS = 512;
/** A huge path would end the stream, and so the other watches. */
const REQUEST_BYTES = 8 << 10;

/** What has come for one watch. */
class Inbox {
  readonly #unread: v1.WatchResponse[] = [];
  unreadEvents = 0;
  #end: { why: unknown } | undefined;
  #wake = () => {};

  put(reply: v1.WatchResponse): void {
    this.#unread.push(reply);
    this.unreadEvents += 1 + reply.events.length;
    this.#wake();
  }

  /** Without a reason, the watch only ends. */
  end(why?: unknown): void {
    this.#end ??= { why };
    this.#wake();
  }

  async *read(): AsyncGenerator<v1.WatchResponse, void> {
    for (;;) {
      const reply = this.#unread.shift();
      if (reply) {
        this.unreadEvents -= 1 + reply.events.length;
        yield reply;
      } else if (this.#end) {
        if (this.#end.why) throw this.#end.why;
        return;
      } else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    }
  }
}

class Stream {
  readonly #requests = new PassThrough();
  readonly #inboxes = new Map<number, { inbox: Inbox; stopListening(): void }>();
  readonly #unused = new AbortController();
  #lastTag = 0;

  constructor(
    sender: Sender,
    line: Line,
    private readonly forget: () => void,
  ) {
    void this.#read({ ...sender, signal: this.#unused.signal }, line);
  }

  add(open: Request<"Watch">, signal: AbortSignal | undefined): Inbox {
    const [tag, inbox] = [++this.#lastTag, new Inbox()];
    const abort = () => this.#close(tag, new Unavailable("the call's signal was aborted"));
    signal?.addEventListener("abort", abort);
    this.#inboxes.set(tag, { inbox, stopListening: () => signal?.removeEventListener("abort", abort) });
    this.#requests.write(framed(encode("WatchStream", { tag, open })));
    return inbox;
  }

  #close(tag: number, why?: unknown): void {
    this.#requests.write(framed(encode("WatchStream", { tag })));
    this.#end(tag, why);
  }

  #end(tag: number, why: unknown): void {
    const watch = this.#inboxes.get(tag);
    if (!watch) return;
    this.#inboxes.delete(tag);
    watch.stopListening();
    watch.inbox.end(why);
    if (this.#inboxes.size) return;
    this.forget();
    this.#unused.abort();
  }

  async #read(sender: Sender, line: Line): Promise<void> {
    let failure: unknown;
    try {
      for await (const message of replies(sender, line, "WatchStream", this.#requests, SILENCE_MS)) {
        for (const tagged of message.replies) this.#deliver(tagged);
      }
    } catch (why) {
      failure = why;
    }
    for (const tag of [...this.#inboxes.keys()]) this.#end(tag, failure);
  }

  #deliver({ tags, reply, refusal }: v1.TaggedReply): void {
    for (const [at, tag] of tags.entries()) {
      const inbox = this.#inboxes.get(tag)?.inbox;
      if (refusal) this.#end(tag, refusalOf(refusal));
      if (!inbox || !reply) continue;
      if (inbox.unreadEvents >= UNREAD_EVENTS) this.#close(tag);
      // Each watch gets events of its own, since its reader may change them.
      else inbox.put(at === 0 ? reply : structuredClone(reply));
    }
  }
}

/** Each line's streams by session, or `null` if its daemon is too old for them. */
const byLine = new WeakMap<Line, Map<string, Stream> | null>();

/** Yields the replies of a watch, until the sender's signal is aborted. */
export async function* watchReplies(
  sender: Sender,
  line: Line,
  request: Request<"Watch">,
): AsyncGenerator<v1.WatchResponse, void> {
  const body = encode("Watch", request);
  if (!byLine.has(line)) byLine.set(line, new Map());
  const streams = byLine.get(line);
  if (streams && body.length <= REQUEST_BYTES && !sender.signal?.aborted) {
    const key = senderKey(sender);
    const stream = streams.get(key) ?? new Stream(sender, line, () => streams.delete(key));
    streams.set(key, stream);
    try {
      return yield* stream.add(request, sender.signal).read();
    } catch (why) {
      if (!isUnknownCall(why)) throw why;
      byLine.set(line, null);
    }
  }
  yield* replies(sender, line, "Watch", body, SILENCE_MS);
}
