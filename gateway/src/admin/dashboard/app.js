// Polls the gateway and hands what it says to the panels.

import * as api from "./api.js";
import { badge, byId, messageOf, show } from "./dom.js";
import { showHealth } from "./health.js";
import { changes, search, showQueues, showWaiting } from "./lists.js";
import { showMachines } from "./machines.js";
import { Interval, Reading } from "./metrics.js";
import { showTraffic } from "./traffic.js";

const POLL_MS = 2000;
/** Lists cost the store more than metrics do. */
const LIST_POLL_MS = 5000;
/** How many readings the charts span, and how many the tables' rates and percentiles do. */
const [CHARTED, RECENT] = [150, 15];

const signIn = byId("sign-in", HTMLFormElement);
const panels = byId("panels", HTMLElement);
/** @type {Reading[]} */
let readings = [];
let started = "";
/** @type {Record<string, string> | undefined} */
let searched;

async function refresh() {
  try {
    const [status, text] = await Promise.all([api.status(), api.metrics()]);
    // A restart sets the counters back to zero.
    if (status.started !== started) [started, readings] = [status.started, []];
    const now = new Reading(text);
    readings = [...readings, now].slice(-CHARTED);
    const recent = new Interval(readings.at(-RECENT) ?? readings[0], now);
    showHealth(status, recent);
    showTraffic(status, readings, recent);
    showMachines(status.machines);
    showQueues(status);
    show("connection", badge("live", "good"));
    const wasHidden = panels.hidden;
    [panels.hidden, signIn.hidden] = [false, true];
    if (wasHidden) await showWaiting();
  } catch (error) {
    if (error instanceof api.Unauthorized) [panels.hidden, signIn.hidden] = [true, false];
    show("connection", badge(messageOf(error), "bad"));
  }
}

/**
 * Waits for each turn to end, so that calls to a slow gateway don't pile up.
 * @param {number} pause
 * @param {() => unknown} turn
 */
async function every(pause, turn) {
  await turn();
  setTimeout(every, pause, pause, turn);
}

/**
 * @param {HTMLFormElement} form
 * @param {(values: Record<string, string>) => unknown} act Gets the fields that were filled in.
 */
function onSubmit(form, act) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const filled = [...new FormData(form)].filter(([, value]) => value !== "");
    act(Object.fromEntries(filled.map(([name, value]) => [name, String(value)])));
  });
}

onSubmit(signIn, ({ token }) => {
  api.useToken(token.trim());
  signIn.reset();
  refresh();
});
onSubmit(byId("search", HTMLFormElement), (filter) => {
  searched = filter;
  search(filter);
});
changes.addEventListener("change", () => {
  refresh();
  showWaiting();
  if (searched) search(searched);
});
byId("charted", HTMLSelectElement).addEventListener("change", refresh);
every(POLL_MS, refresh);
every(LIST_POLL_MS, () => panels.hidden || document.hidden || showWaiting());
