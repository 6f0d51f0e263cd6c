// What idp.mjs and peer.mjs share: oidc-provider on loopback, asking nobody
// for a password or for consent.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import Provider from 'oidc-provider';

// serve signs each browser in as accountFor(the authorization request).
export function serve(issuer, accountFor, configuration) {
  const provider = new Provider(issuer, {
    ...configuration,
    cookies: { keys: [randomUUID()] },
    features: { ...configuration.features, devInteractions: { enabled: false } },
  });
  provider.on('server_error', (_, error) => console.error(error));

  async function signIn(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    const accountId = accountFor(params);
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    if (params.resource) {
      grant.addResourceScope(params.resource, params.scope);
    } else {
      grant.addOIDCScope(params.scope);
    }
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  }

  const endpoints = provider.callback();
  const { hostname, port } = new URL(issuer);
  createServer((request, response) => (request.url.startsWith('/interaction/') ? signIn : endpoints)(request, response))
    .listen(port, hostname);
}
