/**
 * Starts a private daemon, for a notebook or a test. It watches a pipe from this process, and so ends however that does.
 * @module
 */

import { type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { findBinary } from "./binary.js";
import { Memory } from "./memory.js";
import { Busy, Invalid, type Refusal, Unavailable } from "./refusal.js";
import { only, text, wrongType } from "./wire.js";

export interface StartOptions {
  /** The data folder, which is kept. By default it is a temporary one, which is removed. */
  data?: string;
  /** Further flags for `memhold serve`. */
  flags?: readonly string[];
}

export interface Daemon extends AsyncDisposable {
  readonly address: string;
  readonly data: string;
  /** A client that is admin. */
  readonly admin: Memory;
  /** Stops the daemon, and waits until it has. */
  stop(): Promise<void>;
}

const KEPT_ERROR_CHARACTERS = 4000;

// This reads the daemon's output to its end, so it removes the folder even after this process is killed.
const REMOVE_AFTERWARDS = 'cat >/dev/null; exec rm -rf -- "$0"';

/** The daemon's last line is its refusal, in JSON. */
function whyItEnded(said: string): Refusal {
  const last = said.trim().split("\n").at(-1) ?? "";
  try {
    const { reason, message, hint } = JSON.parse(last);
    const Kind = { BUSY: Busy, INVALID: Invalid }[reason as string] ?? Unavailable;
    return new Kind(`the daemon did not start: ${message}`, { hint });
  } catch {
    return new Unavailable(`the daemon did not start: ${last || "it ended without a word"}`);
  }
}

/** Starts a daemon on a free port of loopback, and returns once it serves. No variable or profile of the user's bears on it. */
export async function start(options: StartOptions = {}): Promise<Daemon> {
  const { data: given, flags = [] } = only(options, ["data", "flags"]);
  if (!Array.isArray(flags)) throw wrongType("flags", "an array", flags);
  if (given !== undefined && !text("data", given))
    throw new Invalid("the data folder's name is empty", { hint: "leave it out for a temporary one" });
  if (flags.includes("--detach"))
    throw new Invalid("a private daemon cannot detach", { hint: "run `memhold serve --detach`" });
  const listen = flags.some((it) => /^--listen(=|$)/.test(text("a flag", it))) ? [] : ["--listen", "127.0.0.1:0"];
  const binary = findBinary();
  const data = given ? resolve(given) : await mkdtemp(join(tmpdir(), "memhold-"));
  const removeData = () => given || rmSync(data, { recursive: true, force: true, maxRetries: 3 });
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("MEMHOLD_")));
  const words = ["serve", "--json", "--data", data, ...listen, "--until-stdin-closes", ...flags];
  // In a group of its own, it outlives a Ctrl-C that only interrupts a notebook's cell.
  const child = spawn(binary, words, { env, detached: true });
  const pipes = [child.stdin, child.stdout, child.stderr] as Socket[];
  let said = "";
  child.stderr.setEncoding("utf8").on("data", (more: string) => {
    said = (said + more).slice(-KEPT_ERROR_CHARACTERS);
  });
  child.stdin.on("error", () => {});
  const ended = once(child, "close").catch((error: Error) => {
    said = error.message;
  });
  const first = await Promise.race([once(createInterface(child.stdout), "line"), ended.then(() => undefined)]);
  if (!first) {
    removeData();
    throw whyItEnded(said);
  }
  for (const handle of [child, ...pipes]) handle.unref();
  process.on("exit", removeData);
  if (!given) {
    const stdio: StdioOptions = [child.stdout, "ignore", "ignore"];
    spawn("/bin/sh", ["-c", REMOVE_AFTERWARDS, data], { stdio, detached: true })
      .on("error", () => {})
      .unref();
  }

  const { address } = JSON.parse(first[0]);
  const own = new Memory({ address: [], data, tokenFile: join(data, "admin.token") });
  const admin = own.with({ actAs: undefined, session: undefined, fences: new Map() });
  const stop = async () => {
    for (const handle of [child, ...pipes]) handle.ref();
    // Nothing is worth waiting for now, so a later call fails at once.
    Object.assign(admin.caller, { retryForMs: 0 });
    admin.close();
    child.stdout.resume();
    child.stdin.end();
    await ended;
    process.off("exit", removeData);
    removeData();
  };
  return { address, data, admin, stop, [Symbol.asyncDispose]: stop };
}
