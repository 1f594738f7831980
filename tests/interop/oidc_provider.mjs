// The OpenID-certified oidc-provider, with its own development login pages.
// Usage: node oidc_provider.mjs NODE_MODULES_PARENT PORT RESOURCE CLIENT_SECRET SETTINGS
// SETTINGS is a JSON object. Its `clients` and `features` are added to those below.
import { createRequire } from 'node:module';

const [tools, port, resource, secret, settings] = process.argv.slice(2);
const { clients = [], features = {} } = JSON.parse(settings);
const { default: Provider, errors } = await import(
  createRequire(`${tools}/`).resolve('oidc-provider')
);

const confidential = { client_secret: secret, redirect_uris: [], response_types: [] };
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { ...confidential, client_id: 'mcp-server', grant_types: [] },
    { ...confidential, client_id: 'robot', grant_types: ['client_credentials'] },
    {
      client_id: 'made-beforehand',
      client_secret: secret,
      token_endpoint_auth_method: 'client_secret_post',
      redirect_uris: ['http://127.0.0.1:8765/callback'],
      grant_types: ['authorization_code', 'refresh_token'],
    },
    ...clients.map((client) => ({ client_secret: secret, ...client })),
  ],
  features: {
    clientCredentials: { enabled: true },
    deviceFlow: { enabled: true },
    dPoP: { enabled: true, nonceSecret: Buffer.alloc(32, 1), requireNonce: () => true },
    introspection: { enabled: true, allowedPolicy: () => true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_context, indicator) {
        if (indicator !== resource) throw new errors.InvalidTarget();
        return { scope: 'notes', audience: resource, accessTokenFormat: 'opaque' };
      },
    },
    ...features,
  },
  rotateRefreshToken: true,
});

const issued = [];
provider.on('grant.success', (context) => issued.push(context.body));
provider.use(async (context, next) => {
  if (context.path === '/issued') context.body = issued;
  else await next();
});
provider.listen(Number(port), '127.0.0.1');
