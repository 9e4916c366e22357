/** The `Database` port on a SQLite file. */

import { existsSync } from "node:fs";
import type { Database, Snapshot, Transaction, WriteOptions } from "../model/database.ts";
import { Refused, Transient } from "../model/errors.ts";
import type { Installer } from "../model/installer.ts";
import { sameName, type TableName } from "../model/names.ts";
import { NOTES, storedTime } from "../model/own-tables.ts";
import type { Table } from "../model/schema.ts";
import { explain } from "../sql/explain.ts";
import { LOG, triggeredAs } from "../sql/tracker.ts";
import { discountAlterations, schemaVersion } from "./alterations.ts";
import { ownTriggers, readCatalog, schemaStamp, schemaText } from "./catalog.ts";
import { readDetails } from "./details.ts";
import { dialect } from "./dialect.ts";
import { sqlite } from "./engine.ts";
import { expressions } from "./expressions.ts";
import { readInventory } from "./inventory.ts";
import { FIND_WAL_NOTE, type Installed, LEAVE_WAL, planInstall, planRemoval } from "./plan.ts";
import { writeScript } from "./script.ts";
import { SqliteSession, STAGE } from "./session.ts";
import { changesOf, SqliteSnapshot } from "./snapshot.ts";
import { SqliteTransaction } from "./transaction.ts";
import { LOG_TABLE } from "./triggers.ts";
import { Turns } from "./turns.ts";
import { types } from "./types.ts";
import { upkeep } from "./upkeep.ts";

export interface SqliteOptions {
  /** A missing file reads as an empty database, and is made by the first step that runs. */
  readonly create?: boolean;
  /** How long to wait for another writer. */
  readonly busyTimeoutMs?: number;
}

/** 16 MB of pages for the file and for the staging tables. With the driver's 2 MB, a load takes a tenth more CPU. */
const CACHE = "PRAGMA cache_size = -16000; PRAGMA temp.cache_size = -16000";
/** A reader seldom returns to a page, and several may be open beside the writer. */
const READ_CACHE = "PRAGMA cache_size = -4000; PRAGMA temp.cache_size = -4000";

async function alter(session: SqliteSession, statements: readonly string[]): Promise<void> {
  const discount = discountAlterations(session);
  if (statements.includes("PRAGMA writable_schema = ON")) await session.editSchema(statements);
  else for (const statement of statements) await session.runWhenUnlocked(statement);
  if (session.inTransaction) await discount();
}

/** It does not wait, since an application may keep its connection for days. */
async function leaveWalIfAlone(session: SqliteSession): Promise<void> {
  try {
    session.all(LEAVE_WAL);
  } catch (error) {
    if (!(error instanceof Transient)) throw error;
  }
}

