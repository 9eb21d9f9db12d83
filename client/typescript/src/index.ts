/**
 * The client for memhold, shared memory for fleets of AI agents. Start with `Memory`, or with `start` for a private daemon.
 *
 * A call goes down through these modules, and imports point the same way:
 *
 * - `memory`, `pool`, `commits`, `pages` and `client` each add the calls on one subject.
 * - `caller` sends a request and tries it again. `wire` turns objects into messages, and back.
 * - `shared-calls` and `shared-watches` let requests share a call. `send` makes one.
 * - `connection` and `route` find a daemon, and `channel` speaks gRPC to it.
 * - `generated` holds the messages' types, which `generate.mjs` makes from the protocol.
 * @module
 */

export { type AppendOptions, type Base, Change } from "./change.js";
export type { MemoryOptions, Options, UnaryCall } from "./client.js";
export type { CommitOptions, Rewrite } from "./commits.js";
export { type Daemon, type StartOptions, start } from "./daemon.js";
export type * as v1 from "./generated.js";
export { Claim, Lease } from "./lease.js";
export { Listing } from "./listing.js";
export { type Grants, Memory } from "./memory.js";
export type { Page } from "./pages.js";
export type { ClaimOptions } from "./pool.js";
export * from "./refusal.js";
export { type FunctionTool, functionTools } from "./tools.js";
export { Watch } from "./watch.js";
export type { Input, Reply, Request } from "./wire.js";
