// A fake gateway for `npm test`: storage, clock, upstreams and log, all in memory.
//
// It has the real gateway's grants, and its rules for verdicts. For its limits on processor time,
// memory and `max_storage`, run the built plugin with `ordergate test`.

import { randomBytes } from "node:crypto";
import { type CallOptions, HostError, messageOf } from "./capabilities";
import type * as contract from "./contract";
import { gateway } from "./contract";
import { Answer, Request } from "./messages";
import { check, configure, type Plugin, see } from "./run";
import { isEncoded, requireSoundChanges, requireSoundVerdict, withBody } from "./testing-rules";
import { FakeStorage } from "./testing-storage";
import type { Verdict } from "./verdict";

type Content = Omit<CallOptions, "method">;

/** The lines of a plugin's table. */
export interface Table {
  config?: Record<string, unknown>;
  stage?: "auth" | "business";
  /** "down" is a store that gives no answer. */
  storage?: boolean | "down";
  /** Each plays an upstream. With `undefined` it gives no answer. */
  upstreams?: Record<string, (call: Request) => ({ status: number } & Content) | undefined>;
}

export interface RequestOptions extends Content {
  caller?: string;
  roles?: string[];
  params?: Record<string, string>;
  vars?: Record<string, string>;
  entity?: contract.Entity;
  clientIp?: string;
}

export function request(method: string, target: string, options: RequestOptions = {}): Request {
  const [path = "", query = ""] = target.split(/\?(.*)/s);
  const { caller = null, roles = [], entity = null, clientIp = "127.0.0.1" } = options;
  const [params, vars] = [Object.entries(options.params ?? {}), Object.entries(options.vars ?? {})];
  const known = { caller, roles, entity, clientIp, params, vars };
  return new Request({
    id: "test",
    route: "test",
    method,
    path,
    query,
    ...known,
    ...messageOf(options),
  });
}

/** The backend's answer to a request. */
export function answer(to: Request, status: number, content: Content = {}): Answer {
  return new Answer({ ...to.raw, status, ...messageOf(content) });
}

/** The newest one serves `storage`, `http`, `log` and `now`, in the plugin and in its test. */
export class Host<Config> {
  /** What the last call logged, each line as `level: text`. */
  logs: string[] = [];
  /** It starts at 2030-01-01 00:00 UTC, and moves only when it is set. */
  time = new Date("2030-01-01T00:00:00Z");
  readonly #plugin: Plugin<Config>;
  readonly #config: Config;
  readonly #table: Table;
  readonly #storage: FakeStorage;

  /** Throws what would fail the load. */
  constructor(plugin: Plugin<Config>, table: Table = {}) {
    this.#plugin = plugin;
    this.#table = table;
    this.#storage = new FakeStorage(table.storage ?? false, () => this.time.getTime());
    const host: contract.Imports["host"] = {
      log: (level, message) => void this.logs.push(`${level}: ${message}`),
      now: () => BigInt(this.time.getTime()),
      random: (length) => new Uint8Array(randomBytes(length)),
    };
    // A load has no store and no upstreams.
    const storage = new FakeStorage(table.storage ? "down" : false, () => 0);
    const send = () => {
      throw new HostError("unavailable", "there are no calls while a config is checked");
    };
    gateway.imports = { host, storage, http: { send } };
    this.#config = configure(plugin, JSON.stringify(table.config ?? {}));
    gateway.imports = { host, storage: this.#storage, http: { send: this.#send.bind(this) } };
  }

  /** Throws the plugin's failure. A request that isn't allowed gives its reservations back. */
  check(request: Request): Verdict {
    this.logs = [];
    this.#storage.begin(this.#table.stage !== "auth");
    let isAllowed = false;
    try {
      const verdict = check(this.#plugin, request, this.#config);
      requireSoundVerdict(verdict, this.#table.stage === "auth");
      isAllowed = verdict.allowed;
      return verdict;
    } finally {
      if (!isAllowed) this.giveBack();
    }
  }

  /** Shows the plugin an answer, and gives that answer with its changes. */
  show(answer: Answer): Answer {
    this.logs = [];
    this.#storage.begin(false);
    const raw = { ...answer.raw };
    const without = (name: string) => raw.headers.filter(([known]) => known !== name.toLowerCase());
    const { changes } = see(this.#plugin, answer, this.#config);
    requireSoundChanges(changes);
    for (const { tag, val } of changes) {
      if (tag === "set-status") raw.status = val;
      if (tag === "set-header") raw.headers = [...without(val[0]), [val[0].toLowerCase(), val[1]]];
      if (tag === "remove-header") raw.headers = without(val);
      if (tag === "set-body") Object.assign(raw, withBody(raw.headers, val));
      if (tag === "set-var") raw.vars = [...raw.vars, val];
    }
    return new Answer(raw);
  }

  /** Gives back the last request's reservations, as when the backend refuses it. */
  giveBack(): void {
    this.#storage.giveBack();
  }

  /** Moves the clock on by some milliseconds, so that stored values expire. */
  advance(millis: number): void {
    this.time = new Date(this.time.getTime() + millis);
  }

  #send(upstream: string, { method, target, headers, body }: contract.Call): contract.Reply {
    const play = this.#table.upstreams?.[upstream];
    if (!play) throw new HostError("not-granted", `add \`upstreams = ["${upstream}"]\``);
    if (!target.startsWith("/") || !isEncoded(target)) {
      throw new HostError("invalid", "the target is malformed");
    }
    const reply = play(request(method, target, { headers: Object.fromEntries(headers), body }));
    if (!reply) throw new HostError("unavailable", `\`${upstream}\` gave no answer`);
    return { status: reply.status, ...messageOf(reply) };
  }
}
