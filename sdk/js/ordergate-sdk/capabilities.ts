// What a plugin can ask of the gateway.

import { type Failure, gateway, type Imports } from "./contract";
import { Reply } from "./messages";
import { bytes, type Content, headerList } from "./text";

/** Why a call to `storage` or `http` failed. */
export class HostError extends Error {
  readonly kind: Failure;

  constructor(kind: Failure, message: string) {
    super(`${kind}: ${message}`);
    this.kind = kind;
  }
}

/** Of one call, the first 32 lines are kept, each cut at 2 KiB. */
export const log = {
  info: (message: string): void => call(({ host }) => host.log("info", message)),
  warn: (message: string): void => call(({ host }) => host.log("warn", message)),
  error: (message: string): void => call(({ host }) => host.log("error", message)),
};

/** Unlike `new Date()`, this follows the simulated time of a test. */
export function now(): Date {
  return new Date(Number(call(({ host }) => host.now())));
}

/** Bytes fit for secrets. `Math.random()` gives the same numbers in every fresh instance. */
export function random(length: number): Uint8Array {
  return call(({ host }) => host.random(length));
}

/** The plugin's own namespace, granted by `storage = true`. A `ttl` is in milliseconds. */
export const storage = {
  get(key: string): Uint8Array | undefined {
    return call((it) => it.storage.get(key)) ?? undefined;
  },

  set(key: string, value: Content, ttl?: number): void {
    call((it) => it.storage.set(key, bytes(value), millis(ttl)));
  },

  delete(key: string): void {
    call((it) => it.storage.delete(key));
  },

  /** Returns the counter's new total. */
  add(key: string, amount: number, ttl?: number): number {
    return Number(call((it) => it.storage.add(key, BigInt(amount), millis(ttl))));
  },

  /**
   * Adds `amount` and returns true, unless the total would pass `limit`. The gateway takes it back
   * if the request is refused. It stays for as long as the backend may have acted, as after a 5xx.
   */
  reserve(key: string, amount: number, limit: number, ttl?: number): boolean {
    return call((it) => it.storage.reserve(key, unsigned(amount), unsigned(limit), millis(ttl)));
  },
};

export interface CallOptions {
  /** GET by default, and POST with a body. */
  method?: string;
  headers?: Record<string, Content>;
  body?: Content;
  json?: unknown;
}

/** Calls to the upstreams named in `upstreams = [...]`. */
export const http = {
  /** `target` is the path and query, already encoded. */
  send(upstream: string, target: string, options: CallOptions = {}): Reply {
    const message = messageOf(options);
    const method = options.method ?? (message.body.length > 0 ? "POST" : "GET");
    return new Reply(call((it) => it.http.send(upstream, { method, target, ...message })));
  },
};

export function messageOf({ headers, body = "", json }: CallOptions) {
  if (json === undefined) return { headers: headerList(headers), body: bytes(body) };
  const all = headerList({ "content-type": "application/json", ...headers });
  return { headers: [...new Map(all)], body: bytes(JSON.stringify(json)) };
}

function call<T>(use: (imports: Imports) => T): T {
  if (!gateway.imports) throw new Error("there is no gateway here; in a test, make a `Host` first");
  try {
    return use(gateway.imports);
  } catch (thrown) {
    const { payload } = Object(thrown);
    throw payload ? new HostError(payload.tag, payload.val) : thrown;
  }
}

function unsigned(number: number): bigint {
  if (Number.isSafeInteger(number) && number >= 0) return BigInt(number);
  throw new HostError("invalid", "a whole number, zero or more, is needed");
}

function millis(ttl: number | undefined): bigint | null {
  return ttl === undefined ? null : unsigned(ttl);
}
