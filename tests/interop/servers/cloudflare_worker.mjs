// One Worker that is both the provider and the server. It has one user, who approves everything.
import { OAuthProvider } from '@cloudflare/workers-oauth-provider';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { WebStandardStreamableHTTPServerTransport as Transport } from '@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js';
import { z } from 'zod';

const userId = 'account';
const issued = [];

async function mcp(request) {
  // With no sessions there is no stream to listen to.
  if (request.method !== 'POST') return new Response(null, { status: 405 });
  const server = new McpServer({ name: 'notes', version: '1' });
  server.registerTool('echo', { inputSchema: { message: z.string() } }, ({ message }) => ({
    content: [{ type: 'text', text: `Echo: ${message}` }],
  }));
  const transport = new Transport();
  await server.connect(transport);
  return transport.handleRequest(request);
}

async function pages(request, { OAUTH_PROVIDER: oauth }) {
  switch (new URL(request.url).pathname) {
    case '/authorize': {
      const asked = await oauth.parseAuthRequest(request);
      const approval = { request: asked, userId, scope: asked.scope, metadata: {}, props: {} };
      return Response.redirect((await oauth.completeAuthorization(approval)).redirectTo);
    }
    case '/disconnect-apps':
      for (const { id } of (await oauth.listUserGrants(userId)).items) {
        await oauth.revokeGrant(id, userId);
      }
      return new Response();
    case '/issued':
      return Response.json(issued);
    default:
      return new Response(null, { status: 404 });
  }
}

const provider = new OAuthProvider({
  apiRoute: '/mcp',
  apiHandler: { fetch: mcp },
  defaultHandler: { fetch: pages },
  authorizeEndpoint: '/authorize',
  tokenEndpoint: '/token',
  clientRegistrationEndpoint: '/register',
  scopesSupported: ['notes'],
  ...SETTINGS,
});

export default {
  async fetch(request, env, context) {
    const reply = await provider.fetch(request, env, context);
    if (reply.ok && /\/(token|register)$/.test(request.url)) {
      issued.push(JSON.parse((await reply.clone().text()) || '{}')); // A revocation has no body.
    }
    return reply;
  },
};
