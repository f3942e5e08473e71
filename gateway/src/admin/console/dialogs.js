// Asking before a change, and telling what came of it.

import { Unanswered } from "./api.js";
import { amount, button, fields, form, html, labelled, messageOf, note, sought } from "./dom.js";
import { redraw, refresh, state } from "./state.js";

/** @import { Child } from "./dom.js" */
/** @import { Result } from "./state.js" */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {() => Child[]} body
 * @property {() => string | undefined} label Of the button that goes on; with none, there is none.
 * @property {(values: Record<string, string>) => Promise<Result[] | undefined>} go With no results, the
 *   dialog stays open.
 */

const SHOWN = 200;

/** @param {Question} question */
export function ask({ title, body, label, go }) {
  let [isBusy, refusal] = [false, ""];
  const submit = async (/** @type {Record<string, string>} */ values) => {
    if (isBusy || !label()) return;
    [isBusy, refusal] = [true, ""];
    redraw();
    const results = await go(values).catch((error) => {
      refusal = `${error instanceof Unanswered ? "No result" : "Not done"}: ${messageOf(error)}.`;
      // It may have been closed meanwhile.
      return state.dialog === own
        ? undefined
        : [{ id: "", label: title, sought: "", text: refusal, ok: false }];
    });
    isBusy = false;
    if (results) tell(results, state.dialog === own);
    refresh();
  };
  // Enter in a field must not make a change that can't be undone.
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter" && event.target instanceof HTMLInputElement) event.preventDefault();
  };
  const close = () => {
    if (state.dialog === own) state.dialog = undefined;
    redraw();
  };
  const key = Math.random();
  /** @type {() => import("./dom.js").Node} */
  const own = () => {
    const back = button(isBusy ? "Close" : "Back", () => document.querySelector("dialog")?.close());
    const on =
      label() &&
      html("button", { class: "primary", "aria-disabled": isBusy }, isBusy ? "Working…" : label());
    const content = form(
      submit,
      { class: "stack", onKeyDown },
      html("h2", { id: "question" }, title),
      html("div", { class: "stack" }, ...body()),
      labelled(
        "Note for the history",
        html("input", { name: "note", maxLength: 500, autocomplete: "off" }),
      ),
      isBusy && progress(),
      html("p", { class: "bad", role: "alert" }, refusal),
      fields(back, on),
    );
    return html(
      "dialog",
      { id: "dialog", key, ref: open, onClose: close, "aria-labelledby": "question" },
      content,
    );
  };
  state.dialog = own;
  redraw();
}

export const dialog = () => state.dialog?.();

/** An item may have left its list, so each result stands here too. Failures come first. */
export function results() {
  const failed = state.results.filter(({ ok }) => !ok);
  const shown = [...failed, ...state.results.filter(({ ok }) => ok)].slice(0, SHOWN);
  const lines = shown.map((it) =>
    html(
      "li",
      {},
      `${it.label}: `,
      html("span", { class: it.ok ? "good" : "bad" }, it.text),
      " ",
      sought(it.sought),
    ),
  );
  const dismiss = () => {
    state.results = [];
    redraw();
  };
  const done = state.results.length - failed.length;
  const sum = `${amount(done)} done${failed.length ? `, ${amount(failed.length)} not done` : ""}.`;
  const content = state.results.length > 0 && [
    html("div", { class: "title" }, html("h2", {}, sum), button("Dismiss", dismiss)),
    html("ul", { class: "scroll", tabIndex: 0, "aria-label": "Results" }, lines),
  ];
  const isShown = content || (state.progress && !state.dialog);
  return html(
    "div",
    { id: "results", role: "status", tabIndex: -1, class: isShown ? "card" : "" },
    !state.dialog && progress(),
    content,
  );
}

function progress() {
  const { done = 0, count } = state.progress ?? {};
  const bar = html("progress", { value: done, max: count, "aria-label": "Progress" });
  return count !== undefined && fields(bar, note(`${amount(done)} of ${amount(count)}`));
}

/**
 * @param {Result[]} results
 * @param {boolean} isInView Whether its own dialog is still the one that is open.
 */
function tell(results, isInView) {
  state.results = isInView ? results : [...results, ...state.results];
  if (!isInView) return;
  state.dialog = undefined;
  state.ticked.clear();
  redraw();
  document.getElementById("results")?.focus();
}

/** @param {HTMLDialogElement | null} element */
function open(element) {
  queueMicrotask(() => element?.isConnected && !element.open && element.showModal());
}
