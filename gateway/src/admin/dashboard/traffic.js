// Charts of traffic, latency and refusals, and the table of routes.

import { amount, byId, code, duration, fields, html, show, svg, table } from "./dom.js";
import { Interval } from "./metrics.js";

/** @import { Status } from "./api.js" */
/** @import { Tone } from "./dom.js" */
/** @import { Labels, Reading } from "./metrics.js" */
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

/**
 * @param {Status} status
 * @param {Reading[]} readings At least one, oldest first.
 * @param {Interval} recent
 */
export function showTraffic(status, readings, recent) {
  const select = byId("charted", HTMLSelectElement);
  const chosen = select.value;
  const options = status.routes.map(({ name }) => html("option", { value: name }, name));
  show("charted", html("option", { value: "" }, "All routes"), ...options);
  select.value = status.routes.some(({ name }) => name === chosen) ? chosen : "";
  const steps = readings.slice(1).map((reading, i) => new Interval(readings[i], reading));
  show("charts", ...charts(steps, recent.to, select.value ? { route: select.value } : {}));
  show("routes", routes(status, steps, recent));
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
  const times = [steps[0], steps.at(-1)].map((step, i) => {
    const at = { x: i * (WIDTH - LEFT), y: HEIGHT + BOTTOM, "text-anchor": i ? "end" : "start" };
    return svg("text", at, step && new Date(step.to.time).toLocaleTimeString());
  });
  const paths = lines.map(({ tone }, i) => plot(values[i], top, WIDTH - LEFT, HEIGHT, tone));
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
      svg("svg", { width, height }, plot(rates, ceiling(rates), width, height, "accent")),
      amount(recent.rate("requests_total", route)),
      duration(recent.quantile(0.5, LATENCY, route)),
      duration(recent.quantile(0.99, LATENCY, route)),
      ...totals.map((total) => amount(recent.to.sum(`${total}_total`, route))),
    ];
  });
  const totals = ["Requests", "Replayed", "Refused", "Shadow refusals"];
  return table(["Route", "Matches", "", "Per second", "p50", "p99", ...totals], rows, "No routes.");
}

/**
 * @param {number[]} values NaN leaves a gap.
 * @param {number} top
 * @param {number} width
 * @param {number} height
 * @param {Tone} tone
 */
function plot(values, top, width, height, tone) {
  const points = values.map((value, i) => {
    if (Number.isNaN(value)) return "";
    const point = `${(width * i) / Math.max(values.length - 1, 1)} ${height * (1 - value / top)}`;
    // `h0` draws a point that has no neighbour as a dot.
    return Number.isNaN(values[i - 1] ?? NaN) ? `M${point}h0` : `L${point}`;
  });
  return svg("path", { class: `line ${tone}`, d: points.join("") });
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
