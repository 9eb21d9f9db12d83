/**
 * The memory tools for Vercel's AI SDK. Only this module needs the package `ai`.
 * @module
 */

import { jsonSchema, type Tool, tool } from "ai";
import type { Client } from "./client.js";
import type { ToolName } from "./generated-data.js";
import { functionTools } from "./tools.js";

export type MemoryTools = Record<ToolName, Tool<Record<string, string>, string>>;

/** Returns a tool set for `generateText`, `streamText` or an agent. */
export function memoryTools(memory: Client): MemoryTools {
  const entries = functionTools(memory).map(({ name, description, parameters, call }) => [
    name,
    tool({
      description,
      inputSchema: jsonSchema<Record<string, string>>(parameters),
      execute: (input, { abortSignal }) => call(input, abortSignal),
    }),
  ]);
  return Object.fromEntries(entries);
}
