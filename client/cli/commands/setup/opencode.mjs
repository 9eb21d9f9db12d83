// Gives opencode what hooks give other coding agents: memhold's brief, word of what has changed, and
// writes that carry the session's id. `memhold setup opencode` writes this file, and overwrites it.

import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** @typedef {{ id: string, parentID?: string }} Session */
/** @typedef {(call: { path: { id: string } }) => Promise<{ data?: any }>} Call */
/** @typedef {{ id: string, type: string, text?: string, [field: string]: unknown }} Part */

/** @type {Record<string, string[]>} */
const HOOKS = {};

/**
 * Runs an event's hook, and resolves to its reply. A failure must never stop the session.
 * @param {string} event
 * @param {object} payload
 * @returns {Promise<{ systemMessage?: string, hookSpecificOutput?: { additionalContext: string } }>}
 */
function hook(event, payload) {
  const [program, ...words] = HOOKS[event];
  return new Promise((resolve) => {
    const child = execFile(program, words, { timeout: 10_000 }, (_, stdout) => {
      try {
        resolve(JSON.parse(stdout));
      } catch {
        resolve({});
      }
    });
    child.stdin?.on("error", () => {}).end(JSON.stringify({ hook_event_name: event, ...payload }));
  });
}

/** @param {{ client: { session: { get: Call, messages: Call } }, directory: string }} opencode */
export async function Memhold({ client, directory: cwd }) {
  /** @type {Map<string, Promise<string | undefined>>} */
  const briefs = new Map();
  /** @type {Promise<unknown>} */
  let uploads = Promise.resolve();

  /** @type {(id: string) => Promise<Session>} */
  const describe = async (id) => (await client.session.get({ path: { id } })).data ?? { id };

  /**
   * Finds the session that a person started, to which a subagent's work belongs.
   * @type {(id: string) => Promise<string>}
   */
  const root = async (id) => {
    const { parentID } = await describe(id);
    return parentID ? root(parentID) : id;
  };

  /**
   * opencode does not keep the system prompt, so any session may be one that is resumed. If memory is
   * unavailable, the prompt's hook says so, and brings the brief later.
   * @param {string} id
   */
  const start = async (id) => {
    const session_id = await root(id);
    const event = session_id === id ? "SessionStart" : "SubagentStart";
    const reply = await hook(event, { session_id, cwd, source: "resume" });
    return reply.systemMessage ? undefined : reply.hookSpecificOutput?.additionalContext;
  };

  /** @param {string} id */
  const brief = (id) => briefs.get(id) ?? briefs.set(id, start(id)).get(id);

  /** @param {string} id */
  const upload = async (id) => {
    const folder = await mkdtemp(join(tmpdir(), "memhold-"));
    try {
      const transcript_path = join(folder, "session.json");
      const { data: messages } = await client.session.messages({ path: { id } });
      await writeFile(transcript_path, JSON.stringify({ info: await describe(id), messages }));
      await hook("Stop", { session_id: await root(id), cwd, transcript_path });
    } finally {
      await rm(folder, { recursive: true });
    }
  };

  return {
    /** @type {(input: { sessionID?: string }, output: { system: string[] }) => Promise<void>} */
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const text = sessionID && (await brief(sessionID));
      if (text) system.push(text);
    },

    /** @type {(input: { sessionID: string }, output: { message: { id: string }, parts: Part[] }) => Promise<void>} */
    "chat.message": async ({ sessionID }, { message, parts }) => {
      await brief(sessionID);
      const last = parts.at(-1);
      if (!last || (await root(sessionID)) !== sessionID) return;
      const prompt = parts.map((part) => (part.synthetic ? "" : (part.text ?? ""))).join("\n");
      const reply = await hook("UserPromptSubmit", { session_id: sessionID, cwd, prompt });
      const text = reply.hookSpecificOutput?.additionalContext;
      // Parts are ordered by their ids.
      const place = { id: `${last.id}m`, sessionID, messageID: message.id };
      if (text) parts.push({ ...place, type: "text", text, synthetic: true });
    },

    /** @type {(input: { tool: string, sessionID: string }, output: { args: Record<string, unknown> }) => Promise<void>} */
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (tool.startsWith("memhold_memory_")) args.memhold_session = await root(sessionID);
    },

    /** @param {{ event: { type: string, properties: { sessionID: string } } }} input */
    event: async ({ event }) => {
      if (event.type !== "session.idle" || !HOOKS.Stop) return;
      uploads = uploads.then(() => upload(event.properties.sessionID)).catch(() => {});
    },

    dispose: () => uploads,
  };
}
