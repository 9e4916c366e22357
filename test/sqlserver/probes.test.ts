/**
 * What lib/sqlserver assumes of Change Tracking, asked of the server in plain SQL. A server without it gets the model
 * of tds-rewrites.js, which is then held to the same answers; the suite's title says which of the two it was. Then
 * what it assumes of the planner and the lock manager, which only a real server can answer.
 */
import mssql from "mssql";
import { describe, expect, onTestFinished, test } from "vitest";
import { collect } from "../../lib/model/chunks.ts";
import { SEEN } from "../../lib/model/own-tables.ts";
import { ownTable } from "../../lib/sync/replica/own-tables.ts";
import { connect, createDatabase, needs, openSession, SERVER, serverHas } from "../support/databases.ts";
import { loadedLink } from "../support/world.ts";

const real = SERVER && (await serverHas("Change Tracking"));
const subject = real ? "this server" : "a model, as this server lacks it";
const ITEM = "CREATE TABLE item (id int NOT NULL PRIMARY KEY, amount int NULL)";

async function tracked(schema = [ITEM], rows = "INSERT INTO item VALUES (1, 0), (2, 0), (3, 0)") {
  const database = await createDatabase(
    "sqlserver",
    ...schema,
    ...(real ? ["ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON"] : []),
    "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 14 DAYS, AUTO_CLEANUP = ON)",
    "ALTER TABLE item ENABLE CHANGE_TRACKING",
    rows,
  );
  const value = async (sql) => (await database.rows(`SELECT ${sql}`))[0][0];
  const version = () => value("CHANGE_TRACKING_CURRENT_VERSION()");
  const start = await version();
  const changes = async (since = start) =>
    (await database.rows(changesSince(since))).map(([id, operation]) => `${id}${operation}`).join(" ");
  const oldest = (table = "item") => value(`CHANGE_TRACKING_MIN_VALID_VERSION(OBJECT_ID('${table}'))`);
  return { database, start, version, changes, oldest };
}

const changesSince = (version) =>
  `SELECT c.id, c.SYS_CHANGE_OPERATION FROM CHANGETABLE(CHANGES item, ${version}) AS c ORDER BY c.id`;

