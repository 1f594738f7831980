// The official TypeScript client on a tour of server-everything's features.
// Usage: node tour.mjs TOOLS URL, or node tour.mjs TOOLS COMMAND ARG...
// Each line of input starts a tour on the one connection, which ends in a line of JSON.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [tools, target, ...args] = process.argv.slice(2);
const sdk = (path) => createRequire(`${tools}/`)(`@modelcontextprotocol/sdk/${path}.js`);
const types = sdk("types");

function transport() {
  if (target.endsWith("/sse")) return new (sdk("client/sse").SSEClientTransport)(new URL(target));
  if (target.endsWith("/mcp")) {
    return new (sdk("client/streamableHttp").StreamableHTTPClientTransport)(new URL(target));
  }
  return new (sdk("client/stdio").StdioClientTransport)({ command: target, args });
}

const capabilities = { roots: {}, sampling: {}, elicitation: { form: {}, url: {} } };
const client = new (sdk("client/index").Client)({ name: "tour", version: "1" }, { capabilities });
const text = (words) => ({ type: "text", text: words });
client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///work" }] }));
client.setRequestHandler(types.CreateMessageRequestSchema, ({ params }) => (
  { model: "scripted", role: "assistant", content: text(JSON.stringify(params.messages)) }
));
client.setRequestHandler(types.ElicitRequestSchema, () => ({ action: "decline" }));
let onUpdate;
client.setNotificationHandler(types.ResourceUpdatedNotificationSchema, (n) => onUpdate?.(n));
const levels = new Set();
client.setNotificationHandler(types.LoggingMessageNotificationSchema, (n) => levels.add(n.params.level));

const DOCUMENT = "demo://resource/static/document/architecture.md";
const call = (name, values = {}, options) => client.callTool({ name, arguments: values }, undefined, options);
const FEATURES = {
  ping: () => client.ping(),
  greeting: () => [client.getServerVersion(), client.getServerCapabilities(), client.getInstructions()],
  prompts: () => client.listPrompts(),
  prompt: () => client.getPrompt({ name: "args-prompt", arguments: { city: "Zürich" } }),
  completion: () => client.complete({
    ref: { type: "ref/prompt", name: "completable-prompt" },
    argument: { name: "department", value: "E" },
  }),
  resources: () => client.listResources(),
  templates: () => client.listResourceTemplates(),
  resource: () => client.readResource({ uri: DOCUMENT }),
  tools: () => client.listTools(),
  echo: () => call("echo", { message: `"\\\n\u2028🙂${"x".repeat(2 ** 20)}` }),
  numbers: () => call("get-sum", { a: 0.1, b: 1e21 }),
  image: () => call("get-tiny-image"),
  annotations: () => call("get-annotated-message", { messageType: "error", includeImage: true }),
  structure: () => call("get-structured-content", { location: "Chicago" }),
  links: () => call("get-resource-links", { count: 3 }),
  roots: () => call("get-roots-list"),
  sampling: () => call("trigger-sampling-request", { prompt: "Say hello" }),
  elicitation: () => call("trigger-elicitation-request"),
  urlElicitation: () => call("trigger-url-elicitation", { url: "https://example.com", elicitationId: "1" }),
  toolError: () => call("get-sum", { a: "one" }),
  protocolError: () => client.getPrompt({ name: "none" }).catch(({ code, message }) => ({ code, message })),
  async progress() {
    const steps = [];
    const options = { onprogress: (step) => steps.push(step) };
    // The SDK drops a step that arrives together with the answer.
    return [await call("trigger-long-running-operation", { duration: 0.9, steps: 3 }, options), steps[0]];
  },
  cancellation: () => call("trigger-long-running-operation", { duration: 9 }, { timeout: 200 })
    .catch(({ code }) => code),
  async task() {
    const research = { name: "simulate-research-query", arguments: { topic: "tides" } };
    for await (const step of client.experimental.tasks.callToolStream(research)) {
      if (step.type === "error") throw step.error;
      if (step.type === "result") return step.result.content;
    }
  },
  async subscription() {
    const update = new Promise((resolve) => { onUpdate = resolve; });
    await call("toggle-subscriber-updates");
    return update;
  },
  logLevel: () => [...levels], // The server logs each subscription, below the level that is set.
};

await client.connect(transport());
await client.setLoggingLevel("error");
await client.subscribeResource({ uri: DOCUMENT });
for await (const _ of createInterface({ input: process.stdin })) {
  const results = {};
  for (const [name, feature] of Object.entries(FEATURES)) results[name] = await feature();
  console.log(JSON.stringify(results));
}
await client.close();
