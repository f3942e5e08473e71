// Freeing, verifying, retrying and cancelling: one item, those that are ticked, or all that match.

import * as api from "./api.js";
import { ask } from "./dialogs.js";
import { amount, html, messageOf, note } from "./dom.js";
import { redraw, state } from "./state.js";

/** @import { Result } from "./state.js" */
/** @typedef {api.KeyedRequest | api.Job} Item */
/** @typedef {keyof typeof VERBS} Verb */

const IN_DOUBT = ["unknown", "unclear"];

export const VERBS = {
  verify: {
    name: "Ask about",
    list: "requests",
    states: IN_DOUBT,
    effect:
      "The backend is asked now, with the route's verify. Only a plain answer settles a request.",
  },
  free: {
    name: "Free",
    list: "requests",
    states: IN_DOUBT,
    effect: "The next retry is forwarded. If the backend did act, that makes a duplicate order.",
  },
  retry: {
    name: "Retry",
    list: "jobs",
    states: ["dead", "held", "pending"],
    effect: "The call is sent now, even if the receiver has had it before.",
  },
  cancel: {
    name: "Cancel",
    list: "jobs",
    states: ["dead", "held", "pending", "verifying"],
    effect: "The call is not sent again.",
  },
};

/** @type {Record<string, string>} */
const OUTCOMES = {
  found: "the backend has it, so it is settled",
  "not-found": "the backend doesn't have it",
  undecided: "the backend's answer decided nothing",
};

/** @type {(item: Item) => string} */
export const labelOf = (item) =>
  "name" in item
    ? `job ${item.name} for ${item.entity ?? item.request_id}`
    : `${item.method} ${item.path}${item.key ? ` with key ${item.key}` : ""}${item.caller ? ` by ${item.caller}` : ""}`;

/**
 * What is counted when the dialog opens is all that the action touches.
 * @param {Verb} action
 * @param {{items: Item[]} | {filter: Record<string, string>}} choice
 */
export function act(action, choice) {
  /** @type {{id: string, count: number, more: boolean, sample: Item[]} | undefined} */
  let selection;
  let trouble = "";
  const known = () => ("items" in choice ? choice.items : (selection?.sample ?? []));
  const { name, effect, list } = VERBS[action];
  ask({
    title: `${name} ${list}`,
    body() {
      if (!selection)
        return [trouble ? note(`Can't count them: ${trouble}.`, "bad") : note("Counting…")];
      const named = known().slice(0, 10);
      const rest =
        selection.count > named.length &&
        html("li", {}, `and ${amount(selection.count - named.length)} more`);
      const left =
        selection.more && note("More match than one run takes. Do this again afterwards.", "warn");
      return [
        html(
          "ul",
          {},
          named.map((item) => html("li", {}, labelOf(item))),
          rest,
        ),
        left,
        note(selection.count ? effect : "None match now."),
      ];
    },
    label: () => (selection?.count ? `${name} ${amount(selection.count)}` : undefined),
    go: ({ note }) => apply(selection?.id ?? "", note, known()),
  });
  const terms =
    "items" in choice
      ? { items: choice.items.map(({ id, revision }) => ({ id, revision })) }
      : choice;
  const count = async () => {
    try {
      selection = await api.post("bulk", { action, ...terms });
    } catch (error) {
      trouble = messageOf(error);
    }
    redraw();
  };
  count();
}

/**
 * @param {string} selection
 * @param {string} note
 * @param {Item[]} known
 */
async function apply(selection, note, known) {
  /** @type {Result[]} */
  const results = [];
  try {
    for (let from = 0; from !== null; ) {
      const step = await api.post(api.path("bulk", selection), { from, note });
      for (const { id, result, error } of step.results) {
        const item = known.find((item) => item.id === id);
        const text = error ? `Not done: ${error}.` : `${OUTCOMES[result] ?? result}.`;
        results.push({
          id,
          label: item ? labelOf(item) : "One more",
          sought: item?.request_id ?? id,
          text,
          ok: !error,
        });
      }
      [from, state.progress] = [step.next, { done: results.length, count: step.count }];
      redraw();
    }
  } catch (error) {
    if (results.length === 0) throw error;
    results.push({
      id: "",
      label: "The rest",
      sought: "",
      text: `Stopped: ${messageOf(error)}.`,
      ok: false,
    });
  } finally {
    state.progress = undefined;
  }
  return results;
}
