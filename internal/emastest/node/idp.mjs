// oidc-provider as a company's identity provider, with one client and one account.
//
//   node idp.mjs '{"issuer": ..., "client": {...}, "account": {"sub": ..., "groups": [...]}}'
import { generateKeyPairSync } from 'node:crypto';
import { serve } from './provider.mjs';

const { issuer, client, account } = JSON.parse(process.argv[2]);

serve(issuer, () => account.sub, {
  clients: [{ ...client, grant_types: ['authorization_code', 'refresh_token'] }],
  jwks: { keys: [generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' })] },
  claims: { email: ['email', 'email_verified'], profile: ['name'], groups: ['groups'] },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ ...account, email_verified: true }) }),
});
