import { deepEqual, equal, ok, rejects } from "node:assert/strict";
import http2 from "node:http2";
import { test } from "node:test";
import { Change } from "memhold";
import { fresh, refused, until } from "./rig.mjs";

const PATHS = Array.from({ length: 200 }, (_, at) => `wiki/${at}.md`);

/** Lists the method of each call that is made on a connection from now on. */
function recordCalls(t) {
  const calls = [];
  const { connect } = http2;
  t.mock.method(http2, "connect", (...given) => {
    const session = connect(...given);
    const { request } = session;
    session.request = (headers) => {
      calls.push({ name: headers[":path"].split("/").pop(), session });
      return request.call(session, headers);
    };
    return session;
  });
  return calls;
}

const reasons = (settled) => settled.map((it) => it.reason?.reason);
const openCalls = async (admin) => (await admin.call("GetAgent", { name: "ann" })).agent.load.calls;

test("concurrent commits and gets share calls, and each has its own outcome", async (t) => {
  const { ann, admin } = await fresh(t);
  const calls = recordCalls(t);
  const taken = (await ann.create("wiki/taken.md", "")).path;
  const made = await Promise.allSettled([...PATHS, "theirs.md", taken].map((path) => ann.create(path, path)));
  const read = await Promise.allSettled([...PATHS, "wiki/none.md", "wiki//", ""].map((path) => ann.get(path)));
  ok(calls.length < 24, `${calls.length} calls`);
  deepEqual(reasons(made.splice(200)), ["FORBIDDEN", "EXISTS"]);
  deepEqual(reasons(read.splice(200)), ["NOT_FOUND", "INVALID", "INVALID"]);
  deepEqual(
    made.map(({ value }) => [value.path, value.revision]),
    read.map(({ value }) => [value.content, value.revision]),
  );
  await Promise.all(PATHS.slice(0, 30).map((path, at) => ann.withSession(`s${at % 3}`).append(path, "x")));
  const appends = (await (await admin.changes("wiki/")).collect()).filter((it) => it.kind === "append");
  equal(appends.filter((it) => it.session === `s${PATHS.indexOf(it.path) % 3}`).length, 30);
});

test("shared commits that are cut off take effect once", async (t) => {
  const { ann, admin } = await fresh(t);
  const calls = recordCalls(t);
  const appends = Promise.all(PATHS.map((path) => ann.append(path, "once")));
  while (!calls.some((it) => it.name === "CommitEach")) await new Promise(setImmediate);
  await new Promise(setImmediate);
  calls.find((it) => it.name === "CommitEach").session.destroy();
  await appends;
  ok(new Set(calls.map((it) => it.session)).size > 1);
  deepEqual(new Set((await admin.getEach(PATHS)).map((page) => page.content)), new Set(["once"]));
});

test("a request that is aborted before its call has left is not sent, and the others are", async (t) => {
  const { ann } = await fresh(t);
  await ann.brief();
  const stop = new AbortController();
  const clients = [ann, ann.withSignal(stop.signal), ann, ann];
  setImmediate(() => stop.abort());
  const made = await Promise.allSettled(clients.map((client, at) => client.create(PATHS[at], "")));
  deepEqual(reasons(made), [undefined, "UNAVAILABLE", undefined, undefined]);
  equal(await ann.find(PATHS[1]), undefined);
});

test("a get of many pages shows one revision, however large they are", async (t) => {
  const { ann } = await fresh(t);
  const paths = PATHS.slice(0, 8);
  const made = await Promise.all(paths.map((path) => ann.create(path, path.padEnd(1e6))));
  await ann.append(paths[7], "later");
  const pages = await ann.getEach([...paths, "wiki/none.md"], { at: Math.max(...made.map((it) => it.revision)) });
  equal(pages.pop().reason, "NOT_FOUND");
  deepEqual(
    pages.map((page) => page.content.trim()),
    paths,
  );
  equal((await Promise.all(paths.map((path) => ann.get(path)))).map((page) => page.path).join(), paths.join());
  await rejects(ann.getEach("wiki/0.md"), TypeError);
});

test("watches share a stream, and one that is not read misses nothing", async (t) => {
  const { ann, admin } = await fresh(t);
  const calls = recordCalls(t);
  const [unread, read, ...others] = await Promise.all(PATHS.map(() => ann.watch("wiki/")));
  await refused(ann.watch("", { since: 2 ** 40 }), "RESYNC");
  equal(calls.map((it) => it.name).join(), "WatchStream");
  for (const watch of others) watch.close();
  const commits = [];
  for (let round = 0; round < 6; round++) {
    await admin.commit(Array.from({ length: 1000 }, (_, at) => Change.create(`wiki/${round}/${at}`, "")));
    commits.push(await read.nextCommit());
  }
  // Only the stream and the watch that is read are left.
  await until(async () => (await openCalls(admin)) === 2);
  for (const events of commits) deepEqual(await unread.nextCommit(), events);
  unread.close();
  read.close();
  await until(async () => (await openCalls(admin)) === 0);
});
