// The top of the overview: what needs a person, how many and how old.

import { address, ago, amount, card, html, note } from "./dom.js";
import { once, status, watch } from "./state.js";

/**
 * @typedef {{list: string, state: string, count: number, verifying: number, more: boolean,
 *   oldest: string | null}} Kind
 */

/** For one, and for several. @type {Record<string, string[]>} */
const NAMES = {
  unknown: ["request with no answer", "requests with no answer"],
  unclear: ["unclear answer", "unclear answers"],
  dead: ["dead job", "dead jobs"],
  held: ["held job", "held jobs"],
  uncertain: ["uncertain entity", "uncertain entities"],
  waiting: ["entity awaits a notice", "entities await a notice"],
};

export function attention() {
  /** @type {import("./state.js").Resource<{kinds: Kind[]}>} */
  const counted = watch("attention");
  const content = once(counted, ({ kinds }, isFresh) => {
    const waiting = kinds.filter(({ count, more }) => count > 0 || more);
    const verifying = kinds.reduce((sum, kind) => sum + kind.verifying, 0);
    const others = troubles();
    const isClear = isFresh && waiting.length === 0 && others.length === 0;
    return [
      isClear && note("Nothing needs a person.", "good"),
      ...others.map((trouble) => note(trouble, "bad")),
      waiting.length > 0 && html("div", { class: "tiles" }, waiting.map(tile)),
      verifying > 0 && note(`The backend is being asked about ${amount(verifying)} more.`),
    ];
  });
  return card("attention", "Needs a person", content);
}

/** @param {Kind} kind */
function tile({ list, state, count, more, oldest }) {
  const number = html("strong", { class: "warn" }, `${amount(count)}${more ? "+" : ""} `);
  const name = NAMES[state][count === 1 && !more ? 0 : 1];
  const age = oldest && html("span", { class: "muted" }, ` the oldest for ${ago(oldest)}`);
  return html(
    "a",
    { key: state, class: "tile", href: address(list, { state }) },
    number,
    name,
    age,
  );
}

/** What is wrong that no list has. */
function troubles() {
  const { store, upstreams = [], jobs = [], last_reload } = status().data ?? {};
  const down = upstreams.filter(({ servers }) => servers.every(({ up }) => !up));
  return [
    store?.reset && "The store has lost its data. See `ordergate store accept-loss`.",
    store?.full && "The store is full, so new orders are refused.",
    last_reload?.ok === false && "This gateway refused its last reload.",
    ...down.map(({ name }) => `This gateway finds every server of ${name} down.`),
    ...jobs.map(({ name, paused }) => paused && `The jobs of ${name} are paused.`),
  ].filter((trouble) => typeof trouble === "string");
}
