// The ports of `Database` that follow a schema's own triggers, defaults and ids, each on the bare adapter.

import { describe, expect, test } from "vitest";
import { collect } from "../../lib/model/chunks.ts";
import { Refused } from "../../lib/model/errors.ts";
import { NOTES } from "../../lib/model/own-tables.ts";
import { sqlite } from "../../lib/sqlite/engine.ts";
import { ownTable } from "../../lib/sync/replica/own-tables.ts";
import { createDatabase, ENGINES, needs } from "../support/databases.ts";
import { ITEM, ITEMS } from "../support/sql.ts";

const tableOf = async ({ adapter }, name) => (await adapter.describe()).find((table) => table.name.name === name);

async function viewOf(database, name, more = {}) {
  const table = await tableOf(database, name);
  return { table, columns: table.columns, key: table.columns.filter((c) => table.key.includes(c.name)), ...more };
}

async function install({ adapter }, needs) {
  const { steps, problems } = await adapter.installer.plan({
    tracked: [],
    newTables: [],
    newColumns: [],
    widerColumns: [],
    ...needs,
  });
  expect(problems).toEqual([]);
  for (const step of steps) await adapter.installer.run(step);
}

/** Puts rowferry's triggers on the table, and returns it as tracked from now on. */
async function track(database, name) {
  const tracked = { projection: await viewOf(database, name), method: "trigger" };
  await install(database, { snapshots: true, tracked: [tracked], newTables: [ownTable(database.adapter, NOTES)] });
  const [{ version }] = await database.adapter.read((snapshot) => snapshot.trackingStats([tracked]));
  return { ...tracked, since: version };
}

