// What the gateway takes from a plugin. Anything else is the plugin's failure.

import type * as contract from "./contract";
import { bytes } from "./text";
import type { Verdict } from "./verdict";

const MAX_ITEMS = 256;
const FRAMING =
  /^(connection|content-length|expect|keep-alive|proxy-(authenticate|authorization|connection)|te|trailer|transfer-encoding|upgrade)$/i;
const OF_THE_OLD_BODY = /^(content-(length|encoding|md5|digest)|(repr-)?digest|etag)$/;

export function requireSoundVerdict({ denial, changes }: Verdict, isAuthStage: boolean): void {
  if (denial) {
    requireStatus(denial.status);
    ensure(
      /^[\w.-]{1,64}$/.test(denial.code),
      "a code is 1 to 64 letters, digits, `-`, `_` or `.`",
    );
    const headers = denial.page?.headers ?? [];
    ensure(headers.length <= MAX_ITEMS, `a message has at most ${MAX_ITEMS} headers`);
    for (const [name, value] of headers) requireHeader(name, value);
    return;
  }
  ensure(changes.length <= MAX_ITEMS, `a verdict has at most ${MAX_ITEMS} changes`);
  for (const { tag, val } of changes) {
    if (tag === "set-header") requireHeader(...val);
    if (tag === "remove-header") requireHeader(val);
    if (tag === "set-query") ensure(isEncoded(val), "the query is not percent-encoded");
    if (tag === "set-caller") {
      ensure(isAuthStage, 'setting the caller needs `stage = "auth"`');
      ensure(val.name !== "", "the caller has no name");
    }
  }
}

export function requireSoundChanges(changes: contract.AnswerChange[]): void {
  ensure(changes.length <= MAX_ITEMS, `an answer has at most ${MAX_ITEMS} changes`);
  const requireOwn = (name: string, value?: Uint8Array) => {
    ensure(!/^content-encoding$/i.test(name), `the header \`${name}\` is the gateway's to set`);
    requireHeader(name, value);
  };
  for (const { tag, val } of changes) {
    if (tag === "set-status") requireStatus(val);
    if (tag === "set-header") requireOwn(...val);
    if (tag === "remove-header") requireOwn(val);
  }
}

/** An answer's new body, and the headers that fit it. */
export function withBody(old: contract.Header[], body: Uint8Array): contract.Message {
  const kept = old.filter(([name]) => !OF_THE_OLD_BODY.test(name));
  return { headers: [...kept, ["content-length", bytes(String(body.length))]], body };
}

export function isEncoded(target: string): boolean {
  return !/[\p{Cc} "#<>]/u.test(target);
}

function requireStatus(status: number): void {
  ensure(status >= 200 && status < 600, `the status ${status} is not from 200 to 599`);
}

function requireHeader(name: string, value: Uint8Array = new Uint8Array()): void {
  const isOurs = /^ordergate[-_.]/i.test(name) || FRAMING.test(name);
  ensure(!isOurs, `the header \`${name}\` is the gateway's to set`);
  const hasControl = value.some((byte) => (byte < 32 && byte !== 9) || byte === 127);
  ensure(/^[\w!#$%&'*+.^`|~-]+$/.test(name) && !hasControl, `the header \`${name}\` is malformed`);
}

function ensure(holds: boolean, rule: string): void {
  if (!holds) throw new Error(rule);
}
