import assert from "node:assert/strict";
import { formatWaitingMessage, parseWaitingMessage } from "../lib/waiting_message.ts";

Deno.test("the commands read back what the controller wrote into a Waiting Event", () => {
  for (const until of [undefined, Date.UTC(2026, 0, 1, 2, 3, 4, 5)]) {
    for (const causes of ["", ": ConfigMap shop/settings changed (a, b)", ": SecretProviderClass shop/vault changed"]) {
      const wait = { reason: "max-rollouts", detail: 'the window "0 2 * * *" (UTC) is closed: wait', until };
      assert.deepEqual(parseWaitingMessage(formatWaitingMessage(wait) + causes), wait);
    }
  }
});

Deno.test("the message of another Event is not read as a wait", () => {
  assert.equal(parseWaitingMessage("Could not roll Deployment shop/web (denied)"), undefined);
});
