import { deepEqual, equal, match, ok, rejects, throws } from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { inspect, promisify } from "node:util";
import { Change, Conflict, Memory, Refusal, start } from "memhold";
import { fresh, refused, until } from "./rig.mjs";

test("pages change from their bases, and come back as plain data", async (t) => {
  const { ann } = await fresh(t);
  const first = await ann.create("wiki/a.md", "\ufeff---\r\ntags: [x]\r\n---\r\n# A\r\n");
  const page = await ann.get("wiki/a.md");
  deepEqual([page.revision, page.owner, page.content[0]], [first.revision, "ann", "\ufeff"]);
  deepEqual((await (await ann.list()).collect())[0].about.tags, ["x"]);
  await ann.append("wiki/a.md", "- Port: 1", { section: "Facts", message: "why" });
  const stale = await ann.replace("wiki/a.md", "", page.sha256).catch((why) => why);
  ok(stale instanceof Conflict && stale instanceof Refusal && stale.name === "Conflict");
  const edited = await ann.edit("wiki/a.md", "1", "2");
  equal(edited.previousRevision, stale.revision);
  match((await ann.excerpt("wiki/a.md", { section: "Facts" })).text, /Port: 2/);
  equal((await ann.search("port", { since: { time: new Date(0) } })).hits[0].page.path, "wiki/a.md");
  equal((await (await ann.grep("p.rt", { regex: true, ignoreCase: true })).collect()).length, 1);
  const moved = await ann.move("wiki/a.md", "wiki/b.md", edited.revision);
  const gone = await ann.delete("wiki/b.md", moved.revision);
  await ann.apply(Change.revert("wiki/b.md", first.revision, gone.revision));
  const events = await (await ann.history("wiki/b.md")).collect();
  equal(events.map((it) => it.kind).join(), "create,append,edit,move,delete,revert");
  deepEqual([events[1].message, events[1].time instanceof Date, events[1].act], ["why", true, undefined]);
  equal(await ann.find("wiki/a.md"), undefined);
});

test("a list of several parts shows one revision, and a watch goes on from it", async (t) => {
  const { ann } = await fresh(t);
  await ann.commit(Array.from({ length: 25 }, (_, at) => Change.create(`wiki/${at}.md`, "")));
  const pages = await ann.list("wiki/", { limit: 10 });
  await ann.create("wiki/z.md", "");
  equal((await pages.collect()).length, 25);
  const watch = await ann.watch("wiki/", { since: pages.revision });
  for await (const event of watch) {
    equal(event.path, "wiki/z.md");
    break;
  }
  deepEqual(await watch.nextCommit(), []);
  const waiting = await ann.watch();
  const next = waiting.nextCommit();
  waiting.close();
  deepEqual(await next, []);
});

test("what protobuf would drop or change is refused before it is sent", async (t) => {
  const { daemon, ann } = await fresh(t);
  const { revision } = await ann.create("wiki/a.md", "kept");
  for (const call of [
    () => ann.replace("wiki/a.md", undefined, revision),
    () => ann.update("wiki/a.md", () => {}),
    () => ann.edit("wiki/a.md", "kept", null),
    () => ann.append("wiki/a.md", 3),
    () => ann.append("wiki/a.md", "x", { requestID: "1" }),
    () => ann.apply({ path: "wiki/a.md", append: { text: "x" }, delete: {} }),
    () => ann.lease("wiki/a.md", { ttlMs: "30" }),
    () => ann.offer("wiki/a.md"),
    () => ann.call("Watch", {}),
    () => ann.get("wiki/a.md", revision),
    () => ann.lease("wiki/a.md", 5000),
    () => ann.append("wiki/a.md", "x", "Facts"),
    () => ann.watch("wiki/", 0),
    () => ann.watch("wiki/", { sinse: 0 }),
    () => ann.update("wiki/a.md", () => "x", { mesage: "why" }),
    () => ann.nextClaim("wiki/", { clean: "false" }),
    () => start("kept"),
    () => start({ dataDir: "kept" }),
    () => start({ flags: "--quota" }),
  ]) {
    await rejects(call, TypeError);
  }
  await refused(ann.append("wiki/a.md", "😀".slice(0, 1)), "INVALID");
  for (const base of [undefined, -1, 1.5, Number.NaN]) await refused(ann.replace("wiki/a.md", "", base), "INVALID");
  await refused(ann.work("", { state: "DONE" }), "INVALID");
  equal((await ann.get("wiki/a.md")).revision, revision);
  throws(() => new Memory({ data: daemon.data, token: undefined }), { reason: "UNAUTHENTICATED" });
  throws(() => new Memory({ data: daemon.data, Token: "x" }), TypeError);
  ok(!inspect([ann, await ann.lease("wiki/a.md")], { depth: 9, showHidden: true }).includes("memhold_"));
});

test("a signal ends a wait, and the lease that was waited for is not taken", async (t) => {
  const { admin, ann } = await fresh(t);
  const lease = await ann.lease("wiki/Straße.md");
  const waiters = async () => (await (await admin.leases()).collect())[0].waiters;
  const stop = new AbortController();
  const waiting = ann.withSignal(stop.signal).lease("wiki/Straße.md", { waitMs: 3_600_000 });
  await until(async () => (await waiters()) === 1);
  stop.abort();
  await refused(waiting, "OUTCOME_UNKNOWN");
  await refused(ann.withSignal(stop.signal).append("wiki/b.md", "x"), "UNAVAILABLE");
  await until(async () => (await waiters()) === 0);
  await refused(ann.append("wiki/Straße.md", "x"), "LEASE_HELD", { holder: "ann" });
  await lease.run((memory) => memory.append("/wiki/STRASSE.md", "x"));
  deepEqual([lease.signal.aborted, await (await admin.leases()).collect()], [true, []]);
});

