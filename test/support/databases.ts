import { randomBytes } from "node:crypto";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import mssql from "mssql";
import { sqliteFile } from "./sqlite.js";
import "../../lib/sqlserver/node-20.ts";
import { afterAll, onTestFinished, vi } from "vitest";
import type { Database } from "../../lib/model/database.ts";
import { openSqlite } from "../../lib/sqlite/database.ts";
import { parseConnection } from "../../lib/sqlserver/connection-string.ts";
import { openSqlServer } from "../../lib/sqlserver/database.ts";
import { type Capability, isModelled, modelIfNeeded, probe } from "./tds-model.ts";
import { CLEANUP, FORGET_KEYS } from "./tds-rewrites.js";

export const SERVER = process.env.TEST_SQLSERVER;
export const ENGINES = SERVER ? (["sqlite", "sqlserver"] as const) : (["sqlite"] as const);
export const PAIRINGS = ENGINES.flatMap((from) => ENGINES.map((to) => [from, to] as const));
/** Each engine with itself, and with each way that it has of tracking changes. */
export const CAPTURES = [
  ["sqlite", "trigger"],
  ["sqlserver", "trigger"],
  ["sqlserver", "changeTracking"],
].filter(([engine]) => SERVER || engine === "sqlite");

/** A database as an application sees it, through the bare driver. */
export interface TestDatabase {
  engine: "sqlite" | "sqlserver";
  /** Its entry in a config's `databases`. */
  config: { sqlite: string } | { connection: string };
  location: string;
  /** rowferry's own way in. */
  adapter: Database;
  /** Each argument is a batch of its own. `AUTO_KEY` stands for the engine's self-numbering primary key. */
  exec(...batches: string[]): Promise<void>;
  rows(sql: string): Promise<unknown[][]>;
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "rowferry-"));
  // Windows holds the files of a process for a moment after it has ended.
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 20 }));
  return folder;
}

/** An empty database that lasts until the test ends. */
export async function createDatabase(engine, ...batches: string[]): Promise<TestDatabase> {
  const database = engine === "sqlite" ? createSqlite() : await createSqlServer();
  await database.exec(...batches);
  return database;
}

function createSqlite(): TestDatabase {
  const location = join(scratchFolder(), "test.db");
  const using = (work) => {
    const connection = sqliteFile(location);
    try {
      return work(connection);
    } finally {
      connection.close();
    }
  };
  return {
    engine: "sqlite",
    config: { sqlite: location },
    location,
    adapter: openSqlite(location),
    exec: async (...batches) =>
      using((connection) => {
        // Some migrations edit a table's definition in place.
        connection.enableDefensive(false);
        for (const sql of batches) connection.exec(sql.replaceAll("AUTO_KEY", "INTEGER PRIMARY KEY AUTOINCREMENT"));
      }),
    async rows(sql) {
      const rows = using((connection) => connection.prepare(sql).raw().all());
      // SQL Server's driver gives bytes as a Buffer, and tests compare the engines' rows.
      return rows.map((row) => row.map((cell) => (cell instanceof Uint8Array ? Buffer.from(cell) : cell)));
    },
  };
}

export function connect(location) {
  const pool = new mssql.ConnectionPool({
    ...parseConnection(location),
    requestTimeout: 0,
    arrayRowMode: true,
    pool: { min: 1, max: 1 },
  });
  pool.on("error", () => {});
  return pool.connect();
}

let admin: Promise<mssql.ConnectionPool> | undefined;

async function onServer(sql) {
  admin ??= connect(SERVER);
  await (await admin).batch(sql);
}

/** A server's databases and connections are slow to make, so a file's tests share them, emptied in between. */
const idle = [];
const made = [];

afterAll(async () => {
  idle.length = 0;
  for (const { name, pool, adapter } of made.splice(0)) {
    await Promise.all([pool.close(), adapter.close()]);
    // The server takes a moment to notice that a killed process's connections are gone.
    await vi.waitFor(() => onServer(`DROP DATABASE ${name}`), { timeout: 20_000, interval: 250 });
  }
  await (await admin)?.close();
});

async function newServerDatabase() {
  const name = `rowferry_test_${randomBytes(5).toString("hex")}`;
  const location = `${SERVER.replace(/(^|;)\s*(Database|Initial Catalog)=[^;]*/gi, "")};Database=${name}`;
  // The server copies `model` for one new database at a time, and refuses a second meanwhile.
  await vi.waitFor(() => onServer(`CREATE DATABASE ${name}`), { timeout: 50_000, interval: 250 });
  made.push({ name, location, pool: await connect(location), adapter: openSqlServer(location) });
  const database = made.at(-1);
  await modelIfNeeded(database.pool);
  return database;
}

/** Whether the server itself has all of these. */
export async function serverHas(...capabilities: Capability[]) {
  if (made.length === 0) idle.push(await newServerDatabase());
  for (const capability of capabilities) if (!(await probe(made[0].pool, capability))) return false;
  return true;
}

/** Skips the test, and prints why, unless the server has all of these. `context` is the test's own argument. */
export async function needs(context, ...capabilities: Capability[]) {
  if (!SERVER) context.skip("TEST_SQLSERVER is not set");
  for (const capability of capabilities) {
    if (await serverHas(capability)) continue;
    process.stdout.write(`Skipped, as the server lacks ${capability}: ${context.task.name}\n`);
    context.skip(`the server lacks ${capability}`);
  }
}

