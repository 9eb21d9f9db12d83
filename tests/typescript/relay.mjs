// Relays tool calls through the TypeScript SDK, so that a test can drive it.
// Usage: node relay.mjs MAJOR (stdio PROGRAM | http URL), with the token in MEMHOLD_TOKEN.
// It prints the tools' names, and then answers each line `[name, arguments]` with `[text, isError]`.
import { createInterface } from "node:readline";

const [major, kind, target] = process.argv.slice(2);
const modules =
  major === "1"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
    : ["client", "client/stdio"];
const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign({}, ...loaded);

const headers = { Authorization: `Bearer ${process.env.MEMHOLD_TOKEN}` };
const transport =
  kind === "stdio"
    ? new StdioClientTransport({ command: target, args: ["mcp"], env: process.env })
    : new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers } });
const options = major === "1" ? {} : { versionNegotiation: { mode: { pin: "2026-07-28" } } };
const client = new Client({ name: "test", version: "1" }, options);
await client.connect(transport);

console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
for await (const line of createInterface({ input: process.stdin })) {
  const [name, given] = JSON.parse(line);
  const result = await client.callTool({ name, arguments: given });
  console.log(JSON.stringify([result.content[0].text, result.isError === true]));
}
await client.close();
