// Describes elements. Callers and keys come from clients, so a string only ever becomes text.

import { h } from "./preact.js";

/** @typedef {import("./preact.js").VNode} Node */
/** @typedef {Node | string | number | boolean | null | undefined} Part */
/** @typedef {Part | Part[]} Child */
/** @typedef {"muted" | "accent" | "good" | "warn" | "bad" | "other"} Tone */

const ZONED = new Intl.DateTimeFormat([], {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  timeZoneName: "short",
});

/** @type {(tag: string, attributes?: object, ...children: Child[]) => Node} */
export const html = (tag, attributes = {}, ...children) =>
  h(tag, attributes, ...children.map(spelled));

/**
 * On a narrow screen each row is a block, with its headings beside its cells.
 * @param {string[]} headings
 * @param {Child[][]} rows
 * @param {string} ifEmpty
 * @param {string[]} [keys] With these, a row keeps the focus while others come and go.
 */
export function table(headings, rows, ifEmpty, keys) {
  if (rows.length === 0) return note(ifEmpty);
  const head = html(
    "tr",
    {},
    headings.map((heading) => html("th", { scope: "col" }, heading)),
  );
  const body = rows.map((row, place) => {
    const cells = row.map((cell, column) =>
      html("td", { "data-heading": headings[column] }, html("div", {}, cell)),
    );
    return html("tr", { key: keys?.[place] }, cells);
  });
  return html("table", {}, html("thead", {}, head), html("tbody", {}, body));
}

/** @type {(id: string, title: string, ...children: Child[]) => Node} */
export const card = (id, title, ...children) =>
  html("section", { id, key: id, class: "card" }, html("h2", {}, title), ...children);

/** @type {(text: Child, tone?: Tone) => Node} */
export const note = (text, tone = "muted") => html("p", { class: tone }, text);

/** @type {(text: string, tone: Tone) => Node} */
export const badge = (text, tone) => html("span", { class: `badge ${tone}` }, text);

/** @type {(text: Child) => Node} */
export const code = (text) => html("code", {}, text);

/** @type {(...children: Child[]) => Node} */
export const fields = (...children) => html("div", { class: "fields" }, ...children);

/** @type {(name: string, control: Node) => Node} */
export const labelled = (name, control) => html("label", {}, name, control);

/** @type {(label: string, act: () => unknown, more?: object) => Node} */
export const button = (label, act, more = {}) =>
  html("button", { type: "button", onClick: act, ...more }, label);

/**
 * @param {(values: Record<string, string>) => unknown} act Gets the fields, trimmed.
 * @param {object} attributes
 * @param {Child[]} children
 */
export function form(act, attributes, ...children) {
  const onSubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const given = [...new FormData(/** @type {HTMLFormElement} */ (event.currentTarget))];
    act(Object.fromEntries(given.map(([name, value]) => [name, String(value).trim()])));
  };
  return html("form", { onSubmit, ...attributes }, ...children);
}

/** @type {(settings: Record<string, string>) => string} */
export const query = (settings) =>
  String(new URLSearchParams(Object.entries(settings).filter(([, value]) => value !== "")));

/** @type {(view: string, settings?: Record<string, string>) => string} */
export const address = (view, settings = {}) => `#/${view}?${query(settings)}`.replace(/\?$/, "");

/** A value that leads to its story. @type {(value: string | null | undefined) => Part} */
export const sought = (value) =>
  value && html("a", { href: address("find", { q: value }) }, code(value));

/** @type {(value: number) => string} */
export const amount = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 2 : value < 100 ? 1 : 0 });

/** @param {number} seconds NaN if nothing was measured. */
export function duration(seconds) {
  if (Number.isNaN(seconds)) return "–";
  if (seconds === 0) return "0";
  if (seconds < 0.001) return `${amount(seconds * 1e6)} µs`;
  if (seconds < 1) return `${amount(seconds * 1000)} ms`;
  if (seconds < 120) return `${amount(seconds)} s`;
  return seconds < 7200 ? `${amount(seconds / 60)} min` : `${amount(seconds / 3600)} h`;
}

/** @type {(time: string | number) => string} */
export const localTime = (time) => ZONED.format(new Date(time));

/** @type {(time: string | number) => string} */
export const ago = (time) =>
  duration(Math.max(1, Math.round((Date.now() - Number(new Date(time))) / 1000)));

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Spells out control characters, which could hide or reorder the text around them.
 * @param {Child} child
 * @returns {unknown}
 */
function spelled(child) {
  if (Array.isArray(child)) return child.map(spelled);
  const spell = (/** @type {string} */ c) => `\\u{${c.codePointAt(0)?.toString(16)}}`;
  return typeof child === "string" ? child.replace(/[\p{Cc}\p{Bidi_Control}]/gu, spell) : child;
}
