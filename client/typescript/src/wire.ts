/**
 * Converts between plain objects and the protocol's messages, guided by its descriptor alone.
 *
 * A duration is a number of milliseconds in a field that ends in `Ms`, a time is a `Date`, and an enum is a word in
 * lower case. On the way out, whatever protobuf would drop or change in silence is refused.
 * @module
 */

import {
  create,
  createFileRegistry,
  type DescField,
  type DescMessage,
  type DescMethod,
  fromBinary,
  ScalarType,
  toBinary,
} from "@bufbuild/protobuf";
import {
  type Duration,
  FileDescriptorSetSchema,
  type Timestamp,
  timestampDate,
  timestampFromDate,
} from "@bufbuild/protobuf/wkt";
import type { Calls } from "./generated.js";
import { DESCRIPTOR } from "./generated-data.js";
import { Invalid } from "./refusal.js";

/** A message as a caller gives it, in which any field may be left out. */
export type Input<T> = T extends Date | Uint8Array | string | number | boolean | bigint
  ? T
  : T extends (infer Item)[]
    ? readonly Input<Item>[]
    : { [Key in keyof T]?: Input<T[Key]> | undefined };
export type Request<Name extends keyof Calls> = Input<Calls[Name]["request"]>;
export type Reply<Name extends keyof Calls> = Calls[Name]["reply"];

type Fields = Record<string, unknown>;

const DURATION = "google.protobuf.Duration";
const TIMESTAMP = "google.protobuf.Timestamp";

const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, Buffer.from(DESCRIPTOR, "base64")));
const methods = new Map(
  [...registry.files].flatMap((file) => file.services.flatMap((it) => it.methods)).map((it) => [it.name, it]),
);

export function method(name: keyof Calls): DescMethod {
  const found = methods.get(name);
  if (!found) throw new TypeError(`there is no call named ${name}`);
  return found;
}

function nameOf(field: DescField): string {
  return field.message?.typeName === DURATION ? `${field.localName}Ms` : field.localName;
}

export function wrongType(name: string, wanted: string, value: unknown): TypeError {
  return new TypeError(`${name} must be ${wanted}, not ${value === null ? "null" : typeof value}`);
}

/** Checks a text that must be there. Protobuf would take `undefined` for empty text, and so wipe a page. */
export function text(name: string, value: unknown): string {
  if (typeof value !== "string") throw wrongType(name, "a string", value);
  if (!value.isWellFormed()) throw new Invalid(`${name} has half of a character, as when an emoji is cut in two`);
  return value;
}

/** Checks a method's options. Spreading a number or a string would drop it, or make nonsense of it. */
export function object<T>(options: T): T {
  const isObject = typeof options === "object" && options !== null && !Array.isArray(options);
  if (options !== undefined && !isObject) throw wrongType("the options", "an object", options);
  return options;
}

/** Checks options that are read here, and so never meet the descriptor. */
export function only<T extends object>(options: T, names: readonly string[]): T {
  const unknown = Object.keys(object(options)).find((name) => !names.includes(name));
  if (unknown) throw new TypeError(`there is no option ${unknown}, only ${names.join(", ")}`);
  return options;
}

export function milliseconds(name: string, value: unknown): number {
  if (typeof value !== "number") throw wrongType(name, "a number of milliseconds", value);
  if (!(value >= 0 && value <= 3e12)) throw new Invalid(`${name} must be from 0 to about 100 years, not ${value}`);
  return value;
}

