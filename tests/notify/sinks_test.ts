import assert from "node:assert/strict";
import { alertPayload } from "../../lib/notify/sinks.ts";
import type { AlertSettings } from "../../lib/options/settings.ts";
import { change, rolled } from "../report/support.ts";
import { NO_ALERTS } from "./support.ts";

function bodyOf(settings: Partial<AlertSettings>, alert = {}) {
  const all = { ...NO_ALERTS, alertAdditionalInfo: "prod", ...settings };
  const { contentType, body } = alertPayload(all, {
    ...rolled(),
    at: new Date(Date.UTC(2026, 0, 2, 3, 4, 5)),
    ...alert,
  });
  return contentType === "application/json" ? JSON.parse(body) : body;
}

const FACTS = [
  ["Workload", "shop/web (Deployment)"],
  ["Resource", "shop/app (ConfigMap)"],
  ["Time", "2026-01-02 03:04:05 UTC"],
];
const LINES = ["prod", "Workload rolled", ...FACTS.map((fact) => fact.join(": "))];
const slack = (text: string) => ({ attachments: [{ color: "good", author_name: "Reloader", text }] });

Deno.test("each sink has v1's shape", () => {
  const text = "prod : Change in *app* of type *CONFIGMAP* in namespace *shop*. " +
    "Rolled *web* of type *Deployment* in namespace *shop*";
  assert.deepEqual(bodyOf({ alertSink: "slack" }), slack(text));
  assert.deepEqual(bodyOf({ alertSink: "teams" }), { text });
  assert.deepEqual(bodyOf({ alertSink: "gchat" }), { text });
  assert.equal(bodyOf({ alertSink: "raw" }), text.replaceAll("*", ""));
});

Deno.test("each sink has v2's shape", () => {
  const v2 = { alertFormat: "v2" } as const;
  assert.deepEqual(bodyOf({ ...v2, alertSink: "slack" }), slack(LINES.join("\n")));
  assert.deepEqual(bodyOf({ ...v2, alertSink: "teams" }), {
    "@type": "MessageCard",
    "@context": "http://schema.org/extensions",
    themeColor: "0076D7",
    summary: "Workload rolled",
    sections: [{
      activityTitle: "Workload rolled",
      activitySubtitle: "prod",
      facts: FACTS.map(([name, value]) => ({ name, value })),
    }],
  });
  assert.deepEqual(bodyOf({ ...v2, alertSink: "gchat" }), {
    cards: [{
      header: { title: "Workload rolled", subtitle: "prod" },
      sections: [{ widgets: FACTS.map(([topLabel, content]) => ({ keyValue: { topLabel, content } })) }],
    }],
  });
  assert.equal(bodyOf(v2), LINES.join(" | "));
  assert.deepEqual(bodyOf({ ...v2, alertStructured: true, alertAdditionalInfo: "" }), {
    event: "reload",
    workloadKind: "Deployment",
    workloadName: "web",
    workloadNamespace: "shop",
    resourceKind: "ConfigMap",
    resourceName: "app",
    resourceNamespace: "shop",
    timestamp: "2026-01-02T03:04:05.000Z",
  });
});

Deno.test("a Teams workflow gets an Adaptive Card in either format", () => {
  const alertWebhookUrl = "https://flows.test/direct/workflows/0a1b/triggers/manual/paths/invoke?sig=x";
  for (const alertFormat of ["v1", "v2"] as const) {
    const { type, attachments: [{ contentType, content }] } = bodyOf({
      alertSink: "teams",
      alertWebhookUrl,
      alertFormat,
    });
    assert.deepEqual([type, contentType], ["message", "application/vnd.microsoft.card.adaptive"]);
    assert.equal(content.type, "AdaptiveCard");
    assert.deepEqual(
      content.body,
      LINES.map((text) => ({ type: "RichTextBlock", inlines: [{ type: "TextRun", text }] })),
    );
  }
});

Deno.test("text makes no mention, link or second line", () => {
  const alertAdditionalInfo = "<!channel> <users/all> [a](b)\nnext";
  const alert = { causes: [change({ name: "<b>" })] };
  for (const alertFormat of ["v1", "v2"] as const) {
    const sent = (alertSink: AlertSettings["alertSink"]) =>
      bodyOf({ alertSink, alertFormat, alertAdditionalInfo }, alert);
    for (const sink of ["slack", "teams", "gchat"] as const) assert.doesNotMatch(JSON.stringify(sent(sink)), /[<>]/);
    assert.match(sent("slack").attachments[0].text, /^&lt;!channel&gt;/);
    assert.ok(JSON.stringify(sent("teams")).includes(String.raw`\\[a\\](b)`));
    assert.doesNotMatch(sent("raw"), /\n/);
  }
});

Deno.test("a stale notice claims no roll, and many sources are summed up", () => {
  const alert = { type: "stale", causes: [..."abcdefg"].map((name) => change({ name })) };
  assert.match(bodyOf({}, alert), /e of type CONFIGMAP in namespace shop and 2 more\. Now stale: web/);
  const { event, otherResources } = bodyOf({ alertStructured: true }, alert);
  assert.deepEqual([event, otherResources.length], ["stale", 6]);
});

Deno.test("in every sink and format a failure says so, and names the source, the keys, the reason and a command", () => {
  const object = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web", uid: "1" };
  const causes = [{
    kind: "ConfigMap",
    namespace: "shop",
    name: "settings",
    what: "changed",
    keys: ["colour"],
  }] as const;
  const alert = {
    type: "failure",
    object,
    causes,
    at: new Date(0),
    incident: { reason: "exit code 3", others: [] },
  } as const;
  const workflow = { alertSink: "teams", alertWebhookUrl: "https://example.com/workflows/a/triggers/b/paths/invoke" };
  const sinks = [...["slack", "teams", "gchat", "webex", "raw"].map((alertSink) => ({ alertSink })), workflow, {
    alertStructured: true,
  }];
  for (const sink of sinks) {
    for (const alertFormat of ["v1", "v2"]) {
      const { body } = alertPayload({ ...NO_ALERTS, ...sink, alertFormat }, alert);
      assert.match(
        body,
        /(FAILED|failure).*settings.*colour.*exit code 3.*kubectl reroll explain deployment\/web -n shop/,
        body,
      );
      if (sink.alertSink === "webex") assert.deepEqual(Object.keys(JSON.parse(body)), ["markdown"]);
    }
  }
});

Deno.test("the keys and the reason of a failure stay text, and keys that are left out are counted", () => {
  const place = { namespace: "shop", name: "web" };
  const alert = {
    type: "failure",
    object: { apiVersion: "apps/v1", kind: "Deployment", uid: "1", ...place },
    causes: [{ kind: "ConfigMap", ...place, what: "changed", keys: ["__X__"], moreKeys: 15 }],
    at: new Date(0),
    incident: { reason: "a *b* `c`", others: [] },
  };
  const bodyFor = (alertSink) => alertPayload({ ...NO_ALERTS, alertSink, alertFormat: "v1" }, alert).body;
  for (const sink of ["slack", "gchat"]) assert.match(bodyFor(sink), /`[^`]*\(__X__ and 15 more\)`.*`a \*b\* 'c'`/);
  assert.match(bodyFor("raw"), /a \*b\* `c`/);
});
