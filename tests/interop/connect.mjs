// Puts the two official clients behind one interface, so that every scenario runs on both.

// The newer client calls this, and Debian 12's Node.js 18 lacks it.
if (!Array.prototype.toReversed) {
  Object.defineProperty(Array.prototype, 'toReversed', {
    value() {
      return [...this].reverse();
    },
  });
}

const IDENTITY = { name: 'boardmux-interop', version: '1' };

const offering = (onQuestion) => (onQuestion ? { capabilities: { elicitation: {} } } : {});

// `server` is a command to start, or else the `url` of /mcp and its `token`.
function transportTo(server, Stdio, Http) {
  if (!server.url) return new Stdio(server);
  const headers = { Authorization: `Bearer ${server.token}` };
  return new Http(new URL(server.url), { requestInit: { headers } });
}

async function connectSdk(server, onQuestion) {
  const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
  const { StdioClientTransport } = await import('@modelcontextprotocol/sdk/client/stdio.js');
  const { StreamableHTTPClientTransport } =
    await import('@modelcontextprotocol/sdk/client/streamableHttp.js');
  const { ElicitRequestSchema } = await import('@modelcontextprotocol/sdk/types.js');
  const client = new Client(IDENTITY, offering(onQuestion));
  if (onQuestion) client.setRequestHandler(ElicitRequestSchema, onQuestion);
  await client.connect(transportTo(server, StdioClientTransport, StreamableHTTPClientTransport));
  return {
    client,
    era: 'legacy',
    callTool: (params, options) => client.callTool(params, undefined, options),
    async subscribe(uri) {
      await client.subscribeResource({ uri });
      return () => client.unsubscribeResource({ uri });
    },
    followLists: async () => {}, // A legacy client is told unasked.
  };
}

async function connectClient(server, onQuestion, mode) {
  const { Client, StreamableHTTPClientTransport } = await import('@modelcontextprotocol/client');
  const { StdioClientTransport } = await import('@modelcontextprotocol/client/stdio');
  const client = new Client(IDENTITY, { ...offering(onQuestion), versionNegotiation: { mode } });
  if (onQuestion) client.setRequestHandler('elicitation/create', onQuestion);
  await client.connect(transportTo(server, StdioClientTransport, StreamableHTTPClientTransport));
  return {
    client,
    era: client.getProtocolEra(),
    callTool: (params, options) => client.callTool(params, options),
    async subscribe(uri) {
      const listen = await client.listen({ resourceSubscriptions: [uri] });
      return () => listen.close();
    },
    followLists: () => client.listen({ toolsListChanged: true, resourcesListChanged: true }),
  };
}

const CLIENTS = {
  sdk: connectSdk,
  pinned: (...given) => connectClient(...given, { pin: '2026-07-28' }),
  auto: (...given) => connectClient(...given, 'auto'),
};

// `notifications` and `complaints` grow with what the client hears, and what it finds fault with.
// With `onQuestion`, the client offers elicitation.
export async function connect(kind, server, onQuestion) {
  const connected = await CLIENTS[kind](server, onQuestion);
  const session = { ...connected, notifications: [], complaints: [] };
  session.client.fallbackNotificationHandler = async (notification) => {
    session.notifications.push(notification);
  };
  session.client.onerror = (error) => session.complaints.push(error.message);
  return session;
}
