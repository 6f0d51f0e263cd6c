// oidc-provider as the authorization server that the benchmark compares emas
// with. It has emas's paths, keeps everything in memory, and signs one ES256
// JWT for each token request.
//
//   node peer.mjs ROSTER.json
import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import MemoryAdapter from 'oidc-provider/lib/adapters/memory_adapter.js';
import LRU from 'oidc-provider/lib/helpers/lru.js';
import { serve } from './provider.mjs';

const roster = JSON.parse(readFileSync(process.argv[2]));
const minutes = 60;
const days = 24 * 60 * minutes;

// Its own adapter, which by default forgets all but the last 1,000 records.
const records = new LRU({ maxSize: roster.records });

serve(roster.issuer, (request) => request.login_hint, {
  adapter: (model) => new MemoryAdapter(model, records),
  clients: [
    ...roster.confidential.map(({ id, secret }) => ({
      client_id: id, client_secret: secret, grant_types: ['client_credentials'], response_types: [],
    })),
    ...roster.public.map((id) => ({
      client_id: id, token_endpoint_auth_method: 'none', grant_types: ['authorization_code', 'refresh_token'], redirect_uris: [roster.redirect],
    })),
  ],
  clientDefaults: { id_token_signed_response_alg: 'ES256' },
  jwks: { keys: [generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' })] },
  routes: { authorization: '/authorize', token: '/token', introspection: '/introspect', jwks: '/jwks.json' },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  expiresWithSession: () => false,
  ttl: {
    AccessToken: 15 * minutes, ClientCredentials: 15 * minutes, Interaction: 10 * minutes,
    RefreshToken: 14 * days, Grant: 30 * days, Session: 1 * days,
  },
  features: {
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({
        audience, scope: roster.scope, accessTokenFormat: roster.format, jwt: { sign: { alg: 'ES256' } },
      }),
    },
  },
});
