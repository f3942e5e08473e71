// From the contract's exports to the author's functions.

import type * as contract from "./contract";
import { Answer, Request } from "./messages";
import { Changes, Verdict } from "./verdict";

/** What a plugin's module exports. Whatever else than a verdict it throws is its failure. */
export interface Plugin<Config = Record<string, unknown>> {
  /** Makes the `config` of the other two from the plugin's settings. An error fails the load. */
  configure?(settings: Record<string, unknown>): Config;
  check(request: Request, config: Config): Verdict;
  /** Sees the backend's answer once, before it is stored. */
  answer?(answer: Answer, config: Config): Changes;
}

export function configure<Config>(plugin: Plugin<Config>, json: string): Config {
  const settings = JSON.parse(json);
  return plugin.configure ? plugin.configure(settings) : settings;
}

export function check<Config>(plugin: Plugin<Config>, request: Request, config: Config): Verdict {
  try {
    const verdict = plugin.check(request, config);
    if (verdict instanceof Verdict) return verdict;
    throw new Error("`check` must return `allow()` or a refusal, and can't be `async`");
  } catch (thrown) {
    if (thrown instanceof Verdict) return thrown;
    throw thrown;
  }
}

export function see<Config>(plugin: Plugin<Config>, answer: Answer, config: Config): Changes {
  const changes = plugin.answer?.(answer, config);
  if (changes instanceof Changes) return changes;
  throw new Error("`answer` must return `unchanged()` or changes to it, and can't be `async`");
}

/** The contract's exports. `places` gives the author's file and line for each line of the bundle. */
export function exportsOf<Config>(plugin: Plugin<Config>, places: () => (string | null)[]) {
  let known: { config: Config } | undefined;
  const configOf = (json: string): Config => {
    known ??= { config: configure(plugin, json) };
    return known.config;
  };
  const reporting = <T>(work: () => T, hasFrames = true): T => {
    try {
      return work();
    } catch (thrown) {
      if (!(thrown instanceof Error)) throw String(thrown);
      throw hasFrames ? [String(thrown), ...frames(thrown, places())].join(" ") : thrown.message;
    }
  };
  return {
    guest: {
      configure: (json: string): void => void reporting(() => configOf(json), false),
      check: (raw: contract.Request, json: string): contract.Verdict =>
        reporting(() => {
          const { denial, changes } = check(plugin, new Request(raw), configOf(json));
          return denial ? { tag: "deny", val: denial } : { tag: "allow", val: changes };
        }),
    },
    answers: {
      answer: (raw: contract.Answer, json: string): contract.AnswerChange[] =>
        reporting(() => see(plugin, new Answer(raw), configOf(json)).changes),
    },
  };
}

/** Those of the author's own code, innermost first. */
function frames(error: Error, places: (string | null)[]): string[] {
  return [...(error.stack ?? "").matchAll(/at (.+?) \(.*:(\d+):\d+\)/g)]
    .map(([, name, line]) => ({ name, place: places[Number(line) - 1] }))
    .filter(({ place }) => place)
    .map(({ name, place }) => `at ${name} (${place})`);
}
