// The page's frame: signing in, the header, and the view that the address names.

import * as api from "./api.js";
import { attention } from "./attention.js";
import { dialog, results } from "./dialogs.js";
import { address, ago, badge, button, card, fields, form, html, labelled, note } from "./dom.js";
import { health } from "./health.js";
import { list } from "./lists.js";
import { render } from "./preact.js";
import { refresh, signOut, start, state, status, view } from "./state.js";
import { actions, shadow, story } from "./story.js";
import { sampleForever } from "./traffic.js";

/** @import { Child } from "./dom.js" */

/** @type {Record<string, {title?: string, show: (settings: Record<string, string>) => Child}>} */
const VIEWS = {
  "": { title: "Overview", show: () => [attention(), ...health()] },
  requests: { title: "Requests", show: (settings) => list("requests", settings) },
  jobs: { title: "Jobs", show: (settings) => list("jobs", settings) },
  entities: { title: "Entities", show: (settings) => list("entities", settings) },
  shadow: { title: "Shadow mode", show: shadow },
  actions: { title: "Operators", show: actions },
  find: { show: story },
};

function page() {
  if (state.needsToken)
    return html("main", { key: "sign-in" }, html("h1", {}, "ordergate"), signIn());
  const { name, settings } = view();
  const { show } = VIEWS[Object.hasOwn(VIEWS, name) ? name : ""];
  const main = html(
    "main",
    {},
    results(),
    html("div", { class: "stack", key: name }, show(settings)),
  );
  return html("div", {}, header(name, settings.q ?? ""), main, dialog());
}

/**
 * @param {string} current
 * @param {string} sought
 */
function header(current, sought) {
  const links = Object.entries(VIEWS).map(([name, { title }]) => {
    return (
      title && html("a", { href: address(name), "aria-current": name === current && "page" }, title)
    );
  });
  const hint = "Order, key, request id or caller";
  const box = { name: "q", type: "search", key: sought, defaultValue: sought, required: true };
  const search = form(
    ({ q }) => q && location.assign(address("find", { q })),
    { id: "search", role: "search", class: "fields" },
    html("input", { ...box, placeholder: hint, "aria-label": hint }),
    html("button", { class: "primary" }, "Find"),
  );
  const isReadOnly = status().data?.may_change === false;
  const account = fields(
    connection(),
    isReadOnly && badge("read-only", "muted"),
    api.hasToken() && button("Sign out", () => signOut()),
  );
  return html("header", {}, html("h1", {}, "ordergate"), search, account, html("nav", {}, links));
}

function connection() {
  const { data, at, error } = status();
  const store = data?.store;
  const trouble =
    store &&
    ((store.reset && "has lost its data") || (store.full && "is full") || (!store.up && "is down"));
  const lost =
    error &&
    badge(at ? `No answer from the gateway for ${ago(at)}` : "No answer from the gateway", "bad");
  const heard = trouble ? badge(`The store ${trouble}`, "bad") : data && badge("live", "good");
  return html("span", { id: "connection" }, lost || heard);
}

function signIn() {
  const submit = (/** @type {Record<string, string>} */ { token }) => {
    // A header can hold nothing else.
    state.needsToken = !/^[ -~]+$/.test(token);
    state.tokenTrouble =
      "That has a character that no token has, such as a curly quote. Try again.";
    if (!state.needsToken) api.useToken(token);
    refresh();
  };
  const input = html("input", {
    name: "token",
    type: "password",
    autocomplete: "off",
    required: true,
  });
  return card(
    "sign-in",
    "Sign in",
    note(
      "Give the value of admin.token, or of admin.read_token. It is kept until this tab closes.",
    ),
    form(
      submit,
      { class: "stack" },
      labelled("Token", input),
      html("button", { class: "primary" }, "Sign in"),
    ),
    html("p", { class: "bad", role: "alert" }, state.tokenTrouble),
  );
}

start(() => render(page(), document.body));
sampleForever();
