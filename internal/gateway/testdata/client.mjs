// Uses server-everything with an official TypeScript client, and prints what happened.
const { PACKAGE, RESOURCE, TOKEN } = process.env;
const { Client, StreamableHTTPClientTransport } =
  PACKAGE === "client"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const authProvider = {
  tokens: () => ({ access_token: TOKEN, token_type: "Bearer" }),
  clientInformation: () => ({ client_id: "cli" }),
  clientMetadata: {},
  redirectUrl: "http://localhost/callback",
  saveCodeVerifier() {},
  redirectToAuthorization: () => console.log("opened a browser"),
};
const client = new Client({ name: "agent", version: "1" }, { capabilities: { sampling: {} } });
client.fallbackRequestHandler = async ({ method }) => {
  throw new Error(`no handler for ${method}`);
};
await client.connect(new StreamableHTTPClientTransport(new URL(RESOURCE), { authProvider }));

const { tools } = await client.listTools();
console.log("listed:", ["echo", "get-env"].filter((name) => tools.some((tool) => tool.name === name)).join());
for (const [name, args] of [
  ["get-env", {}],
  ["echo", { message: "hello" }],
  ["trigger-sampling-request", { prompt: "hello" }],
]) {
  console.log(await client.callTool({ name, arguments: args }).then((result) => result.content[0].text, (error) => error.message));
}
const { resources } = await client.listResources();
console.log("read:", (await client.readResource({ uri: resources[0].uri })).contents.length);
await client.close();
