import assert from "node:assert/strict";
import test from "node:test";
import { Host, request } from "ordergate/testing";
import * as plugin from "../src/plugin.js";

test("an order above the limit is refused", () => {
  const host = new Host(plugin, { config: { max_qty: 3 } });

  assert.ok(host.check(request("POST", "/orders", { json: { qty: 3 } })).allowed);
  assert.equal(host.check(request("POST", "/orders", { json: { qty: 4 } })).code, "too-many");
});
