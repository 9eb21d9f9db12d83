/**
 * Memory as plain function tools, for any loop that calls a model. The daemon does the work. A refusal or a bad argument
 * comes back as text for the model, not as an error.
 * @module
 */

import { read, write } from "./caller.js";
import type { Client } from "./client.js";
import { TOOLS, type ToolName } from "./generated-data.js";
import { Busy, Invalid, OutcomeUnknown, Refusal, TooLarge, Unauthenticated, Unavailable } from "./refusal.js";

export interface FunctionTool {
  name: ToolName;
  description: string;
  /** The JSON schema of its arguments. */
  parameters: {
    type: "object";
    properties: Record<string, { type: "string"; description: string }>;
    required: string[];
    additionalProperties: false;
  };
  /** Takes the model's arguments as it sent them, in JSON or as an object. */
  call(input: unknown, signal?: AbortSignal): Promise<string>;
}

type Spec = (typeof TOOLS)[number];

/** A tool call has this long, or for as long as its client retries if that is longer. */
const TOOL_MS = 10_000;
/** A wait for a lease ends this long before the call must, so that the change can still be proposed. */
const AFTER_WAIT_MS = 2000;
const CORRECT_IT = "Correct the call and send it again.";

function check({ required, optional }: Spec, input: unknown): Record<string, string> {
  const names = Object.keys({ ...required, ...optional });
  const mistake = (what: string) => new Invalid(`${what}. The arguments are ${names.join(", ")}`);
  let parsed = input ?? {};
  try {
    if (typeof parsed === "string") parsed = JSON.parse(parsed.trim() || "{}");
  } catch {
    throw mistake("the arguments are not JSON");
  }
  if (typeof parsed !== "object" || parsed === null || Array.isArray(parsed))
    throw mistake("the arguments are not an object");
  const given = Object.entries(parsed).filter(([, value]) => value !== null && value !== undefined);
  for (const [name, value] of given) {
    if (!names.includes(name)) throw mistake(`there is no argument ${JSON.stringify(name.slice(0, 100))}`);
    if (typeof value !== "string") throw mistake(`${name} is not a string`);
  }
  const missing = Object.keys(required).find((name) => !given.some(([it]) => it === name));
  if (missing) throw mistake(`${missing} is missing`);
  return Object.fromEntries(given);
}

/** The daemon words its own refusals for the model. These are the ones that come before a tool runs. */
function explain(why: Refusal, isChange: boolean): string {
  if (why instanceof OutcomeUnknown) {
    return "Unknown whether it was saved: memory stopped answering. Read the page, and send the change again only if it is not there.";
  }
  const opening = isChange ? "Not saved" : "Not read";
  if (why instanceof Invalid) return `${opening}: ${why.message}. ${CORRECT_IT}`;
  if (why instanceof TooLarge) return `${opening}: ${why.message}. Shorten it, or split it into smaller parts.`;
  if (why instanceof Busy) return `${opening}: ${why.message}. Try again shortly.`;
  const cause = why instanceof Unauthenticated ? "memory does not recognise this agent" : "memory is unavailable";
  return `${opening}: ${cause}. Carry on without it, and tell the user.`;
}

/** Returns the memory tools. All that they remember is which decisions on the agent's proposals they have told, so that each is told once. */
export function functionTools(memory: Client): FunctionTool[] {
  let told: number | undefined;

  async function decisions(client: Client): Promise<string> {
    const reply = await client
      .withRetryFor(0)
      .call("ListDecisions", { since: told })
      .catch(() => undefined);
    // A call that ran beside this one may have told the same.
    if (!reply || (told !== undefined && reply.decisions.reached <= told)) return "";
    told = reply.decisions.reached;
    const text = reply.decisions.text.replace(/<(?=\s{0,16}\/?\s{0,16}memhold)/gi, "&lt;");
    return text && `\n\n<memhold-decisions>\n${text}</memhold-decisions>`;
  }

  async function run(spec: Spec, input: unknown, signal?: AbortSignal): Promise<string> {
    const timeMs = Math.min(Math.max(TOOL_MS, Math.ceil(memory.caller.retryForMs)), 2 ** 31 - 1);
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), timeMs);
    const client = (signal ? memory.withSignal(signal) : memory).withSignal(late.signal);
    const isReview = "decision" in spec.optional;
    let isChange = spec.effect !== "read" && !isReview;
    try {
      const given = check(spec, input);
      isChange ||= isReview && Boolean(given.decision?.trim());
      const { text } = await (isChange ? write : read)(client.caller, "CallTool", {
        name: spec.name,
        arguments: given,
        style: "function",
        waitMs: Math.min(TOOL_MS, timeMs - AFTER_WAIT_MS),
        fences: [...client.caller.fences.values()],
      });
      return text + (await decisions(client));
    } catch (why) {
      if (!(why instanceof Refusal)) throw why;
      const isAway = why instanceof Unavailable || why instanceof OutcomeUnknown;
      return explain(why, isChange) + (isAway ? "" : await decisions(client));
    } finally {
      clearTimeout(timer);
    }
  }

  return TOOLS.map((spec) => {
    const all = Object.entries({ ...spec.required, ...spec.optional });
    const properties = Object.fromEntries(
      all.map(([name, description]) => [name, { type: "string" as const, description }]),
    );
    return {
      name: spec.name,
      description: spec.description,
      parameters: { type: "object", properties, required: Object.keys(spec.required), additionalProperties: false },
      call: (input, signal) => run(spec, input, signal),
    };
  });
}
