/** Constant column defaults: from a constraint's text to a value, and back to a literal. */
import { fromText } from "../model/canonical.ts";
import type { ColumnType } from "../model/schema.ts";
import { bytesValue, integerValue, type Value } from "../model/values.ts";
import { literal } from "./dialect.ts";
import { rounded } from "./rounding.ts";
import { isFixedLength, parseType } from "./types.ts";
import { decoderFor, encoderFor, isAscii } from "./values.ts";

const TYPE = String.raw`\[?(?<native>\w+)\]?(?:\([\w, ]+\))?`;
const CASTS = [
  String.raw`^CONVERT\(${TYPE},(?<inner>.*?)(?:,\(?0\)?)?\)$`,
  String.raw`^CAST\((?<inner>.*) AS ${TYPE}\)$`,
].map((pattern) => new RegExp(pattern, "is"));

/** A literal, perhaps in brackets or cast to the kind that its column has. A number comes back as text. */
function constantIn(text: string, type: ColumnType): Value | undefined {
  const sql = text.trim();
  if (/^\(.*\)$/s.test(sql)) return constantIn(sql.slice(1, -1), type);
  if (/^N?('[^']*')+$/.test(sql)) {
    const string = sql.slice(sql.indexOf("'") + 1, -1).replaceAll("''", "'");
    // Any other string depends on a code page.
    return isAscii(string) || (sql.startsWith("N") && !type.codePage) ? string : undefined;
  }
  if (/^0x([0-9a-f]{2})*$/i.test(sql)) return bytesValue(Buffer.from(sql.slice(2), "hex"));
  const [, sign, digits, exponent = ""] = /^(-?)\s*\(?(-?\d+\.?\d*)(e[+-]?\d+)?\)?$/i.exec(sql) ?? [];
  if (digits) return exponent && type.kind === "text" ? undefined : `${sign}${digits}${exponent}`;

  const { native, inner } = CASTS.map((cast) => cast.exec(sql)?.groups).find(Boolean) ?? {};
  if (!native || !inner) return undefined;
  const { kind } = parseType({ native: native.toLowerCase(), bytes: 0, precision: 0, scale: 0 });
  const constant = constantIn(inner, type);
  return kind === type.kind || (kind === "integer" && /^-?\d+$/.test(`${constant}`)) ? constant : undefined;
}

export function readDefault(sql: string | null | undefined, type: ColumnType): Value | undefined {
  let constant = sql && type.kind !== "xml" && type.native !== "json" ? constantIn(sql, type) : undefined;
  if (constant == null) return undefined;
  const dated = ["date", "datetime", "datetimeoffset"].includes(type.kind);
  if (dated && typeof constant === "string") constant = constant.replace(/^(\d{4})(\d\d)(\d\d)\b/, "$1-$2-$3");
  if (isFixedLength(type) && typeof constant === "object" && "bytes" in constant) {
    constant = bytesValue(Buffer.concat([Buffer.from(constant.bytes, "base64")], type.length));
  }
  const value = rounded(type, type.kind === "boolean" ? fromText(constant, type) : constant);
  const cell = value === null ? undefined : encoderFor(type)(value);
  if (cell === undefined) return undefined;
  if (type.kind === "guid") return `${cell}`.toUpperCase();
  if (type.kind === "integer") return integerValue(`${cell}`);
  if (type.kind === "text" || type.kind === "date") return cell as string;
  return type.kind === "boolean" || type.kind === "binary" ? decoderFor(type)?.(cell) : value;
}

/** Undefined for a value that the column cannot hold. */
export function defaultLiteral(value: Value, type: ColumnType): string | undefined {
  const fitted = rounded(type, value);
  const cell = fitted === null ? undefined : encoderFor(type)(fitted);
  if (cell === undefined || cell === null) return undefined;
  if (Buffer.isBuffer(cell)) return `0x${cell.toString("hex")}`;
  if (type.kind === "float") return Number(cell).toExponential();
  if (["boolean", "integer", "decimal"].includes(type.kind)) return `${cell}`;
  // In a literal, a backslash before a line break would join the lines.
  return `${cell}`
    .split(/(?<=\\)(?=[\r\n])/)
    .map(literal)
    .join(" + ");
}
