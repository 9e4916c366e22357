// Among many tables, a capture asks about all of them together, and still tells each one's own state.
import { describe, expect, test } from "vitest";
import { NOTES } from "../../lib/model/own-tables.ts";
import { ownTable } from "../../lib/sync/replica/own-tables.ts";
import { createDatabase, ENGINES } from "../support/databases.ts";

const NAMES = Array.from({ length: 18 }, (_, i) => `item${i}`);

describe.each(ENGINES)("%s", (engine) => {
  test("each table's changes, truncation and lost trigger are its own", async () => {
    const database = await createDatabase(
      engine,
      ...NAMES.map((name) => `CREATE TABLE ${name} (id int NOT NULL PRIMARY KEY); INSERT INTO ${name} VALUES (1), (2)`),
    );
    const { adapter } = database;
    const catalog = await adapter.describe();
    const tracked = NAMES.map((name) => {
      const table = catalog.find((listed) => listed.name.name === name);
      return { projection: { table, columns: table.columns, key: table.columns }, method: "trigger" };
    });
    const needs = { tracked, newTables: [ownTable(adapter, NOTES)], newColumns: [], widerColumns: [] };
    for (const step of (await adapter.installer.plan(needs)).steps) await adapter.installer.run(step);
    const stats = async (sinceOf) => {
      await adapter.stampLog(0);
      return adapter.read((snapshot) =>
        snapshot.trackingStats(tracked.map((table, i) => ({ ...table, since: sinceOf(i) }))),
      );
    };
    const before = await stats(() => 0);
    await database.exec("DELETE FROM item0 WHERE id = 1", "DELETE FROM item1 WHERE id = 1");
    const [{ version }] = await stats(() => 0);

    const sqlite = engine === "sqlite";
    const empty = (name) => (sqlite ? `DELETE FROM ${name}` : `TRUNCATE TABLE ${name}`);
    const [[trigger]] = await database.rows(
      sqlite
        ? "SELECT name FROM sqlite_schema WHERE tbl_name = 'item5' AND sql LIKE '%AFTER DELETE%rowferry_log%'"
        : "SELECT name FROM sys.triggers WHERE parent_id = OBJECT_ID('item5')",
    );
    await database.exec(
      "INSERT INTO item2 VALUES (3), (4), (5)",
      empty("item3"),
      "INSERT INTO item3 VALUES (1), (2), (3)",
      empty("item17"),
      `DROP TRIGGER ${trigger}`,
    );
    const after = await stats((i) => (i === 1 ? version : 0));

    // SQLite has no TRUNCATE, and logs the deletes.
    const deletes = sqlite ? 2 : 0;
    const unusual = { 0: [1, 0, 1], 2: [3, 3, 4], 3: [3 + deletes, 3, 3], 17: [deletes, 0, 0] };
    expect(after.map(({ changed, inserted, rows }) => [changed, inserted, rows])).toEqual(
      NAMES.map((_, i) => unusual[i] ?? [0, 0, 1]),
    );
    expect(after.map(({ incarnation }) => incarnation)).toEqual(
      before.map(({ incarnation }, i) => (i === 5 ? undefined : incarnation)),
    );
    if (sqlite) return;
    // Stored positions have it in this form, and any other would reload their tables.
    expect([[before[0].incarnation]]).toEqual(
      await database.rows(`SELECT CONCAT(object_id, ' ', CONVERT(varchar(30), modify_date, 121))
        FROM sys.triggers WHERE parent_id = OBJECT_ID('item0')`),
    );
  });
});