describe.runIf(SERVER)(`Change Tracking, on ${subject}`, () => {
  test("reports each changed key once, and nothing up to the version given", async () => {
    const { database, version, changes } = await tracked();
    expect(await changes()).toBe("");
    await database.exec(
      "UPDATE item SET amount = 1 WHERE id = 1",
      "UPDATE item SET amount = 2 WHERE id = 1",
      "DELETE FROM item WHERE id = 2",
      "INSERT INTO item VALUES (4, 0)",
      "UPDATE item SET amount = 1 WHERE id = 4",
    );
    expect(await changes()).toBe("1U 2D 4I");
    expect(await changes(await version())).toBe("");
  });

  test("reports both keys of a row whose key changes", async () => {
    const { database, changes } = await tracked();
    await database.exec("UPDATE item SET id = 9 WHERE id = 1");
    expect(await changes()).toBe("1D 9I");
  });

  test("masks the columns that an update set, if asked to, and has no mask for an insert or a delete", async () => {
    const { database, version } = await tracked(
      ["CREATE TABLE item (id int NOT NULL PRIMARY KEY, amount int NULL, site int NULL)"],
      "INSERT INTO item (id) VALUES (1), (2), (3), (4)",
    );
    const maybeMoved = async (...writes) => {
      const since = await version();
      await database.exec(...writes);
      const rows =
        await database.rows(`SELECT c.id FROM CHANGETABLE(CHANGES item, ${since}) AS c WHERE c.SYS_CHANGE_COLUMNS IS NULL
        OR CHANGE_TRACKING_IS_COLUMN_IN_MASK(COLUMNPROPERTY(OBJECT_ID(N'item'), N'site', 'ColumnId'), c.SYS_CHANGE_COLUMNS) = 1 ORDER BY c.id`);
      return rows.flat();
    };
    expect(await maybeMoved("UPDATE item SET amount = 1 WHERE id = 1")).toEqual([1]);
    await database.exec(
      "ALTER TABLE item DISABLE CHANGE_TRACKING",
      "ALTER TABLE item ENABLE CHANGE_TRACKING WITH (TRACK_COLUMNS_UPDATED = ON)",
    );
    const writes = [
      "UPDATE item SET site = 2 WHERE id = 2",
      "UPDATE item SET amount = 2",
      "DELETE FROM item WHERE id > 2",
      "INSERT INTO item (id) VALUES (4), (5)",
    ];
    expect(await maybeMoved(...writes)).toEqual([2, 3, 4, 5]);
  });

  test("reports a key that only changes its letter case", async () => {
    const table = "CREATE TABLE item (id varchar(9) COLLATE Latin1_General_CI_AS NOT NULL PRIMARY KEY)";
    const { database, changes } = await tracked([table], "INSERT INTO item VALUES ('ab')");
    await database.exec("UPDATE item SET id = 'AB'");
    expect(await changes()).toMatch(/^ab[IU]$/i);
  });

  test("reports the rows that a cascade deletes", async () => {
    const schema = [
      "CREATE TABLE parent (id int NOT NULL PRIMARY KEY)",
      "CREATE TABLE item (id int NOT NULL PRIMARY KEY, parent int REFERENCES parent (id) ON DELETE CASCADE)",
    ];
    const { database, changes } = await tracked(
      schema,
      "INSERT INTO parent VALUES (7); INSERT INTO item VALUES (1, 7)",
    );
    await database.exec("DELETE FROM parent");
    expect(await changes()).toBe("1D");
  });

  test("gives a late commit a version above any read while it was open", async () => {
    const { database, version, changes } = await tracked();
    const late = await openSession(database);
    await late("BEGIN TRANSACTION; INSERT INTO item VALUES (4, 0)");
    await database.exec("INSERT INTO item VALUES (5, 0)");
    const read = await version();
    await late("COMMIT");
    expect(await changes(read)).toBe("4I");
  });

  test("shows a snapshot one version and one set of changes, and lets it write elsewhere", async () => {
    const { database, start } = await tracked([ITEM, "CREATE TABLE mark (id int NOT NULL PRIMARY KEY)"]);
    await database.exec("INSERT INTO item VALUES (4, 0)");
    const pool = await connect(database.location);
    onTestFinished(() => pool.close());
    const snapshot = await pool.transaction().begin(mssql.ISOLATION_LEVEL.SNAPSHOT);
    const readCommitted = async () => {
      const sql = `SELECT COUNT(*) FROM mark; SELECT CHANGE_TRACKING_CURRENT_VERSION(); ${changesSince(start)}`;
      return (await snapshot.request().batch(sql)).recordsets.map(String);
    };
    const before = await readCommitted();
    await database.exec("INSERT INTO item VALUES (5, 0)");
    const after = await readCommitted();
    await snapshot.request().batch("INSERT INTO mark VALUES (1)");
    await snapshot.commit();
    expect(before).toEqual(["0", String(start + 1), "4,I"]);
    expect(after).toEqual(before);
  });

  test("takes no version for a write to an untracked table, so marks keep no link busy", async () => {
    const { database, start, version } = await tracked([ITEM, "CREATE TABLE mark (id int NOT NULL PRIMARY KEY)"]);
    await database.exec("INSERT INTO mark VALUES (1)");
    expect(await version()).toBe(start);
  });

  test("holds a reader's version valid, and has no valid version for an untracked table", async () => {
    const { start, oldest } = await tracked([ITEM, "CREATE TABLE other (id int NOT NULL PRIMARY KEY)"]);
    expect(await oldest()).toBeLessThanOrEqual(start);
    expect(await oldest("other")).toBeNull();
  });

  test("expires a reader that was behind at a TRUNCATE", async () => {
    const { database, start, oldest } = await tracked();
    await database.exec("DELETE FROM item WHERE id = 1", "TRUNCATE TABLE item");
    expect(await oldest()).toBeGreaterThan(start);
  });

  test("reports every row that follows a TRUNCATE as an insert, whatever its key has been through", async () => {
    const { database, version, changes } = await tracked();
    await database.exec("TRUNCATE TABLE item");
    const truncated = await version();
    await database.exec(
      "INSERT INTO item VALUES (1, 0), (2, 0), (3, 0)",
      "UPDATE item SET amount = 1 WHERE id = 2",
      "DELETE FROM item WHERE id = 3",
      "INSERT INTO item VALUES (3, 1)",
    );
    expect(await changes(truncated)).toBe("1I 2I 3I");
  });

  test("leaves a trace of having been off and on, though no version passed meanwhile", async () => {
    const { database } = await tracked();
    const table = (await database.adapter.describe()).find(({ name }) => name.name === "item");
    const projection = { table, columns: table.columns, key: table.columns.slice(0, 1) };
    const incarnation = () =>
      database.adapter.read(async (snapshot) => {
        const [trackingStats] = await snapshot.trackingStats([{ projection, method: "changeTracking" }]);
        return trackingStats.incarnation;
      });
    const first = await incarnation();
    await database.exec("INSERT INTO item VALUES (4, 0)");
    expect(await incarnation()).toBe(first);
    await database.exec("ALTER TABLE item DISABLE CHANGE_TRACKING");
    expect(await incarnation()).toBeUndefined();
    await database.exec("ALTER TABLE item ENABLE CHANGE_TRACKING");
    expect([first, undefined]).not.toContain(await incarnation());
  });

  test("reports a bulk load, which fires no trigger", async (context) => {
    await needs(context, "Change Tracking");
    const { database, changes } = await tracked();
    const rows = new mssql.Table("item");
    rows.columns.add("id", mssql.Int, { nullable: false });
    rows.rows.add(4);
    const pool = await connect(database.location);
    await pool
      .request()
      .bulk(rows)
      .finally(() => pool.close());
    expect(await changes()).toBe("4I");
  });

  test("leaves the application its OUTPUT clause", async (context) => {
    await needs(context, "Change Tracking");
    const { database } = await tracked();
    expect(await database.rows("INSERT INTO item OUTPUT inserted.id VALUES (4, 0)")).toEqual([[4]]);
  });
});

