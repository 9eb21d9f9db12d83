/**
 * Makes one try of a request, in a call of its own. `caller.ts` decides whether there is another.
 * @module
 */

import type { Readable } from "node:stream";
import type { Line } from "./connection.js";
import type { Calls } from "./generated.js";
import { OutcomeUnknown } from "./refusal.js";
import { decode, method, type Reply } from "./wire.js";

/** One try may take this long, on top of any wait that the call asks for. */
export const TRY_MS = 60_000;

/** Who is calling, and what ends the call early. */
export interface Sender {
  readonly session: string | undefined;
  readonly actAs: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Senders with the same key send the same headers, and so can share a call. */
export function senderKey({ session, actAs }: Sender): string {
  return JSON.stringify([session, actAs]);
}

/** Starts a call on a line, and yields its replies. */
export async function* replies<Name extends keyof Calls>(
  sender: Sender,
  { channel, token }: Line,
  name: Name,
  body: Uint8Array | Readable,
  silenceMs: number,
): AsyncGenerator<Reply<Name>, void> {
  const headers: Record<string, string> = {
    ":path": `/${method(name).parent.typeName}/${name}`,
    authorization: `Bearer ${token}`,
  };
  if (sender.session) headers["memhold-session"] = encodeURIComponent(sender.session);
  if (sender.actAs) headers["memhold-as"] = encodeURIComponent(sender.actAs);
  for await (const reply of channel.call(headers, body, silenceMs, sender.signal)) yield decode(name, reply);
}

export async function send<Name extends keyof Calls>(
  sender: Sender,
  line: Line,
  name: Name,
  body: Uint8Array,
  timeoutMs: number,
): Promise<Reply<Name>> {
  let answer: Reply<Name> | undefined;
  for await (const reply of replies(sender, line, name, body, timeoutMs)) answer = reply;
  if (!answer) throw new OutcomeUnknown("the call was cut off: its reply was dropped");
  return answer;
}
