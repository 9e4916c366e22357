/** The `Database` port on SQL Server. */

import mssql from "mssql";
import {
  BUSY,
  type Database,
  type ReadOptions,
  type Snapshot,
  type Transaction,
  type WriteOptions,
} from "../model/database.ts";
import { Refused, Transient } from "../model/errors.ts";
import type { Installer } from "../model/installer.ts";
import { formatName } from "../model/names.ts";
import { bytesValue, type Value } from "../model/values.ts";
import { explain } from "../sql/explain.ts";
import { triggeredAs } from "../sql/tracker.ts";
import { readDependants } from "./alter-columns.ts";
import { readProcedure } from "./catalog.ts";
import { CatalogCache } from "./catalog-cache.ts";
import { parseConnection } from "./connection-string.ts";
import { Connections } from "./connections.ts";
import { readDetails } from "./details.ts";
import { dialect } from "./dialect.ts";
import { sqlServer } from "./engine.ts";
import { isAfterRollback, isContention, isFailover, translate } from "./errors.ts";
import { expressions } from "./expressions.ts";
import { grantableIn, grants } from "./grants.ts";
import { readInventory } from "./inventory.ts";
import { backingOff, LOW_PRIORITY, namedLocks } from "./locks.ts";
import { withLiterals } from "./parameters.ts";
import { planInstall, planRemoval, readInstalled } from "./plan.ts";
import { Requests } from "./requests.ts";
import { MovedIdentities } from "./reseed.ts";
import { rounded } from "./rounding.ts";
import { writeScript } from "./script.ts";
import { SqlServerSession } from "./session.ts";
import { changesOf, SqlServerSnapshot } from "./snapshot.ts";
import { STAGE } from "./stage.ts";
import { ownTriggers, TRACKING } from "./tracking.ts";
import { callSql, SqlServerTransaction } from "./transaction.ts";
import { listTriggers, planGuardRemoval, planGuards, skipping } from "./trigger-guard.ts";
import { deleteRetired, retireVersions, stampLog } from "./trigger-log.ts";
import { holds, typeFor, widens } from "./types.ts";
import { takes } from "./values.ts";

const { SNAPSHOT, READ_COMMITTED } = mssql.ISOLATION_LEVEL;

/** The pool never resets a connection, so each transaction states its own settings. */
const opening = (level: number, settings: readonly string[]): string =>
  [
    `SET TRANSACTION ISOLATION LEVEL ${level === SNAPSHOT ? "SNAPSHOT" : "READ COMMITTED"}`,
    LOW_PRIORITY,
    ...settings,
    "IF @@TRANCOUNT = 0 BEGIN TRANSACTION",
  ].join("; ");

/** A failed transaction may have left triggers listed in the context, and a server's `user options` may hide row counts. */
const FOR_WRITING = [skipping([]), "SET NOCOUNT OFF"];

