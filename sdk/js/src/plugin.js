// An ordergate plugin: refuses an order for too many items. Rename it plugin.ts for TypeScript.
//
// Test:  npm test
// Build: ordergate plugin build

import { allow, badRequest, deny } from "ordergate";

/**
 * Reads the `config` of the plugin's table in `ordergate.toml`. An error fails the load.
 * @param {Record<string, unknown>} settings
 */
export function configure({ max_qty = 10, ...others }) {
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) throw new Error(`unknown setting \`${unknown}\``);
  if (typeof max_qty !== "number") throw new Error("`max_qty` must be a number");
  return { maxQty: max_qty };
}

/**
 * @param {import("ordergate").Request} request
 * @param {ReturnType<typeof configure>} config
 */
export function check(request, { maxQty }) {
  const qty = request.json()?.qty;
  if (!Number.isInteger(qty) || qty < 0) return badRequest("Send a whole `qty`.");
  return qty > maxQty ? deny(422, "too-many", `Order at most ${maxQty}.`) : allow();
}
