/**
 * Lets gets, or commits, that are made at the same time share a call, which costs more than most of them.
 *
 * A request that finds no other of its kind under way has a call of its own. The rest are gathered until the event loop's
 * next turn, and so never wait for an earlier call. This makes one try of one request. `caller.ts` stands around it, so a
 * request is tried again and given up just as if it had a call of its own.
 * @module
 */

import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import type { Line } from "./connection.js";
import type { Calls } from "./generated.js";
import { OutcomeUnknown, Refusal, Unavailable } from "./refusal.js";
import { type Sender, send, senderKey, TRY_MS } from "./send.js";
import { isUnknownCall, refusalOf } from "./status.js";
import type { Reply, Request } from "./wire.js";

/** With these, a shared call stays well within the daemon's limits. */
const REQUESTS = 32;
const REQUEST_BYTES = 16 << 10;
const REQUEST_CHANGES = 16;

/** Says whether a request can share a call, and would not hold the others up. */
export function canShare<Name extends keyof Calls>(name: Name, request: Request<Name>, body: Uint8Array): boolean {
  if (body.length > REQUEST_BYTES) return false;
  if (name === "GetPage") {
    const { path, at } = request as Request<"GetPage">;
    return Boolean(path) && at === undefined;
  }
  if (name !== "Commit") return false;
  const { changes = [], waitMs } = request as Request<"Commit">;
  return changes.length <= REQUEST_CHANGES && !waitMs && !changes.some((change) => change.append?.cite);
}

interface Member {
  body: Uint8Array;
  /** Without a reply, the request makes a call of its own. */
  resolve(reply: unknown): void;
  reject(why: unknown): void;
}

interface Call {
  /** The requests whose callers still wait. */
  members: Set<Member>;
  isSent: boolean;
  abandoned: AbortController;
}

/** The requests of one kind on one line. */
class Sharing {
  underWay = 0;
  isUnknownToDaemon = false;
  readonly #gathering = new Map<string, Call>();

  constructor(private readonly isGet: boolean) {}

  join(sender: Sender, line: Line, body: Uint8Array): Promise<unknown> {
    const call = this.#callFor(sender, line);
    const { promise, ...member } = settleable(body);
    const leave = () => {
      call.members.delete(member);
      if (!call.members.size) call.abandoned.abort();
      const why = "its signal was aborted";
      member.reject(call.isSent ? new OutcomeUnknown(`the call was cut off: ${why}`) : new Unavailable(why));
    };
    call.members.add(member);
    const { signal } = sender;
    if (!signal) return promise;
    signal.addEventListener("abort", leave);
    return promise.finally(() => signal.removeEventListener("abort", leave));
  }

  #callFor(sender: Sender, line: Line): Call {
    const key = senderKey(sender);
    const open = this.#gathering.get(key);
    if (open && open.members.size < REQUESTS && !open.abandoned.signal.aborted) return open;
    const call: Call = { members: new Set(), isSent: false, abandoned: new AbortController() };
    this.#gathering.set(key, call);
    setImmediate(() => {
      if (this.#gathering.get(key) === call) this.#gathering.delete(key);
      void this.#send({ ...sender, signal: call.abandoned.signal }, line, call);
    });
    return call;
  }

  async #send(sender: Sender, line: Line, call: Call): Promise<void> {
    const members = [...call.members];
    try {
      if (members.length < 2) return;
      call.isSent = true;
      for (const [at, { refusal, reply }] of (await this.#outcomes(sender, line, members)).entries()) {
        if (refusal) members[at]?.reject(refusalOf(refusal));
        else members[at]?.resolve(reply);
      }
    } catch (why) {
      if (isUnknownCall(why)) this.isUnknownToDaemon = true;
      else for (const member of members) member.reject(ownCopy(why));
    } finally {
      for (const member of members) member.resolve(undefined);
    }
  }

  async #outcomes(sender: Sender, line: Line, members: Member[]) {
    const writer = new BinaryWriter();
    if (this.isGet) {
      // A get of a path has it in field 1, and protobuf reads such messages, when joined, as a list of paths.
      for (const { body } of members) writer.raw(body);
      const { outcomes } = await send(sender, line, "GetPages", writer.finish(), TRY_MS);
      return outcomes.map(({ refusal, found }) => ({ refusal, reply: found }));
    }
    for (const { body } of members) writer.tag(1, WireType.LengthDelimited).bytes(body);
    const { outcomes } = await send(sender, line, "CommitEach", writer.finish(), TRY_MS);
    return outcomes.map(({ refusal, committed }) => ({ refusal, reply: committed }));
  }
}

function settleable(body: Uint8Array): Member & { promise: Promise<unknown> } {
  let settle: Omit<Member, "body"> = { resolve() {}, reject() {} };
  const promise = new Promise((resolve, reject) => {
    settle = { resolve, reject };
  });
  return { body, promise, ...settle };
}

/** Each caller gets an error of its own, since it may add to it. */
function ownCopy(why: unknown): unknown {
  return why instanceof Refusal ? Object.assign(new (why.constructor as typeof Refusal)(why.message), why) : why;
}

const byLine = new WeakMap<Line, Record<"gets" | "commits", Sharing>>();

/** Does as `send` for a request that `canShare`, in a shared call if others of its kind are under way. */
export async function sendShared<Name extends keyof Calls>(
  sender: Sender,
  line: Line,
  name: Name,
  body: Uint8Array,
  timeoutMs: number,
): Promise<Reply<Name>> {
  const both = byLine.get(line) ?? { gets: new Sharing(true), commits: new Sharing(false) };
  byLine.set(line, both);
  const sharing = name === "GetPage" ? both.gets : both.commits;
  const mayJoin = sharing.underWay > 0 && !sharing.isUnknownToDaemon && !sender.signal?.aborted;
  sharing.underWay += 1;
  try {
    const shared = mayJoin ? await sharing.join(sender, line, body) : undefined;
    return (shared as Reply<Name> | undefined) ?? (await send(sender, line, name, body, timeoutMs));
  } finally {
    sharing.underWay -= 1;
  }
}
