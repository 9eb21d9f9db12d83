/**
 * Describes changes to pages. Each states what it assumes: there is no blind overwrite.
 * @module
 */

import type * as v1 from "./generated.js";
import { type Input, only, text, wrongType } from "./wire.js";

/** A base names the version that a change was made from, by its revision or its SHA-256. */
export type Base = number | string;

/** One change to one page. It is plain data, so it can be kept as JSON and sent again. */
export type Change = Input<v1.Change> & { path: string };

export interface AppendOptions {
  /** The heading to add it under, which is made if need be. */
  section?: string;
  /** The text must be a quote from the source with this id or name. */
  cite?: number | string;
}

function on(path: string, base?: Base): Change {
  if (typeof base === "object") throw wrongType("the base", "a revision or a hash", base);
  return { path: text("path", path), ...(typeof base === "string" ? { baseSha256: base } : { baseRevision: base }) };
}

export const Change = {
  /** Makes a page that does not exist. */
  create(path: string, content: string): Change {
    return { ...on(path), create: { content: text("content", content) } };
  },

  /** Replaces a page's whole text. */
  replace(path: string, content: string, base: Base): Change {
    return { ...on(path, base), replace: { content: text("content", content) } };
  },

  /** Replaces `oldText`, which must occur exactly once. */
  edit(path: string, oldText: string, newText: string, base?: Base): Change {
    return { ...on(path, base), edit: { oldText: text("oldText", oldText), newText: text("newText", newText) } };
  },

  /** Adds text on a new line, and makes the page if need be. It never conflicts. */
  append(path: string, added: string, given: AppendOptions = {}): Change {
    const { cite, ...options } = only(given, ["section", "cite"]);
    return { ...on(path), append: { ...options, text: text("text", added), cite: cite?.toString() } };
  },

  /** Gives a page another path. It keeps its id and its history. */
  move(path: string, to: string, base: Base): Change {
    return { ...on(path, base), move: { to: text("to", to) } };
  },

  /** Removes a page. Its history stays. */
  delete(path: string, base: Base): Change {
    return { ...on(path, base), delete: {} };
  },

  /** Brings back the text of an earlier revision. A deleted page's base is its deletion. */
  revert(path: string, toRevision: number, base: Base): Change {
    return { ...on(path, base), revert: { toRevision } };
  },
};

/** Returns a form that is the same for paths that the daemon takes for one. Only the dotless i would change its letter in upper case. */
export function fold(path: string): string {
  const decomposed = path.replace(/^\//, "").normalize("NFD");
  return decomposed.replace(/[^ı]+/g, (part) => part.toLowerCase().toUpperCase().toLowerCase()).normalize("NFC");
}
