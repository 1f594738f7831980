// The SDK's auth router, bearer middleware and demo provider, which approves everyone.
// Usage: node typescript_sdk.mjs TOOLS PORT [INNER_PORT]
// With INNER_PORT it guards the server that listens there, and otherwise one of its own.
import { randomUUID } from 'node:crypto';
import http from 'node:http';
import { createRequire } from 'node:module';
import { pipeline } from 'node:stream';

const [tools, port, innerPort] = process.argv.slice(2);
const require = createRequire(`${tools}/`);
const sdk = (path) => require(`@modelcontextprotocol/sdk/${path}.js`);
const { DemoInMemoryAuthProvider } = sdk('examples/server/demoInMemoryOAuthProvider');
const { InvalidGrantError, InvalidTokenError } = sdk('server/auth/errors');
const { getOAuthProtectedResourceMetadataUrl, mcpAuthRouter } = sdk('server/auth/router');
const { requireBearerAuth } = sdk('server/auth/middleware/bearerAuth');

const url = new URL(`http://127.0.0.1:${port}/mcp`);
const issued = [];

// The demo has neither refresh nor revocation.
class Provider extends DemoInMemoryAuthProvider {
  grants = new Map(); // By refresh token.

  async exchangeAuthorizationCode(...request) {
    const reply = await super.exchangeAuthorizationCode(...request);
    return this.#rotate({ reply, facts: this.tokens.get(reply.access_token), accessTokens: [] });
  }

  async exchangeRefreshToken(client, token) {
    const grant = this.#take(client, token);
    if (!grant) throw new InvalidGrantError('No such refresh token');
    return this.#rotate(grant, randomUUID());
  }

  async revokeToken(client, { token }) {
    for (const each of this.#take(client, token)?.accessTokens ?? [token]) this.tokens.delete(each);
  }

  #take(client, token) {
    const grant = this.grants.get(token);
    if (grant?.facts.clientId !== client.client_id) return undefined;
    this.grants.delete(token);
    return grant;
  }

  #rotate(grant, accessToken = grant.reply.access_token) {
    const reply = { ...grant.reply, access_token: accessToken, refresh_token: randomUUID() };
    const expiresAt = Date.now() + reply.expires_in * 1000;
    this.tokens.set(accessToken, { ...grant.facts, expiresAt });
    grant.accessTokens.push(accessToken);
    this.grants.set(reply.refresh_token, grant);
    issued.push(reply);
    return reply;
  }
}

const provider = new Provider((resource) => resource?.href === url.href);

async function ownServer(request, response) {
  if (request.method !== 'POST') return response.sendStatus(405);
  const server = new (sdk('server/mcp').McpServer)({ name: 'notes', version: '1' });
  const inputSchema = { message: require('zod').string() };
  server.registerTool('echo', { inputSchema }, ({ message }) => ({
    content: [{ type: 'text', text: `Echo: ${message}` }],
  }));
  const transport = new (sdk('server/streamableHttp').StreamableHTTPServerTransport)();
  await server.connect(transport);
  await transport.handleRequest(request, response);
}

function innerServer(request, response) {
  const { method, headers } = request;
  const inner = http.request(`http://127.0.0.1:${innerPort}/mcp`, { method, headers }, (reply) => {
    response.writeHead(reply.statusCode, reply.headers).flushHeaders();
    pipeline(reply, response, () => {});
  });
  request.pipe(inner).on('error', () => response.destroy());
}

// Only this error makes the middleware answer 401, and the demo does not throw it.
const carefulVerifier = {
  verifyAccessToken: (token) =>
    provider.verifyAccessToken(token).catch((error) => {
      throw new InvalidTokenError(error.message);
    }),
};

const scopes = ['mcp:tools'];
const guard = requireBearerAuth({
  verifier: innerPort ? carefulVerifier : provider,
  requiredScopes: scopes,
  expectedResource: url,
  resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(url),
});
const issuerUrl = new URL(url.origin);

require('express')()
  .use(mcpAuthRouter({ provider, issuerUrl, resourceServerUrl: url, scopesSupported: scopes }))
  .all('/mcp', guard, innerPort ? innerServer : ownServer)
  .get('/issued', (_, response) => {
    response.json([...provider.clientsStore.clients.values(), ...issued]);
  })
  .post('/disconnect-apps', (_, response) => {
    provider.grants.clear();
    provider.tokens.clear();
    response.end();
  })
  .listen(Number(port), '127.0.0.1');
