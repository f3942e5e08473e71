// The overview's reports: traffic, upstreams, plugins, queues, machines and the last reload.

import * as api from "./api.js";
import { ask } from "./dialogs.js";
import {
  amount,
  badge,
  button,
  card,
  code,
  duration,
  html,
  localTime,
  note,
  table,
} from "./dom.js";
import { draw } from "./machines.js";
import { mayChange, once, status } from "./state.js";
import { recent, traffic } from "./traffic.js";

/** @import { Reload, Status } from "./api.js" */
/** @import { Child, Tone } from "./dom.js" */
/** @import { Interval } from "./metrics.js" */

export function health() {
  const { data } = status();
  if (!data) return [];
  const whose = data.store.kind === "redis" ? ", on this gateway alone" : "";
  const shared =
    whose &&
    " What needs a person, the lists and the history are those of all gateways on the store.";
  const about = note(
    `This gateway is ${data.host}, version ${data.version}, up since ${localTime(data.started)}.${shared}`,
  );
  /** @type {(id: string, title: string, show: (status: Status) => Child) => import("./dom.js").Node} */
  const panel = (id, title, show) => card(id, title, once(status(), show));
  const interval = recent();
  return [
    card("traffic", `Traffic${whose}`, about, traffic(data)),
    html(
      "div",
      { class: "columns", key: "reports" },
      panel("upstreams", `Upstreams${whose}`, upstreams),
      data.jobs.length > 0 && panel("queues", "Job queues", queues),
      data.plugins.length > 0 &&
        panel("plugins", `Plugins${whose}`, (it) => interval && plugins(it, interval)),
      data.machines.map((machine) =>
        card(`machine-${machine.name}`, `Machine: ${machine.name}`, draw(machine)),
      ),
      panel("reload", `Last reload${whose}`, (it) =>
        it.last_reload ? reload(it.last_reload) : note("None since the start."),
      ),
    ),
  ];
}

/** @param {Status} status */
function queues({ jobs }) {
  const rows = jobs.map(({ name, paused }) => {
    const [verb, effect] = paused
      ? ["Resume", "Every gateway starts delivering these jobs again."]
      : ["Pause", "Jobs are still scheduled, but no gateway delivers them."];
    const go = async (/** @type {Record<string, string>} */ { note }) => {
      await api.post(api.path("queues", name, verb.toLowerCase()), { note });
      return [{ id: name, label: name, sought: "", text: `${verb.toLowerCase()}d.`, ok: true }];
    };
    const toggle = () =>
      ask({ title: `${verb} ${name}`, body: () => [note(effect)], label: () => verb, go });
    if (paused === null) return [name, badge("can't tell", "bad"), null];
    return [
      name,
      paused ? badge("paused", "warn") : badge("running", "good"),
      mayChange() && button(verb, toggle),
    ];
  });
  return table(["Job", "Delivery", "To do"], rows, "No jobs.");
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
  /** @type {(lines: string[], tone: Tone, prefix?: string) => import("./dom.js").Node[]} */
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
