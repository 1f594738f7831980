// Bundles cloudflare_worker.mjs with one major version of the library, and serves it.
// Usage: node cloudflare.mjs TOOLS PORT MAJOR_VERSION
import { createRequire } from 'node:module';

const [tools, port, major] = process.argv.slice(2);
const require = createRequire(`${tools}/`);

const resourceMetadata = { resource: `http://127.0.0.1:${port}/mcp` };
const settings = {
  0: {},
  1: { resourceMetadata, requiredScopes: ['notes'], disallowPublicClientRegistration: true },
}[major];

const bundle = await require('esbuild').build({
  entryPoints: [`${import.meta.dirname}/cloudflare_worker.mjs`],
  absWorkingDir: tools,
  nodePaths: [`${tools}/node_modules`],
  alias: { '@cloudflare/workers-oauth-provider': `cloudflare-oauth-${major}` },
  define: { SETTINGS: JSON.stringify(settings) },
  external: ['cloudflare:workers'],
  bundle: true,
  format: 'esm',
  write: false,
});

const { Miniflare } = require('miniflare');
await new Miniflare({
  modules: [{ type: 'ESModule', path: 'worker.mjs', contents: bundle.outputFiles[0].text }],
  compatibilityDate: '2026-07-01',
  kvNamespaces: ['OAUTH_KV'],
  cf: false, // Or it downloads a sample of request.cf.
  host: '127.0.0.1',
  port: Number(port),
}).ready;
