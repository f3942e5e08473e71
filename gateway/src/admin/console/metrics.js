// Reads `/metrics`, and turns two readings into rates and percentiles.

/** @typedef {Record<string, string>} Labels */

/** The metrics at one moment, named without their `ordergate_` prefix. */
export class Reading {
  /** @type {Map<string, {labels: Labels, value: number}[]>} */
  #series = new Map();
  time = Date.now();

  /** @param {string} text OpenMetrics. */
  constructor(text) {
    for (const [, name, pairs, value] of text.matchAll(/^ordergate_(\w+)(?:\{(.*)\})? (\S+)$/gm)) {
      const found = [...(pairs ?? "").matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
      const labels = Object.fromEntries(found.map(([, label, word]) => [label, word]));
      const series = this.#series.get(name) ?? [];
      series.push({ labels, value: Number(value) });
      this.#series.set(name, series);
    }
  }

  /** @type {(name: string, wanted?: Labels) => number} */
  sum = (name, wanted = {}) => this.#select(name, wanted).reduce((sum, s) => sum + s.value, 0);

  /** @type {(name: string) => number} */
  max = (name) => Math.max(0, ...this.#select(name, {}).map((series) => series.value));

  /**
   * The sum for each value of one label.
   * @param {string} name
   * @param {string} label
   * @param {Labels} wanted
   */
  by(name, label, wanted = {}) {
    /** @type {Map<string, number>} */
    const sums = new Map();
    for (const { labels, value } of this.#select(name, wanted)) {
      sums.set(labels[label], (sums.get(labels[label]) ?? 0) + value);
    }
    return sums;
  }

  /**
   * @param {string} name
   * @param {Labels} wanted
   */
  #select(name, wanted) {
    const pairs = Object.entries(wanted);
    const all = this.#series.get(name) ?? [];
    return all.filter(({ labels }) => pairs.every(([label, word]) => labels[label] === word));
  }
}

/** What happened between two readings of one process. */
export class Interval {
  /**
   * @param {Reading} from
   * @param {Reading} to
   */
  constructor(from, to) {
    this.from = from;
    this.to = to;
  }

  /**
   * A counter's growth per second.
   * @param {string} name
   * @param {Labels} wanted
   */
  rate(name, wanted = {}) {
    const seconds = (this.to.time - this.from.time) / 1000;
    return seconds > 0 ? (this.to.sum(name, wanted) - this.from.sum(name, wanted)) / seconds : 0;
  }

  /**
   * Interpolates within a histogram's bucket, as Prometheus does. NaN if nothing was observed.
   * @param {number} share
   * @param {string} name
   * @param {Labels} wanted
   */
  quantile(share, name, wanted = {}) {
    const before = this.from.by(`${name}_bucket`, "le", wanted);
    const buckets = [...this.to.by(`${name}_bucket`, "le", wanted)].map(([le, count]) => ({
      bound: le === "+Inf" ? Infinity : Number(le),
      count: count - (before.get(le) ?? 0),
    }));
    const rank = share * (buckets.at(-1)?.count ?? 0);
    if (rank <= 0) return NaN;
    const at = buckets.findIndex((bucket) => bucket.count >= rank);
    const [low, high] = [buckets[at - 1] ?? { bound: 0, count: 0 }, buckets[at]];
    if (high.bound === Infinity) return low.bound;
    return low.bound + ((high.bound - low.bound) * (rank - low.count)) / (high.count - low.count);
  }
}
