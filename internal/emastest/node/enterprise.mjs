// The official TypeScript client with Enterprise-Managed Authorization. It
// calls one tool, and prints the result and the type of its token.
//
//   node enterprise.mjs '{"server": MCP URL, "idp": ..., "id_token": ..., ...}'
import * as sdk from '@modelcontextprotocol/client';

const options = JSON.parse(process.argv[2]);
const authProvider = new sdk.CrossAppAccessProvider({
  clientId: options.client_id,
  clientSecret: options.secret,
  expectedIssuer: options.issuer,
  assertion: async ({ authorizationServerUrl, resourceUrl, scope }) => {
    const { jwtAuthGrant } = await sdk.discoverAndRequestJwtAuthGrant({
      idpUrl: options.idp, idToken: options.id_token, clientId: options.idp_client_id,
      audience: authorizationServerUrl, resource: resourceUrl, scope,
    });
    return jwtAuthGrant;
  },
});
if (options.dpop) {
  const session = await sdk.DpopSession.create();
  authProvider.dpop = () => session;
}

const client = new sdk.Client({ name: 'managed-agent', version: '1.0.0' });
await client.connect(new sdk.StreamableHTTPClientTransport(new URL(options.server), { authProvider }));
const result = await client.callTool({ name: options.tool, arguments: {} });
console.log(result.content[0].text, 'with', authProvider.tokens().token_type);
await client.close();
