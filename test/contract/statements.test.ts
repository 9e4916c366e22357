// Ranges that are read in several statements, and rows that are written in several, give what one would.
import mssql from "mssql";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { collect } from "../../lib/model/chunks.ts";
import { SEEN } from "../../lib/model/own-tables.ts";
import { ownProjection, ownTable } from "../../lib/sync/replica/own-tables.ts";
import { createDatabase, ENGINES, SERVER } from "../support/databases.ts";
import { loadedBranch } from "../support/offices.ts";

async function projectionOf({ adapter }, keyColumns) {
  const table = (await adapter.describe()).find(({ name }) => name.name === "item");
  return { table, columns: table.columns, key: table.columns.slice(0, keyColumns) };
}

describe.each(ENGINES)("%s", (engine) => {
  test("a range of a composite key has each of its rows once, in order", async () => {
    const rows = ["a", "b", "c"].flatMap((a) => [null, 1, 2].flatMap((b) => [1, 2].map((c) => [a, b, c])));
    const collation = engine === "sqlite" ? "NOCASE" : "Latin1_General_CI_AS";
    const database = await createDatabase(
      engine,
      `CREATE TABLE item (a nvarchar(5) COLLATE ${collation} NOT NULL, b int NULL, c int NOT NULL, UNIQUE (a, b, c))`,
      `INSERT INTO item VALUES ${rows.map(([a, b, c]) => `('${a}', ${b}, ${c})`).toReversed()}`,
    );
    const projection = await projectionOf(database, 3);
    await database.adapter.readCommitted(async (reader) => {
      const ends = [undefined, 0, 3, 6, 7, 10, 17];
      for (const [i, low] of ends.entries()) {
        for (const [j, high] of ends.entries()) {
          // The upper end is spelt otherwise now and then, and equal only under the collation.
          const through = rows[high]?.with(0, (i + j) % 2 ? rows[high][0].toUpperCase() : rows[high][0]);
          const [bound, descending, limit] = [j % 2 ? "after" : "from", i % 3 === 0, (i * j) % 4 === 1 ? 3 : undefined];
          const inside = rows.slice(low === undefined ? 0 : low + Number(bound === "after"), (high ?? 17) + 1);
          const range = { [bound]: rows[low], through, descending, limit };
          expect(await collect(reader.scan(projection, range)), JSON.stringify(range)).toEqual(
            (descending ? inside.toReversed() : inside).slice(0, limit),
          );
        }
      }
    });
  });

  test("more rows than one statement takes are all written, found, marked and deleted", async () => {
    const database = await createDatabase(engine, "CREATE TABLE item (id int NOT NULL PRIMARY KEY, amount int NULL)");
    const { adapter } = database;
    const needs = { tracked: [], newTables: [ownTable(adapter, SEEN)], newColumns: [], widerColumns: [] };
    for (const step of (await adapter.installer.plan(needs)).steps) await adapter.installer.run(step);
    const projection = await projectionOf(database, 1);
    const keys = Array.from({ length: 4_001 }, (_, i) => [i]);
    const rows = (amount) => keys.map(([id]) => [id, amount]);
    await adapter.write(async (transaction) => {
      const expectAll = async (amount) => {
        const found = await collect(transaction.lookup(projection, keys, { lock: true }));
        expect(found.sort(([a], [b]) => a - b)).toEqual([...rows(amount).entries()]);
      };
      // The table has none of the rows, then all, then all but the last.
      for (const amount of [4, 3]) {
        await transaction.upsert(projection, rows(amount));
        await expectAll(amount);
      }
      await transaction.delete(projection, keys.slice(1_000));
      await transaction.insert(projection, rows(1).slice(1_000, -1));
      await transaction.upsert(projection, rows(2));
      await expectAll(2);

      const seen = async () => (await collect(transaction.scan(ownProjection(adapter, SEEN)))).length;
      await transaction.markSeen(projection, "one", keys);
      await transaction.markSeen(projection, "other", keys.slice(0, 2));
      expect(await seen()).toBe(4_003);
      await transaction.forgetSeen("one");
      expect(await seen()).toBe(2);
      await transaction.delete(projection, keys.slice(1));
    });
    expect(await database.rows("SELECT * FROM item")).toEqual([[0, 2]]);
  });
});

describe.runIf(SERVER)("a SQL Server branch that takes the hub's ids", () => {
  async function renumbered(code, rule, entered) {
    const schema = [
      `CREATE TABLE client (id int NOT NULL PRIMARY KEY, code int NOT NULL ${code})`,
      `CREATE TABLE sale (code int NOT NULL PRIMARY KEY, client int NOT NULL REFERENCES client (id) ${rule})`,
    ];
    const hub = [schema[0].replace("int NOT NULL PRIMARY KEY", "AUTO_KEY"), schema[1]];
    const tables = [
      { name: "client", ids: "temporary" },
      { name: "sale", ids: "keep" },
    ];
    const made = await loadedBranch(["sqlite", "sqlserver", "trigger"], { hub, branch: schema }, { tables });
    await made.branch.exec(entered);
    const spies = ["batch", "query"].map((method) => vi.spyOn(mssql.Request.prototype, method));
    onTestFinished(() => vi.restoreAllMocks());
    await made.world.sync();
    await made.expectBoth("SELECT * FROM client", [[1, 7]]);
    const sent = spies.flatMap((spy) => spy.mock.calls.map(([sql]) => sql));
    return { ...made, count: (pattern) => sent.filter((sql) => pattern.test(sql)).length };
  }
  const CLIENT = "INSERT INTO client VALUES (-1, 7)";
  const FAMILY = `${CLIENT}; INSERT INTO sale VALUES (5, -1)`;

  test.each([
    ["under a cascade", "", "ON DELETE CASCADE", FAMILY, [[5, 1]]],
    ["for a unique row without children", "UNIQUE", "", CLIENT, []],
  ])("leaves its foreign keys on %s", async (_, code, rule, entered, sales) => {
    const { count, expectBoth } = await renumbered(code, rule, entered);
    await expectBoth("SELECT * FROM sale", sales);
    expect(count(/NOCHECK/)).toBe(0);
  });

  test("scans a key that it had to suspend only once", async () => {
    const { count, expectBoth } = await renumbered("UNIQUE", "", FAMILY);
    await expectBoth("SELECT * FROM sale", [[5, 1]]);
    expect([/NOCHECK/, /WITH CHECK CHECK/, / AS parent WHERE/].map(count)).toEqual([1, 1, 0]);
  });
});
