#!/usr/bin/env node
/**
 * The `memhold` command that npm installs. It runs the binary, and ends as that does.
 * @module
 */

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { findBinary } from "./binary.js";
import type { Refusal } from "./refusal.js";

function fail({ message, hint }: Error & Partial<Refusal>): never {
  console.error(`error: ${message}${hint ? `\nhint: ${hint}` : ""}`);
  process.exit(2);
}

try {
  const [binary, words] = [findBinary(), process.argv.slice(2)];
  // From Node 22.15 the binary can take this process's place, and then even a SIGKILL reaches it.
  (process as { execve?: (file: string, words: string[], env: NodeJS.ProcessEnv) => never }).execve?.(
    binary,
    [binary, ...words],
    process.env,
  );
  const child = spawn(binary, words, { stdio: "inherit" }).on("error", fail);
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  child.on("exit", (code, signal) => process.exit(code ?? 128 + (signal ? constants.signals[signal] : 0)));
} catch (error) {
  fail(error as Error);
}
