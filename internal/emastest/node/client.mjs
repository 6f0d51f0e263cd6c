// An official TypeScript SDK's client, driven by a test. It reads one command
// a line and prints one answer a line, both as JSON.
//
//   node client.mjs '{"sdk": "client" or "sdk", "server": MCP URL, "client_id": ...}'
//
// With a secret or a private_key it acts for itself. Otherwise its client_id is
// a metadata document, and the test is its browser.
import { createInterface } from 'node:readline';

const options = JSON.parse(process.argv[2]);
const modules = {
  client: ['client'],
  sdk: ['index', 'streamableHttp', 'auth-extensions'].map((name) => `sdk/client/${name}.js`),
}[options.sdk];
const sdk = Object.assign({}, ...await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`))));

let answer;

// The least that an application has to supply: somewhere to keep things.
function personProvider() {
  const kept = {};
  return {
    clientMetadataUrl: options.client_id,
    redirectUrl: options.redirect,
    clientMetadata: { redirect_uris: [options.redirect] },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => { kept.client = client; },
    tokens: () => kept.tokens,
    saveTokens: (tokens) => { kept.tokens = tokens; },
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => { kept.verifier = verifier; },
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => { kept.discovery = discovery; },
    invalidateCredentials: (what) => (what === 'all' ? Object.keys(kept) : [what]).forEach((key) => delete kept[key]),
    redirectToAuthorization: (url) => { answer.authorize = url; },
  };
}

function chooseProvider() {
  const machine = { clientId: options.client_id, expectedIssuer: options.issuer };
  if (options.secret) return new sdk.ClientCredentialsProvider({ ...machine, clientSecret: options.secret });
  if (options.private_key) return new sdk.PrivateKeyJwtProvider({ ...machine, privateKey: options.private_key, algorithm: 'ES256' });
  return personProvider();
}

// meeting returns a function whose callers wait until there are that many.
function meeting(size) {
  const { promise, resolve } = Promise.withResolvers();
  setTimeout(resolve, 20_000).unref();
  return () => {
    if (--size === 0) resolve();
    return promise;
  };
}

let beforeRefresh;

async function recordingFetch(url, init) {
  const refreshToken = init?.body instanceof URLSearchParams && init.body.get('refresh_token');
  if (refreshToken) await beforeRefresh();
  const response = await fetch(url, init);
  if (refreshToken) {
    answer.refreshes.push({ token: refreshToken, status: response.status });
  } else if (String(url) === options.server && init.method === 'POST') {
    answer.statuses.push(response.status);
  }
  return response;
}

const authProvider = chooseProvider();
let transport, client;

async function connect() {
  transport = new sdk.StreamableHTTPClientTransport(new URL(options.server), { authProvider, fetch: recordingFetch });
  const connecting = new sdk.Client({ name: 'sample-agent', version: '1.0.0' });
  await connecting.connect(transport);
  return connecting;
}

async function run({ callback, spoil_token: spoilToken, tools }) {
  // Parallel calls race to refresh. Holding the refreshes makes it a dead heat.
  beforeRefresh = meeting(tools.length);
  if (callback) {
    const query = new URL(callback).searchParams;
    await transport.finishAuth(options.sdk === 'sdk' ? query.get('code') : query);
  }
  // The SDKs learn that a token has expired only from a 401.
  if (spoilToken) authProvider.saveTokens({ ...authProvider.tokens(), access_token: 'expired' });
  client ??= await connect();
  const results = await Promise.all(tools.map((name) => client.callTool({ name, arguments: {} })));
  answer.results = results.map((result) => result.content[0].text);
}

for await (const line of createInterface({ input: process.stdin })) {
  answer = { statuses: [], refreshes: [] };
  await run(JSON.parse(line)).catch((error) => { answer.error = String(error); });
  console.log(JSON.stringify({ ...answer, access_token: authProvider.tokens()?.access_token }));
}
await client?.close();