describe("plans and locks", () => {
  const ROWS = 50_000;
  const ids = (count, first = 0) => Array.from({ length: count }, (_, i) => [1, first + i]);

  /** One tenant's rows, on some hundreds of pages. */
  async function filled(context) {
    await needs(context, "views of plans and locks");
    const database = await createDatabase(
      "sqlserver",
      "CREATE TABLE item (tenant int NOT NULL, id int NOT NULL, note char(40) NOT NULL, PRIMARY KEY (tenant, id))",
    );
    const { adapter } = database;
    const wanted = { tracked: [], newTables: [ownTable(adapter, SEEN)], newColumns: [], widerColumns: [] };
    for (const step of (await adapter.installer.plan(wanted)).steps) await adapter.installer.run(step);
    const table = (await adapter.describe()).find(({ name }) => name.name === "item");
    const projection = { table, columns: table.columns, key: table.columns.slice(0, 2) };
    await adapter.write((transaction) =>
      transaction.insert(
        projection,
        ids(ROWS).map((key) => [...key, "old"]),
      ),
    );
    return { adapter, projection };
  }

  /** The pages that `work` reads the second time, when its plans have been made. */
  const pagesRead = (adapter, work) =>
    adapter.write(async (transaction) => {
      const sql = "SELECT logical_reads FROM sys.dm_exec_sessions WHERE session_id = @@SPID";
      const sofar = async () => Number((await transaction.session.batch(sql))[0][0][0]);
      await work(transaction);
      const before = await sofar();
      await work(transaction);
      return (await sofar()) - before;
    });

  /** The mode in which `work` leaves the whole table locked: IX if it has locked only rows. */
  const tableLock = (adapter, name, work) =>
    adapter.write(async (transaction) => {
      await work(transaction);
      const [modes] = await transaction.session.batch(`SELECT DISTINCT request_mode FROM sys.dm_tran_locks
        WHERE request_session_id = @@SPID AND resource_type = 'OBJECT' AND resource_database_id = DB_ID()
          AND resource_associated_entity_id = OBJECT_ID('${name}')`);
      return modes.flat().sort().join();
    });

  test("a late page of one tenant's rows is found by a seek", async (context) => {
    const { adapter, projection } = await filled(context);
    const reads = (range) => pagesRead(adapter, (transaction) => collect(transaction.scan(projection, range)));
    const all = await reads({});
    expect(await reads({ after: [1, ROWS - 5], limit: 10 })).toBeLessThan(all / 10);
    expect(await reads({ after: [1, 5], through: [1, 15] })).toBeLessThan(all / 10);
  });

  test("the keys that a reload has met are found by seeks", async (context) => {
    const { adapter, projection } = await filled(context);
    const reads = () =>
      pagesRead(adapter, (transaction) => collect(transaction.lookup(projection, ids(1), { unseenBy: "scan" })));
    await adapter.write((transaction) => transaction.markSeen(projection, "scan", ids(10, 1)));
    const few = await reads();
    await adapter.write((transaction) => transaction.markSeen(projection, "scan", ids(ROWS - 1, 1)));
    expect(await reads()).toBeLessThan(few + 30);
  });

  test("a whole part locks rows, where one statement would lock the table", async (context) => {
    const { adapter, projection } = await filled(context);
    const keys = ids(10_000);
    const upsert = (through, note) => (transaction) =>
      transaction.upsert(
        through,
        keys.map((key) => [...key, note]),
      );
    expect(await tableLock(adapter, "item", upsert({ ...projection, mayLockTable: true }, "once"))).toMatch(/\bX\b/);
    for (const [name, work] of [
      ["item", upsert(projection, "sliced")],
      ["item", (transaction) => collect(transaction.lookup(projection, keys, { lock: true }))],
      ["rowferry.seen", (transaction) => transaction.markSeen(projection, "scan", keys)],
      ["rowferry.seen", (transaction) => transaction.forgetSeen("scan")],
      ["item", (transaction) => transaction.delete(projection, keys)],
    ])
      expect(await tableLock(adapter, name, work), `${work}`).toBe("IX");
  });

  test("NOCHECK holds a schema lock until the commit, which is why routine batches do without it", async (context) => {
    await needs(context, "views of plans and locks");
    const { adapter } = await createDatabase(
      "sqlserver",
      "CREATE TABLE item (id int PRIMARY KEY, up int REFERENCES item (id))",
    );
    const [{ foreignKeys }] = await adapter.describe();
    expect(await tableLock(adapter, "item", (transaction) => transaction.suspend(foreignKeys))).toContain("Sch-M");
  });

  test("drawing ids locks the table until the commit, so the application cannot take one of them", async (context) => {
    await needs(context, "views of plans and locks");
    const { adapter } = await createDatabase("sqlserver", "CREATE TABLE item (id int IDENTITY PRIMARY KEY, n int)");
    const [table] = await adapter.describe();
    expect(await tableLock(adapter, "item", (transaction) => transaction.nextIdentity(table))).toMatch(/\bX\b/);
  });

  test.for(["changeTracking", "trigger"])(
    "ticks by %s make no new plans for their versions",
    async (capture, context) => {
      await needs(context, "views of plans and locks");
      const { source, world } = await loadedLink(["sqlserver", capture], [ITEM, "INSERT INTO item VALUES (1, 0)"]);
      const textsAfter = async (ticks) => {
        for (let tick = 0; tick < ticks; tick++) {
          await source.exec("UPDATE item SET amount = amount + 1");
          await world.tick();
          await world.deliver();
        }
        const texts = await source.rows(`SELECT DISTINCT cached.text FROM sys.dm_exec_cached_plans
        CROSS APPLY sys.dm_exec_sql_text(plan_handle) AS cached
        CROSS APPLY sys.dm_exec_plan_attributes(plan_handle) AS facts
        WHERE facts.attribute = 'dbid' AND CAST(facts.value AS int) = DB_ID()`);
        return texts.flat().filter((text) => /CHANGETABLE|\[rowferry\]\.\[log\]/.test(text));
      };
      const known = await textsAfter(3);
      expect(known).not.toEqual([]);
      expect((await textsAfter(5)).filter((text) => !known.includes(text))).toEqual([]);
    },
  );
});
