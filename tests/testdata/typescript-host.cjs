// A host on the official TypeScript SDK. It makes the calls that its argument lists, and prints what it saw as JSON.
const { sdk, modern, url, command, calls, read, prompt } = JSON.parse(process.argv[2]);

const v1 = sdk === 1;
const load = (path1, path2) => require(v1 ? `@modelcontextprotocol/sdk/${path1}` : `@modelcontextprotocol/client${path2}`);
const { Client } = load("client/index.js", "");
const { StdioClientTransport } = load("client/stdio.js", "/stdio");
const { StreamableHTTPClientTransport } = load("client/streamableHttp.js", "");
const types = load("types.js", "");

async function main() {
  const client = new Client(
    { name: "typescript-host", version: "1" },
    { capabilities: { elicitation: { form: {} }, sampling: {} }, ...(modern && { versionNegotiation: { mode: "auto" } }) },
  );
  client.setRequestHandler(v1 ? types.ElicitRequestSchema : "elicitation/create", ({ params }) => ({
    action: "accept",
    content: { name: "Ada", echo: params.message },
  }));
  client.setRequestHandler(v1 ? types.CreateMessageRequestSchema : "sampling/createMessage", () => ({
    role: "assistant",
    model: "parrot",
    content: { type: "text", text: "sampled" },
  }));
  await client.connect(
    url ? new StreamableHTTPClientTransport(new URL(url)) : new StdioClientTransport({ command, env: process.env }),
  );

  const seen = { revision: client.getNegotiatedProtocolVersion?.(), results: [], progress: 0 };
  const options = { onprogress: () => seen.progress++ };
  for (const call of calls) {
    seen.results.push({ result: await (v1 ? client.callTool(call, undefined, options) : client.callTool(call, options)) });
  }
  seen.tools = (await client.listTools()).tools;
  seen.resource = await client.readResource({ uri: read });
  seen.prompt = await client.getPrompt({ name: prompt });
  await client.close();
  console.log(JSON.stringify(seen));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
