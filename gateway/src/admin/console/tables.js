// Requests, jobs and entities as rows, with their links and their buttons.

import { setState, supply } from "./answers.js";
import { act, labelOf } from "./bulk.js";
import { badge, button, code, fields, html, localTime, sought, table } from "./dom.js";
import { mayChange, redraw, state } from "./state.js";

/** @import { Entity, Job, KeyedRequest } from "./api.js" */
/** @import { Tone } from "./dom.js" */

/** @type {Record<string, Tone>} */
const TONES = {
  done: "good",
  delivered: "good",
  running: "accent",
  pending: "accent",
  unknown: "warn",
  unclear: "warn",
  held: "warn",
  dead: "bad",
};

/**
 * @param {KeyedRequest[]} requests
 * @param {string} ifEmpty
 * @param {boolean} canTick
 */
export function requestTable(requests, ifEmpty, canTick = false) {
  const rows = requests.map((request) => {
    const isOpen = mayChange() && ["unknown", "unclear"].includes(request.state);
    const { lease_ends } = request;
    const wait =
      isOpen && lease_ends && `The backend may be at work until ${localTime(lease_ends)}.`;
    return [
      when(request, canTick),
      [code(`${request.method} ${request.path}`), html("br"), sought(request.request_id)],
      sought(request.caller),
      sought(request.key),
      fields(
        stateOf(request.state),
        request.verifying && badge("verifying", "accent"),
        request.status,
        request.reason,
      ),
      fields(
        wait,
        isOpen &&
          (!wait || request.state === "unclear") &&
          button("Supply answer", () => supply(request)),
        isOpen && !wait && button("Free key", () => act("free", { items: [request] })),
        isOpen && button("Ask backend", () => act("verify", { items: [request] })),
        feedback(request.id),
      ),
    ];
  });
  const headings = ["Time", "Request", "Caller", "Key", "State", "To do"];
  return table(
    headings,
    rows,
    ifEmpty,
    requests.map(({ id }) => id),
  );
}

/**
 * @param {Job[]} jobs
 * @param {string} ifEmpty
 * @param {boolean} canTick
 */
export function jobTable(jobs, ifEmpty, canTick = false) {
  const rows = jobs.map((job) => {
    const isIdle = mayChange() && !["running", "delivered"].includes(job.state);
    const verb = job.state === "pending" ? "Send now" : "Retry";
    return [
      when(job, canTick),
      [job.name, html("br"), code(job.method ? `${job.method} ${job.path}` : "no call")],
      fields(sought(job.entity), sought(job.request_id)),
      job.attempts,
      fields(
        stateOf(job.state),
        job.due && `due ${localTime(job.due)}`,
        job.note && html("span", {}, job.note),
      ),
      fields(
        isIdle && job.method && button(verb, () => act("retry", { items: [job] })),
        isIdle &&
          !["cancelled", "skipped"].includes(job.state) &&
          button("Cancel", () => act("cancel", { items: [job] })),
        feedback(job.id),
      ),
    ];
  });
  return table(
    ["Time", "Job", "For", "Attempts", "State", "To do"],
    rows,
    ifEmpty,
    jobs.map(({ id }) => id),
  );
}

/**
 * @param {Entity[]} entities
 * @param {string} ifEmpty
 */
export function entityTable(entities, ifEmpty) {
  const ids = entities.map(({ machine, id }) => `${machine}/${id}`);
  const rows = entities.map((entity, place) => [
    localTime(entity.time),
    [`${entity.machine} `, sought(entity.id)],
    fields(
      entity.state ?? "not known",
      entity.uncertain && badge("uncertain", "warn"),
      entity.held && badge("being changed", "accent"),
      entity.awaits && badge(`awaits ${entity.awaits}`, "warn"),
    ),
    entity.version,
    fields(
      mayChange() && !entity.held && button("Set state", () => setState(entity)),
      feedback(ids[place]),
    ),
  ]);
  return table(["Time", "Entity", "State", "Version", "To do"], rows, ifEmpty, ids);
}

/** @type {(name: string) => import("./dom.js").Node} */
const stateOf = (name) => badge(name, TONES[name] ?? "muted");

/**
 * @param {KeyedRequest | Job} item
 * @param {boolean} canTick
 */
function when(item, canTick) {
  if (!canTick) return localTime(item.time);
  const onChange = () => {
    if (!state.ticked.delete(item.id)) state.ticked.set(item.id, item.revision);
    redraw();
  };
  const box = {
    type: "checkbox",
    checked: state.ticked.has(item.id),
    onChange,
    "aria-label": `Select ${labelOf(item)}`,
  };
  return html("div", { class: "tick" }, html("input", box), localTime(item.time));
}

/** @param {string} id */
function feedback(id) {
  const result = state.results.find((result) => result.id === id);
  return result && html("span", { class: result.ok ? "good" : "bad" }, result.text);
}
