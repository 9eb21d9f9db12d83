// A private daemon for each test, with two agents that may create pages in wiki/.

import { rejects } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Memory, start } from "memhold";

export async function fresh(test) {
  const daemon = await start();
  test.after(() => daemon.stop());
  const admin = daemon.admin;
  const agent = async (name) =>
    new Memory({ data: daemon.data, token: await admin.addAgent(name, { "wiki/": "write" }) });
  return { daemon, admin, ann: await agent("ann"), ben: await agent("ben") };
}

export const refused = (call, reason, details = {}) => rejects(call, { reason, ...details });

export async function until(holds) {
  while (!(await holds())) await sleep(10);
}
