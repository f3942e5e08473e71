// A list with its filter, which the address holds, and the actions on many of its items.

import { statesOf } from "./api.js";
import { act, VERBS } from "./bulk.js";
import { address, button, card, fields, form, html, labelled, note, query } from "./dom.js";
import { mayChange, once, redraw, state, status, watch } from "./state.js";
import { entityTable, jobTable, requestTable } from "./tables.js";

/** @import { Entity, Job, KeyedRequest, Page } from "./api.js" */
/** @import { Verb } from "./bulk.js" */
/** @typedef {"requests" | "jobs" | "entities"} Kind */

const ROWS = "50";
const TITLES = { requests: "Requests", jobs: "Jobs", entities: "Entities" };

/**
 * @param {Kind} kind
 * @param {Record<string, string>} settings
 */
export function list(kind, settings) {
  const { cursor, ...filter } = settings;
  /** @type {import("./state.js").Resource<Page<KeyedRequest & Job & Entity>>} */
  const page = watch(`${kind}?${query({ ...settings, limit: ROWS })}`);
  const verbs = /** @type {Verb[]} */ (Object.keys(VERBS)).filter((verb) => {
    return mayChange() && VERBS[verb].list === kind && VERBS[verb].states.includes(filter.state);
  });
  const content = once(page, ({ items, next }, isFresh) => {
    const show = { requests: requestTable, jobs: jobTable, entities: entityTable }[kind];
    const none = next ? "None so far." : "None.";
    return [
      items.length > 0 && verbs.length > 0 && toolbar(verbs, items, filter),
      show(items, isFresh ? none : "There were none.", verbs.length > 0),
      fields(
        items.length > 1 &&
          note(items[0].time < items[items.length - 1].time ? "Oldest first." : "Newest first."),
        cursor && html("a", { href: address(kind, filter) }, "First page"),
        next && html("a", { href: address(kind, { ...filter, cursor: next }) }, "Next page"),
      ),
    ];
  });
  return card("list", TITLES[kind], filters(kind, filter), content);
}

/**
 * @param {Verb[]} verbs
 * @param {(KeyedRequest | Job)[]} items
 * @param {Record<string, string>} filter
 */
function toolbar(verbs, items, filter) {
  const ticked = items.flatMap((item) => {
    const revision = state.ticked.get(item.id);
    return revision ? [{ ...item, revision }] : [];
  });
  const isAll = ticked.length === items.length;
  const toggle = () => {
    state.ticked = new Map(isAll ? [] : items.map(({ id, revision }) => [id, revision]));
    redraw();
  };
  const buttons = verbs.flatMap((verb) => [
    button(`${VERBS[verb].name} ${ticked.length} selected`, () => act(verb, { items: ticked }), {
      disabled: ticked.length === 0,
    }),
    button(`${VERBS[verb].name} all that match`, () => act(verb, { filter })),
  ]);
  return fields(button(isAll ? "Select none" : "Select this page", toggle), buttons);
}

/**
 * @param {Kind} kind
 * @param {Record<string, string>} filter
 */
function filters(kind, filter) {
  const { routes = [], jobs = [], machines = [] } = status().data ?? {};
  /** @type {(label: string, name: string, values: string[]) => import("./dom.js").Node} */
  const choice = (label, name, values) => {
    const options = [...new Set(["", ...values, filter[name] ?? ""])].map((value) =>
      html("option", { value, key: value }, value || "any"),
    );
    const onChange = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
      target.form?.requestSubmit();
    return labelled(label, html("select", { name, value: filter[name] ?? "", onChange }, options));
  };
  /** @type {(label: string, name: string) => import("./dom.js").Node} */
  const text = (label, name) =>
    labelled(label, html("input", { name, key: filter[name], defaultValue: filter[name] ?? "" }));
  /** @type {(tables: {name: string}[]) => string[]} */
  const names = (tables) => tables.map(({ name }) => name);
  const origin = [choice("Route", "route", names(routes)), text("Caller", "caller")];
  const controls = {
    requests: [
      choice("State", "state", ["unknown", "unclear", "running", "done", "issued"]),
      ...origin,
      text("Key", "key"),
    ],
    jobs: [
      choice("State", "state", [
        "dead",
        "held",
        "pending",
        "running",
        "verifying",
        "delivered",
        "skipped",
        "cancelled",
      ]),
      choice("Job", "name", names(jobs)),
      ...origin,
    ],
    entities: [
      choice("State", "state", [
        ...new Set(["uncertain", "waiting", "held", ...statesOf(machines)]),
      ]),
      choice("Machine", "machine", names(machines)),
    ],
  }[kind];
  const apply = (/** @type {Record<string, string>} */ values) =>
    location.assign(address(kind, values));
  return form(
    apply,
    { class: "filters" },
    ...controls,
    text("Since (as in 2h)", "since"),
    html("button", {}, "Filter"),
  );
}
