import assert from "node:assert/strict";
import { Notifier, type NotifierSettings } from "../../lib/notify/notifier.ts";
import { eventually } from "../../tools/eventually.ts";
import { projectPath } from "../../tools/project.ts";
import { deployment, idleMetrics, memoryLog, rolled, valueOf } from "../report/support.ts";
import { createAuthority } from "../support/tls.ts";
import { VirtualClock } from "../support/virtual_clock.ts";
import { NO_ALERTS, startProxy, startReceiver, startSocksProxy } from "./support.ts";

const authority = createAuthority();
const CALL = { kind: "Secret", namespace: "shop", name: "db", hash: "abc", workloads: [deployment()] } as const;

function start(overrides: Partial<NotifierSettings>) {
  const settings = { ...NO_ALERTS, alertOnReload: true, ...overrides };
  const [clock, log, metrics] = [new VirtualClock(), memoryLog(), idleMetrics()] as const;
  const notifier = new Notifier({ settings: () => settings, clock, log, metrics, userAgent: "reroll/test" });
  let read = 0;
  /** Waits for the next log line, which every attempt ends with. */
  async function outcome() {
    const line = await eventually(() => log.lines[read]);
    read++;
    return line.error ? `${line.msg}: ${line.error}` : line.msg;
  }
  async function stop() {
    const closed = notifier.close();
    await clock.advance(2000);
    await closed;
  }
  return {
    settings,
    clock,
    log,
    notifier,
    outcome,
    stop,
    dropped: (kind: string) => valueOf(metrics, `reroll_dropped_total{kind="${kind}"}`),
    /** Sends an alert, and tells how its first attempt went. */
    async tryAlert() {
      read = log.lines.length;
      notifier.alert(rolled());
      const first = await outcome();
      await stop();
      return first;
    },
    async [Symbol.asyncDispose]() {
      await stop();
      assert.doesNotMatch(JSON.stringify(log.lines), /T0KEN|s3cret|127\.0\.0\.1/);
      assert.equal(clock.pending, 0);
    },
  };
}

Deno.test("v1 alerts only when asked to, and v2 whenever there is a URL", async () => {
  await using receiver = startReceiver();
  await using it = start({ alertWebhookUrl: receiver.url, alertOnReload: false });
  it.notifier.alert(rolled(deployment("shop", "unasked")));
  it.settings.alertFormat = "v2";
  assert.equal(await it.tryAlert(), "Delivered");
  assert.equal(receiver.received.length, 1);
  const { path, headers, body } = receiver.received[0]!;
  assert.deepEqual([path, headers.get("user-agent")], ["/hook/T0KEN?key=T0KEN", "reroll/test"]);
  assert.match(body, /shop\/web/);
});

Deno.test("a webhook has v1's or v2's body, and a URL's credentials become a header", async () => {
  await using receiver = startReceiver();
  await using it = start({ webhookUrl: receiver.url.replace("//", "//me:s3cret%40%@") });
  for (const format of ["v1", "v2"] as const) {
    it.settings.webhookFormat = format;
    it.notifier.webhook(CALL);
    assert.equal(await it.outcome(), "Delivered");
  }
  const [v1, v2] = receiver.received;
  assert.equal(v1!.body, '{"webhook":"update successful"}');
  assert.equal(v1!.headers.get("content-type"), "application/json");
  assert.equal(v1!.headers.get("authorization"), `Basic ${btoa("me:s3cret@%")}`);
  assert.equal(v2!.headers.get("user-agent"), "Reloader/2.0");
  assert.deepEqual(JSON.parse(v2!.body), {
    kind: "secret",
    namespace: "shop",
    resourceName: "db",
    resourceType: "secret",
    hash: "abc",
    timestamp: "2026-01-01T00:00:00.000Z",
    workloads: [{ kind: "Deployment", name: "web", namespace: "shop" }],
  });
});

