/** Converts values to and from the SQL Server driver's, exactly. */
import { GUID, type Moment, parseMoment, plainNumber } from "../model/canonical.ts";
import type { ColumnType } from "../model/schema.ts";
import { bytesValue, floatValue, integerValue, textOf, type Value } from "../model/values.ts";
import { INTEGER_RANGES, isFixedLength, isLegacyLarge } from "./types.ts";

/** What the driver sends and receives without loss. */
export type Cell = null | string | number | boolean | Buffer;

/** Undefined where the cell is the value already. */
export function decoderFor({ kind }: ColumnType): ((cell: Cell) => Value) | undefined {
  switch (kind) {
    case "boolean":
      return (cell) => (cell === null ? null : Number(cell));
    case "integer":
      return (cell) => (typeof cell === "string" ? integerValue(cell) : (cell as number | null));
    case "float":
      return (cell) => (cell === null ? null : floatValue(cell as number));
    case "binary":
    case "clr":
      return (cell) => (cell === null ? null : bytesValue(cell as Buffer));
    default:
      return undefined;
  }
}

type Encoder = (value: NonNullable<Value>) => Cell | undefined;

/** The encoder returns undefined for a value that SQL Server would round, cut short or reject. */
export function encoderFor(type: ColumnType): Encoder {
  switch (type.kind) {
    case "boolean":
    case "integer":
      return integerEncoder(type);
    case "decimal":
      return decimalEncoder(type);
    case "float":
      return (value) => encodeFloat(type, value);
    case "text":
    case "xml":
      return textEncoder(type);
    case "binary":
    case "clr":
      return (value) => encodeBytes(type, value);
    case "guid":
      return encodeGuid;
    default:
      return momentEncoder(type);
  }
}

/** Whether the column surely holds the value and can be compared with it. Of a code page, only ASCII is known here. */
export function takes(type: ColumnType, value: string | number): boolean {
  if (isLegacyLarge(type) || ["xml", "json"].includes(type.native)) return false;
  return encoderFor(type)(value) !== undefined && (!type.codePage || isAscii(String(value)));
}

function integerEncoder({ native }: ColumnType): Encoder {
  const [lowest, highest] = INTEGER_RANGES[native] ?? [0n, -1n];
  const [low, high] = [Number(lowest), Number(highest)];
  return (value) => {
    if (typeof value === "number") return Number.isInteger(value) && value >= low && value <= high ? value : undefined;
    const plain = plainNumber(value);
    if (plain === undefined || plain.includes(".") || BigInt(plain) < lowest || BigInt(plain) > highest)
      return undefined;
    return native === "bigint" ? plain : Number(plain);
  };
}

/** Money is a count of ten-thousandths, in this many bits. */
const MONEY_BITS: Readonly<Record<string, number>> = { money: 64, smallmoney: 32 };

function decimalEncoder({ native, precision = 38, scale = 0 }: ColumnType): Encoder {
  const fits = new RegExp(String.raw`^-?(?=\d)0?\d{0,${precision - scale}}(\.(?=\d)\d{0,${scale}})?$`);
  const bits = MONEY_BITS[native];
  return (value) => {
    // Text from another SQL Server nearly always fits as it is.
    const asItIs = typeof value === "string" && fits.test(value);
    const plain = asItIs ? value : plainNumber(value);
    if (plain === undefined || !(asItIs || fits.test(plain))) return undefined;
    // Five characters are too few for a number past the smaller type's range, and fourteen for the larger's.
    if (!bits || plain.length <= (bits === 32 ? 5 : 14)) return plain;
    const [whole, fraction = ""] = plain.split(".");
    const units = BigInt(`${whole}${fraction.padEnd(scale, "0")}`);
    return BigInt.asIntN(bits, units) === units ? plain : undefined;
  };
}

function encodeFloat({ native }: ColumnType, value: NonNullable<Value>): Cell | undefined {
  if (typeof value === "string") return plainNumber(value) === undefined ? undefined : finite(Number(value));
  if (typeof value === "object" && !("real" in value || "int" in value)) return undefined;
  const float = typeof value === "number" ? value : Number(textOf(value));
  if (
    finite(float) === undefined ||
    (typeof value === "object" && "int" in value && BigInt(float) !== BigInt(value.int))
  )
    return undefined;
  return native === "real" && Math.fround(float) !== float ? undefined : float;
}

const finite = (float: number): number | undefined => (Number.isFinite(float) ? float : undefined);

