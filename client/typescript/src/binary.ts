/**
 * Finds the `memhold` program.
 * @module
 */

import { accessSync, constants, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Unavailable } from "./refusal.js";
import { variable } from "./route.js";

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    // npm puts this package's own launcher on the PATH, under the same name.
    return !realpathSync(file).endsWith(".js");
  } catch {
    return false;
  }
}

/** Returns `MEMHOLD_BIN`, or else this package's own binary, or else the one on the PATH. */
export function findBinary(): string {
  const platform = `${process.platform}-${process.arch}`;
  const own = fileURLToPath(new URL(`../binaries/${platform}/memhold`, import.meta.url));
  const onPath = (process.env.PATH ?? "")
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => join(folder, "memhold"));
  const found = variable("MEMHOLD_BIN") ?? [own, ...onPath].find(isProgram);
  if (found) return found;
  throw new Unavailable(`this package has no memhold program for ${platform}, and none is on the PATH`, {
    hint: "install one, or name it with MEMHOLD_BIN",
  });
}
