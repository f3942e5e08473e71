// Builds elements. Callers and keys come from clients, so a string only ever becomes a text node.

/** @typedef {Node | string | number | null | undefined} Child */
/** @typedef {"muted" | "accent" | "good" | "warn" | "bad" | "other"} Tone */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`The page has no #${id}.`);
  return element;
}

/**
 * Replaces a panel's content, unless that would change nothing but the focus and the selection.
 * @param {string} id
 * @param {Node[]} nodes
 */
export function show(id, ...nodes) {
  const panel = byId(id, HTMLElement);
  const old = panel.childNodes;
  if (old.length === nodes.length && nodes.every((node, i) => node.isEqualNode(old[i]))) return;
  const scrolled = panel.querySelector(".scroll")?.scrollTop ?? 0;
  panel.replaceChildren(...nodes);
  panel.querySelector(".scroll")?.scrollTo({ top: scrolled });
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 * @param {string} ifEmpty
 */
export function table(headings, rows, ifEmpty) {
  if (rows.length === 0) return note(ifEmpty);
  const head = html("tr", {}, ...headings.map((heading) => html("th", {}, heading)));
  const body = rows.map((row) => html("tr", {}, ...row.map((cell) => html("td", {}, cell))));
  const whole = html("table", {}, html("thead", {}, head), html("tbody", {}, ...body));
  return html("div", { class: "scroll" }, whole);
}

/** @type {(text: string, tone?: Tone) => HTMLElement} */
export const note = (text, tone = "muted") => html("p", { class: tone }, text);

/** @type {(text: string, tone: Tone) => HTMLElement} */
export const badge = (text, tone) => html("span", { class: `badge ${tone}` }, text);

/** @type {(text: Child) => HTMLElement} */
export const code = (text) => html("code", {}, text);

/** @type {(...children: Child[]) => HTMLElement} */
export const fields = (...children) => html("div", { class: "fields" }, ...children);

/**
 * @param {string} label
 * @param {string} target What it acts on. Buttons that differ in it are never taken for equal.
 * @param {() => unknown} act
 */
export function button(label, target, act) {
  const element = html("button", { type: "button", "data-target": target }, label);
  element.addEventListener("click", act);
  return element;
}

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

/** @type {(time: string) => string} */
export const localTime = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.map((child) => (child instanceof Node ? child : text(child ?? ""))));
  return element;
}

/**
 * Spells out control characters, which could hide or reorder the text around them.
 * @param {string | number} value
 */
function text(value) {
  const node = document.createTextNode("");
  const spell = (/** @type {string} */ c) => `\\u{${c.codePointAt(0)?.toString(16)}}`;
  node.textContent = String(value).replace(/[\p{Cc}\p{Bidi_Control}]/gu, spell);
  return node;
}
