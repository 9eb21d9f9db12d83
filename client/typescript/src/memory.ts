/**
 * The client. It adds watches, and the calls on agents and owners, to the classes of calls that it builds on.
 * @module
 */

import { createHash, randomBytes } from "node:crypto";
import type { Options } from "./client.js";
import type * as v1 from "./generated.js";
import type { Listing } from "./listing.js";
import { Pool } from "./pool.js";
import { Watch } from "./watch.js";
import { object, only } from "./wire.js";

/** Each folder's level, such as `{ "wiki/": "write" }`. */
export type Grants = Record<string, Exclude<v1.Level, "unknown">>;

/** The daemon gets only a token's hash, so it cannot give one out again. The prefix lets secret scanners recognise it. */
function newToken(): { token: string; tokenSha256: string } {
  const token = `memhold_${randomBytes(32).toString("hex")}`;
  return { token, tokenSha256: createHash("sha256").update(token).digest("hex") };
}

/** One agent's client. Any number of calls can share it. `call` reaches the calls that have no method of their own. */
export class Memory extends Pool {
  /** Watches a folder or a page, after the revision `since` or else from now on. */
  async watch(path = "", options: { since?: number } = {}): Promise<Watch> {
    return Watch.start(this.caller, path, only(options, ["since"]).since);
  }

  /** Returns the daemon's revision, and the agent that the client acts as. */
  status(): Promise<v1.GetStatusResponse> {
    return this.call("GetStatus", {});
  }

  /** For a manager: adds an agent, and returns its token. By default it has `propose` on the root, and owns `agents/NAME/`. */
  async addAgent(
    name: string,
    grants: Grants = {},
    options?: Options<"AddAgent", "name" | "grants" | "tokenSha256">,
  ): Promise<string> {
    const { token, tokenSha256 } = newToken();
    const listed = Object.entries(grants).map(([folder, level]) => ({ folder, level }));
    await this.call("AddAgent", { ...object(options), name, tokenSha256, grants: listed });
    return token;
  }

  /** Gives an agent one more token or, with `revokeOthers`, one in place of the others. */
  async addToken(name: string, options?: Options<"AddToken", "name" | "tokenSha256">): Promise<string> {
    const { token, tokenSha256 } = newToken();
    await this.call("AddToken", { ...object(options), name, tokenSha256 });
    return token;
  }

  /** Sets these folders' levels, all or none. `null` removes a grant, and `"none"` hides a folder. */
  async setGrants(
    name: string,
    levels: Record<string, Grants[string] | null>,
    options?: Options<"SetGrants", "name" | "grants" | "remove">,
  ): Promise<void> {
    const entries = Object.entries(levels);
    const grants = entries.flatMap(([folder, level]) => (level === null ? [] : [{ folder, level }]));
    const remove = entries.flatMap(([folder, level]) => (level === null ? [folder] : []));
    await this.call("SetGrants", { ...object(options), name, grants, remove });
  }

  /** Ends all of an agent's tokens. Its pages stay its own. */
  async revokeTokens(name: string): Promise<void> {
    await this.call("RevokeTokens", { name });
  }

  /** Ends an agent's tokens, grants and leases, and hands what it owns to another. */
  async retireAgent(name: string, to: string, options?: Options<"RetireAgent", "name" | "to">): Promise<void> {
    await this.call("RetireAgent", { ...object(options), name, to });
  }

  /** Lists every agent for a manager. Any other caller sees only itself. */
  agents(options: Options<"ListAgents"> = {}): Promise<Listing<v1.Agent>> {
    return this.listing("ListAgents", options, (it) => it.agents);
  }

  /** For a manager: gives an agent a page, or a folder if the path ends in `/`. */
  async assign(
    path: string,
    owner: string,
    options?: Pick<v1.Handover, "expectedOwner" | "beneath">,
  ): Promise<v1.Assignment> {
    return (await this.call("Assign", { handovers: [{ ...object(options), path, owner }] }))
      .assignments[0] as v1.Assignment;
  }

  /** Lists the assignment that covers a folder, if any, and then those beneath it. */
  owners(folder = ""): Promise<Listing<v1.Assignment>> {
    return this.listing("ListOwners", { folder }, (it) => it.assignments);
  }

  /** For a manager: lists the log's events of every kind. */
  events(filter: Options<"ListEvents">["filter"] = {}, newestFirst = false): Promise<Listing<v1.Event>> {
    return this.listing("ListEvents", { filter, newestFirst }, (it) => it.events);
  }
}
