// Draws each state machine, with a column for each step away from the entity's creation.

import { html as svg } from "./dom.js";

/** @import { Machine } from "./api.js" */
/** @typedef {{from: string, to: string, labels: string[]}} Edge */
/** @typedef {{x: number, y: number, width: number}} Box Its middle, and its width. */

/** The dot that creating actions start from. */
const START = "";
const [HEIGHT, ROW, LETTER, BEND] = [32, 84, 7, 44];

/** @param {Machine} machine */
export function draw(machine) {
  const edges = edgesOf(machine);
  const { boxes, width, height } = place(columnsOf(edges), edges);
  const states = [...boxes].map(([name, { x, y, width }]) => {
    if (name === START) return svg("circle", { class: "dot", cx: x, cy: y, r: width / 2 });
    const isFinal = edges.every(({ from, to }) => from !== name || to === name);
    return svg(
      "g",
      { class: `state ${isFinal ? "muted" : "accent"}` },
      svg("rect", { x: x - width / 2, y: y - HEIGHT / 2, width, height: HEIGHT, rx: 8 }),
      svg("text", { x, y: y + 4, "text-anchor": "middle" }, name),
    );
  });
  const arrows = edges.flatMap(({ from, to, labels }) => {
    const [start, end] = [boxes.get(from), boxes.get(to)];
    return start && end ? [arrow(curve(start, end), labels.join(", "))] : [];
  });
  const frame = {
    class: "machine",
    role: "img",
    "aria-label": edges.map(({ from, to, labels }) => `${labels}: ${from} to ${to}`).join("; "),
    width,
    height,
    viewBox: `0 0 ${width} ${height}`,
  };
  const [lines, labels] = [arrows.map((a) => a.line), arrows.map((a) => a.label)];
  return svg("svg", frame, ...lines, ...states, ...labels);
}

/**
 * Actions between the same two states share an edge.
 * @param {Machine} machine
 */
function edgesOf(machine) {
  /** @type {Edge[]} */
  const edges = [];
  for (const action of machine.actions) {
    const label = action.roles.length ? `${action.name} (${action.roles.join(", ")})` : action.name;
    for (const from of action.from.length ? action.from : [START]) {
      const to = action.to ?? from;
      const shared = edges.find((edge) => edge.from === from && edge.to === to);
      if (shared) shared.labels.push(label);
      else edges.push({ from, to, labels: [label] });
    }
  }
  return edges;
}

/**
 * Breadth first, from the states that nothing leads to.
 * @param {Edge[]} edges
 */
function columnsOf(edges) {
  let left = [...new Set(edges.flatMap(({ from, to }) => [from, to]))];
  /** @type {(sources: string[], state: string) => boolean} */
  const leadTo = (sources, state) =>
    edges.some(({ from, to }) => to === state && from !== to && sources.includes(from));
  /** @type {string[][]} */
  const columns = [];
  while (left.length) {
    const last = columns.at(-1);
    const next = left.filter((state) => (last ? leadTo(last, state) : !leadTo(left, state)));
    const column = next.length ? next : left.slice(0, 1);
    columns.push(column);
    left = left.filter((state) => !column.includes(state));
  }
  return columns;
}

/**
 * @param {string[][]} columns
 * @param {Edge[]} edges
 */
function place(columns, edges) {
  /** @type {(texts: string[]) => number} */
  const widest = (texts) => LETTER * Math.max(0, ...texts.map((text) => text.length));
  const height = ROW * Math.max(...columns.map((column) => column.length)) + BEND;
  /** @type {Map<string, Box>} */
  const boxes = new Map();
  let left = 1;
  for (const column of columns) {
    const width = column.join("") === START ? 10 : widest(column) + 36;
    column.forEach((state, row) => {
      const y = height / 2 + ROW * (row - (column.length - 1) / 2);
      boxes.set(state, { x: left + width / 2, y, width: state === START ? 10 : width });
    });
    const leaving = edges.filter(({ from }) => column.includes(from));
    left += width + widest(leaving.map(({ labels }) => labels.join(", "))) + BEND;
  }
  return { boxes, width: left, height };
}

/**
 * A Bézier curve's four points: a loop on top, straight ahead, round the side, or back outside.
 * @param {Box} a
 * @param {Box} b
 */
function curve(a, b) {
  const [right, left, top] = [a.x + a.width / 2, b.x - b.width / 2, a.y - HEIGHT / 2];
  if (a === b) {
    return { xs: [-14, -30, 30, 14].map((x) => a.x + x), ys: [top, top - 36, top - 36, top] };
  }
  if (a.x < b.x) {
    const middle = (right + left) / 2;
    return { xs: [right, middle, middle, left], ys: [a.y, a.y, b.y, b.y] };
  }
  if (a.x === b.x) {
    // Down on the right and up on the left, so that two opposite edges stay apart.
    const side = Math.sign(b.y - a.y);
    const [x, inset] = [a.x + (side * a.width) / 2, side * 8];
    const ys = [a.y + inset, a.y + 3 * inset, b.y - 3 * inset, b.y - inset];
    return { xs: [x, x + (side * BEND) / 2, x + (side * BEND) / 2, x], ys };
  }
  const side = a.y < b.y ? -1 : 1;
  const [start, end] = [a.y, b.y].map((y) => y + (side * HEIGHT) / 2);
  const far = start + side * BEND;
  return { xs: [a.x, a.x, b.x, b.x], ys: [start, far, far, end] };
}

/**
 * @param {{xs: number[], ys: number[]}} points
 * @param {string} text
 */
function arrow({ xs, ys }, text) {
  const [start, ...rest] = xs.map((x, i) => `${x} ${ys[i]}`);
  const degrees = (Math.atan2(ys[3] - ys[2], xs[3] - xs[2]) * 180) / Math.PI;
  const transform = `translate(${rest[2]}) rotate(${degrees})`;
  const path = svg("path", { class: "edge", d: `M${start}C${rest.join(",")}` });
  const head = svg("path", { class: "dot", d: "M0 0L-8 -4V4Z", transform });
  const [x, y] = [xs, ys].map(([a, b, c, d]) => (a + 3 * b + 3 * c + d) / 8);
  const label = svg("text", { class: "action", x, y: y + 4, "text-anchor": "middle" }, text);
  return { line: svg("g", {}, path, head), label };
}