Deno.test("retries back off, obey Retry-After, and survive a receiver that never answers", async () => {
  const later = (value: string) => ({ status: 429, headers: { "retry-after": value } });
  const date = new Date(Date.UTC(2026, 0, 1, 0, 1, 33)).toUTCString();
  await using receiver = startReceiver({
    replies: [{ status: 500 }, { status: 503 }, later("30"), later(date), "silence"],
  });
  await using it = start({ alertWebhookUrl: receiver.url });
  const attemptsAt: number[] = [];
  // An attempt's first act is to set its deadline.
  const after = it.clock.after.bind(it.clock);
  it.clock.after = (ms, callback) => (ms === 10_000 && attemptsAt.push(it.clock.monotonic()), after(ms, callback));

  it.notifier.alert(rolled());
  for (const [status, waitMs] of [[500, 1000], [503, 2000], [429, 30_000], [429, 60_000]] as const) {
    assert.equal(await it.outcome(), `Could not send a notification; trying again: HTTP ${status}`);
    await it.clock.advance(waitMs);
  }
  await eventually(() => receiver.received.length === 5);
  await it.clock.advance(10_000);
  assert.equal(await it.outcome(), "Could not send a notification; trying again: no reply in time");
  await it.clock.advance(16_000);
  assert.equal(await it.outcome(), "Delivered");
  assert.deepEqual(attemptsAt, [0, 1000, 3000, 33_000, 93_000, 119_000]);
  assert.equal(it.dropped("alert"), 0);
});

Deno.test("an alert is given up after eight attempts, and a v2 webhook is not, even when refused", async () => {
  await using down = startReceiver({ replies: Array(8).fill({ status: 500 }) });
  await using refusing = startReceiver({ replies: Array(10).fill({ status: 404 }) });
  await using it = start({ alertWebhookUrl: down.url, webhookUrl: refusing.url, webhookFormat: "v2" });
  async function failures(count: number) {
    for (let n = 1; n <= count; n++) {
      assert.match(await it.outcome(), /trying again/);
      await it.clock.advance(Math.min(60_000, 500 * 2 ** n));
    }
  }
  it.notifier.alert(rolled());
  await failures(7);
  assert.equal(await it.outcome(), "Gave up sending a notification: HTTP 500");
  it.notifier.webhook(CALL);
  await failures(10);
  assert.equal(await it.outcome(), "Delivered");
  assert.deepEqual([it.dropped("alert"), it.dropped("webhook")], [1, 0]);
});

