/**
 * gRPC over one HTTP/2 connection to one daemon.
 *
 * A channel exists only once the daemon has greeted it, so one that cannot be reached leaves no write in doubt. While
 * calls are open it pings the daemon and keeps the process alive. An idle one does neither.
 * @module
 */

import { once } from "node:events";
import http2, { type ClientHttp2Session, type IncomingHttpHeaders } from "node:http2";
import { Readable } from "node:stream";
import { OutcomeUnknown, Unavailable } from "./refusal.js";
import { failure } from "./status.js";

/** These say how long a daemon may be silent before the channel gives it up. */
export interface Timeouts {
  connectMs: number;
  pingIntervalMs: number;
  pingTimeoutMs: number;
}

/** A flag for compression and a length come before each message. */
const PREFIX_BYTES = 5;
const STREAM_WINDOW_BYTES = 1 << 20;
/** This is large enough that unread watches cannot hold up the other calls. */
const CONNECTION_WINDOW_BYTES = 1 << 30;

/** Returns a message with its prefix. */
export function framed(message: Uint8Array): Buffer {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** Calls `late` after a time, unless input that came meanwhile cancels it. So a busy event loop is not taken for silence. */
export function whenSilent(ms: number, late: () => void): () => void {
  let check: NodeJS.Immediate | undefined;
  const timer = setTimeout(
    () => {
      check = setImmediate(late);
    },
    Math.min(ms, 2 ** 31 - 1),
  );
  timer.unref();
  return () => {
    clearTimeout(timer);
    clearImmediate(check);
  };
}

/**
 * Ends a stream or a session in a later turn of the event loop. Code that awaits a reply runs while Node is still
 * reading from the connection, and Node goes on to use the memory of any stream that is ended then.
 */
function destroySoon(what: { destroy(why?: Error): void }, why?: Error): void {
  setImmediate(() => what.destroy(why));
}

export class Channel {
  /** The connection itself died, as it does when its daemon dies. */
  isLost = false;
  #calls = 0;
  #pinger: NodeJS.Timeout | undefined;
  #isPinging = false;
  #isClosing = false;

  private constructor(
    readonly address: string,
    private readonly session: ClientHttp2Session,
    private readonly timeouts: Timeouts,
  ) {}

  static async open(address: string, ca: string | undefined, timeouts: Timeouts): Promise<Channel> {
    // Node's default would end a connection that has over 10 MB of requests to send.
    const options = { ca, maxSessionMemory: 1 << 20, settings: { initialWindowSize: STREAM_WINDOW_BYTES } };
    const session = http2.connect(address, options);
    const channel = new Channel(address, session, timeouts);
    const closed = new AbortController();
    session.on("error", () => {});
    session.once("close", () => closed.abort());
    const stop = whenSilent(timeouts.connectMs, () => session.destroy(new Error("it did not answer in time")));
    try {
      await once(session, "remoteSettings", { signal: closed.signal });
    } catch (error) {
      destroySoon(session);
      const { message, code, name } = error as NodeJS.ErrnoException;
      throw new Error(name === "AbortError" ? "it closed the connection; does it need https?" : message || code);
    } finally {
      stop();
    }
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    session.unref();
    return channel;
  }

  get isOpen(): boolean {
    return !this.#isClosing && !this.session.closed && !this.session.destroyed;
  }

  /** Closes once the open calls have ended. Node's own way would stop the pings that they still need. */
  close(): void {
    this.#isClosing = true;
    if (this.#calls === 0) destroySoon(this.session);
  }

  #ping(): void {
    if (this.#isPinging || this.session.destroyed) return;
    this.#isPinging = true;
    const stop = whenSilent(this.timeouts.pingTimeoutMs, () =>
      this.session.destroy(new Error("the daemon went silent")),
    );
    this.session.ping(() => {
      this.#isPinging = false;
      stop();
    });
  }

  #count(change: 1 | -1): void {
    this.#calls += change;
    if (this.#calls === 0) {
      clearInterval(this.#pinger);
      this.session.unref();
      if (this.#isClosing) destroySoon(this.session);
    } else if (this.#calls === change) {
      this.#pinger = setInterval(() => this.#ping(), this.timeouts.pingIntervalMs);
      this.session.ref();
    }
  }

  /**
   * Sends a request, or a stream of framed ones, and yields its replies as they are asked for. The call is cut off by `signal`, or if a reply
   * takes longer than `silenceMs`.
   */
  async *call(
    headers: Record<string, string>,
    request: Uint8Array | Readable,
    silenceMs: number,
    signal?: AbortSignal,
  ): AsyncGenerator<Uint8Array, void> {
    if (!this.isOpen || signal?.aborted) throw new Unavailable("the connection was closed");
    const stream = this.session.request({
      ":method": "POST",
      "content-type": "application/grpc",
      te: "trailers",
      ...headers,
    });
    const cut = (why: string) => destroySoon(stream, new Error(why));
    const abort = () => cut("its signal was aborted");
    const wait = () => whenSilent(silenceMs, () => cut("the daemon did not answer in time"));
    let ending: IncomingHttpHeaders = {};
    let stopWaiting = wait();
    stream.on("error", () => {});
    stream.once("response", (given) => (ending = given));
    stream.once("trailers", (given) => (ending = given));
    stream.once("close", () => this.#count(-1));
    signal?.addEventListener("abort", abort);
    this.#count(1);
    if (request instanceof Readable) request.pipe(stream);
    else stream.end(framed(request));
    try {
      let [parts, size, wanted]: [Buffer[], number, number] = [[], 0, PREFIX_BYTES];
      for await (const part of stream.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        if (!ending["grpc-status"] && !ending["content-type"]?.startsWith("application/grpc")) break;
        parts.push(part);
        size += part.length;
        while (size >= wanted) {
          const all = parts.length > 1 || !parts[0] ? Buffer.concat(parts) : parts[0];
          wanted = PREFIX_BYTES + all.readUInt32BE(1);
          parts = [all];
          if (size < wanted) break;
          stopWaiting();
          yield all.subarray(PREFIX_BYTES, wanted);
          stopWaiting = wait();
          [parts, size, wanted] = [[all.subarray(wanted)], size - wanted, PREFIX_BYTES];
        }
      }
    } catch (error) {
      // A daemon that refuses a request before it has all come resets the stream after saying why.
      if (ending["grpc-status"] === undefined) throw this.#cutOff(stream.rstCode, (error as Error).message);
    } finally {
      stopWaiting();
      signal?.removeEventListener("abort", abort);
      if (!stream.destroyed) destroySoon(stream);
    }
    if (!Object.keys(ending).length || (!ending["grpc-status"] && this.session.destroyed)) {
      throw this.#cutOff(stream.rstCode, "the connection was lost");
    }
    const refusal = failure(ending, this.address);
    if (refusal) throw refusal;
  }

  #cutOff(code: number | undefined, why: string): Error {
    // HTTP/2 promises that a stream with this code was not looked at.
    if (code === http2.constants.NGHTTP2_REFUSED_STREAM) return new Unavailable("the daemon is closing the connection");
    this.isLost ||= this.session.destroyed;
    return new OutcomeUnknown(`the call was cut off: ${why}`);
  }
}
