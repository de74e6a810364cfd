import { Buffer } from "node:buffer";
import type { NotifierSettings } from "../../lib/notify/notifier.ts";
import type { KeyPair } from "../support/tls.ts";

export const NO_ALERTS: NotifierSettings = {
  alertOn: ["roll"],
  alertOnReload: false,
  alertWebhookUrl: "",
  alertSink: "raw",
  alertProxy: "",
  alertAdditionalInfo: "",
  alertStructured: false,
  alertFormat: "v1",
  webhookUrl: "",
  webhookFormat: "v1",
};

/** An HTTP server on loopback that keeps what it gets. It gives `replies` in order, then 200. */
export function startReceiver({ tls, replies = [] }: { tls?: KeyPair; replies?: (ResponseInit | "silence")[] } = {}) {
  const received: { path: string; headers: Headers; body: string }[] = [];
  const closing = Promise.withResolvers<ResponseInit>();
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, ...tls, onListen() {} }, async (request) => {
    const { pathname, search } = new URL(request.url);
    received.push({ path: pathname + search, headers: new Headers(request.headers), body: await request.text() });
    const reply = replies.shift();
    return new Response(null, reply === "silence" ? await closing.promise : reply);
  });
  const { port } = server.addr;
  return {
    received,
    port,
    url: `${tls ? "https" : "http"}://127.0.0.1:${port}/hook/T0KEN?key=T0KEN`,
    [Symbol.asyncDispose]() {
      closing.resolve({});
      return server.shutdown();
    },
  };
}

/** A forward proxy that reaches loopback only. It tunnels CONNECT, relays the rest, and keeps each request line. */
export function startProxy({ tls, credentials }: { tls?: KeyPair; credentials?: string } = {}) {
  const requests: string[] = [];

  async function relay(client: Deno.Conn) {
    let head = "";
    for (const byte = new Uint8Array(1); !head.endsWith("\r\n\r\n"); head += String.fromCharCode(byte[0]!)) {
      if (!await client.read(byte)) return;
    }
    const [method, target] = head.split(" ") as [string, string];
    requests.push(`${method} ${target}`);
    if (credentials && !head.includes(`Proxy-Authorization: Basic ${btoa(credentials)}\r\n`)) {
      return void await client.write(Buffer.from("HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n"));
    }
    const url = new URL(method === "CONNECT" ? `tcp://${target}` : target);
    using upstream = await Deno.connect({ hostname: "127.0.0.1", port: Number(url.port) });
    if (method === "CONNECT") await client.write(Buffer.from("HTTP/1.1 200 Connected\r\n\r\n"));
    else await upstream.write(Buffer.from(head.replace(url.origin, "")));
    await splice(client, upstream);
  }
  return { requests, ...listen(relay, tls) };
}

/** A SOCKS5 proxy that reaches loopback only, keeps each target, and hangs up on a client that has no password. */
export function startSocksProxy(credentials: string) {
  const requests: string[] = [];

  async function relay(client: Deno.Conn) {
    async function read(length: number) {
      const bytes = Buffer.alloc(length);
      for (let at = 0; at < length; at++) await client.read(bytes.subarray(at, at + 1));
      return bytes;
    }
    const readCounted = async () => read((await read(1))[0]!);
    await read(1);
    if (!(await readCounted()).includes(2)) return;
    await client.write(Uint8Array.of(5, 2));
    await read(1);
    const known = `${await readCounted()}:${await readCounted()}` === credentials;
    await client.write(Uint8Array.of(1, known ? 0 : 1));
    if (!known) return;
    const host = (await read(4))[3] === 1 ? (await read(4)).join(".") : await readCounted();
    const port = (await read(2)).readUInt16BE();
    requests.push(`${host}:${port}`);
    using upstream = await Deno.connect({ hostname: "127.0.0.1", port });
    for (const byte of [5, 0, 0, 1, 127, 0, 0, 1, 0, 0]) await client.write(Uint8Array.of(byte));
    await splice(client, upstream);
  }
  return { requests, ...listen(relay) };
}

function splice(a: Deno.Conn, b: Deno.Conn) {
  return Promise.allSettled([a.readable.pipeTo(b.writable), b.readable.pipeTo(a.writable)]);
}

function listen(handle: (client: Deno.Conn) => Promise<void>, tls?: KeyPair) {
  const address = { hostname: "127.0.0.1", port: 0 };
  const listener = tls ? Deno.listenTls({ ...address, ...tls }) : Deno.listen(address);
  async function relay(accepted: Deno.Conn) {
    using client = accepted;
    await handle(client);
  }
  const serving = (async () => {
    const relays = [];
    // Clients hang up as they please, and the tests judge by what arrived.
    for await (const client of listener) relays.push(relay(client).catch(() => {}));
    await Promise.all(relays);
  })();
  return {
    host: `127.0.0.1:${listener.addr.port}`,
    [Symbol.asyncDispose]() {
      listener.close();
      return serving;
    },
  };
}