function textEncoder(type: ColumnType): Encoder {
  const [longest, isFixed] = [type.length ?? Infinity, isFixedLength(type)];
  return (value) => {
    if (typeof value === "object" && ("bytes" in value || "rawText" in value || "digest" in value)) return undefined;
    const text = typeof value === "string" ? value : textOf(value);
    if (text.length > longest) return undefined;
    // Where a letter may take several bytes, the server must do the padding.
    return isFixed && (!type.codePage || isAscii(text)) ? text.padEnd(type.length ?? 0) : text;
  };
}

function encodeGuid(value: NonNullable<Value>): Cell | undefined {
  if (typeof value !== "string" || !GUID.test(value)) return undefined;
  return value.length === 36 ? value : value.replace(GUID, "$1");
}

export const isAscii = (text: string): boolean => !/[\u0080-\uffff]/.test(text);

function encodeBytes(type: ColumnType, value: NonNullable<Value>): Cell | undefined {
  if (typeof value !== "object" || !("bytes" in value)) return undefined;
  const bytes = Buffer.from(value.bytes, "base64");
  return (isFixedLength(type) ? bytes.length === type.length : bytes.length <= (type.length ?? Infinity))
    ? bytes
    : undefined;
}

const FIRST_AND_LAST_DAYS: Readonly<Record<string, readonly [string, string]>> = {
  smalldatetime: ["1900-01-01", "2079-06-06"],
  datetime: ["1753-01-01", "9999-12-31"],
};

const CLOCK = /^([01]\d|2[0-3]):[0-5]\d:[0-5]\d$/;
const IN_EVERY_MONTH = /-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])$/;

/** `Date` shows up 30 February by reading it as a day in March. It is slow, so it checks only days after the 28th. */
function exists(native: string, { date = "2000-01-01", time }: Moment): boolean {
  const [first, last] = FIRST_AND_LAST_DAYS[native] ?? ["0001-01-01", "9999-12-31"];
  if (date < first || date > last || !CLOCK.test(time)) return false;
  return IN_EVERY_MONTH.test(date) || new Date(`${date}T00:00Z`).getUTCDate() === Number(date.slice(8));
}

/** Every day but 29 February, in years that every type has. */
const USUAL_DAY = String.raw`(?:19\d\d|20[0-6]\d)-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`;

/** How a column of this very type spells its usual values, with or without the zeros that end a fraction. */
function ownSpelling({ native, scale = 0 }: ColumnType): RegExp | undefined {
  const minute = String.raw`(?:[01]\d|2[0-3]):[0-5]\d`;
  const second = String.raw`${minute}:[0-5]\d`;
  const clock = scale > 0 ? String.raw`${second}(?:\.\d{1,${scale}})?` : second;
  const pattern = {
    date: USUAL_DAY,
    time: clock,
    datetime2: `${USUAL_DAY} ${clock}`,
    datetimeoffset: String.raw`${USUAL_DAY} ${clock} [+-](?:0\d|1[0-3]):[0-5]\d`,
    datetime: String.raw`${USUAL_DAY} ${second}\.\d\d[037]`,
    smalldatetime: String.raw`${USUAL_DAY} ${minute}:00\.000`,
  }[native];
  return pattern ? new RegExp(`^${pattern}$`) : undefined;
}

/**
 * Text from an identical column is recognised, and not taken apart. Its origin alone would not do: a batch may be older
 * than the column's type. Only `datetime` and `smalldatetime` need the T to read the same under every DATEFORMAT.
 */
function momentEncoder(type: ColumnType): Encoder {
  const own = ownSpelling(type);
  const needsT = type.native in FIRST_AND_LAST_DAYS;
  return (value) => {
    if (typeof value !== "string") return undefined;
    if (!own?.test(value)) return encodeMoment(type, value);
    return needsT ? value.replace(" ", "T") : value;
  };
}

/** Writes the forms that read the same under every language and DATEFORMAT. */
function encodeMoment({ kind, native, scale = 0 }: ColumnType, text: string): Cell | undefined {
  const moment = parseMoment(text);
  if (!moment || (kind === "time") === (moment.date !== undefined) || moment.fraction.length > scale) return undefined;
  if (!exists(native, moment)) return undefined;
  const { date, time, fraction, offset = "+00:00" } = moment;
  if (kind !== "datetimeoffset" && offset !== "+00:00") return undefined;
  if (kind === "date") return time === "00:00:00" ? date : undefined;
  // datetime counts in 300ths of a second, which print as .000, .003 and .007.
  if (native === "datetime" && fraction.length === 3 && !/[37]$/.test(fraction)) return undefined;
  if (native === "smalldatetime" && !time.endsWith(":00")) return undefined;
  const clock = fraction ? `${time}.${fraction.padEnd(3, "0")}` : time;
  return kind === "time" ? clock : `${date}T${clock}${kind === "datetimeoffset" ? offset : ""}`;
}
