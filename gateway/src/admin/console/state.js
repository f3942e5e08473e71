// All that the page shows is drawn from here: its address, what the gateway has said, and what the
// operator is in the middle of.

import * as api from "./api.js";
import { ago, html, messageOf, note } from "./dom.js";

/** @import { Child, Node } from "./dom.js" */

/**
 * @template Data
 * @typedef {{data?: Data, at?: number, error?: string, asked: number, isBusy?: boolean}} Resource
 */

/** @typedef {{id: string, label: string, sought: string, text: string, ok: boolean}} Result */

const POLL_MS = 3000;

export const state = {
  needsToken: false,
  tokenTrouble: "",
  /** @type {(() => Node) | undefined} */
  dialog: undefined,
  /** What the operator's last action did to each item. @type {Result[]} */
  results: [],
  /** @type {{done: number, count: number} | undefined} */
  progress: undefined,
  /** The ticked items' revisions, by their ids. @type {Map<string, string>} */
  ticked: new Map(),
};

/** @type {Map<string, Resource<unknown>>} */
const resources = new Map();
/** Those that the last drawing has shown. @type {Set<string>} */
const shown = new Set();
let draw = () => {};

/** @param {() => void} drawing */
export function start(drawing) {
  draw = drawing;
  addEventListener("hashchange", () => {
    state.ticked.clear();
    refresh();
  });
  setInterval(() => document.hidden || poll(), POLL_MS);
  document.addEventListener("visibilitychange", poll);
  redraw();
}

export function redraw() {
  shown.clear();
  draw();
  for (const target of resources.keys()) if (!shown.has(target)) resources.delete(target);
}

/** Reads everything again. An answer to an earlier question is then passed over. */
export function refresh() {
  redraw();
  for (const [target, resource] of resources) load(target, resource);
}

export function signOut(tokenTrouble = "") {
  api.useToken(null);
  Object.assign(state, { needsToken: true, tokenTrouble, dialog: undefined, results: [] });
  redraw();
}

/** The view's name and its settings, which the address holds. */
export function view() {
  const [name, query = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return { name, settings: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * What the API says at `target`. It is kept up to date for as long as drawings ask for it.
 * @template Data
 * @param {string} target
 * @returns {Resource<Data>}
 */
export function watch(target) {
  shown.add(target);
  let resource = resources.get(target);
  if (!resource) {
    resource = { asked: 0 };
    resources.set(target, resource);
    load(target, resource);
  }
  return /** @type {Resource<Data>} */ (resource);
}

/** @type {() => Resource<api.Status>} */
export const status = () => watch("status");

export const mayChange = () => status().data?.may_change ?? false;

/**
 * Shows the data, and says so if it is missing or old.
 * @template Data
 * @param {Resource<Data>} resource
 * @param {(data: Data, isFresh: boolean) => Child} show
 */
export function once({ data, at, error }, show) {
  const age = at ? ` What follows is from ${ago(at)} ago, and may no longer be true.` : "";
  const trouble = error && note(`Can't tell now: ${error}.${age}`, "bad");
  const content = data ? show(data, !error) : error || note("Loading…");
  return html("div", { class: "stack" }, trouble, data || !error ? content : null);
}

function poll() {
  for (const [target, resource] of resources) if (!resource.isBusy) load(target, resource);
  redraw();
}

/**
 * @param {string} target
 * @param {Resource<unknown>} resource
 */
async function load(target, resource) {
  const turn = ++resource.asked;
  resource.isBusy = true;
  const news = await api.get(target).then(
    (data) => ({ data, at: Date.now(), error: undefined }),
    (error) => {
      if (error instanceof api.Unauthorized && !state.needsToken) {
        signOut(api.hasToken() ? "The gateway doesn't know that token. Try again." : "");
      }
      return { error: messageOf(error) };
    },
  );
  if (turn !== resource.asked) return;
  Object.assign(resource, news, { isBusy: false });
  redraw();
}
