// The admin API, as openapi.json describes it.

/**
 * @typedef {{name: string, from: string[], to: string | null, roles: string[]}} Action
 * @typedef {{name: string, actions: Action[]}} Machine
 * @typedef {{time: string, ok: boolean, changes: string[], needs_restart: string[],
 *   errors: string[]}} Reload
 * @typedef {object} Status
 * @property {string} version
 * @property {string} started
 * @property {{kind: string, up: boolean, full: boolean, reset: boolean}} store
 * @property {{name: string, path: string, methods: string[]}[]} routes
 * @property {{name: string, servers: {url: string, up: boolean, in_flight: number}[]}[]} upstreams
 * @property {string[]} plugins
 * @property {Machine[]} machines
 * @property {{name: string, paused: boolean}[]} jobs
 * @property {Reload | null} last_reload
 * @typedef {{id: string, route: string, caller: string | null, key: string, state: string,
 *   method: string | null, path: string | null, time: string, status: number | null,
 *   reason: string | null, lease_ends: string | null, verifying: boolean}} KeyedRequest
 * @typedef {{id: string, name: string, state: string, caller: string | null, attempts: number,
 *   method: string | null, path: string | null, time: string, note: string | null}} Job
 */

/**
 * @template Item
 * @typedef {{items: Item[], next: string | null}} Page
 */

const TOKEN = "ordergate-token";
const LONGEST_WAIT_MS = 10_000;
const ROWS = 50;
const MOST_PAGES = 20;

export class Unauthorized extends Error {}

/** @type {(token: string) => void} */
export const useToken = (token) => sessionStorage.setItem(TOKEN, token);

/** @type {() => Promise<Status>} */
export const status = async () => (await call("api/v1/status")).json();

export const metrics = async () => (await call("metrics")).text();

/** @type {(filter: Record<string, string>) => Promise<Page<KeyedRequest>>} */
export const requests = (filter) => list("requests", filter);

/** @type {(filter: Record<string, string>) => Promise<Page<Job>>} */
export const jobs = (filter) => list("jobs", filter);

/**
 * @param {string[]} segments The path below `/api/v1`.
 * @param {object} body
 */
export async function post(segments, body = {}) {
  const path = segments.map(encodeURIComponent).join("/");
  await call(`api/v1/${path}`, JSON.stringify(body));
}

/**
 * Follows the cursor for a screenful: a page may be empty although more follows.
 * @template Item
 * @param {string} kind
 * @param {Record<string, string>} filter
 * @returns {Promise<Page<Item>>}
 */
async function list(kind, filter) {
  const query = new URLSearchParams({ ...filter, limit: String(ROWS) });
  /** @type {Item[]} */
  const items = [];
  for (let pages = 1; ; pages++) {
    /** @type {Page<Item>} */
    const page = await (await call(`api/v1/${kind}?${query}`)).json();
    items.push(...page.items);
    if (!page.next || items.length >= ROWS || pages === MOST_PAGES) return { ...page, items };
    query.set("cursor", page.next);
  }
}

/**
 * @param {string} url
 * @param {string} [body] JSON to post.
 */
async function call(url, body) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  const token = sessionStorage.getItem(TOKEN);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const signal = AbortSignal.timeout(LONGEST_WAIT_MS);
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body, signal });
  if (response.ok) return response;
  if (response.status === 401) throw new Unauthorized(token ? "Wrong token" : "Token needed");
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `${response.status} ${response.statusText}`);
}
