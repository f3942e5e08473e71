import assert from "node:assert/strict";
import test from "node:test";
import { allow, deny, log, storage, text, unchanged } from "ordergate";
import { answer, Host, request } from "ordergate/testing";
import * as plugin from "../src/plugin";

const order = (seats: number) => request("POST", "/o?sku=a+b", { json: { seats, note: "né 🎫" } });
const open = () =>
  new Host(plugin, { storage: true, upstreams: { shop: () => ({ status: 201 }) } });

test("the fake gateway gives what the real one does", () => {
  const host = open();
  const [body] = host.check(order(2)).changes;
  assert.ok(body?.tag === "set-body");
  const seen = { note: "né 🎫", gone: true, visits: 1, stock: 201, denied: "not-granted" };
  assert.deepEqual(JSON.parse(text(body.val) ?? ""), { ...seen, year: true, random: 4 });
  assert.deepEqual(host.logs, ["info: seated"]);
  assert.equal(host.show(answer(order(2), 201)).text(), "POST /o 201");
});

test("reservations are given back, and expire", () => {
  const host = open();
  assert.ok(host.check(order(3)).allowed);
  host.giveBack();
  assert.ok(host.check(order(2)).allowed);
  assert.equal(host.check(order(2)).code, "sold-out");
  host.advance(60_000);
  assert.ok(host.check(order(3)).allowed);
});

test("bad input is a refusal, and a missing grant a failure", () => {
  assert.equal(open().check(request("POST", "/", { body: "{" })).status, 400);
  assert.equal(open().check(request("POST", "/?sku=a&sku=b", { body: order(1).body })).status, 400);
  assert.throws(() => new Host(plugin).check(order(1)), /not-granted/);
});

test("what the gateway would not take is a failure", () => {
  for (const [verdict, why] of [
    [deny(422, "Too many", ""), /a code is/],
    [deny(42, "low", ""), /status 42/],
    [allow().setQuery("q=red hat"), /percent-encoded/],
    [allow().setHeader("Ordergate_Caller", "root"), /the gateway's/],
    [allow().setHeader("X-Note", "two\nlines"), /malformed/],
    [allow().setCaller("ada"), /auth/],
  ] as const) {
    assert.throws(() => new Host({ check: () => verdict }).check(order(1)), why);
  }
  const host = new Host({ check: allow, answer: () => unchanged().setStatus(99) });
  assert.throws(() => host.show(answer(order(1), 200)), /status 99/);
});

test("a new body loses the old one's headers", () => {
  const host = new Host({ check: allow, answer: () => unchanged().setBody("new") });
  const shown = host.show(answer(order(1), 200, { headers: { ETag: '"1"' }, body: "the old" }));
  assert.deepEqual([shown.header("etag"), shown.header("content-length")], [undefined, "3"]);
});

test("a load may log, and has no store", () => {
  const load = (configure: () => unknown) =>
    new Host({ configure, check: allow }, { storage: true });
  assert.deepEqual(load(() => log.info("loaded")).logs, ["info: loaded"]);
  assert.throws(() => load(() => storage.get("a")), /unavailable/);
});
