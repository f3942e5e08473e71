// Charts of traffic, latency and refusals, and the table of routes.

import * as api from "./api.js";
import {
  address,
  amount,
  code,
  duration,
  fields,
  html,
  labelled,
  messageOf,
  note,
  html as svg,
  table,
} from "./dom.js";
import { Interval, Reading } from "./metrics.js";
import { once, redraw, state, status, view } from "./state.js";

/** @import { Status } from "./api.js" */
/** @import { Tone } from "./dom.js" */
/** @import { Labels } from "./metrics.js" */
/** @typedef {{name: string, tone: Tone, value: (step: Interval) => number}} Line */

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [400, 130, 48, 18];
/** @type {[string, Tone][]} */
const CLASSES = [
  ["2xx", "good"],
  ["3xx", "accent"],
  ["4xx", "warn"],
  ["5xx", "bad"],
];
/** @type {Tone[]} */
const REFUSAL_TONES = ["warn", "other", "bad", "accent"];
const LATENCY = "request_duration_seconds";

const SAMPLE_MS = 2000;
/** The time that the charts span, and that the tables' rates and percentiles do. */
const [CHARTED_MS, RECENT_MS] = [300_000, 30_000];

/** Oldest first, and all of one process. @type {import("./state.js").Resource<Reading[]>} */
const samples = { asked: 0 };

/** Only time takes a sample, whatever else the page does. */
export async function sampleForever() {
  for (let started = ""; ; await new Promise((wake) => setTimeout(wake, SAMPLE_MS))) {
    if (state.needsToken) continue;
    try {
      const now = new Reading(await api.metrics());
      // A restart sets the counters back to zero.
      const isSame = (/** @type {Reading} */ old) =>
        old.sum("requests_total") <= now.sum("requests_total");
      const since = status().data?.started ?? started;
      const kept = (samples.data ?? []).filter(
        (old) => since === started && isSame(old) && now.time - old.time < CHARTED_MS,
      );
      Object.assign(samples, { data: [...kept, now], at: now.time, error: undefined });
      started = since;
    } catch (error) {
      samples.error = messageOf(error);
    }
    redraw();
  }
}

export function recent() {
  const last = samples.data?.at(-1);
  return (
    last &&
    new Interval(samples.data?.find(({ time }) => last.time - time <= RECENT_MS) ?? last, last)
  );
}

/** @param {Status} status */
export function traffic(status) {
  const { route = "" } = view().settings;
  const options = ["", ...status.routes.map(({ name }) => name)].map((value) =>
    html("option", { value }, value || "All routes"),
  );
  const onChange = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
    location.assign(address("", { route: target.value }));
  return once(samples, (readings) => {
    const interval = recent();
    if (!interval || readings.length < 2) return note("Measuring…");
    const steps = readings.slice(1).map((reading, i) => new Interval(readings[i], reading));
    return [
      html(
        "div",
        { class: "filters" },
        labelled("Route to chart", html("select", { value: route, onChange }, options)),
      ),
      html(
        "div",
        { id: "charts", class: "charts" },
        charts(steps, interval.to, route ? { route } : {}),
      ),
      routes(status, steps, interval),
    ];
  });
}

/**
 * @param {Interval[]} steps
 * @param {Reading} now
 * @param {Labels} route
 */
function charts(steps, now, route) {
  /** @type {(metric: string, label: string, name: string, tone: Tone) => Line} */
  const rate = (metric, label, name, tone) => ({
    name,
    tone,
    value: (step) => step.rate(metric, { ...route, [label]: name }),
  });
  /** @type {(percent: number, tone: Tone) => Line} */
  const percentile = (percent, tone) => ({
    name: `p${percent}`,
    tone,
    value: (step) => step.quantile(percent / 100, LATENCY, route),
  });
  const classes = CLASSES.map(([name, tone]) => rate("requests_total", "status", name, tone));
  const before = (steps[0]?.from ?? now).by("refusals_total", "code", route);
  const refusals = [...now.by("refusals_total", "code", route)]
    .map(([name, count]) => ({ name, count: count - (before.get(name) ?? 0) }))
    .filter(({ count }) => count > 0)
    .sort((a, b) => b.count - a.count)
    .slice(0, REFUSAL_TONES.length)
    .map(({ name }, i) => rate("refusals_total", "code", name, REFUSAL_TONES[i]));
  return [
    chart("Responses a second", steps, classes, amount),
    chart("Latency", steps, [percentile(50, "accent"), percentile(99, "other")], duration),
    chart("Commonest refusals a second", steps, refusals, amount),
  ];
}

