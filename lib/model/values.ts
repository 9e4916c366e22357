/**
 * One cell, in a form that JSON carries without loss. Decimals, money, times and GUIDs are text. A plain `number` is
 * an integer when it has no fraction and a float otherwise; what that cannot say is tagged.
 */
export type Value =
  | null
  | string
  | number
  /** An integer past 2^53. */
  | { readonly int: string }
  /** A float that is whole or infinite. */
  | { readonly real: string }
  /** Binary, in base64. */
  | { readonly bytes: string }
  /** SQLite text that is not valid UTF-8, in base64. */
  | { readonly rawText: string }
  /** Stands for a large value between a hub and its branch. */
  | { readonly digest: string };

export type Row = readonly Value[];
export type Key = readonly Value[];

export function integerValue(integer: bigint | string): Value {
  const number = Number(integer);
  return Number.isSafeInteger(number) ? number : { int: String(integer) };
}

export function floatValue(float: number): Value {
  if (Number.isFinite(float) && !Number.isInteger(float)) return float;
  return { real: Object.is(float, -0) ? "-0" : String(float) };
}

export function bytesValue(bytes: Buffer): Value {
  return { bytes: bytes.toString("base64") };
}

/** A value as people read and type it. Binary is `0x` and hex digits. */
export function textOf(value: NonNullable<Value>): string {
  if (typeof value !== "object") return String(value);
  if ("int" in value) return value.int;
  if ("real" in value) return value.real;
  if ("digest" in value) return `(a large value, ${value.digest})`;
  const bytes = Buffer.from("bytes" in value ? value.bytes : value.rawText, "base64");
  return `0x${bytes.toString("hex").toUpperCase()}`;
}

export const textOrNull = (value?: Value): string | null => (value == null ? null : textOf(value));

/** A key as `status` shows it and `history` takes it: the value alone, or a JSON array of texts. */
export function keyText(key: Key): string {
  const texts = key.map(textOrNull);
  return texts.length === 1 ? String(texts[0]) : JSON.stringify(texts);
}

/** Roughly the characters that a row takes in JSON; cheap enough to ask of every row. */
export function sizeOf(row: Row): number {
  let size = 2;
  for (let i = 0; i < row.length; i++) {
    const value = row[i] ?? null;
    if (typeof value === "string") size += value.length + 3;
    else if (value === null || typeof value === "number") size += 8;
    else size += ("bytes" in value ? value.bytes.length : "rawText" in value ? value.rawText.length : 20) + 12;
  }
  return size;
}

/** Read in place of a value that is larger than its projection's `rowBytes`. Like any digest, it is never written. */
export const TOO_LARGE: Value = Object.freeze({ digest: "too large to read" });

export const isTooLarge = (row: Row, rowBytes: number, size = sizeOf(row)): boolean =>
  size > rowBytes || row.includes(TOO_LARGE);

export function pick(row: Row, positions: readonly number[]): Value[] {
  return positions.map((position) => row[position] ?? null);
}

/** Whether two values, rows or records are exactly alike as JSON. `ab` and `AB` are not, even where a collation holds them equal. */
export function identical(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object") return false;
  if (!Array.isArray(a) || !Array.isArray(b)) return JSON.stringify(a) === JSON.stringify(b);
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (!identical(a[i] ?? null, b[i] ?? null)) return false;
  return true;
}