export function openSqlServer(connectionString: string): Database {
  const connections = new Connections({
    ...parseConnection(connectionString),
    requestTimeout: 0,
    pool: { max: 20, idleTimeoutMillis: 120_000 },
    validateConnection: "socket",
  } as mssql.config);
  const catalog = new CatalogCache();

  /** `failure` translates what the driver throws. */
  function connected<T>(
    work: (pool: mssql.ConnectionPool, failure: (error: unknown) => unknown) => Promise<T>,
  ): Promise<T> {
    return connections.use(async (pool) => {
      const failure = (error: unknown): unknown => {
        if (isFailover(error)) connections.replace(pool);
        const translated = translate(error, () => catalog.foreignKeyNames);
        if (!(translated instanceof Transient)) catalog.forget();
        return translated;
      };
      await pool.connect().catch((error: unknown) => Promise.reject(failure(error)));
      return work(pool, failure);
    });
  }

  /** For the few statements that may not run inside a transaction. */
  function outsideTransaction<T>(work: (session: SqlServerSession) => Promise<T>): Promise<T> {
    return connected((pool, failure) => work(new SqlServerSession(new Requests(() => pool.request(), failure))));
  }

  function inTransaction<T>(
    level: number,
    work: (session: SqlServerSession) => Promise<T>,
    settings: readonly string[] = [],
  ): Promise<T> {
    return connected(async (pool, failure) => {
      // Once the server has ended the transaction, the driver sends nothing more, and no longer says why.
      let last: unknown;
      const cause = (error: unknown): unknown => {
        if (!(last instanceof Transient && isAfterRollback(error))) last = failure(error);
        return last;
      };
      const fail = (error: unknown): Promise<never> => Promise.reject(cause(error));
      const transaction = pool.transaction();
      await transaction.begin(level).catch(fail);
      try {
        const session = new SqlServerSession(
          new Requests(() => transaction.request(), cause, opening(level, settings)),
        );
        const result = await work(session);
        await session.flush();
        await transaction.commit().catch(fail);
        return result;
      } catch (error) {
        // Whoever fixes the cause and tries again must not meet the old catalog.
        if (error instanceof Refused) catalog.forget();
        // The server may have rolled back already; the first error is the one that matters.
        await transaction.rollback().catch(() => {});
        throw error;
      }
    });
  }

  /** For work that stops the readers of its tables. */
  function underSchemaLock(work: (session: SqlServerSession) => Promise<void>): Promise<void> {
    return backingOff(() =>
      inTransaction(READ_COMMITTED, (session) => session.expectSchemaLock().then(() => work(session))),
    );
  }

  async function openRowversion(): Promise<Value> {
    const [[[lowest] = []] = []] = await outsideTransaction((session) =>
      session.batch("SELECT MIN_ACTIVE_ROWVERSION()"),
    );
    return bytesValue(lowest as Buffer);
  }

  const installer: Installer = {
    details: () =>
      inTransaction(READ_COMMITTED, async (session) =>
        readDetails(session, await catalog.read(session, []), catalog.traitsOf),
      ),
    inventory: () => inTransaction(READ_COMMITTED, readInventory),
    script: writeScript,
    plan: (needs) =>
      inTransaction(READ_COMMITTED, async (session) => {
        const dependants = await readDependants(session, needs, await catalog.read(session, []));
        const { steps, problems } = planInstall(needs, await readInstalled(session), dependants);
        const { reads = [], writes = [] } = needs.access ?? {};
        for (const name of new Map([...reads, ...writes].map((name) => [formatName(name), name])).values()) {
          const problem = await catalog.problemWith(session, name);
          if (problem) problems.push(problem);
        }
        const { skippedTriggers = [] } = needs;
        const guards = planGuards(skippedTriggers, skippedTriggers.length > 0 ? await listTriggers(session) : []);
        return {
          steps: [...steps, ...guards.steps],
          notes: guards.notes,
          problems: [...problems, ...(await catalog.triggerProblems(session, needs.tracked))],
        };
      }),
    planRemoval: (ownTables) =>
      inTransaction(READ_COMMITTED, async (session) => [
        ...planGuardRemoval(await listTriggers(session)),
        ...planRemoval(ownTables, await readInstalled(session)),
      ]),
    triggeredAs: async (...table) => triggeredAs(await inTransaction(READ_COMMITTED, ownTriggers), ...table),

    async run({ sql, retracks = [] }, whileLocked) {
      const runAll = async (session: SqlServerSession): Promise<void> => {
        for (const name of whileLocked ? retracks : [])
          await session.batch(`SELECT TOP (1) 1 FROM ${dialect.table(name)} WITH (TABLOCK, HOLDLOCK)`);
        await whileLocked?.();
        for (const statement of sql) await session.batch(statement);
      };
      await (sql[0]?.startsWith("ALTER DATABASE") ? outsideTransaction(runAll) : underSchemaLock(runAll));
      catalog.forget();
    },

    grants: (access) => grants(access, catalog.traitsOf),
    grantableIn: (sql) => inTransaction(READ_COMMITTED, (session) => grantableIn(session, sql)),
  };

  return {
    engine: sqlServer,
    types: {
      typeFor: (...given) => catalog.collated(typeFor(...given)),
      ownType: (type) => type,
      holds,
      widens,
      takes,
      rounded,
      ...expressions,
    },
    installer,

    describe() {
      catalog.forget();
      return inTransaction(READ_COMMITTED, (session) => catalog.read(session, []));
    },
    async recheckCatalog(ahead) {
      catalog.doubt();
      // After a failure the doubt stands, and the next transaction meets the cause for itself.
      if (ahead && catalog.isHeld) await outsideTransaction((session) => catalog.settleDoubts(session)).catch(() => {});
    },
    async views() {
      const sql = "SELECT SCHEMA_NAME(schema_id), name FROM sys.views WHERE is_ms_shipped = 0 ORDER BY name";
      const [rows = []] = await inTransaction(READ_COMMITTED, (session) => session.batch(sql));
      return rows.map(([schema, name]) => ({ schema: `${schema}`, name: `${name}` }));
    },
    procedure: (name) => inTransaction(READ_COMMITTED, (session) => readProcedure(session, name)),

    async read<T>(work: (snapshot: Snapshot) => Promise<T>, { rowversions, within }: ReadOptions = {}) {
      const open = rowversions ? await openRowversion() : undefined;
      const writer = within instanceof SqlServerTransaction ? within.soleReader() : undefined;
      return inTransaction(SNAPSHOT, (session) =>
        work(new SqlServerSnapshot(writer ?? session, catalog, open, session)),
      );
    },

    readCommitted: (work) => inTransaction(READ_COMMITTED, (session) => work(new SqlServerSnapshot(session, catalog))),

    async write<T>(work: (transaction: Transaction) => Promise<T>, { lock, unchecked }: WriteOptions = {}) {
      // Which foreign keys are on must be known exactly before suspending them, and is about to change.
      if (unchecked) catalog.forget();
      const moved = new MovedIdentities();
      return inTransaction(
        READ_COMMITTED,
        async (session) => {
          const locking = lock ? await session.ask(namedLocks([lock], false)) : undefined;
          if (locking) await catalog.foresee(session);
          const [[[granted = 0] = []] = []] = (await locking?.()) ?? [];
          return Number(granted) < 0 ? BUSY : work(new SqlServerTransaction(session, catalog, moved));
        },
        FOR_WRITING,
      )
        .catch(async (error: unknown) => {
          const restoreAll = (): Promise<void> => inTransaction(READ_COMMITTED, (session) => moved.restoreAll(session));
          // The first error is the one that matters.
          if (moved.anyMoved) await backingOff(restoreAll).catch(() => {});
          throw error;
        })
        .finally(() => unchecked && catalog.forget());
    },

    async latestVersion(method) {
      const [[[version] = []] = []] = await inTransaction(SNAPSHOT, async (session) =>
        (await session.ask(TRACKING[method].latest))(),
      );
      return version == null ? undefined : Number(version);
    },

    async stampLog(now) {
      try {
        while (await outsideTransaction((session) => stampLog(session, now)));
      } catch (error) {
        // Another link stamped first. Unstamped entries are read all the same.
        if (!(error instanceof Transient && isContention(error.cause))) throw error;
      }
    },

    async pruneLog(version, before) {
      const pruned = await inTransaction(SNAPSHOT, (session) => retireVersions(session, version, before));
      while (await inTransaction(SNAPSHOT, (session) => deleteRetired(session, pruned)));
    },

    explain: (projection, role) =>
      role === "call"
        ? [{ purpose: "call, for each row", sql: callSql(projection) }]
        : explain(dialect, STAGE, changesOf, projection, role).map(({ purpose, sql }) => ({
            purpose,
            sql: withLiterals(sql),
          })),
    close: () => connections.close(),
  };
}
