/**
 * Reads how a gRPC call ended. The daemon's refusal travels as a `google.rpc.ErrorInfo` in the trailers.
 * @module
 */

import type { IncomingHttpHeaders } from "node:http2";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import type * as v1 from "./generated.js";
import * as refusals from "./refusal.js";
import { OutcomeUnknown, Refusal, type RefusalDetails } from "./refusal.js";

const UNIMPLEMENTED = "12";
const UNKNOWN_CALL_HINT = "check that the address is a memhold daemon's, and that it is not too old";
const byReason = new Map(Object.values(refusals).map((Kind) => [new Kind("").reason, Kind]));

/** Returns each value of one of a message's fields of text or bytes. */
function field(message: Uint8Array | undefined, wanted: number): Buffer[] {
  const reader = new BinaryReader(message ?? new Uint8Array());
  const values = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === wanted && type === WireType.LengthDelimited) values.push(Buffer.from(reader.bytes()));
    else reader.skip(type, number);
  }
  return values;
}

function daemonsRefusal(status: Uint8Array): Refusal | undefined {
  const details = field(status, 3).filter((any) => field(any, 1).join().endsWith("/google.rpc.ErrorInfo"));
  const info = details.map((any) => field(any, 2)[0]).find((it) => field(it, 2).join() === "memhold");
  if (!info) return undefined;
  const metadata = Object.fromEntries(field(info, 3).map((entry) => [field(entry, 1).join(), field(entry, 2).join()]));
  return refusalOf({ reason: field(info, 1).join(), message: field(status, 2).join(), metadata });
}

/** Makes the error for a refusal that the daemon sent. */
export function refusalOf({ reason, message, metadata }: v1.Refusal): Refusal {
  const said: Record<string, string | number> = { reason };
  for (const [key, value] of Object.entries(metadata)) {
    const name = key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
    if (["hint", "path", "owner", "holder", "holderSession"].includes(name)) said[name] = value;
    if (["timeLeftMs", "revision", "limit", "held", "proposal"].includes(name)) said[name] = Number(value);
  }
  // A reason from a later daemon must not turn an unknown outcome into "not applied".
  const Kind = metadata.outcome === "unknown" ? OutcomeUnknown : (byReason.get(reason) ?? Refusal);
  return Object.assign(new Kind(message), said as RefusalDetails);
}

/** Says whether a call failed because the daemon is too old to know it. */
export function isUnknownCall(why: unknown): boolean {
  return why instanceof Refusal && why.hint === UNKNOWN_CALL_HINT;
}

/** Returns why a call failed, or nothing if it went well. Its outcome is unknown unless it is known not to be applied. */
export function failure(trailers: IncomingHttpHeaders, address: string): Refusal | undefined {
  const code = trailers["grpc-status"];
  if (code === "0") return undefined;
  const refusal = daemonsRefusal(Buffer.from(String(trailers["grpc-status-details-bin"] ?? ""), "base64"));
  if (refusal) return refusal;
  if (code === UNIMPLEMENTED) return new Refusal(`${address} does not know this call`, { hint: UNKNOWN_CALL_HINT });
  return new OutcomeUnknown(
    `the call was cut off: ${trailers["grpc-message"] ?? `HTTP status ${trailers[":status"]}`}`,
  );
}