/**
 * @param {string} title
 * @param {Interval[]} steps
 * @param {Line[]} lines
 * @param {(value: number) => string} format
 */
function chart(title, steps, lines, format) {
  const values = lines.map((line) => steps.map(line.value));
  const top = ceiling(values.flat());
  const grid = [0, 0.5, 1].flatMap((share) => {
    const y = HEIGHT * (1 - share);
    return [
      svg("line", { class: "grid", x1: 0, x2: WIDTH - LEFT, y1: y, y2: y }),
      svg("text", { x: -6, y: y + 4, "text-anchor": "end" }, format(top * share)),
    ];
  });
  const times = spanOf(steps).map((time, i) => {
    const at = { x: i * (WIDTH - LEFT), y: HEIGHT + BOTTOM, "text-anchor": i ? "end" : "start" };
    return svg("text", at, new Date(time).toLocaleTimeString([], { timeZoneName: "short" }));
  });
  const paths = lines.map(({ tone }, i) => plot(steps, values[i], top, WIDTH - LEFT, HEIGHT, tone));
  const viewBox = `${-LEFT} -8 ${WIDTH} ${HEIGHT + BOTTOM + 12}`;
  const frame = { class: "chart", viewBox, role: "img", "aria-label": title };
  const legend = lines.map(({ name, tone }) => html("span", { class: `legend ${tone}` }, name));
  const picture = svg("svg", frame, ...grid, ...times, ...paths);
  return html("div", {}, html("h3", {}, title), picture, fields(...legend));
}

/**
 * @param {Status} status
 * @param {Interval[]} steps
 * @param {Interval} recent
 */
function routes(status, steps, recent) {
  const rows = status.routes.map(({ name, methods, path }) => {
    const route = { route: name };
    const rates = steps.map((step) => step.rate("requests_total", route));
    const [width, height] = [120, 18];
    const totals = ["requests", "replays", "refusals", "shadow_refusals"];
    return [
      name,
      code(`${methods.join(",")} ${path}`),
      svg(
        "svg",
        { width, height, "aria-hidden": true },
        plot(steps, rates, ceiling(rates), width, height, "accent"),
      ),
      amount(recent.rate("requests_total", route)),
      duration(recent.quantile(0.5, LATENCY, route)),
      duration(recent.quantile(0.99, LATENCY, route)),
      ...totals.map((total) => amount(recent.to.sum(`${total}_total`, route))),
    ];
  });
  const totals = ["Requests", "Replayed", "Refused", "Shadow refusals"];
  return table(
    ["Route", "Matches", "Trend", "Per second", "p50", "p99", ...totals],
    rows,
    "No routes.",
  );
}

/**
 * @param {Interval[]} steps
 * @param {number[]} values One for each step. NaN leaves a gap.
 * @param {number} top
 * @param {number} width
 * @param {number} height
 * @param {Tone} tone
 */
function plot(steps, values, top, width, height, tone) {
  const [start, end] = spanOf(steps);
  const points = values.map((value, i) => {
    if (Number.isNaN(value)) return "";
    const point = `${(width * (steps[i].to.time - start)) / (end - start)} ${height * (1 - value / top)}`;
    // `h0` draws a point that has no neighbour as a dot.
    return Number.isNaN(values[i - 1] ?? NaN) ||
      steps[i].to.time - steps[i].from.time > 5 * SAMPLE_MS
      ? `M${point}h0`
      : `L${point}`;
  });
  return svg("path", { class: `line ${tone}`, d: points.join("") });
}

/**
 * The times at a chart's two ends, at least a minute apart.
 * @param {Interval[]} steps
 */
function spanOf(steps) {
  const end = steps.at(-1)?.to.time ?? Date.now();
  return [Math.min(steps[0]?.to.time ?? end, end - 60_000), end];
}

/**
 * A round number that no value exceeds.
 * @param {number[]} values
 */
function ceiling(values) {
  const most = Math.max(0, ...values.filter(Number.isFinite)) || 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= most) ?? 10);
}
