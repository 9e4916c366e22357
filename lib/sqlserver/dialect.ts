/** T-SQL's spelling of the shared statements. */

import { slices } from "../model/chunks.ts";
import type { TableName } from "../model/names.ts";
import type { ColumnType } from "../model/schema.ts";
import type { Dialect, Pair, Term } from "../sql/dialect.ts";
import { varying } from "./parameters.ts";
import { declareType, isFixedLength } from "./types.ts";

export const quote = (name: string): string => `[${name.replaceAll("]", "]]")}]`;
export const literal = (text: string): string => `N'${text.replaceAll("'", "''")}'`;

const table = ({ schema, name }: TableName): string => `${quote(schema)}.${quote(name)}`;

/** Room for any decimal, time or GUID. */
const SHORT_TEXT = 50;

/** The type in which a value crosses the driver, which loses digits of decimals and times, and drops offsets. */
export function carrierOf(type: ColumnType): ColumnType {
  const { kind, length = Infinity } = type;
  switch (kind) {
    case "boolean":
    case "integer":
      return { kind: "integer", native: type.native === "bigint" ? "bigint" : "int" };
    case "float":
      return { kind, native: "float" };
    case "binary":
    case "clr":
      return { kind: "binary", native: "varbinary", length: type.length };
    case "text":
    case "xml":
      return { kind: "text", native: "nvarchar", length: length <= 4000 ? length : undefined };
    default:
      return { kind: "text", native: "nvarchar", length: SHORT_TEXT };
  }
}

/** A stored value in its carrier, whole. */
export function carried({ sql, type }: Term): string {
  const carrier = declareType(carrierOf(type));
  // The padding that the column left off is put back.
  if (type.trims && isFixedLength(type))
    return `CAST(CAST(CAST(${sql} AS var${declareType(type)}) AS ${declareType(type)}) AS ${carrier})`;
  // Unlimited text is read through a CASE that guards its size, so its type is stated again.
  const isCarrier = type.native === "varbinary" || (type.native === "nvarchar" && type.length !== undefined);
  if (isCarrier || ["boolean", "integer", "float"].includes(type.kind)) return sql;
  // Style 1 keeps the white space between elements; left alone, datetime loses its seconds and money two decimals.
  if (type.kind === "xml") return `CONVERT(${carrier}, ${sql}, 1)`;
  if (type.native === "datetime" || type.native === "smalldatetime") return `CONVERT(${carrier}, ${sql}, 121)`;
  if (type.native.endsWith("money")) return `CAST(CAST(${sql} AS decimal(19, 4)) AS ${carrier})`;
  return `CAST(${sql} AS ${carrier})`;
}

function cast(type: ColumnType, sql: string): string {
  if (type.kind === "xml") return `CONVERT(xml, ${sql}, 1)`;
  if (["boolean", "integer", "binary"].includes(type.kind) || type.native === "float") return sql;
  if (type.kind !== "text" || type.native === "json") return `CAST(${sql} AS ${declareType(type)})`;
  // The collation goes on first, since it decides the code page that the text is narrowed to.
  const collated = type.collation ? `${sql} COLLATE ${type.collation}` : sql;
  return type.codePage ? `CAST(${collated} AS varchar(${type.length ?? "max"}))` : collated;
}

/** Only the SQL_ collations compare varchar otherwise than nvarchar. A UTF-8 one compares as its older namesake does. */
function collated(type: ColumnType, sql: string): string {
  const collation = type.collation?.replace(/_UTF8$/i, "");
  const codePage = /^SQL_/i.test(collation ?? "") ? type.codePage : undefined;
  return cast({ ...type, collation, codePage }, `CAST(${sql} AS nvarchar(4000))`);
}

/** `<>` ignores case, trailing spaces and zero bytes, and a datetimeoffset's offset. */
export function unequal(type: ColumnType, a: string, b: string): string {
  const { kind } = type;
  const bytewise = ["text", "xml", "binary", "clr", "datetimeoffset"].includes(kind);
  const collation = bytewise && carrierOf(type).kind === "text" ? " COLLATE Latin1_General_BIN2" : "";
  const lengths = bytewise && !isFixedLength(type) ? ` OR DATALENGTH(${a}) <> DATALENGTH(${b})` : "";
  return `${a} <> ${b}${collation}${lengths} OR (${a} IS NULL AND ${b} IS NOT NULL) OR (${a} IS NOT NULL AND ${b} IS NULL)`;
}

function differ({ column: { type }, stored, incoming }: Pair): string {
  const text = (sql: string): string => carried({ sql, type });
  if (type.kind === "datetimeoffset") return unequal(type, text(stored), text(cast(type, incoming)));
  if (carrierOf(type).kind === type.kind || type.kind === "xml" || type.kind === "clr") {
    return unequal(
      type,
      text(stored),
      type.kind === "text" ? `CAST(${incoming} AS ${declareType(carrierOf(type))})` : incoming,
    );
  }
  return unequal(type, stored, cast(type, incoming));
}

