// The panels that only report: headline figures, upstreams, plugins and the last reload.

import { amount, badge, code, duration, html, localTime, note, show, table } from "./dom.js";

/** @import { Reload, Status } from "./api.js" */
/** @import { Tone } from "./dom.js" */
/** @import { Interval } from "./metrics.js" */

/**
 * @param {Status} status
 * @param {Interval} recent
 */
export function showHealth(status, recent) {
  show("about", html("span", {}, `${status.version} · up since ${localTime(status.started)}`));
  show("tiles", ...tiles(status, recent));
  show("upstreams", upstreams(status));
  show("plugins", plugins(status, recent));
  show("reload", status.last_reload ? reload(status.last_reload) : note("None since the start."));
}

/**
 * @param {Status} status
 * @param {Interval} recent
 */
function tiles({ store, upstreams, last_reload }, recent) {
  const storeTrouble =
    [store.reset && "lost its data", store.full && "full", !store.up && "down"].find(Boolean) ||
    undefined;
  /** @type {(name: string, value: string, tone?: Tone) => HTMLElement} */
  const tile = (name, value, tone) =>
    html("div", { class: "tile" }, note(name), html("strong", { class: tone ?? "" }, value));
  const servers = upstreams.flatMap((upstream) => upstream.servers);
  const up = servers.filter((server) => server.up).length;
  const unknown = recent.to.max("oldest_unknown_seconds");
  return [
    tile("Requests a second", amount(recent.rate("requests_total"))),
    tile("Latency, p99", duration(recent.quantile(0.99, "request_duration_seconds"))),
    tile("Oldest unknown", unknown ? duration(unknown) : "none", unknown ? "warn" : undefined),
    tile("Jobs late by", duration(recent.to.max("oldest_due_job_seconds"))),
    tile("Servers up", `${up} of ${servers.length}`, up < servers.length ? "bad" : "good"),
    tile(`Store: ${store.kind}`, storeTrouble ?? "up", storeTrouble ? "bad" : "good"),
    ...(last_reload?.ok === false ? [tile("Last reload", "refused", "bad")] : []),
  ];
}

/** @param {Status} status */
function upstreams(status) {
  const rows = status.upstreams.flatMap(({ name, servers }) =>
    servers.map(({ url, up, in_flight }) => {
      return [name, code(url), up ? badge("up", "good") : badge("down", "bad"), in_flight];
    }),
  );
  return table(["Upstream", "Server", "Health", "In flight"], rows, "No upstreams.");
}

/**
 * @param {Status} status
 * @param {Interval} recent
 */
function plugins(status, recent) {
  const rows = status.plugins.map((plugin) => {
    const failures = recent.to.sum("plugin_failures_total", { plugin });
    return [
      plugin,
      amount(recent.to.sum("plugin_duration_seconds_count", { plugin })),
      duration(recent.quantile(0.5, "plugin_duration_seconds", { plugin })),
      duration(recent.quantile(0.99, "plugin_duration_seconds", { plugin })),
      failures ? badge(amount(failures), "bad") : 0,
      amount(recent.to.sum("shadow_refusals_total", { guard: plugin })),
    ];
  });
  const headings = ["Plugin", "Checks", "p50", "p99", "Failures", "Shadow refusals"];
  return table(headings, rows, "No plugins.");
}

/** @param {Reload} reload */
function reload({ time, ok, changes, needs_restart, errors }) {
  /** @type {(lines: string[], tone: Tone, prefix?: string) => HTMLElement[]} */
  const list = (lines, tone, prefix) =>
    lines.map((line) => html("p", { class: tone }, prefix, code(line)));
  const result = ok ? badge("applied", "good") : badge("refused", "bad");
  const lines = [
    ...list(errors, "bad"),
    ...list(changes, "muted"),
    ...list(needs_restart, "warn", "Needs a restart: "),
  ];
  const heading = html("p", {}, result, ` ${localTime(time)}`);
  return html("div", { class: "stack" }, heading, html("div", {}, ...lines));
}