/** The log's clock counts milliseconds, and an application's separate actions are further apart. */
async function apart(database, ...statements) {
  for (const sql of statements) {
    await database.exec(sql);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

describe.each(ENGINES)("%s", (engine) => {
  const either = (sqlite, sqlserver) => (engine === "sqlite" ? sqlite : sqlserver);
  const COUNTING = [
    ITEM,
    "CREATE TABLE tally (n int NOT NULL, other int NULL); INSERT INTO tally (n) VALUES (0)",
    either(
      "CREATE TRIGGER counts AFTER INSERT ON item BEGIN /* DELETE FROM item */ UPDATE tally SET n = n + 1; END",
      "CREATE TRIGGER counts ON item AFTER INSERT AS /* DELETE FROM item */ UPDATE t SET n = n + 1 FROM tally AS t",
    ),
  ];

  test("the catalog has constant defaults, views, and what each trigger writes", async () => {
    const database = await createDatabase(
      engine,
      ...COUNTING,
      `CREATE TABLE d (id AUTO_KEY, word varchar(9) DEFAULT 'it''s', n int DEFAULT -3, at datetime DEFAULT CURRENT_TIMESTAMP, plain int)`,
      "CREATE VIEW seen AS SELECT id FROM item",
    );
    const { columns } = await tableOf(database, "d");
    expect(columns.map(({ defaultValue }) => defaultValue)).toEqual([undefined, "it's", -3, undefined, undefined]);
    expect(columns[0].seed).toBe(either(undefined, "1"));
    expect((await tableOf(database, "item")).triggers).toEqual([
      {
        name: "counts",
        derives: [expect.objectContaining({ column: "n", kind: "increment" })],
        events: ["insert"],
        writes: [{ table: (await tableOf(database, "tally")).name, columns: ["n"] }],
      },
    ]);
    expect((await database.adapter.views()).map(({ name }) => name)).toContain("seen");
  });

  test("a transaction can do without a trigger, which everyone else still has", async () => {
    const database = await createDatabase(engine, ...COUNTING);
    const projection = await viewOf(database, "item");
    const counts = [{ table: projection.table.name, name: "counts" }];
    await database.adapter.write(async (transaction) => {
      await transaction.withoutTriggers(counts, () => transaction.insert(projection, [[1, 1]]));
      const refusal = await transaction.attempt(() =>
        transaction.withoutTriggers(counts, () => transaction.insert(projection, [[1, 1]])),
      );
      expect(refusal).toBeInstanceOf(Refused);
      await transaction.insert(projection, [[2, 2]]);
    });
    const failing = database.adapter.write((transaction) =>
      transaction.withoutTriggers(counts, () => transaction.insert(projection, [[1, 1]])),
    );
    await expect(failing).rejects.toThrow(Refused);
    await database.exec("INSERT INTO item VALUES (3, 3)");
    expect(await database.rows("SELECT n FROM tally")).toEqual([[2]]);
    expect(await database.rows("SELECT COUNT(*) FROM item")).toEqual([[3]]);
  });

  test.each([
    ["INSERT", (transaction, projection) => transaction.upsert(projection, [[2, 2]]), /dropped the row/],
    ["UPDATE", (transaction, projection) => transaction.upsert(projection, [[1, 9]]), /discarded the update/],
    ["DELETE", (transaction, projection) => transaction.delete(projection, [[1]]), /trigger/],
  ])("an %s that a trigger swallows is refused", async (event, write, words) => {
    const database = await createDatabase(
      engine,
      `${ITEM}; INSERT INTO item VALUES (1, 1)`,
      either(
        `CREATE TRIGGER swallows BEFORE ${event} ON item BEGIN SELECT RAISE(IGNORE); END`,
        `CREATE TRIGGER swallows ON item INSTEAD OF ${event} AS DECLARE @nothing int`,
      ),
    );
    const projection = await viewOf(database, "item");
    await expect(database.adapter.write((transaction) => write(transaction, projection))).rejects.toThrow(words);
  });

  test.each([1, 2])("a row outside the `where` is refused as that (key %i)", async (id) => {
    const database = await createDatabase(engine, `${ITEM}; INSERT INTO item VALUES (1, 1)`);
    const projection = await viewOf(database, "item", { where: { sql: "v < 5", parameters: {} } });
    await expect(
      database.adapter.write((transaction) => transaction.upsert(projection, [[id, 9]])),
    ).rejects.toMatchObject({
      objection: "row",
      message: expect.stringContaining("outside the link's `where`"),
    });
    expect(await database.rows(ITEMS)).toEqual([[1, 1]]);
  });

  test("a changed key is told from a delete and an insert", async () => {
    const database = await createDatabase(engine, `${ITEM}; INSERT INTO item VALUES (1, 1), (2, 2), (3, 3)`);
    const tracked = await track(database, "item");
    await apart(
      database,
      "UPDATE item SET id = 10 WHERE id = 1",
      "DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (20, 2)",
      "UPDATE item SET v = 4 WHERE id = 3",
    );
    await database.adapter.stampLog(1);
    expect(await database.adapter.read((snapshot) => snapshot.rekeyed(tracked))).toEqual([[[1], [10]]]);
    await apart(database, "UPDATE item SET id = 11 WHERE id = 10");
    expect(await database.adapter.read((snapshot) => snapshot.rekeyed(tracked))).toContainEqual([[1], [11]]);
  });

  test("an insert keeps its token until the key is inserted again", async () => {
    const database = await createDatabase(engine, `${ITEM}; INSERT INTO item VALUES (1, 1)`);
    const tracked = await track(database, "item");
    const tokens = () => database.adapter.read((snapshot) => snapshot.insertedAt(tracked, [[1], [2]]));
    await apart(database, "INSERT INTO item VALUES (2, 2)");
    const first = await tokens();
    expect(first).toEqual([undefined, expect.any(String)]);
    await apart(database, "UPDATE item SET v = 3");
    await database.adapter.stampLog(1);
    expect(await tokens()).toEqual(first);
    await apart(database, "DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (2, 2)");
    expect((await tokens())[1]).not.toBe(first[1]);
  });

  test("each key gets the stamps of its own changes, however often it is asked for", async () => {
    const database = await createDatabase(engine, `${ITEM}; INSERT INTO item VALUES (1, 1), (2, 2), (3, 3)`);
    const tracked = await track(database, "item");
    await apart(database, "UPDATE item SET v = 4 WHERE id < 3", "UPDATE item SET v = 5 WHERE id = 2");
    const stamps = await database.adapter.read((snapshot) => snapshot.changeStamps(tracked, [[2], [3], [1], [2]]));
    expect(stamps.map((some) => new Set(some).size)).toEqual([2, 0, 1, 2]);
    expect(stamps[0]).toEqual(stamps[3].toSorted());
  });

  test("setup renames a column, fills a new one with its default, and drops a foreign key", async () => {
    const database = await createDatabase(
      engine,
      ITEM,
      `CREATE TABLE part (id int NOT NULL PRIMARY KEY, a int, b int,
        FOREIGN KEY (a) REFERENCES item (id) ON DELETE NO ACTION, FOREIGN KEY (b) REFERENCES item (id))`,
      "INSERT INTO item VALUES (1, 7)",
    );
    const table = await tableOf(database, "item");
    const type = database.adapter.types.typeFor({ kind: "text", native: "text", length: 9 }, sqlite, false);
    await install(database, {
      renamedColumns: [{ table, from: "v", to: "w" }],
      newColumns: [{ table, column: { name: "tier", type, nullable: true, defaultValue: "it's" } }],
      droppedForeignKeys: (await tableOf(database, "part")).foreignKeys.filter(({ columns }) => columns[0] === "a"),
    });
    await database.exec("INSERT INTO item (id) VALUES (2); INSERT INTO part VALUES (1, 99, 1)");
    expect(await database.rows("SELECT w, tier FROM item ORDER BY id")).toEqual([
      [7, "it's"],
      [null, "it's"],
    ]);
    await expect(database.exec("INSERT INTO part VALUES (2, 1, 99)")).rejects.toThrow(/foreign key/i);
  });

  test("reserved ids are not handed out, and a reservation never lowers the counter", async () => {
    const database = await createDatabase(engine, "CREATE TABLE n (id AUTO_KEY, v int)");
    const table = await tableOf(database, "n");
    for (const highest of [10n, 20n, 5n]) {
      await database.adapter.write((transaction) => transaction.reserveIds(table, highest));
      await database.exec("INSERT INTO n (v) VALUES (0)");
    }
    expect((await database.rows("SELECT id FROM n ORDER BY id")).flat()).toEqual([11, 21, 22]);
  });
});

test.each([
  "id INTEGER PRIMARY KEY, v",
  `"id" integer NOT NULL PRIMARY KEY ASC ON CONFLICT ABORT /* primary key */, v DEFAULT 'autoincrement'`,
  "id INTEGER, v, CONSTRAINT pk PRIMARY KEY (id)",
])("SQLite stops reusing ids of (%s)", async (columns) => {
  const database = await createDatabase("sqlite", `CREATE TABLE n (${columns})`, "INSERT INTO n (v) VALUES (1), (2)");
  const table = await tableOf(database, "n");
  expect(table.columns[0].reusesIds).toBe(true);
  await install(database, { uniqueIds: [table] });
  await database.exec("DELETE FROM n WHERE id = 2; INSERT INTO n (v) VALUES (3)");
  expect(await database.rows("SELECT id FROM n")).toEqual([[1], [3]]);
  expect((await tableOf(database, "n")).columns[0].reusesIds).toBeUndefined();
  expect(await database.rows("PRAGMA integrity_check")).toEqual([["ok"]]);
});

test("arriving ids leave a SQL Server identity in its own range, committed or not", async (context) => {
  await needs(context);
  const database = await createDatabase(
    "sqlserver",
    "CREATE TABLE n (id AUTO_KEY, v int); INSERT INTO n (v) VALUES (0)",
  );
  const projection = await viewOf(database, "n", { keepsIdentity: "always" });
  await database.adapter.write((transaction) =>
    transaction.upsert(projection, [
      [2, 0],
      [1000, 0],
    ]),
  );
  await database.exec("INSERT INTO n (v) VALUES (0)");
  const failing = database.adapter.write(async (transaction) => {
    await transaction.upsert(projection, [[2000, 0]]);
    throw new Error("undone");
  });
  await expect(failing).rejects.toThrow("undone");
  await database.exec("INSERT INTO n (v) VALUES (0)");
  expect((await database.rows("SELECT id FROM n ORDER BY id")).flat()).toEqual([1, 2, 3, 4, 1000]);
});

test("a SQL Server identity that was never used follows arriving ids only if asked to", async (context) => {
  await needs(context);
  const database = await createDatabase("sqlserver");
  for (const [keepsIdentity, ids] of [
    ["always", [10, 50]],
    ["onceUsed", [50, 51]],
  ]) {
    const name = `t_${keepsIdentity.toLowerCase()}`;
    await database.exec(`CREATE TABLE ${name} (id int IDENTITY(10, 1) PRIMARY KEY, v int)`);
    const projection = await viewOf(database, name, { keepsIdentity });
    await database.adapter.write((transaction) => transaction.upsert(projection, [[50, 0]]));
    await database.exec(`INSERT INTO ${name} (v) VALUES (0)`);
    expect((await database.rows(`SELECT id FROM ${name} ORDER BY id`)).flat()).toEqual(ids);
  }
});

test("a long backlog is stamped whole, and a writer's SET ROWCOUNT leaves history working", async (context) => {
  await needs(context);
  const database = await createDatabase("sqlserver", ITEM);
  const tracked = { projection: await viewOf(database, "item"), method: "trigger", history: true, since: 0 };
  await install(database, { snapshots: true, tracked: [tracked], newTables: [ownTable(database.adapter, NOTES)] });
  await database.exec("SET ROWCOUNT 1", "INSERT INTO item VALUES (1, 7)", "SET ROWCOUNT 0");
  const entries = await database.adapter.read((snapshot) => collect(snapshot.audit(tracked)));
  expect(entries.map((entry) => `${entry.column} ${entry.new}`).sort()).toEqual(["id 1", "v 7"]);

  const digits = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8))";
  await database.exec(
    `INSERT INTO rowferry.log (tracker, operation) SELECT 0, 'I' FROM ${[..."abcde"].map((name) => `${digits} AS ${name} (n)`)}`,
  );
  await database.adapter.stampLog(1);
  expect(await database.rows("SELECT version, COUNT(*) FROM rowferry.log GROUP BY version ORDER BY version")).toEqual([
    [1, 50_000],
    [2, 9 ** 5 + 3 - 50_000],
  ]);
});

test("a log query's tables are found for their grants", async (context) => {
  await needs(context);
  const database = await createDatabase("sqlserver", ITEM, "CREATE TABLE changes (id int)", "CREATE TABLE v (id int)");
  const query = "WITH c AS (SELECT * FROM dbo.changes) SELECT c.id, v FROM c, [item] -- FROM v";
  expect((await database.adapter.installer.grantableIn(query)).map(({ name }) => name)).toEqual(["changes", "item"]);
});
