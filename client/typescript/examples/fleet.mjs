// An orchestrator hands contracts to 32 workers, which note their facts, and then counts what was kept.
//
// Start `memhold serve`, then run `node fleet.mjs FACTS`. Each line of that file is {"contract", "category", "quote"}.
// The daemon may be killed and started again meanwhile.

import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { Memory } from "memhold";

const WORKERS = 32;
const run = `review-${randomBytes(3).toString("hex")}`;

/** @type {Map<string, string[]>} */
const contracts = new Map();
for (const line of readFileSync(process.argv[2], "utf8")
  .split("\n")
  .map((it) => it.trim())
  .filter(Boolean)) {
  const { contract, category, quote } = JSON.parse(line);
  contracts.set(contract, [...(contracts.get(contract) ?? []), `- ${category}: ${JSON.stringify(quote)}`]);
}
const pages = new Map([...contracts.values()].map((facts, at) => [`${run}/${at}.md`, facts]));

const boss = new Memory({ token: await new Memory().addAgent(`${run}-boss`, { [run]: "manage" }) });
await boss.offer([...pages.keys()]);

/** @param {string} name */
async function work(name) {
  const worker = new Memory({ token: await boss.addAgent(name, { [run]: "write" }, { noScratchpad: true }) });
  for (;;) {
    const claim = await worker.nextClaim(`${run}/`, { clean: true });
    if (!claim) return;
    // The lease renews itself, and the work is marked done when this returns.
    await claim.run(async (memory) => {
      for (const fact of pages.get(claim.path) ?? []) await memory.append(claim.path, fact);
    });
  }
}
await Promise.all(Array.from({ length: WORKERS }, (_, at) => work(`${run}-${at}`)));

const tally = { facts: 0, kept: 0, extra: 0 };
for (const [path, facts] of pages) {
  const lines = (await boss.get(path)).content.split("\n");
  tally.facts += facts.length;
  tally.kept += facts.filter((fact, at) => lines[at] === fact).length;
  tally.extra += Math.max(lines.length - facts.length, 0);
}
console.log(JSON.stringify(tally));
