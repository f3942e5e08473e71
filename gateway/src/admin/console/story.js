// The history: an order's story, what shadow mode would have refused, and what operators have done.

import {
  address,
  amount,
  badge,
  card,
  code,
  fields,
  html,
  localTime,
  note,
  query,
  sought,
  table,
} from "./dom.js";
import { once, status, watch } from "./state.js";
import { entityTable, jobTable, requestTable } from "./tables.js";

/** @import { Entity, Happening, Job, KeyedRequest, Page } from "./api.js" */
/** @import { Tone } from "./dom.js" */
/** @import { Resource } from "./state.js" */

/**
 * @typedef {{events: Happening[], requests: KeyedRequest[], jobs: Job[], entities: Entity[],
 *   cut: boolean, indexed: boolean}} Found
 * @typedef {{code: string, count: number,
 *   examples: {time: string, request_id: string, detail: string}[]}} Reason
 */

/** @type {Record<string, Tone>} */
const TONES = {
  request: "accent",
  refusal: "warn",
  shadow: "warn",
  state: "good",
  operator: "other",
};

/** @param {Record<string, string>} settings */
export function story({ q = "" }) {
  /** @type {Resource<Found>} */
  const found = watch(`find?${query({ q })}`);
  const content = once(found, ({ events, requests, jobs, entities, cut, indexed }, isFresh) => {
    const isEmpty = [events, requests, jobs, entities].every((items) => items.length === 0);
    const lack =
      status().data?.history === false ? "The history is off" : "The indexes are not ready";
    /** @type {(title: string, items: unknown[], shown: import("./dom.js").Node) => import("./dom.js").Part} */
    const part = (title, items, shown) =>
      items.length > 0 && html("div", { key: title }, html("h3", {}, title), shown);
    return [
      !indexed &&
        note(
          `${lack}, so there may be more. The lists of requests and jobs have them all.`,
          "warn",
        ),
      isEmpty &&
        isFresh &&
        note("Nothing is known by this value. It must match in full, and old events expire."),
      cut && note("There are older events too; these are the latest."),
      part("What happened", events, timeline(events, "")),
      part("Its entities now", entities, entityTable(entities, "")),
      part("Its requests now", requests, requestTable(requests, "")),
      part("Its jobs now", jobs, jobTable(jobs, "")),
    ];
  });
  return card("story", `The story of ${q}`, content);
}

/** @param {Record<string, string>} settings */
export function actions(settings) {
  /** @type {Resource<Page<Happening>>} */
  const page = watch(`actions?${query(settings)}`);
  const content = once(page, ({ items, next }) => [
    timeline(items, "No operator has changed anything."),
    next && html("a", { href: address("actions", { cursor: next }) }, "Older ones"),
  ]);
  return card("actions", "What operators have done", content);
}

export function shadow() {
  /** @type {Resource<{checks: {route: string, check: string, reasons: Reason[]}[]}>} */
  const report = watch("shadow");
  const content = once(report, ({ checks }) => {
    const rows = checks.flatMap(({ route, check, reasons }) =>
      reasons.map((reason) => {
        const examples = reason.examples.map((it) =>
          html("p", {}, sought(it.request_id), ` ${it.detail}`),
        );
        return [route, check, code(reason.code), amount(reason.count), examples];
      }),
    );
    return table(
      ["Route", "Check", "Refusal", "Requests", "The latest"],
      rows,
      "No check in shadow mode would have refused anything.",
    );
  });
  return card("shadow", "What shadow mode would have refused", content);
}

/**
 * @param {Happening[]} events
 * @param {string} ifEmpty
 */
function timeline(events, ifEmpty) {
  const rows = events.map(({ time, kind, text, facts }) => {
    const ties = Object.entries(facts).filter(([name]) =>
      /^(request_id|key|entity|track\..*)$/.test(name),
    );
    const links = ties.map(([name, value]) =>
      html("span", { class: "muted" }, `${name.replace(/^track\.|_id$/, "")} `, sought(value)),
    );
    return [
      localTime(time),
      badge(kind, TONES[kind] ?? "muted"),
      [html("p", {}, text), fields(links)],
    ];
  });
  return table(["Time", "Kind", "Event"], rows, ifEmpty);
}