function digestPart(term: Term): string {
  if (term.type.kind === "float") return `CONVERT(varchar(30), ${term.sql}, 3)`;
  if (carrierOf(term.type).kind !== "binary")
    return `CAST(${carried(term)} AS nvarchar(max)) COLLATE Latin1_General_BIN2`;
  const half = (start: number): string =>
    `CAST(SUBSTRING(HASHBYTES('SHA2_256', ${carried(term)}), ${start}, 8) AS bigint)`;
  return `CONCAT(${half(1)}, ':', ${half(9)})`;
}

/** `+` cuts its result at 4,000 characters unless an operand is unlimited, and a long chain of them nests too deeply. */
const JOIN_LIMITS = { terms: 24, characters: 4000 };

/** 64 bits of a row's SHA-256. Text has its length in front; no other value is empty or holds a separator. */
function fingerprint(terms: readonly Term[]): string {
  const isText = ({ type }: Term): boolean => type.kind === "text" || type.kind === "xml";
  const orEmpty = (sql: string): string => `ISNULL(${sql}, N'')`;
  const short = (sql: string): string => orEmpty(`CAST(${sql} AS nvarchar(${SHORT_TEXT}))`);
  const cell = (term: Term): string => {
    const value = carried(term);
    if (isText(term)) return `${short(`DATALENGTH(${value})`)} + N':' + ${orEmpty(value)} COLLATE Latin1_General_BIN2`;
    const { kind } = carrierOf(term.type);
    if (kind === "text") return orEmpty(value);
    return short(kind === "integer" ? value : digestPart(term));
  };
  const width = terms.reduce(
    (sum, term) => sum + SHORT_TEXT + 1 + (isText(term) ? (term.type.length ?? Infinity) : 0),
    0,
  );
  const start = width > JOIN_LIMITS.characters ? "CAST(N'|' AS nvarchar(max))" : "N'|'";
  const join = (cells: readonly string[]): string => `(${start} + ${cells.join(" + N'|' + ")})`;
  const groups = [...slices(terms, JOIN_LIMITS.terms)].map((some) => join(some.map(cell)));
  return `CAST(CAST(HASHBYTES('SHA2_256', ${groups.length > 1 ? join(groups) : groups[0]}) AS binary(8)) AS bigint)`;
}

export const dialect: Dialect = {
  nestsComments: true,
  quote,
  table,
  select: ({ select, from, limit }) =>
    `SELECT ${limit === undefined ? "" : `TOP (${limit}) `}${select.map((term, i) => `${carried(term)} AS rowferry_out${i}`).join(", ")} FROM ${from}`,
  first: (limit, rest) => `SELECT TOP (${limit}) ${rest}`,
  varying,
  // SQL Server locks the table at 5,000 locks, and each row may need another on its page.
  rowsPerStatement: 2_000,
  cast,
  collated,
  exceeds({ sql, type }, bytes) {
    const { kind, length } = carrierOf(type);
    if ((kind !== "text" && kind !== "binary") || (type.length ?? length) !== undefined) return undefined;
    // A batch has four characters for three bytes, and one for each character of text.
    const stored = kind === "binary" ? (bytes * 3) / 4 : type.codePage ? bytes : bytes * 2;
    return `DATALENGTH(${sql}) > ${Math.floor(stored)}`;
  },
  differs: (pairs) => `(CASE WHEN ${pairs.map(differ).join(" OR ")} THEN 1 ELSE 0 END = 1)`,
  digest: (terms) =>
    `HASHBYTES('SHA2_256', CONCAT(${terms
      .map(digestPart)
      .map((part) => `DATALENGTH(${part}), N':', ${part}`)
      .join(", ")}))`,
  fingerprint,
  join: "CROSS JOIN",
  hints({ lock, seek }) {
    const hints = [lock && "UPDLOCK, HOLDLOCK", seek && "FORCESEEK"].filter(Boolean);
    return hints.length > 0 ? ` WITH (${hints.join(", ")})` : "";
  },
  insert(projection, columns, select) {
    const name = table(projection.table.name);
    const insert = `INSERT INTO ${name} (${columns.map((column) => quote(column.name)).join(", ")}) ${select}`;
    if (!columns.some(({ identity }) => identity)) return insert;
    return `SET IDENTITY_INSERT ${name} ON; ${insert}; SET IDENTITY_INSERT ${name} OFF`;
  },
  update: (target, assignments, stage, condition, hints) =>
    `UPDATE t SET ${assignments} FROM ${table(target.name)} AS t${hints}, ${stage} WHERE ${condition}`,
  delete: (target, stage, condition, hints) =>
    `DELETE t FROM ${table(target.name)} AS t${hints}, ${stage} WHERE ${condition}`,
  updatable: ({ identity }) => !identity,
};
