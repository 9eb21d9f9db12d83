// The TypeScript client, as `tests/python/test_behaviour.py` drives it: a JSON line in, and one out.

import { once } from "node:events";
import { createInterface } from "node:readline";
import { Change, Memory, Refusal } from "../../client/typescript/dist/index.js";

let memory, lease, claim, watch;

async function step({ do: name, path, text, id, since, ttl, max_hold }) {
  memory ??= new Memory();
  const times = { ttlMs: ttl && ttl * 1000, maxHoldMs: max_hold && max_hold * 1000 };
  switch (name) {
    case "get":
      return (await memory.get(path)).content;
    case "append":
      return (await memory.append(path, text, { requestId: id })).revision;
    case "update":
      return (await memory.update(path, (old = "") => old + text)).revision;
    case "lease":
      lease = await memory.lease(path, times);
      return lease.fence;
    case "append_leased":
      return (await lease.memory.append(path, text)).revision;
    case "lost":
      if (!lease.signal.aborted) await once(lease.signal, "abort");
      throw lease.signal.reason;
    case "release":
      return lease.release();
    case "claim":
      claim = await memory.nextClaim(path, times);
      return claim && [claim.path, claim.work.attempt];
    case "done":
      return (await claim.doneWith(Change.append(path, text))).revision;
    case "watch":
      watch = await memory.watch(path, { since });
      return watch.revision;
    case "next":
      return { events: (await watch.nextCommit()).map((it) => [it.revision, it.path]), revision: watch.revision };
    default:
      throw new Error(`there is no step ${name}`);
  }
}

for await (const line of createInterface(process.stdin)) {
  try {
    console.log(JSON.stringify({ value: (await step(JSON.parse(line))) ?? null }));
  } catch (why) {
    if (!(why instanceof Refusal)) throw why;
    console.log(
      JSON.stringify({ reason: why.reason, outcome: why.outcome, owner: why.owner ?? null, message: why.message }),
    );
  }
}
