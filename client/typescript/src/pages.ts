/**
 * The calls that read and find pages, which are part of `Memory`.
 * @module
 */

import { Client, type Options } from "./client.js";
import type * as v1 from "./generated.js";
import type { Listing } from "./listing.js";
import { NotFound, type Refusal } from "./refusal.js";
import { refusalOf } from "./status.js";
import { object, only, text, wrongType } from "./wire.js";

/** One call reads at most this many pages. */
const PATHS = 1000;

/** One version of a page, with its text. */
export interface Page extends v1.Page {
  content: string;
}

export class Pages extends Client {
  /** Reads a page as it is now, or as it was `at` a revision. */
  async get(path: string, options?: Options<"GetPage", "path">): Promise<Page> {
    const { page, content } = await this.call("GetPage", { ...object(options), path: text("path", path) });
    return { ...page, content };
  }

  /** Does as `get`, and gives `undefined` if there is no such page. */
  async find(path: string, options?: Options<"GetPage", "path">): Promise<Page | undefined> {
    try {
      return await this.get(path, options);
    } catch (why) {
      if (why instanceof NotFound) return undefined;
      throw why;
    }
  }

  /**
   * Reads any number of pages as of one revision: `at`, or else the latest. There is an outcome for each path, in order.
   * The refusal of a page that is missing or forbidden is returned, not thrown.
   */
  async getEach(paths: readonly string[], options: Options<"GetPages", "paths"> = {}): Promise<(Page | Refusal)[]> {
    if (!Array.isArray(paths)) throw wrongType("paths", "an array", paths);
    const wanted = [...paths];
    const pages: (Page | Refusal)[] = [];
    let { at } = only(options, ["at"]);
    while (pages.length < wanted.length) {
      const reply = await this.call("GetPages", { paths: wanted.slice(pages.length, pages.length + PATHS), at });
      for (const { found, refusal } of reply.outcomes) {
        pages.push(found ? { ...found.page, content: found.content } : refusalOf(refusal as v1.Refusal));
      }
      at = reply.revision;
    }
    return pages;
  }

  /** Reads some `lines` of a page, a `section` or its `outline`. */
  excerpt(path: string, part: Options<"GetExcerpt", "path">): Promise<v1.GetExcerptResponse> {
    return this.call("GetExcerpt", { ...object(part), path });
  }

  /** Lists the pages below a folder, by path. */
  list(folder = "", options?: Options<"ListPages", "folder">): Promise<Listing<v1.Page>> {
    return this.listing("ListPages", { ...object(options), folder }, (it) => it.pages);
  }

  /** Lists a page's versions, through its moves. */
  history(path: string, options?: Options<"ListHistory", "path">): Promise<Listing<v1.Event>> {
    return this.listing("ListHistory", { ...object(options), path }, (it) => it.events);
  }

  /** Lists the changes in a folder or a page. */
  changes(path = "", options?: Options<"ListChanges", "path">): Promise<Listing<v1.Event>> {
    return this.listing("ListChanges", { ...object(options), path }, (it) => it.events);
  }

  /** Finds the best pages for some words. Each phrase in double quotes must be in the page. */
  search(query: string, options?: Options<"Search", "query">): Promise<v1.SearchResponse> {
    return this.call("Search", { ...object(options), query });
  }

  /** Lists the lines that hold an exact text, or match a regular expression. */
  grep(text: string, options?: Options<"Grep", "text">): Promise<Listing<v1.Match>> {
    return this.listing("Grep", { ...object(options), text }, (it) => it.matches);
  }

  /** Lists a row for each page below a folder, with cells from its fields and its sections. */
  table(folder: string): Promise<Listing<v1.Row>> {
    return this.listing("ListRows", { folder }, (it) => it.rows);
  }

  /** Returns the small index that a session starts with. */
  brief(options: Options<"GetBrief"> = {}): Promise<v1.GetBriefResponse> {
    return this.call("GetBrief", options);
  }
}
