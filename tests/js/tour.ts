// Uses all that the gateway gives a plugin. `tour.test.ts` runs it on the fake gateway, and the
// end-to-end tests on the real one.

import type { Answer, Request } from "ordergate";
import * as sdk from "ordergate";

function explode(order: { missing: { value: string } }): string {
  return order.missing.value;
}

function failureOf(call: () => unknown): string | undefined {
  try {
    call();
  } catch (error) {
    return error instanceof sdk.HostError ? error.kind : String(error);
  }
}

export function check(request: Request): sdk.Verdict {
  const order = request.json();
  if (order.explode) explode(order);
  if (!sdk.storage.reserve("seats", order.seats, 3, 60_000)) {
    return sdk.page(409, "sold-out", { "Content-Type": "text/html" }, "<p>Épuisé");
  }
  sdk.storage.set("note", order.note);
  const note = sdk.text(sdk.storage.get("note") ?? new Uint8Array());
  sdk.storage.delete("note");
  sdk.log.info("seated");
  const seen = {
    note,
    gone: sdk.storage.get("note") === undefined,
    visits: sdk.storage.add("visits", 1),
    stock: sdk.http.send("shop", "/stock", { json: { sku: request.query("sku") } }).status,
    denied: failureOf(() => sdk.http.send("other", "/")),
    year: sdk.now().getUTCFullYear() >= 2026,
    random: sdk.random(4).length,
  };
  return sdk.allow().setBody(JSON.stringify(seen)).setVar("seats", String(order.seats));
}

export function answer(answer: Answer): sdk.Changes {
  const changes = sdk.unchanged().setHeader("X-Seats", answer.var("seats") ?? "");
  return changes.setStatus(202).setBody(`${answer.method} ${answer.path} ${answer.status}`);
}
