// What waits for an operator, the buttons that resolve it, and the search for a request.

import * as api from "./api.js";
import * as dom from "./dom.js";
import { badge, button, byId, code, fields, html, localTime, note, show, table } from "./dom.js";

/** @import { Job, KeyedRequest, Status } from "./api.js" */

/** @type {Record<string, dom.Tone>} */
const TONES = {
  done: "good",
  running: "accent",
  unknown: "warn",
  unclear: "warn",
  held: "warn",
  dead: "bad",
};
const UNRESOLVED = ["unknown", "unclear"];

/** Fires `change` when a button has changed something. */
export const changes = new EventTarget();

export async function showWaiting() {
  await Promise.all([
    load("unknown", async () => {
      const pages = await Promise.all(UNRESOLVED.map((state) => api.requests({ state })));
      const rest = UNRESOLVED.filter((_, index) => pages[index]?.next);
      const commands = rest.map((state) => more(`ordergate requests list --state ${state}`));
      const items = pages.flatMap((page) => page.items);
      return [requestTable(items, "None."), ...commands];
    }),
    load("parked", async () => {
      const pages = await Promise.all(["dead", "held"].map((state) => api.jobs({ state })));
      const rest = pages.some((page) => page.next) ? [more("ordergate jobs list")] : [];
      return [jobTable(pages.flatMap((page) => page.items)), ...rest];
    }),
  ]);
}

/**
 * @param {Record<string, string>} filter
 * @param {KeyedRequest[]} earlier What the search has found up to the filter's cursor.
 */
export async function search(filter, earlier = []) {
  await load("found", async () => {
    const { items, next } = await api.requests(filter);
    const found = [...earlier, ...items];
    if (!next) return [requestTable(found, "No request matches.")];
    const further = () => search({ ...filter, cursor: next }, found);
    const target = JSON.stringify([filter, next]);
    return [requestTable(found, "No match so far."), button("Search further", target, further)];
  });
}

/** @param {Status} status */
export function showQueues(status) {
  const rows = status.jobs.map(({ name, paused }) => {
    const [verb, effect] = paused
      ? ["Resume", "Every gateway starts delivering these jobs again."]
      : ["Pause", "Jobs are still scheduled, but no gateway delivers them."];
    const toggle = () => ask(`${verb} ${name}`, effect, ["queues", name, verb.toLowerCase()]);
    const state = paused ? badge("paused", "warn") : badge("running", "good");
    return [name, state, fields(button(verb, name, toggle))];
  });
  show("queues", table(["Job", "Delivery", ""], rows, "No jobs."));
}

/**
 * A list that can't be read says so in its own panel: the rest works without the store.
 * @param {string} id
 * @param {() => Promise<Node[]>} build
 */
async function load(id, build) {
  show(id, ...(await build().catch((error) => [note(dom.messageOf(error), "bad")])));
}

/** @type {(command: string) => HTMLElement} */
const more = (command) => html("p", { class: "muted" }, "There may be more: ", code(command));

/**
 * @param {KeyedRequest[]} requests
 * @param {string} ifEmpty
 */
function requestTable(requests, ifEmpty) {
  const rows = requests.map((request) => [
    localTime(request.time),
    request.route,
    code(`${request.method ?? ""} ${request.path ?? ""}`),
    code(request.caller),
    code(request.key),
    fields(
      badge(request.state, TONES[request.state] ?? "muted"),
      request.verifying ? badge("verifying", "accent") : null,
      request.status,
      request.reason,
    ),
    UNRESOLVED.includes(request.state) ? resolveButtons(request) : null,
  ]);
  return table(["Time", "Route", "Request", "Caller", "Key", "", ""], rows, ifEmpty);
}

/** @param {KeyedRequest} request */
function resolveButtons({ id, key, lease_ends }) {
  if (lease_ends) {
    return html("span", { class: "muted" }, `Can be resolved from ${localTime(lease_ends)}`);
  }
  const path = ["requests", id, "resolve"];
  const supply = () => {
    const status = html("input", { type: "number", min: 200, max: 599, value: 201, required: "" });
    const type = html("input", { value: "application/json", required: "" });
    const body = html("textarea", { rows: 6 });
    const inputs = Object.entries({ Status: status, "Content-Type": type, Body: body });
    const effect = "Retries get this response. If it is a success, state moves and jobs start.";
    ask(`Supply the response for ${key || id}`, effect, path, {
      inputs: inputs.map(([name, input]) => html("label", {}, name, input)),
      read: () => {
        const headers = { "Content-Type": type.value };
        return { response: { status: status.valueAsNumber, headers, body: body.value } };
      },
    });
  };
  const free = () => {
    const effect = "The next retry is forwarded. If the backend did act, that makes a duplicate.";
    ask(`Free ${key || id}`, effect, path, { inputs: [], read: () => ({ free: true }) });
  };
  return fields(button("Supply response", id, supply), button("Free key", id, free));
}

/** @param {Job[]} jobs */
function jobTable(jobs) {
  const rows = jobs.map(({ id, name, state, method, path, ...job }) => {
    /** @type {(verb: string, effect: string) => HTMLElement} */
    const action = (verb, effect) =>
      button(verb, id, () => ask(`${verb} ${name}`, effect, ["jobs", id, verb.toLowerCase()]));
    const call = method ? `${method} ${path}` : "no call";
    return [
      localTime(job.time),
      name,
      code(call),
      code(job.caller),
      job.attempts,
      job.note,
      badge(state, TONES[state]),
      fields(
        method && action("Retry", `${call} is sent again.`),
        action("Cancel", "The job is given up."),
      ),
    ];
  });
  return table(["Time", "Job", "Call", "Caller", "Attempts", "Why", "", ""], rows, "None.");
}

/**
 * Confirms a change, posts it, and stays open to show a refusal.
 * @param {string} title
 * @param {string} effect
 * @param {string[]} path
 * @param {{inputs: HTMLElement[], read: () => object}} [body]
 */
function ask(title, effect, path, body) {
  const dialog = byId("dialog", HTMLDialogElement);
  const confirm = html("button", { class: "primary" }, "Confirm");
  const refusal = html("p", { class: "bad", role: "alert" });
  const back = button("Back", "", () => dialog.close());
  const parts = [html("h2", {}, title), note(effect), ...(body?.inputs ?? [])];
  const form = html("form", { class: "stack" }, ...parts, fields(back, confirm, refusal));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await api.post(path, body?.read());
      dialog.close();
      changes.dispatchEvent(new Event("change"));
    } catch (error) {
      refusal.textContent = dom.messageOf(error);
      confirm.disabled = false;
    }
  });
  dialog.replaceChildren(form);
  dialog.showModal();
}
