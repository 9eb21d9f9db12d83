/**
 * Fetches a long list part by part, as its reader iterates.
 * @module
 */

/** A list of any length. It holds one reply's items at a time, and can be iterated once. */
export class Listing<Item> implements AsyncIterable<Item> {
  /** A list of pages shows this one revision, so a watch since it misses nothing. */
  readonly revision: number;
  readonly #items: AsyncGenerator<Item, void>;

  private constructor(first: Part<Item>, fetch: (cursor: string) => Promise<Part<Item>>) {
    this.revision = first.revision ?? 0;
    this.#items = (async function* () {
      for (let part = first; ; part = await fetch(part.nextCursor)) {
        yield* part.items;
        if (!part.nextCursor) return;
      }
    })();
  }

  /**
   * The first part is fetched at once, so that a refusal comes from the call and not from the loop.
   * @internal
   */
  static async start<Item>(fetch: (cursor?: string) => Promise<Part<Item>>): Promise<Listing<Item>> {
    return new Listing(await fetch(), fetch);
  }

  [Symbol.asyncIterator](): AsyncIterator<Item> {
    return this.#items;
  }

  /** Returns all the items that are left. */
  async collect(): Promise<Item[]> {
    const all = [];
    for await (const item of this) all.push(item);
    return all;
  }
}

interface Part<Item> {
  items: Item[];
  nextCursor: string;
  revision?: number;
}