Deno.test("a redirect, a refusal, a bad address and a closed port are logged without the URL", async () => {
  await using it = start({});
  {
    await using receiver = startReceiver({
      replies: [{ status: 307, headers: { location: "/else" } }, { status: 403 }],
    });
    it.settings.alertWebhookUrl = receiver.url;
    assert.equal(await it.tryAlert(), "Gave up sending a notification: HTTP 307; redirects are not followed");
    assert.equal(await it.tryAlert(), "Gave up sending a notification: HTTP 403");
    it.settings.alertProxy = "ftp://me:s3cret@127.0.0.1:1";
    assert.match(await it.tryAlert(), /Gave up sending a notification: the proxy's address is not an http/);
    assert.equal(receiver.received.length, 2);
  }
  it.settings.alertProxy = "";
  assert.match(await it.tryAlert(), /trying again: connection failed \(ECONNREFUSED\)/);
  it.settings.alertWebhookUrl = "hook/T0KEN";
  assert.match(await it.tryAlert(), /Gave up sending a notification: the receiver's address is not an http/);
});

Deno.test("behind a silent receiver the queue is bounded, closing ends in time, and every loss is counted", async () => {
  await using receiver = startReceiver({ replies: ["silence"] });
  await using it = start({ alertWebhookUrl: receiver.url });
  for (let n = 0; n < 1005; n++) it.notifier.alert(rolled());
  await eventually(() => receiver.received.length === 1);
  assert.equal(it.dropped("alert"), 5);
  await it.stop();
  assert.equal(it.dropped("alert"), 1005);
});

Deno.test("a private CA is trusted while it is configured, and only for the names that it certified", async () => {
  await using receiver = startReceiver({ tls: authority.issue() });
  await using impostor = startReceiver({ tls: authority.issue({ hosts: ["other.test"] }) });
  await using it = start({ alertWebhookUrl: receiver.url });
  assert.match(await it.tryAlert(), /certificate is not trusted/);
  assert.deepEqual(it.notifier.configureNetwork({ caCerts: `${createAuthority().cert}# ours\n${authority.cert}` }), []);
  assert.equal(await it.tryAlert(), "Delivered");
  it.settings.alertWebhookUrl = receiver.url.replace("127.0.0.1", "localhost");
  assert.equal(await it.tryAlert(), "Delivered");
  it.settings.alertWebhookUrl = impostor.url;
  assert.match(await it.tryAlert(), /ERR_TLS_CERT_ALTNAME_INVALID/);
  it.notifier.configureNetwork({});
  it.settings.alertWebhookUrl = receiver.url;
  assert.match(await it.tryAlert(), /certificate is not trusted/);
  assert.deepEqual([receiver.received.length, impostor.received.length], [2, 0]);
});

Deno.test("verification is skipped for the listed host and port alone", async () => {
  await using listed = startReceiver({ tls: authority.issue({ hosts: ["other.test"] }) });
  await using unlisted = startReceiver({ tls: authority.issue() });
  await using it = start({ alertWebhookUrl: listed.url });
  it.notifier.configureNetwork({ dangerousSkipTLSVerify: `a.test, 127.0.0.1:${listed.port}` });
  assert.equal(await it.tryAlert(), "Delivered");
  it.settings.alertWebhookUrl = unlisted.url;
  assert.match(await it.tryAlert(), /certificate is not trusted/);
});

for (const scheme of ["http", "https"]) {
  Deno.test(`an ${scheme} proxy with a password relays plain requests and tunnels TLS`, async () => {
    await using plain = startReceiver();
    await using secure = startReceiver({ tls: authority.issue() });
    await using impostor = startReceiver({ tls: authority.issue({ hosts: ["other.test"] }) });
    await using proxy = startProxy({
      credentials: "me:s3cret",
      tls: scheme === "https" ? authority.issue() : undefined,
    });
    await using it = start({ alertWebhookUrl: plain.url });
    const address = `${scheme}://me:s3cret@${proxy.host}`;
    const config = { caCerts: authority.cert, httpProxy: address, httpsProxy: address };
    it.notifier.configureNetwork(config);
    assert.equal(await it.tryAlert(), "Delivered");
    it.settings.alertWebhookUrl = secure.url;
    assert.equal(await it.tryAlert(), "Delivered");
    assert.equal(secure.received[0]!.headers.get("proxy-authorization"), null);

    it.notifier.configureNetwork({ ...config, noProxy: "127.0.0.0/8" });
    assert.equal(await it.tryAlert(), "Delivered");
    assert.deepEqual(proxy.requests, [`POST ${plain.url}`, `CONNECT 127.0.0.1:${secure.port}`]);

    it.settings.alertProxy = address.replace("me:", "you:");
    assert.match(await it.tryAlert(), /the proxy answered HTTP 407/);
    Object.assign(it.settings, { alertProxy: address, alertWebhookUrl: impostor.url });
    assert.match(await it.tryAlert(), /ERR_TLS_CERT_ALTNAME_INVALID/);
  });
}

Deno.test("a SOCKS5 proxy carries plain and TLS requests, and its refusals are logged", async () => {
  await using plain = startReceiver();
  await using secure = startReceiver({ tls: authority.issue() });
  await using proxy = startSocksProxy("me:s3cret");
  await using it = start({ alertWebhookUrl: plain.url, alertProxy: `socks5://me:s3cret@${proxy.host}` });
  it.notifier.configureNetwork({ caCerts: authority.cert });
  assert.equal(await it.tryAlert(), "Delivered");
  it.settings.alertWebhookUrl = secure.url.replace("127.0.0.1", "localhost");
  assert.equal(await it.tryAlert(), "Delivered");
  assert.deepEqual(proxy.requests, [`127.0.0.1:${plain.port}`, `localhost:${secure.port}`]);

  it.settings.alertProxy = `socks5://you:s3cret@${proxy.host}`;
  assert.match(await it.tryAlert(), /handshake with the proxy failed \(Socks5 Authentication failed\)/);
  it.settings.alertProxy = `socks5h://${proxy.host}`;
  assert.match(await it.tryAlert(), /handshake with the proxy failed \(Socket closed\)/);
  it.settings.alertProxy = `socks5://me:${"s3cret".repeat(50)}@${proxy.host}`;
  assert.match(await it.tryAlert(), /user name or password is too long/);
});

Deno.test("a SOCKS5 proxy that never answers times out", async () => {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  await using receiver = startReceiver();
  await using it = start({ alertWebhookUrl: receiver.url, alertProxy: `socks5://127.0.0.1:${listener.addr.port}` });
  it.notifier.alert(rolled());
  using connection = await listener.accept();
  await connection.read(new Uint8Array(1));
  await it.clock.advance(10_000);
  assert.equal(await it.outcome(), "Could not send a notification; trying again: no reply in time");
});

Deno.test("with the pod's permissions: no proxy from the environment, and caCerts adds to the roots", async () => {
  const system = createAuthority();
  await using byCaCerts = startReceiver({ tls: authority.issue() });
  await using bySystem = startReceiver({ tls: system.issue() });
  await using unverified = startReceiver({ tls: createAuthority().issue() });
  await using plain = startReceiver();
  await using proxy = startProxy();
  await using socksProxy = startSocksProxy("me:s3cret");
  const receivers = [byCaCerts, bySystem, unverified, plain];
  const network = { caCerts: authority.cert, dangerousSkipTLSVerify: `127.0.0.1:${unverified.port}` };
  const source = `
    import { post } from "${import.meta.resolve("../../lib/notify/post.ts")}";
    import { DEFAULT_NETWORK, routeTo, updateNetwork } from "${import.meta.resolve("../../lib/notify/network.ts")}";
    const { network } = updateNetwork(DEFAULT_NETWORK, ${JSON.stringify(network)});
    for (const url of ${JSON.stringify(receivers.map(({ url }) => url))}) {
      for (const proxy of ["", "socks5://me:s3cret@${socksProxy.host}"]) {
        const payload = { contentType: "text/plain", body: "é" };
        await post(routeTo(network, url, proxy), payload, "test", new AbortController().signal);
      }
    }`;
  const roots = await Deno.makeTempFile();
  try {
    await Deno.writeTextFile(roots, system.cert);
    const proxyUrl = `http://${proxy.host}`;
    const { success, stderr } = await new Deno.Command(Deno.execPath(), {
      args: [
        "run",
        `--config=${projectPath("deno.json")}`,
        "--no-prompt",
        "--permission-set=pod",
        `data:text/javascript,${encodeURIComponent(source)}`,
      ],
      env: {
        // Deno's own check for a newer release would go through the proxy.
        DENO_NO_UPDATE_CHECK: "1",
        DENO_CERT: roots,
        HTTP_PROXY: proxyUrl,
        HTTPS_PROXY: proxyUrl,
        NO_PROXY: "",
        no_proxy: "",
      },
    }).output();
    assert.ok(success, new TextDecoder().decode(stderr));
  } finally {
    await Deno.remove(roots);
  }
  assert.deepEqual(receivers.map(({ received }) => received.map(({ body }) => body)), Array(4).fill(["é", "é"]));
  assert.deepEqual(proxy.requests, []);
});