test("work that throws is given back, and a clean claim starts from the page as it was offered", async (t) => {
  const { admin, ann, ben } = await fresh(t);
  await admin.create("wiki/old.md", "# Old");
  await admin.offer(["wiki/old.md", "wiki/new.md"]);
  const claims = [await ann.nextClaim(), await ann.nextClaim()];
  for (const claim of claims) {
    const work = async (memory) => {
      await memory.append(claim.path, "- fact");
      throw new RangeError("a secret");
    };
    await rejects(claim.run(work), RangeError);
  }
  for (let left = 2; left > 0; left--) {
    const claim = await ben.nextClaim("", { clean: true });
    await claim.run((memory) => memory.append(claim.path, "- fact"));
  }
  equal(await ben.nextClaim("", { waitMs: 20 }), undefined);
  deepEqual(
    [(await admin.get("wiki/old.md")).content, (await admin.get("wiki/new.md")).content],
    ["# Old\n- fact", "- fact"],
  );
  const log = JSON.stringify(await (await admin.events()).collect());
  ok(log.includes("the worker threw RangeError") && !log.includes("a secret"));
});

test("agents, owners and proposals", async (t) => {
  const { daemon, admin, ann, ben } = await fresh(t);
  await ann.create("wiki/a.md", "- Port: 1");
  const { proposal } = await ben.append("wiki/a.md", "- More", { orPropose: true }).catch((why) => why);
  await ann.accept(proposal, { shown: (await ann.review(proposal)).digest });
  const other = await ben.propose([Change.edit("wiki/a.md", "1", "2")], "it moved");
  equal((await (await ann.proposals()).collect())[0].id, other.id);
  equal((await ann.reject(other.id)).state, "rejected");
  const both = await ben.propose([Change.edit("wiki/a.md", "1", "3"), Change.create("wiki/b.md", "b")], "two");
  await refused(admin.accept(both.id, { only: [] }), "INVALID");
  const part = { only: ["wiki/a.md"] };
  const shown = (await admin.review(both.id, part)).digest;
  deepEqual((await admin.accept(both.id, { ...part, shown })).leftOut, ["wiki/b.md"]);
  equal((await admin.assign("wiki/a.md", "ben", { expectedOwner: "ann" })).owner, "ben");
  await admin.setGrants("ann", { "wiki/": null, "/": "none" }, { beneath: "keep" });
  await refused(ann.get("wiki/a.md"), "FORBIDDEN");
  const token = await admin.addToken("ben", { revokeOthers: true });
  await refused(ben.status(), "UNAUTHENTICATED");
  equal((await new Memory({ address: daemon.address, token }).status()).agent.name, "ben");
  await admin.retireAgent("ben", "admin");
  equal((await (await admin.agents()).collect()).map((it) => it.name).join(), "admin,ann");
  await admin.call("SetFolder", { folder: "wiki/", settings: { maxPageBytes: 5 } });
  await refused(admin.append("wiki/a.md", "x"), "TOO_LARGE", { limit: 5 });
});

test("unread watches and large requests hold up no call", async (t) => {
  const { ann } = await fresh(t);
  const watches = await Promise.all(Array.from({ length: 200 }, () => ann.watch()));
  const text = "x ".repeat(1 << 19);
  await Promise.all(Array.from({ length: 16 }, (_, at) => ann.create(`wiki/${at}.md`, text)));
  await Promise.all(Array.from({ length: 500 }, (_, at) => ann.append("wiki/log.md", `${at}`)));
  equal((await ann.get("wiki/log.md")).content.split("\n").length, 500);
  for (const watch of watches) watch.close();
});

test("calls that are ended while a reply is being read leave Node's memory whole", async (t) => {
  const { ann } = await fresh(t);
  for (let round = 0; round < 30; round++) {
    const watches = await Promise.all(Array.from({ length: 100 }, () => ann.watch()));
    await Promise.all(Array.from({ length: 100 }, (_, at) => ann.append("wiki/log.md", `${at}`)));
    for (const watch of watches) watch.close();
  }
  equal((await ann.get("wiki/log.md")).content.split("\n").length, 3000);
});

test("a private daemon ends with its process, leaves nothing, and says why it cannot start", async (t) => {
  const script = `import { start } from "memhold"; const { admin, data } = await start();
    await admin.append("a.md", "x"); await admin.lease("a.md"); console.log(data);`;
  const env = { ...process.env, MEMHOLD_ADDR: "127.0.0.1:1", MEMHOLD_TOKEN: "x", MEMHOLD_AS: "x", MEMHOLD_QUOTA: "1" };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], { env });
  equal(existsSync(stdout.trim()), false);
  const { daemon } = await fresh(t);
  await rejects(start({ data: daemon.data }), { reason: "BUSY", message: /did not start: .*(already|another)/ });
  match(readFileSync(`${daemon.data}/address`, "utf8"), /127/);
  await refused(start({ data: "" }), "INVALID");
});

test("a private daemon takes a port, and its folder goes even if its process is killed", async () => {
  const first = await start();
  await first.stop();
  await refused(first.admin.status(), "UNAVAILABLE");
  equal(first.admin.caller.retryForMs, 0);
  const flags = JSON.stringify(["--listen", new URL(first.address).host]);
  const script = `import { start } from "memhold"; const { admin, data, address } = await start({ flags: ${flags} });
    await admin.append("a.md", "x"); console.log(address, data); process.kill(process.pid, "SIGKILL");`;
  const killed = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script]).catch((it) => it);
  const [address, data] = killed.stdout.trim().split(" ");
  deepEqual([killed.signal, address], ["SIGKILL", first.address]);
  await until(() => !existsSync(data));
});
