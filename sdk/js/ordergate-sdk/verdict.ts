// What a plugin gives back.

import type * as contract from "./contract";
import { bytes, type Content, headerList } from "./text";

/** The changes that a request and an answer can both have. Up to 256 apply, in order. */
abstract class Edits<Own> {
  /** As the contract has them. */
  readonly changes: (contract.SharedChange | Own)[] = [];

  /** Replaces every header of this name. Framing and `Ordergate-*` headers can't be set. */
  setHeader(name: string, value: Content): this {
    return this.and({ tag: "set-header", val: [name, bytes(value)] });
  }

  removeHeader(name: string): this {
    return this.and({ tag: "remove-header", val: name });
  }

  /** Replaces the body. The gateway sets its length. */
  setBody(body: Content): this {
    return this.and({ tag: "set-body", val: bytes(body) });
  }

  /** Sets a variable, for `{var.NAME}` in templates and for later plugins. */
  setVar(name: string, value: string): this {
    return this.and({ tag: "set-var", val: [name, value] });
  }

  protected and(change: contract.SharedChange | Own): this {
    this.changes.push(change);
    return this;
  }
}

/** Lets a request through, perhaps changed, or refuses it. A helper may `throw` one. */
export class Verdict extends Edits<contract.Change> {
  readonly denial: contract.Denial | undefined;

  constructor(denial?: contract.Denial) {
    super();
    this.denial = denial;
  }

  get allowed(): boolean {
    return this.denial === undefined;
  }

  get status(): number | undefined {
    return this.denial?.status;
  }

  get code(): string | undefined {
    return this.denial?.code;
  }

  /** Replaces the whole query, given already encoded and without the `?`. */
  setQuery(query: string): this {
    return this.and({ tag: "set-query", val: query });
  }

  /** Says who is calling. Only for a plugin with `stage = "auth"`. */
  setCaller(name: string, roles: string[] = []): this {
    return this.and({ tag: "set-caller", val: { name, roles } });
  }
}

/** What clients get in place of the backend's answer. Only its variables count in judging. */
export class Changes extends Edits<contract.AnswerChange> {
  setStatus(status: number): this {
    return this.and({ tag: "set-status", val: status });
  }
}

export function allow(): Verdict {
  return new Verdict();
}

/** `status` is from 200 to 599; `code` has 1 to 64 letters, digits, `-`, `_` or `.`. */
export function deny(status: number, code: string, detail: string): Verdict {
  return new Verdict({ status, code, detail, page: null });
}

export function badRequest(detail: string): Verdict {
  return deny(400, "bad-request", detail);
}

/** Refuses with these headers and this body in place of a problem. The log gets `code`. */
export function page(
  status: number,
  code: string,
  headers: Record<string, Content>,
  body: Content,
): Verdict {
  const own = { headers: headerList(headers), body: bytes(body) };
  return new Verdict({ status, code, detail: "", page: own });
}

export function unchanged(): Changes {
  return new Changes();
}