function valueOut(field: DescField, value: unknown): unknown {
  const name = nameOf(field);
  if (field.enum) {
    const words = field.enum.values.slice(1);
    const found = words.find((it) => it.localName.toLowerCase() === value);
    if (found) return found.number;
    throw new Invalid(`${name} must be one of ${words.map((it) => it.localName.toLowerCase()).join(", ")}`);
  }
  if (field.message?.typeName === DURATION) {
    const span = milliseconds(name, value);
    return { seconds: BigInt(Math.floor(span / 1000)), nanos: Math.floor((span % 1000) * 1e6) };
  }
  if (field.message?.typeName === TIMESTAMP) {
    if (value instanceof Date && !Number.isNaN(value.getTime())) return timestampFromDate(value);
    throw wrongType(name, "a valid Date", value);
  }
  if (field.message) return messageOut(field.message, value);
  switch (field.scalar) {
    case ScalarType.STRING:
      return text(name, value);
    case ScalarType.BOOL:
      if (typeof value !== "boolean") throw wrongType(name, "a boolean", value);
      return value;
    case ScalarType.UINT32:
    case ScalarType.UINT64: {
      if (typeof value !== "number") throw wrongType(name, "a number", value);
      const most = field.scalar === ScalarType.UINT32 ? 2 ** 32 - 1 : Number.MAX_SAFE_INTEGER;
      if (!Number.isInteger(value) || value < 0 || value > most) throw new Invalid(`${name} cannot be ${value}`);
      return field.scalar === ScalarType.UINT32 ? value : BigInt(value);
    }
    default:
      return value;
  }
}

function messageOut(kind: DescMessage, given: unknown): Fields {
  if (typeof given !== "object" || given === null || Array.isArray(given))
    throw wrongType(kind.name, "an object", given);
  const fields: Fields = {};
  for (const [name, value] of Object.entries(given)) {
    const field = kind.fields.find((it) => nameOf(it) === name);
    if (!field) throw new TypeError(`${kind.name} has no ${name}, only ${kind.fields.map(nameOf).join(", ")}`);
    if (value === undefined) continue;
    if (field.fieldKind === "list") {
      if (!Array.isArray(value)) throw wrongType(name, "an array", value);
      fields[field.localName] = value.map((item) => valueOut(field, item));
    } else if (field.fieldKind === "map") {
      const entries = Object.entries(value).map(([key, item]) => [text(name, key), text(key, item)]);
      fields[field.localName] = Object.fromEntries(entries);
    } else if (field.oneof) {
      if (field.oneof.localName in fields) throw new TypeError(`${kind.name} takes only one ${field.oneof.localName}`);
      fields[field.oneof.localName] = { case: field.localName, value: valueOut(field, value) };
    } else {
      fields[field.localName] = valueOut(field, value);
    }
  }
  return fields;
}

function valueIn(field: DescField, value: unknown): unknown {
  if (field.enum) return value ? (field.enum.value[value as number]?.localName.toLowerCase() ?? "unknown") : undefined;
  if (field.message?.typeName === DURATION) {
    return Number((value as Duration).seconds) * 1000 + (value as Duration).nanos / 1e6;
  }
  if (field.message?.typeName === TIMESTAMP) return timestampDate(value as Timestamp);
  if (field.message) return messageIn(field.message, value as Fields);
  // Revisions and counts stay below 2^53. A digest, the one fixed64, does not.
  return field.scalar === ScalarType.UINT64 ? Number(value) : value;
}

function messageIn(kind: DescMessage, message: Fields): Fields {
  const fields: Fields = {};
  for (const field of kind.fields) {
    const chosen = field.oneof && (message[field.oneof.localName] as { case?: string; value?: unknown });
    let value = chosen ? (chosen.case === field.localName ? chosen.value : undefined) : message[field.localName];
    if (Array.isArray(value)) value = value.map((item) => valueIn(field, item));
    else if (value !== undefined) value = valueIn(field, value);
    if (value !== undefined) fields[nameOf(field)] = value;
  }
  return fields;
}

export function encode<Name extends keyof Calls>(name: Name, request: Request<Name>): Uint8Array {
  const { input } = method(name);
  return toBinary(input, create(input, messageOut(input, request)));
}

export function decode<Name extends keyof Calls>(name: Name, bytes: Uint8Array): Reply<Name> {
  const { output } = method(name);
  return messageIn(output, fromBinary(output, bytes)) as Reply<Name>;
}
