// A table of 49 columns under a GUID key, as business applications have.
import { createHash } from "node:crypto";
import mssql from "mssql";
import { numbers } from "./databases.js";

const asText = (length, read = (name) => `CAST(${name} AS nvarchar(${length}))`) => ({
  read,
  carrier: `nvarchar(${length})`,
  driver: mssql.NVarChar(length),
});
const text = (type, length, value) => ({
  type: `${type}(${length})`,
  ...asText(length, (name) => name),
  tds: (n) => `CONCAT(${value(n).join(", ")})`,
  sqlite: (n) => value(n).join(" || "),
});
const native = (type, driver, value) => ({ type, carrier: type, driver, tds: value, sqlite: value });
const moment = (type, unit, format, carried) => ({
  type,
  ...carried,
  tds: (n) => `DATEADD(${unit}, ${n} % 9000, CAST('2001-03-04' AS ${type}))`,
  sqlite: (n) => `strftime('${format}', '2001-03-04', (${n} % 9000) || ' ${unit}s')`,
});
const exact = (type, carried) => ({
  type,
  ...carried,
  tds: (n) => `CAST(${n} % 999983 AS decimal(12, 2)) / 4.0`,
  sqlite: (n) => `${n} % 999983 / 4.0`,
});

const GUID = {
  type: "uniqueidentifier",
  ...asText(36),
  tds: () => "NEWID()",
  sqlite: () => [4, 2, 2, 2, 6].map((bytes) => `hex(randomblob(${bytes}))`).join(" || '-' || "),
};
const INT = native("int", mssql.Int(), (n) => `${n} % 100000`);
const BIT = native("bit", mssql.Bit(), (n) => `${n} % 2`);
const NAME = text("nvarchar", 60, (n) => ["'Name '", `${n} % 100003`, "' of '", `${n} % 977`]);
const CODE = text("varchar", 20, (n) => ["'C-'", `${n} % 9973`]);
const AMOUNT = exact("decimal(18, 4)", asText(24));

/** The table has these three times, and the third time each is NULL in one row of three. */
const KINDS = [
  ...[INT, INT, BIT, BIT, NAME, NAME, CODE, CODE, AMOUNT, GUID],
  native("bigint", mssql.BigInt(), (n) => `CAST(${n} AS bigint) * 1000003`),
  native("float", mssql.Float(), (n) => `CAST(${n} AS float) / 7`),
  exact(
    "money",
    asText(24, (name) => `CAST(CAST(${name} AS decimal(19, 4)) AS nvarchar(24))`),
  ),
  moment("date", "day", "%Y-%m-%d", asText(10)),
  moment("datetime2(3)", "minute", "%Y-%m-%d %H:%M:%f", asText(30)),
  // Not `datetime`: Babelfish takes 80 µs to turn one into text, which would hide all that rowferry adds.
  moment("datetime2(0)", "hour", "%Y-%m-%d %H:%M:%S", asText(30)),
];

/** As `directCopy` takes them. */
export const WIDE = [
  { name: "id", ...GUID },
  ...[...KINDS, ...KINDS, ...KINDS].map((kind, i) => ({ name: `c${i + 1}`, ...kind, sparse: i >= 2 * KINDS.length })),
];

export function createWide(database, table) {
  const columns = WIDE.map(({ name, type, sparse }) => `${name} ${type} ${sparse ? "NULL" : "NOT NULL"}`);
  return database.exec(`CREATE TABLE ${table} (${columns.join(", ")}, PRIMARY KEY (id))`);
}

export function fillWide(database, table, rows) {
  const values = WIDE.map((column, i) => {
    const value = column[database.engine === "sqlite" ? "sqlite" : "tds"](`(id * ${2 * i + 1} + ${i})`);
    return column.sparse ? `CASE WHEN (id + ${i}) % 3 > 0 THEN ${value} END` : value;
  });
  return database.exec(`INSERT INTO ${table} SELECT ${values.join(", ")} FROM ${numbers(1, rows)}`);
}

/** A digest of every value in these pages. */
export async function digestOf(pages) {
  const hash = createHash("sha256");
  for await (const rows of pages) hash.update(JSON.stringify(rows));
  return hash.digest("hex");
}