export function openSqlite(path: string, { create = false, busyTimeoutMs = 30_000 }: SqliteOptions = {}): Database {
  let cached: { stamp: string; text: string; tables: Table[] } | undefined;
  /** The catalog for which no upkeep was due. */
  let keptUp: readonly Table[] | undefined;

  /** How often the catalog has been doubted, as of now and of each session's start, and how many doubts are settled. */
  let doubts = 0;
  const doubtsBefore = new WeakMap<SqliteSession, number>();
  let settled = 0;

  function catalog(session: SqliteSession, text?: string): Table[] {
    if (text === undefined && (doubtsBefore.get(session) ?? 0) > settled) return exactCatalog(session);
    const stamp = schemaStamp(session);
    if (cached?.stamp !== stamp) cached = { stamp, text: text ?? schemaText(session), tables: readCatalog(session) };
    return cached.tables;
  }

  function exactCatalog(session: SqliteSession): Table[] {
    const text = schemaText(session);
    if (cached?.text !== text) cached = undefined;
    settled = Math.max(settled, doubtsBefore.get(session) ?? 0);
    return catalog(session, text);
  }

  function dueUpkeep(session: SqliteSession): string[] {
    const tables = catalog(session);
    const sql = tables === keptUp ? [] : upkeep(tables, ownTriggers(session), schemaVersion(session));
    if (sql.length === 0) keptUp = tables;
    return sql;
  }

  async function describe(): Promise<Table[]> {
    return create && !existsSync(path) ? [] : inSession(reading, async (session) => exactCatalog(session));
  }

  /** Runs `work` after `opening`, and commits if that left a transaction open. */
  async function inSession<T>(opening: string[], work: (session: SqliteSession) => Promise<T>): Promise<T> {
    if (!create && !existsSync(path)) {
      throw new Refused({
        code: "file-unusable",
        cause: `The file ${path} does not exist.`,
        remedy: "Correct the path, or run `rowferry setup`.",
      });
    }
    const session = new SqliteSession(path, busyTimeoutMs, create);
    doubtsBefore.set(session, doubts);
    try {
      for (const sql of opening) await session.runWhenUnlocked(sql);
      const result = await work(session);
      if (session.inTransaction) await session.runWhenUnlocked("COMMIT");
      return result;
    } finally {
      session.close();
    }
  }

  const reading = [READ_CACHE, "BEGIN", "SELECT 1 FROM sqlite_schema LIMIT 1"];
  // The ledger must not report a batch that a power cut could still take back.
  const durable = (checked: boolean): string => `${CACHE}; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ${checked}`;
  const writing = (checked = true): string[] => [durable(checked), "BEGIN IMMEDIATE"];
  const turns = new Turns(path);

  function read<T>(work: (snapshot: Snapshot) => Promise<T>): Promise<T> {
    return inSession(reading, (session) => work(new SqliteSnapshot(session, async () => catalog(session))));
  }

  async function installed(): Promise<Installed> {
    if (create && !existsSync(path))
      return {
        tables: [],
        definitions: new Map(),
        indexNames: [],
        applicationTriggers: new Map(),
        triggers: [],
        schemaVersion: 0,
        wal: false,
        walBySetup: false,
      };
    return inSession(reading, async (session) => {
      const tables = exactCatalog(session);
      const [mode] = session.all<{ journal_mode: string }>("PRAGMA journal_mode");
      const walBySetup = tables.some(({ name }) => sameName(name, NOTES.name)) && session.all(FIND_WAL_NOTE).length > 0;
      const listed = session.all<{ name: string; sql: string }>(
        "SELECT name, sql FROM sqlite_schema WHERE type = 'table'",
      );
      const definitions = new Map(listed.map(({ name, sql }) => [name, sql]));
      return {
        tables,
        definitions,
        indexNames: session
          .all<{ name: string }>("SELECT name FROM sqlite_schema WHERE type = 'index'")
          .map(({ name }) => name),
        applicationTriggers: new Map(
          session
            .all<{ name: string; sql: string }>("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'")
            .map(({ name, sql }) => [name, sql]),
        ),
        triggers: ownTriggers(session),
        schemaVersion: schemaVersion(session),
        wal: mode?.journal_mode === "wal",
        walBySetup,
      };
    });
  }

  const installer: Installer = {
    details: async () =>
      create && !existsSync(path)
        ? new Map()
        : inSession(reading, async (session) => readDetails(session, catalog(session))),
    inventory: () => inSession(reading, async (session) => readInventory(session, catalog(session))),
    script: writeScript,
    plan: async (needs) => ({ steps: planInstall(needs, await installed()), problems: [] }),
    planRemoval: async (ownTables) => planRemoval(ownTables, await installed()),
    triggeredAs: async (...table) => triggeredAs((await installed()).triggers, ...table),

    run: ({ sql }) =>
      sql[0] === LEAVE_WAL
        ? inSession([], leaveWalIfAlone)
        : inSession(sql[0]?.startsWith("PRAGMA") ? [] : writing(), (session) => alter(session, sql)),

    grants: () => [],
    grantableIn: async () => [],
  };

  return {
    engine: sqlite,
    types: { ...types, ...expressions },
    installer,

    describe,
    recheckCatalog: async () => void doubts++,
    async views() {
      if (create && !existsSync(path)) return [];
      const sql = "SELECT '' AS schema, name FROM sqlite_schema WHERE type = 'view' ORDER BY name";
      return inSession(reading, async (session) => session.all<TableName>(sql));
    },
    procedure: async () => undefined,

    read,
    readCommitted: read,

    // Every writer has the whole file to itself, so a named lock would add nothing.
    write<T>(work: (transaction: Transaction) => Promise<T>, { unchecked, yields }: WriteOptions = {}) {
      const begun = (session: SqliteSession): Promise<T> =>
        work(new SqliteTransaction(session, async () => catalog(session)));
      if (!yields) return inSession(writing(!unchecked), begun);
      return inSession([durable(!unchecked)], (session) => turns.take(session, () => begun(session)));
    },

    latestVersion: () =>
      inSession(reading, async (session) => {
        if (!catalog(session).some(({ name }) => sameName(name, LOG))) return undefined;
        return session.all<{ version: number }>(`SELECT ifnull(max(version), 0) AS version FROM ${LOG_TABLE}`)[0]
          ?.version;
      }),

    // The log needs no stamps, but its triggers may need upkeep after a migration.
    async stampLog() {
      if ((await inSession(reading, async (session) => dueUpkeep(session))).length > 0)
        await inSession(writing(), (session) => alter(session, dueUpkeep(session)));
    },

    pruneLog: (version, before) =>
      inSession(writing(), async (session) => {
        const [needed] = session.all<{ version: number }>(
          `SELECT version FROM ${LOG_TABLE} WHERE version > ? AND changed_at >= ? ORDER BY version LIMIT 1`,
          version,
          storedTime(before),
        );
        const firstKept = needed?.version ?? `(SELECT max(version) FROM ${LOG_TABLE})`;
        await session.execute(`DELETE FROM ${LOG_TABLE} WHERE version < ${firstKept}`);
      }),

    // `secure_delete` would leave the copies that earlier writes have left behind.
    eraseFreeSpace: () =>
      inSession([], async (session) => {
        await session.runWhenUnlocked("VACUUM");
        await session.emptyWal();
      }),

    explain: (projection, role) => (role === "call" ? [] : explain(dialect, STAGE, changesOf, projection, role)),
    async close() {},
  };
}
