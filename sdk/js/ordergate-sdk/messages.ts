// Requests, answers and replies, as a plugin reads them.

import type * as contract from "./contract";
import { text } from "./text";
import { badRequest } from "./verdict";

const FORM = "application/x-www-form-urlencoded";

abstract class Message<Raw extends contract.Message> {
  /** The contract's own record. */
  readonly raw: Raw;

  constructor(raw: Raw) {
    this.raw = raw;
  }

  /** The whole body. */
  get body(): Uint8Array {
    return this.raw.body;
  }

  /** The first header of this name, in any letter case; `undefined` too if it isn't UTF-8. */
  header(name: string): string | undefined {
    const found = this.raw.headers.find(([known]) => known === name.toLowerCase());
    return found && text(found[1]);
  }

  /** The body as UTF-8 text. */
  text(): string {
    return text(this.body) ?? this.unreadable("UTF-8");
  }

  /**
   * The body as JSON, whatever its `Content-Type`. Its numbers are JavaScript's: binary fractions,
   * and exact only up to 2^53. Of a name that is given twice, the last value counts.
   */
  // biome-ignore lint/suspicious/noExplicitAny: as with JSON.parse, unless the author names a type
  json<T = any>(): T {
    const body = this.text();
    try {
      return JSON.parse(body);
    } catch {
      return this.unreadable("JSON");
    }
  }

  protected unreadable(kind: string): never {
    throw new Error(`the body is not ${kind}`);
  }
}

/** What a plugin knows of a request both before it is sent and afterwards. */
abstract class About<Raw extends contract.Asked & contract.Message> extends Message<Raw> {
  /** As in `X-Request-Id` and the logs. */
  get id(): string {
    return this.raw.id;
  }

  /** The route's name in the config. */
  get route(): string {
    return this.raw.route;
  }

  get method(): string {
    return this.raw.method;
  }

  /** The canonical path: decoded, with no `;parameters` or dot segments. */
  get path(): string {
    return this.raw.path;
  }

  get caller(): string | undefined {
    return this.raw.caller ?? undefined;
  }

  /** A variable that an earlier plugin set. */
  var(name: string): string | undefined {
    return last(this.raw.vars, name);
  }
}

/** A whole request. A body or a field that can't be read ends the check with 400. */
export class Request extends About<contract.Request> {
  get clientIp(): string {
    return this.raw.clientIp;
  }

  get roles(): readonly string[] {
    return this.raw.roles;
  }

  /** At the business stage of a route with an `entity`, if the gateway knows its state. */
  get entity(): contract.Entity | undefined {
    return this.raw.entity ?? undefined;
  }

  /** The query as the client sent it, without the `?`. */
  get rawQuery(): string {
    return this.raw.query;
  }

  /** The value of a `{name}` in the route's path. */
  param(name: string): string | undefined {
    return last(this.raw.params, name);
  }

  /** A field of the query. */
  query(name: string): string | undefined {
    return field(this.raw.query, name);
  }

  /** A field of a URL-encoded form. */
  form(name: string): string | undefined {
    const kind = this.header("content-type")?.split(";")[0]?.trim().toLowerCase();
    if (kind !== FORM && this.body.length > 0) throw badRequest(`Send the body as ${FORM}.`);
    return field(this.text(), name);
  }

  protected override unreadable(kind: string): never {
    throw badRequest(`The body is not ${kind}.`);
  }
}

/** The backend's whole answer, with its `Content-Encoding` undone. */
export class Answer extends About<contract.Answer> {
  get status(): number {
    return this.raw.status;
  }
}

/** What an upstream has answered to `http.send`. */
export class Reply extends Message<contract.Reply> {
  get status(): number {
    return this.raw.status;
  }
}

function last(pairs: contract.Pairs, name: string): string | undefined {
  return pairs.findLast(([known]) => known === name)?.[1];
}

/** If a field has two values, the backend might pick another than the plugin did. */
function field(fields: string, name: string): string | undefined {
  const pairs = fields.split("&").map((pair) => pair.split(/=(.*)/s));
  const found = pairs.filter(([known = ""]) => decode(known) === name);
  const values = new Set(found.map(([, value = ""]) => decode(value)));
  if (values.has(undefined)) throw badRequest(`The field ${name} is not UTF-8.`);
  if (values.size > 1) throw badRequest(`${name} is given twice, with different values.`);
  return [...values][0];
}

function decode(encoded: string): string | undefined {
  try {
    return decodeURIComponent(encoded.replaceAll("+", " "));
  } catch {
    return undefined;
  }
}
