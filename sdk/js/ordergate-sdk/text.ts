// UTF-8. QuickJS has no TextEncoder or TextDecoder.

export type Content = string | Uint8Array;

/** Text as UTF-8. Bytes stay as they are. */
export function bytes(content: Content): Uint8Array {
  if (typeof content !== "string") return content;
  const binary = unescape(encodeURIComponent(content.replace(/\p{Surrogate}/gu, "\ufffd")));
  return Uint8Array.from(binary, (character) => character.charCodeAt(0));
}

/** Bytes as text, or `undefined` if they are not UTF-8. A byte order mark is skipped. */
export function text(content: Uint8Array): string | undefined {
  let binary = "";
  for (let start = 0; start < content.length; start += 4096) {
    binary += Reflect.apply(String.fromCharCode, null, content.subarray(start, start + 4096));
  }
  try {
    return decodeURIComponent(escape(binary)).replace(/^\ufeff/, "");
  } catch {
    return undefined;
  }
}

export function headerList(headers: Record<string, Content> = {}): [string, Uint8Array][] {
  return Object.entries(headers).map(([name, value]) => [name.toLowerCase(), bytes(value)]);
}
