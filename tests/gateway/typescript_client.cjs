// The official TypeScript client. It starts the server in its arguments, and makes one call for each line of stdin.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main() {
  const [command, ...args] = process.argv.slice(2);
  const client = new Client({ name: "typescript", version: "1" });
  await client.connect(
    command.startsWith("http:")
      ? new StreamableHTTPClientTransport(new URL(command), {
          requestInit: { headers: { Authorization: `Bearer ${args[0]}` } },
        })
      : new StdioClientTransport({ command, args, env: process.env }),
  );
  await client.listTools(); // The client checks each result against its tool's output schema.
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const result = await client.callTool(JSON.parse(line), undefined, { timeout: 5000 }).catch((error) => ({
      content: [{ text: error.message }],
    }));
    console.log(JSON.stringify(result.content.map((part) => part.text).join("\n")));
  }
  await client.close();
}

main();
