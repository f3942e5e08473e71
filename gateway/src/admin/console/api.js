// The admin API, as openapi.json describes it.

/**
 * @typedef {{name: string, from: string[], to: string | null, roles: string[]}} Action
 * @typedef {{name: string, actions: Action[]}} Machine
 * @typedef {{time: string, ok: boolean, changes: string[], needs_restart: string[],
 *   errors: string[]}} Reload
 * @typedef {object} Status
 * @property {string} version
 * @property {string} host
 * @property {string} started
 * @property {boolean} may_change
 * @property {boolean} history
 * @property {{kind: string, up: boolean, full: boolean, reset: boolean}} store
 * @property {{name: string, path: string, methods: string[]}[]} routes
 * @property {{name: string, servers: {url: string, up: boolean, in_flight: number}[]}[]} upstreams
 * @property {string[]} plugins
 * @property {Machine[]} machines
 * @property {{name: string, paused: boolean | null}[]} jobs
 * @property {Reload | null} last_reload
 * @typedef {{id: string, revision: string, route: string, caller: string | null, key: string,
 *   state: string, method: string, path: string, request_id: string, time: string,
 *   status: number | null, reason: string | null, lease_ends: string | null, verifying: boolean,
 *   needs: string[]}} KeyedRequest
 * @typedef {{id: string, revision: string, name: string, state: string, attempts: number,
 *   method: string | null, path: string | null, request_id: string, entity: string | null,
 *   time: string, due: string | null, note: string | null}} Job
 * @typedef {{machine: string, id: string, state: string | null, version: string, time: string,
 *   uncertain: boolean, held: boolean, awaits: string | null}} Entity
 * @typedef {{time: string, kind: string, text: string, facts: Record<string, string>}} Happening
 */

/**
 * @template Item
 * @typedef {{items: Item[], next: string | null}} Page
 */

const TOKEN = "ordergate-token";
/** A change may have to wait for the backend. */
const [READ_WAIT_MS, CHANGE_WAIT_MS] = [10_000, 120_000];

export class Unauthorized extends Error {}
export class Unanswered extends Error {}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @type {(token: string | null) => void} */
export const useToken = (token) =>
  token === null ? sessionStorage.removeItem(TOKEN) : sessionStorage.setItem(TOKEN, token);

/** @type {(...segments: string[]) => string} */
export const path = (...segments) => segments.map(encodeURIComponent).join("/");

/** Each once. @type {(machines: Machine[]) => string[]} */
export function statesOf(machines) {
  const actions = machines.flatMap(({ actions }) => actions);
  return [...new Set(actions.flatMap(({ from, to }) => (to ? [...from, to] : from)))];
}

export const metrics = async () => (await call("metrics")).text();

/** @param {string} target The path and query below `/api/v1`. */
export const get = async (target) => (await call(`api/v1/${target}`)).json();

/**
 * @param {string} target
 * @param {object} body
 */
export const post = async (target, body) =>
  (await call(`api/v1/${target}`, JSON.stringify(body))).json();

/**
 * @param {string} url
 * @param {string} [body] JSON to post.
 */
async function call(url, body) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  const token = sessionStorage.getItem(TOKEN);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const signal = AbortSignal.timeout(body ? CHANGE_WAIT_MS : READ_WAIT_MS);
  const method = body ? "POST" : "GET";
  const response = await fetch(url, { method, headers, body, signal }).catch(() => {
    throw new Unanswered(`the gateway gave no answer${body ? ", so this may have been done" : ""}`);
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Unauthorized("it needs a token");
  const { error = `${response.status} ${response.statusText}` } = await response
    .json()
    .catch(() => ({}));
  const isStore = error.startsWith("the store:");
  throw new Error(isStore ? `the store is not answering (${error.slice(10).trim()})` : error);
}
