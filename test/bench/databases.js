import { randomBytes } from "node:crypto";
import { join } from "node:path";
import mssql from "mssql";
import { sqliteFile } from "../support/sqlite.js";
import "../../dist/lib/sqlserver/node-20.js";
import { parseConnection } from "../../dist/lib/sqlserver/connection-string.js";

const SERVER = process.env.TEST_SQLSERVER;
export const ENGINE = SERVER ? "sqlserver" : "sqlite";

export function connect(location) {
  const options = { ...parseConnection(location), requestTimeout: 0, arrayRowMode: true, pool: { min: 1, max: 1 } };
  return new mssql.ConnectionPool(options).connect();
}

async function onServer(sql) {
  const pool = await connect(SERVER);
  await pool.batch(sql).finally(() => pool.close());
}

/** An empty database, reached through the bare driver. */
export async function createDatabase(folder, engine = ENGINE) {
  const name = `rowferry_bench_${randomBytes(5).toString("hex")}`;
  if (engine === "sqlite") {
    const path = join(folder, `${name}.db`);
    const handle = sqliteFile(path, { timeout: 60_000 });
    handle.pragma("journal_mode = WAL");
    return {
      engine,
      handle,
      config: { sqlite: path },
      exec: async (sql) => void handle.exec(sql),
      rows: async (sql) => handle.prepare(sql).raw().all(),
      drop: async () => void handle.close(),
    };
  }
  const connection = `${SERVER.replace(/(^|;)\s*(Database|Initial Catalog)=[^;]*/gi, "")};Database=${name}`;
  await onServer(`CREATE DATABASE ${name}`);
  const handle = await connect(connection);
  return {
    engine,
    handle,
    config: { connection },
    exec: async (sql) => void (await handle.batch(sql)),
    rows: async (sql) => (await handle.batch(sql)).recordset,
    async drop() {
      await handle.close();
      await onServer(`DROP DATABASE ${name}`);
    },
  };
}

export const COLUMNS = "id, parent, name, amount, placed, quantity";

/** The six-column table of every measurement. */
export function createTable(database, name, parent) {
  return database.exec(`CREATE TABLE ${name} (
    id ${database.engine === "sqlite" ? "integer" : "int"} NOT NULL PRIMARY KEY,
    parent int NOT NULL${parent ? ` REFERENCES ${parent} (id)` : ""},
    name nvarchar(60) NOT NULL, amount decimal(12, 2) NOT NULL, placed datetime2(3) NOT NULL, quantity int NULL)
    ${parent ? `; CREATE INDEX ${name}_parent ON ${name} (parent)` : ""}`);
}

/** A FROM clause for the numbers from `first` to `last`, in the column `id`. */
export function numbers(first, last) {
  const digits = Array.from({ length: String(last - first).length }, (_, i) => i);
  const ten = Array.from({ length: 10 }, (_, n) => `SELECT ${n} AS n`).join(" UNION ALL ");
  return `(SELECT ${digits.map((i) => `d${i}.n * ${10 ** i}`).join(" + ")} + ${first} AS id
    FROM ${digits.map((i) => `(${ten}) AS d${i}`).join(", ")}) AS numbers WHERE id <= ${last}`;
}

/** Inserts the ids from `first` to `last` in one statement, with parents from 1 to `parents`. */
export function fill(database, table, first, last, parents = 1000) {
  const [name, placed] =
    database.engine === "sqlite"
      ? [
          "'Item ' || (id * 31 % 100003) || ' of lot ' || id",
          "strftime('%Y-%m-%d %H:%M:%f', 1700000000 + id * 7, 'unixepoch')",
        ]
      : [
          "CONCAT(N'Item ', id * 31 % 100003, N' of lot ', id)",
          "DATEADD(second, id * 7, CAST('2023-11-14' AS datetime2(3)))",
        ];
  return database.exec(`INSERT INTO ${table} (${COLUMNS})
    SELECT id, id % ${parents} + 1, ${name}, CAST(id % 99991 AS decimal(12, 2)) / 4.0, ${placed}, NULLIF(id % 50, 0)
    FROM ${numbers(first, last)} ORDER BY id`);
}

/** No figure is reported for a copy that is not right. `id` names a column to add up where the ids may differ. */
export async function checkEqual(source, target, tables, id = "id") {
  for (const table of tables) {
    const sql = `SELECT COUNT(*), SUM(CAST(${id} AS bigint)), SUM(CAST(quantity AS bigint)), SUM(CAST(amount * 100 AS bigint)), MAX(name) FROM ${table}`;
    const [left, right] = [String(await source.rows(sql)), String(await target.rows(sql))];
    if (left !== right) throw new Error(`${table} differs after the copy: ${left} against ${right}`);
  }
}
