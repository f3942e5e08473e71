// The fake gateway's store.

import { HostError } from "./capabilities";
import type { Imports } from "./contract";
import { bytes, text } from "./text";

type Storage = Imports["storage"];

const CENTURY = 100n * 366n * 86_400_000n;

interface Entry {
  value: Uint8Array;
  expires: number;
}

export class FakeStorage implements Storage {
  readonly #grant: boolean | "down";
  readonly #now: () => number;
  readonly #entries = new Map<string, Entry>();
  /** What the current request has reserved, and from which counters. */
  #reserved: [Entry, bigint][] = [];
  #mayReserve = true;

  constructor(grant: boolean | "down", now: () => number) {
    this.#grant = grant;
    this.#now = now;
  }

  begin(mayReserve: boolean): void {
    if (mayReserve) this.#reserved = [];
    this.#mayReserve = mayReserve;
  }

  giveBack(): void {
    for (const [counter, amount] of this.#reserved.splice(0)) {
      counter.value = bytes(String(total(counter) - amount));
    }
  }

  get(key: string): Uint8Array | null {
    return this.#find(key)?.value ?? null;
  }

  set(key: string, value: Uint8Array, ttl: bigint | null): void {
    this.#find(key);
    ensure(value.length <= 65_536, "a value has at most 65,536 bytes");
    this.#entries.set(key, this.#entry(value, ttl));
  }

  delete(key: string): void {
    this.#find(key);
    this.#entries.delete(key);
  }

  add(key: string, amount: bigint, ttl: bigint | null): bigint {
    const counter = this.#find(key) ?? this.#entry(bytes("0"), ttl);
    const sum = total(counter) + amount;
    ensure(Number.isSafeInteger(Number(sum)), "a counter stays within 2^53 - 1 of zero");
    counter.value = bytes(String(sum));
    this.#entries.set(key, counter);
    return sum;
  }

  reserve(key: string, amount: bigint, limit: bigint, ttl: bigint | null): boolean {
    const counter = this.#find(key) ?? this.#entry(bytes("0"), ttl);
    ensure(this.#mayReserve, "`reserve` is for `check` at the business stage");
    if (this.#reserved.length >= 256) {
      throw new HostError("over-quota", "a request has at most 256 reservations");
    }
    if (amount > 0n && total(counter) + amount > limit) return false;
    this.#entries.set(key, counter);
    this.add(key, amount, ttl);
    this.#reserved.push([counter, amount]);
    return true;
  }

  #find(key: string): Entry | undefined {
    if (!this.#grant) throw new HostError("not-granted", "add `storage = true`");
    ensure(key !== "" && bytes(key).length <= 1024, "a key has 1 to 1,024 bytes");
    if (this.#grant === "down") throw new HostError("unavailable", "the store gave no answer");
    const entry = this.#entries.get(key);
    return entry && entry.expires > this.#now() ? entry : undefined;
  }

  #entry(value: Uint8Array, ttl: bigint | null): Entry {
    ensure(
      ttl === null || (ttl > 0n && ttl <= CENTURY),
      "a time to live is from 1 ms to 100 years",
    );
    return { value, expires: this.#now() + Number(ttl ?? Number.POSITIVE_INFINITY) };
  }
}

function total(counter: Entry): bigint {
  const digits = text(counter.value) ?? "";
  ensure(/^(0|-?[1-9]\d*)$/.test(digits), "the key holds a value that is no counter");
  return BigInt(digits);
}

function ensure(holds: boolean, rule: string): void {
  if (!holds) throw new HostError("invalid", rule);
}