async function empty(pool) {
  const quoted = (...parts) => parts.map((part) => `[${part.replaceAll("]", "]]")}]`).join(".");
  await pool.batch(`IF @@TRANCOUNT > 0 ROLLBACK; ${isModelled() ? FORGET_KEYS : ""}`);
  const { recordsets } = await pool.batch(`
    SELECT OBJECT_SCHEMA_NAME(parent_object_id), OBJECT_NAME(parent_object_id), name FROM sys.foreign_keys;
    SELECT SCHEMA_NAME(schema_id), name FROM sys.tables WHERE temporal_type = 2;
    SELECT 'VIEW', SCHEMA_NAME(schema_id), name FROM sys.views WHERE is_ms_shipped = 0 AND name <> 'sysdatabases'
    UNION ALL SELECT 'PROCEDURE', SCHEMA_NAME(schema_id), name FROM sys.procedures WHERE is_ms_shipped = 0;
    SELECT 'TABLE IF EXISTS', SCHEMA_NAME(schema_id), name FROM sys.tables WHERE is_ms_shipped = 0;
    SELECT 'SEQUENCE IF EXISTS', SCHEMA_NAME(schema_id), name FROM sys.sequences
    UNION ALL SELECT 'TYPE', SCHEMA_NAME(schema_id), name FROM sys.types WHERE is_user_defined = 1;
    SELECT name FROM sys.schemas WHERE name NOT IN ('dbo', 'guest', 'sys', 'INFORMATION_SCHEMA') AND name NOT LIKE 'db[_]%';
    SELECT database_id FROM sys.change_tracking_databases WHERE database_id = DB_ID()`);
  const [foreignKeys, temporal, routines, tables, others, schemas, tracking] = recordsets;
  const drops = [
    ...foreignKeys.map(
      ([schema, table, name]) => `ALTER TABLE ${quoted(schema, table)} DROP CONSTRAINT ${quoted(name)}`,
    ),
    ...temporal.map((name) => `ALTER TABLE ${quoted(...name)} SET (SYSTEM_VERSIONING = OFF)`),
    ...[...routines, ...tables, ...others].map(([kind, ...name]) => `DROP ${kind} ${quoted(...name)}`),
    ...schemas.map(([name]) => `DROP SCHEMA ${quoted(name)}`),
    ...tracking.map(() => "ALTER DATABASE CURRENT SET CHANGE_TRACKING = OFF"),
    ...(isModelled() ? [] : ["ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION OFF"]),
  ];
  for (const sql of drops) await pool.batch(sql);
}

async function createSqlServer(): Promise<TestDatabase> {
  const database = idle.shift() ?? (await newServerDatabase());
  const { location, pool, adapter } = database;
  onTestFinished(() =>
    empty(pool)
      .then(() => adapter.describe())
      .then(
        () => void idle.push(database),
        (error) => console.warn(`${location.split("=").at(-1)} is not used again: ${error.message}`),
      ),
  );
  return {
    engine: "sqlserver",
    config: { connection: location },
    location,
    adapter,
    async exec(...batches) {
      for (const sql of batches) await pool.batch(sql.replaceAll("AUTO_KEY", "int IDENTITY PRIMARY KEY"));
    },
    async rows(sql) {
      const { recordset } = await pool.batch(sql);
      const isBigint = (i) => recordset.columns[i].type === mssql.BigInt;
      return recordset.map((row) =>
        row.map((cell, i) => (isBigint(i) && Number.isSafeInteger(Number(cell ?? "x")) ? Number(cell) : cell)),
      );
    },
  };
}

/** A second session of the application's, which can hold a transaction open while others work. */
export async function openSession(database: TestDatabase) {
  const connection = database.engine === "sqlite" ? sqliteFile(database.location) : await connect(database.location);
  onTestFinished(() => void connection.close());
  return async (sql) => void (await (database.engine === "sqlite" ? connection.exec(sql) : connection.batch(sql)));
}

/** Returns the way back to now. SQLite's file is copied; on a server, which may have no BACKUP, these tables are. */
export async function backUp(database: TestDatabase, ...tables: string[]) {
  if (database.engine === "sqlite") {
    const copy = join(scratchFolder(), "backup.db");
    copyFileSync(database.location, copy);
    return async () => copyFileSync(copy, database.location);
  }
  await database.exec(
    ...tables.map((table, i) => `DROP TABLE IF EXISTS #backup${i}; SELECT * INTO #backup${i} FROM ${table}`),
  );
  return () =>
    database.exec(...tables.map((table, i) => `DELETE FROM ${table}; INSERT INTO ${table} SELECT * FROM #backup${i}`));
}

/** Lets the retention period pass for all changes so far. A real server's Change Tracking cannot be hurried. */
export async function expireChanges(context, database: TestDatabase, capture) {
  if (capture === "changeTracking") {
    if (!isModelled()) context.skip("the server lacks cleanup on demand");
    return database.exec(CLEANUP);
  }
  await database.adapter.stampLog(0);
  await database.adapter.pruneLog(0, Date.UTC(2100, 0));
}
