// The types of wit/plugin.wit, as they arrive in JavaScript.

export type Header = [string, Uint8Array];
export type Pairs = [string, string][];

export interface Entity {
  machine: string;
  id: string;
  state: string;
  version: string;
}

/** What a plugin is told of a request, with the request and with its answer. */
export interface Asked {
  id: string;
  route: string;
  method: string;
  path: string;
  caller: string | null;
  vars: Pairs;
}

export interface Message {
  headers: Header[];
  body: Uint8Array;
}

export interface Request extends Asked, Message {
  query: string;
  params: Pairs;
  clientIp: string;
  roles: string[];
  entity: Entity | null;
}

export interface Reply extends Message {
  status: number;
}

export interface Answer extends Asked, Reply {}

export interface Call extends Message {
  method: string;
  target: string;
}

export type SharedChange =
  | { tag: "set-header"; val: Header }
  | { tag: "remove-header"; val: string }
  | { tag: "set-body"; val: Uint8Array }
  | { tag: "set-var"; val: [string, string] };

export type Change =
  | SharedChange
  | { tag: "set-query"; val: string }
  | { tag: "set-caller"; val: { name: string; roles: string[] } };

export type AnswerChange = SharedChange | { tag: "set-status"; val: number };

export interface Denial {
  status: number;
  code: string;
  detail: string;
  page: Message | null;
}

export type Verdict = { tag: "allow"; val: Change[] } | { tag: "deny"; val: Denial };

export type Failure = "not-granted" | "invalid" | "over-quota" | "unavailable";

export interface Imports {
  host: {
    log(level: "info" | "warn" | "error", message: string): void;
    now(): bigint;
    random(length: number): Uint8Array;
  };
  storage: {
    get(key: string): Uint8Array | null;
    set(key: string, value: Uint8Array, ttl: bigint | null): void;
    delete(key: string): void;
    add(key: string, amount: bigint, ttl: bigint | null): bigint;
    reserve(key: string, amount: bigint, limit: bigint, ttl: bigint | null): boolean;
  };
  http: { send(upstream: string, call: Call): Reply };
}

/** The real gateway in a built plugin, and the fake one in a test. */
export const gateway: { imports?: Imports } = {};
