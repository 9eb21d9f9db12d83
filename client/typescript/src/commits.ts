/**
 * The calls that change pages and propose changes, which are part of `Memory`.
 * @module
 */

import { Backoff } from "./caller.js";
import { type AppendOptions, type Base, Change, fold } from "./change.js";
import type { Options } from "./client.js";
import type * as v1 from "./generated.js";
import type { Listing } from "./listing.js";
import { Pages } from "./pages.js";
import { Conflict, Exists, Invalid, NotFound } from "./refusal.js";
import { object, only, text } from "./wire.js";

/** The daemon would take an empty `only` for the whole proposal, so that is refused here. */
function wholeOrPart<T extends object>(options: T): T {
  if ("only" in options && Array.isArray(options.only) && options.only.length === 0)
    throw new Invalid("only names no page", { hint: "leave it out to take the whole proposal" });
  return options;
}

const COMMIT_OPTIONS = ["message", "waitMs", "orPropose", "requestId"];

export interface CommitOptions extends Options<"Commit", "changes"> {
  /** With an id of your own, even another process can retry the commit. */
  requestId?: string;
}

/** Makes a page's new text from its present one, which is `undefined` if there is no page. */
export type Rewrite = (content: string | undefined) => string | Promise<string>;

/** Says whether a refusal means that the page has changed, so that a fresh read may help. An `EXISTS` with no revision is about a folder. */
function hasChanged(why: unknown): boolean {
  return why instanceof Conflict || why instanceof NotFound || (why instanceof Exists && why.revision !== undefined);
}

export class Commits extends Pages {
  /** Applies changes, all or none. */
  async commit(changes: readonly Change[], given: CommitOptions = {}): Promise<v1.CommitResponse> {
    const { requestId, ...options } = only(given, COMMIT_OPTIONS);
    const fenceOf = (path = "") => this.caller.fences.get(fold(path))?.fence;
    const fenced = (change: Change) => ({
      fence: fenceOf(change.path),
      ...change,
      move: change.move && { toFence: fenceOf(change.move.to), ...change.move },
    });
    const all = this.caller.fences.size ? changes.map(fenced) : changes;
    return this.call("Commit", { ...options, changes: all, requestId: { id: requestId } });
  }

  /** Commits one change. */
  async apply(change: Change, options?: CommitOptions): Promise<v1.PageResult> {
    return (await this.commit([change], options)).results[0] as v1.PageResult;
  }

  /** Makes a page that does not exist. */
  async create(path: string, content: string, options?: CommitOptions): Promise<v1.PageResult> {
    return this.apply(Change.create(path, content), options);
  }

  /** Replaces a page's whole text, if it is still at `base`. */
  async replace(path: string, content: string, base: Base, options?: CommitOptions): Promise<v1.PageResult> {
    return this.apply(Change.replace(path, content, base), options);
  }

  /** Replaces `oldText`, which must occur exactly once. */
  async edit(path: string, oldText: string, newText: string, options?: CommitOptions): Promise<v1.PageResult> {
    return this.apply(Change.edit(path, oldText, newText), options);
  }

  /** Adds text on a new line, at the end or under a heading. It never conflicts. */
  async append(path: string, text: string, given: AppendOptions & CommitOptions = {}): Promise<v1.PageResult> {
    const { section, cite, ...options } = only(given, ["section", "cite", ...COMMIT_OPTIONS]);
    return this.apply(Change.append(path, text, { section, cite }), options);
  }

  /** Gives a page another path. It keeps its id and its history. */
  async move(path: string, to: string, base: Base, options?: CommitOptions): Promise<v1.PageResult> {
    return this.apply(Change.move(path, to, base), options);
  }

  /** Removes a page. Its history stays. */
  async delete(path: string, base: Base, options?: CommitOptions): Promise<v1.PageResult> {
    return this.apply(Change.delete(path, base), options);
  }

  /**
   * Reads a page and writes what `rewrite` makes of it. If the page changed meanwhile it starts again, for as long as the
   * client retries, so `rewrite` may be called several times.
   */
  async update(
    path: string,
    rewrite: Rewrite,
    options: Pick<CommitOptions, "message" | "waitMs"> = {},
  ): Promise<v1.PageResult> {
    const { message, waitMs } = only(options, ["message", "waitMs"]);
    const backoff = new Backoff(this.caller);
    for (;;) {
      const page = await this.find(path);
      const content = text("the result of rewrite", await rewrite(page?.content));
      try {
        const change = page ? Change.replace(path, content, page.revision) : Change.create(path, content);
        return await this.apply(change, { message, waitMs });
      } catch (why) {
        if (!hasChanged(why) || !(await backoff.pause())) throw why;
      }
    }
  }

  /** Files changes for review. An open proposal that does just the same is returned instead. */
  async propose(
    changes: readonly Change[],
    reason: string,
    options?: Options<"Propose", "changes" | "reason">,
  ): Promise<v1.Proposal> {
    return (await this.call("Propose", { ...object(options), changes, reason })).proposal;
  }

  /** Lists the open proposals with a path in the folder, oldest first. */
  proposals(folder = "", options?: Options<"ListProposals", "folder">): Promise<Listing<v1.Proposal>> {
    return this.listing("ListProposals", { ...object(options), folder }, (it) => it.proposals);
  }

  /** Shows what a proposal would do now or has done, with its evidence and what is lost. `only` picks a part. */
  async review(id: number, options?: Options<"GetProposal", "id" | "cursor">): Promise<v1.GetProposalResponse> {
    const asked = { ...wholeOrPart({ ...object(options) }), id };
    const whole = await this.call("GetProposal", asked);
    while (whole.nextCursor) {
      const { digest, pages, nextCursor } = await this.call("GetProposal", { ...asked, cursor: whole.nextCursor });
      if (digest !== whole.digest)
        throw new Conflict("its pages changed while it was being read", { hint: "review it again" });
      Object.assign(whole, { pages: whole.pages.concat(pages), nextCursor });
    }
    return whole;
  }

  /** For a manager, or the owner of all its pages: applies a proposal. Give the review's `digest` as `shown`. */
  async accept(id: number, options?: Options<"AcceptProposal", "id" | "fences">): Promise<v1.Proposal> {
    const fences = [...this.caller.fences.values()];
    return (await this.call("AcceptProposal", { ...wholeOrPart({ ...object(options) }), id, fences })).proposal;
  }

  /** Closes a proposal. For its author, this withdraws it. */
  async reject(id: number, message = ""): Promise<v1.Proposal> {
    return (await this.call("RejectProposal", { id, message })).proposal;
  }
}
