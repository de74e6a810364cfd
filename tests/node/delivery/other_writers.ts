/** Releases and undos that meet a change. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../../support/cluster.ts";
import { cronJob } from "../../support/batch.ts";
import { type Behaviours, each, KEEPS_AN_OLD_POD, oneOfEachKind } from "../support/behaviours.ts";
import { SHIPPED } from "../support/install.ts";
import { release, undo } from "../support/release.ts";

export const OTHER_WRITERS: Behaviours = {
  async "a restart repeats no delivery, though edits of an unused key have put off a save"({ ns, start }) {
    const settings = await ns.configMap("settings", { key: "old", unused: "" });
    const container = { env: [{ name: "key", valueFrom: { configMapKeyRef: { name: settings.name, key: "key" } } }] };
    const apps = await oneOfEachKind(ns, () => ({ container }));
    const report = await cronJob(ns, "report", { container: { ...container, command: ["true"] } });
    const reroll = await start(apps, SHIPPED);
    for (let edits = 0; edits < 20; edits++) await settings.change("unused").then(() => sleep(500));

    await settings.set({ key: "new" });
    await each(apps, (app) => release(app, "good"));
    await report.ran(1);
    await eventually(async () => !(await reroll.gauges()).debounce);
    await each(apps, (app) => app.serves("new"));
    await reroll.counts({});
    const rolls = await each(apps, (app) => app.rolls());
    await settings.change("unused");
    assert.equal(await reroll.process.stop(), 0);
    await reroll.launch();

    await ns.barrier({ sources: ["ConfigMap"] });
    assert.deepEqual(await each(apps, (app) => app.rolls()), rolls);
    await report.ran(1);
    await reroll.says("current", apps);
  },

  async "a change rolls again once an undo has taken it back together with a bad release"({ ns, start }) {
    const settings = await ns.configMap("settings", { key: "old" });
    const apps = await oneOfEachKind(ns, (kind) => ({ ...KEEPS_AN_OLD_POD[kind], uses: [settings] }));
    const reroll = await start(apps);
    await each(apps, (app) => release(app, "bad"));
    await each(apps, (app) => app.servesEach(["old", "old"]));
    await settings.set({ key: "new" });
    await each(apps, (app) => app.rolled(2));
    await each(apps, (app) => app.servesEach(["old", "new"]));

    await each(apps, (app) => undo(ns, app, 1));
    await each(apps, (app) => app.serves("new"));
    await reroll.counts({});
    await reroll.says("current", apps);
    for (const app of apps) {
      assert.equal(await app.rolls(), 4);
      assert.deepEqual(await app.events("Delivered"), []);
    }
  },

  async "a change has failed while the release that came right after it leaves old pods serving"({ ns, start }) {
    const settings = await ns.configMap("settings", { key: "old" });
    const apps = await oneOfEachKind(ns, (kind) => ({ ...KEEPS_AN_OLD_POD[kind], uses: [settings] }));
    const reroll = await start(apps, [...SHIPPED, "--rollout-timeout=10s"]);
    await settings.set({ key: "new" });
    await each(apps, (app) => release(app, "bad"));

    await reroll.counts({ failed: apps.length });
    await reroll.says("failed", apps);
    for (const app of apps) {
      const answers = await app.servesEach(["old", "new"]);
      assert.deepEqual(answers.filter(({ isReady }) => isReady).map(({ value }) => value), ["old"]);
      assert.equal((await app.event("RolloutFailed")).type, "Warning");
      assert.deepEqual(await app.events("Delivered"), []);
    }

    await each(apps, (app) => release(app, "good"));
    await each(apps, (app) => app.serves("new"));
    await reroll.counts({});
    await reroll.says("current", apps);
  },

  async "a release delivers a change that waits, and leaves an Event in place of a roll"({ ns, start }) {
    const login = await ns.secret("login", { key: "old" });
    const apps = await oneOfEachKind(ns, () => ({ mounts: login }));
    const reroll = await start(apps, ["--debounce=1h", "--debounce-max=1h"]);
    const records = await each(apps, (app) => app.record());
    await login.set({ key: "new" });
    await reroll.counts({ debounce: apps.length });
    // Without a watch, only a reply that still has the old template shows reroll that the release came later.
    for (const [index, app] of apps.entries()) {
      await eventually(async () => JSON.stringify(await app.record()) !== JSON.stringify(records[index]));
    }

    await each(apps, (app) => release(app, "good"));
    for (const app of apps) {
      const { type, message } = await app.event("Delivered");
      assert.deepEqual((await app.answers()).map(({ value }) => value), ["new"]);
      assert.equal(type, "Normal");
      assert.match(message, /^Another writer's rollout delivered the change.*login/);
      assert.equal(await app.rolls(), 1);
    }
    await reroll.counts({});
    await reroll.says("current", apps);
    assert.equal((await reroll.process.metrics()).value("reroll_superseded_total"), apps.length);
  },
};
