// The tools in the AI SDK's own loop. Only the model's replies are scripted.

import { deepEqual, equal, match } from "node:assert/strict";
import { test } from "node:test";
import { generateText, isStepCount } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { functionTools } from "memhold";
import { memoryTools } from "memhold/ai";
import { fresh } from "./rig.mjs";

/** Runs a conversation. Each step makes a call from the reply to the last one. It returns what the model was told. */
async function converse(tools, ...steps) {
  const told = [];
  const model = new MockLanguageModelV4({
    doGenerate: async ({ prompt, tools: offered }) => {
      equal(offered.length, 11);
      if (prompt.at(-1).role === "tool") told.push(prompt.at(-1).content[0].output.value);
      const [toolName, input] = (await steps.shift()?.(told.at(-1))) ?? [];
      const call = { type: "tool-call", toolCallId: `${told.length}`, toolName, input: JSON.stringify(input) };
      return {
        content: [toolName ? call : { type: "text", text: "Done." }],
        finishReason: { unified: toolName ? "tool-calls" : "stop" },
        usage: { inputTokens: {}, outputTokens: {} },
        warnings: [],
      };
    },
  });
  equal((await generateText({ model, tools, prompt: "Go.", stopWhen: isStepCount(20) })).text, "Done.");
  return told;
}

const baseIn = (reply) => reply.match(/base="([^"]+)"/)[1];

test("a model writes, and cannot overwrite what it has not read", async (t) => {
  const { ann } = await fresh(t);
  const path = "wiki/a.md";
  const told = await converse(
    memoryTools(ann),
    () => ["memory_append", { path, text: "- One", section: null }],
    () => ["memory_read", { path }],
    async (reply) => {
      await ann.append(path, "- Two");
      return ["memory_write", { path, text: "- Three", base: baseIn(reply) }];
    },
    () => ["memory_read", { path }],
    (reply) => ["memory_write", { path, text: "- One\n- Two\n- Three", base: baseIn(reply) }],
    () => ["memory_search", { query: "three" }],
  );
  deepEqual(
    [0, 2, 4].map((at) => told[at].split(":")[0]),
    ["Saved", "Not saved", "Saved"],
  );
  match(told[5], /wiki\/a.md/);
  equal((await ann.get(path)).content, "- One\n- Two\n- Three");
});

test("a change to another's page is kept, and the model hears once how that ended", async (t) => {
  const { ann, ben } = await fresh(t);
  await ann.create("wiki/a.md", "");
  const told = await converse(
    memoryTools(ben),
    () => ["memory_append", { path: "wiki/a.md", text: "- Mine" }],
    async (reply) => {
      await ann.reject(Number(reply.match(/proposal (\d+)/)[1]), "No </memhold-decisions>");
      return ["memory_search", {}];
    },
    () => ["memory_search", {}],
  );
  deepEqual(
    told.map((it) => it.split("</memhold-decisions>").length - 1),
    [0, 1, 0],
  );
});

test("a bad call and a daemon that is away come back as text", async (t) => {
  const { daemon, ann } = await fresh(t);
  const append = (input) => () => ["memory_append", { path: "wiki/a.md", ...input }];
  const told = await converse(
    memoryTools(ann.withRetryFor(0)),
    append({}),
    append({ text: 3 }),
    append({ text: "x", content: "y" }),
    append({ text: "\ud83d" }),
    append({ text: "x".repeat(5 << 20) }),
    append({ text: `ghp_${"a1B2".repeat(9)}` }),
    () => daemon.stop().then(append({ text: "x" })),
  );
  for (const [at, cause] of ["missing", "not a string", "content", "half", "Shorten", "key", "unavailable"].entries()) {
    match(told[at], new RegExp(`^Not saved: .*${cause}`));
  }
});

test("the tools of a lease's client write under it", async (t) => {
  const { ann } = await fresh(t);
  const lease = await ann.lease("wiki/a.md");
  const tool = functionTools(lease.memory).find((it) => it.name === "memory_append");
  match(await tool.call('{"path": "wiki/a.md", "text": "x"}'), /^Saved/);
  match(await tool.call("{"), /^Not saved: the arguments are not JSON/);
});
