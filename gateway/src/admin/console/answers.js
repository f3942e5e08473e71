// Telling the gateway what the backend has: a request's answer, or an entity's state.

import * as api from "./api.js";
import { labelOf } from "./bulk.js";
import { ask } from "./dialogs.js";
import { code, html, labelled, note } from "./dom.js";
import { redraw, status } from "./state.js";

/**
 * @typedef {{outcome: string, reason: string | null, values: {name: string, value: string | null}[],
 *   jobs: string[], action: string | null, has_plugins: boolean}} Preview
 */

/**
 * An answer is stored for good, so it is checked and shown first, and again after every edit.
 * @param {api.KeyedRequest} request
 */
export function supply(request) {
  /** @type {Preview | undefined} */
  let preview;
  let edits = 0;
  const onInput = () => {
    [preview, edits] = [undefined, edits + 1];
    redraw();
  };
  const target = api.path("requests", request.id, "resolve");
  ask({
    title: `Supply the answer to ${labelOf(request)}`,
    body: () => [
      note([
        "Take it from the backend's own records. The request's id is ",
        code(request.request_id),
        ".",
      ]),
      request.needs.length > 0 &&
        note(["A success must give ", code(request.needs.join(", ")), "."], "accent"),
      labelled(
        "Status",
        html("input", {
          name: "status",
          type: "number",
          min: 200,
          max: 599,
          defaultValue: 201,
          required: true,
          onInput,
        }),
      ),
      labelled(
        "Headers, one on each line",
        html("textarea", {
          name: "headers",
          rows: 2,
          defaultValue: "Content-Type: application/json",
          onInput,
        }),
      ),
      labelled("Body", html("textarea", { name: "body", rows: 4, onInput })),
      html("div", { class: "stack", role: "status" }, preview && describe(preview)),
    ],
    label: () => (preview && !faultOf(preview) ? "Store this answer" : "Preview"),
    async go(values) {
      const [response, checked] = [responseOf(values), edits];
      if (!preview || faultOf(preview)) {
        const seen = await api.post(`${target}?dry_run=true`, { response });
        if (checked === edits) preview = seen;
        return;
      }
      await api.post(target, { response, note: values.note });
      const text = `its retries now get this ${response.status}.`;
      return [
        { id: request.id, label: labelOf(request), sought: request.request_id, text, ok: true },
      ];
    },
  });
}

/** @param {api.Entity} entity */
export function setState({ machine, id }) {
  const states = api.statesOf(status().data?.machines.filter(({ name }) => name === machine) ?? []);
  const options = ["", ...states].map((value) => html("option", { value }, value || "Choose one"));
  const label = `${machine} ${id}`;
  ask({
    title: `Set the state of ${label}`,
    body: () => [
      note(
        "Give the state that the backend has. Nothing is sent to it, and the entity's jobs go on from there.",
      ),
      labelled("State", html("select", { name: "state", required: true }, options)),
    ],
    label: () => "Set this state",
    async go({ state, note }) {
      await api.post(api.path("entities", machine, id, "resolve"), { state, note });
      return [{ id: `${machine}/${id}`, label, sought: id, text: `it is now ${state}.`, ok: true }];
    },
  });
}

/** @param {Record<string, string>} values */
function responseOf({ status, headers, body }) {
  const lines = headers.split("\n").filter((line) => line.trim() !== "");
  const pairs = lines.map((line) => line.split(/:(.*)/s, 2).map((part) => part.trim()));
  if (pairs.some((pair) => pair.length < 2)) throw new Error("write each header as Name: value");
  const names = pairs.map(([name]) => name.toLowerCase());
  if (new Set(names).size < names.length) throw new Error("give each header once");
  if (/json/i.test(pairs[names.indexOf("content-type")]?.[1] ?? "")) {
    try {
      JSON.parse(body);
    } catch {
      throw new Error("the Content-Type says JSON, and the body is not JSON");
    }
  }
  return { status: Number(status), headers: Object.fromEntries(pairs), body };
}

/** Why it should not be stored. @param {Preview} preview */
function faultOf({ outcome, reason, values, has_plugins }) {
  const lacking = values.filter(({ value }) => value === null).map(({ name }) => name);
  if (outcome === "unclear" && !has_plugins) return `This would settle nothing: ${reason}.`;
  if (outcome === "failure" && reason && !has_plugins) return `This is refused: ${reason}.`;
  return outcome === "success" && lacking.length > 0 && `This lacks ${lacking.join(", ")}.`;
}

/** @param {Preview} preview */
function describe(preview) {
  const { outcome, values, jobs, action, has_plugins } = preview;
  const fault = faultOf(preview);
  if (fault) return note(fault, "bad");
  const ifSuccess = [
    action && `The gateway records the action: ${action}.`,
    jobs.length > 0 && `These jobs start, if their conditions hold: ${jobs.join(", ")}.`,
    ...values.map(({ name, value }) => `${name} is ${value}.`),
  ];
  const lines = [
    `It counts as ${outcome === "unclear" ? outcome : `a ${outcome}`}.`,
    ...(outcome === "success" ? ifSuccess : ["No job starts."]),
    has_plugins && "A plugin sees it first, and may change that.",
    "Retries get it, unless the route frees the key for such an answer. This can't be undone.",
  ];
  return html(
    "ul",
    {},
    lines.map((line) => line && html("li", {}, line)),
  );
}
