// On SQL Server, statements share round trips. A transaction is all or nothing all the same.
import mssql from "mssql";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { collect } from "../../lib/model/chunks.ts";
import { NOTES } from "../../lib/model/own-tables.ts";
import { ownProjection, ownTable } from "../../lib/sync/replica/own-tables.ts";
import { createDatabase, ENGINES, SERVER } from "../support/databases.ts";
import { ITEM, ITEMS } from "../support/sql.ts";
import { loadedLink } from "../support/world.ts";

async function withNotes(engine) {
  const database = await createDatabase(engine, "CREATE TABLE item (id int NOT NULL PRIMARY KEY, v int CHECK (v < 9))");
  const { adapter } = database;
  const needs = { tracked: [], newTables: [ownTable(adapter, NOTES)], newColumns: [], widerColumns: [] };
  for (const step of (await adapter.installer.plan(needs)).steps) await adapter.installer.run(step);
  const table = (await adapter.describe()).find(({ name }) => name.name === "item");
  const notes = ownProjection(adapter, NOTES);
  const stored = async () =>
    (await adapter.readCommitted((reader) => collect(reader.scan(notes)))).flatMap(([shelf, id]) =>
      shelf === "shelf" ? id : [],
    );
  return { database, adapter, notes, stored, items: { table, columns: table.columns, key: table.columns.slice(0, 1) } };
}

function countRequests() {
  const spies = [
    ...["batch", "query", "bulk"].map((method) => vi.spyOn(mssql.Request.prototype, method)),
    vi.spyOn(mssql.Transaction.prototype, "commit"),
  ];
  onTestFinished(() => vi.restoreAllMocks());
  return () => spies.flatMap((spy) => spy.mock.calls).length;
}

describe.each(ENGINES)("%s", (engine) => {
  test("notes are read as written, and share the fate of their savepoint and their transaction", async () => {
    const { database, adapter, notes, items, stored } = await withNotes(engine);
    const note = (transaction, id, body = "{}") => transaction.upsert(notes, [["shelf", id, body]]);
    await adapter.write(async (transaction) => {
      await transaction.upsert(items, [[1, 1]]);
      await note(transaction, "before", "@rowferry_0 'first'");
      await note(transaction, "before", "@rowferry_0 'second'");
      const found = await collect(transaction.lookup(notes, [["shelf", "before"]]));
      expect(found).toEqual([[0, ["shelf", "before", "@rowferry_0 'second'"]]]);
      const refused = await transaction.attempt(async () => {
        await note(transaction, "inside");
        await transaction.upsert(items, [[1, 10]]);
      });
      expect(refused?.problem.code).toBe("row-refused");
      const before = transaction.rowsChanged();
      for (const row of [
        [1, 1],
        [1, 2],
        [2, 2],
      ])
        await transaction.upsert(items, [row]);
      expect(transaction.rowsChanged() - before).toBe(2);
      await note(transaction, "last");
    });
    const undone = adapter.write(async (transaction) => {
      await note(transaction, "undone");
      await transaction.upsert(items, [[3, 3]]);
      throw new RangeError();
    });
    await expect(undone).rejects.toThrow(RangeError);
    expect(await stored()).toEqual(["before", "last"]);
    expect(await database.rows("SELECT id, v FROM item ORDER BY id")).toEqual([
      [1, 2],
      [2, 2],
    ]);
  });
});

describe.runIf(SERVER)("sqlserver", () => {
  test("a transaction whose note has failed cannot commit, even if the error is caught", async () => {
    const { database, adapter, notes, items, stored } = await withNotes("sqlserver");
    const writing = adapter.write(async (transaction) => {
      await transaction.upsert(items, [[1, 1]]);
      for (const body of ["1", "2"]) await transaction.insert(notes, [["shelf", "twice", body]]);
      await collect(transaction.scan(items)).catch(() => {});
    });
    await expect(writing).rejects.toMatchObject({ objection: "unique" });
    expect([await stored(), await database.rows("SELECT id FROM item")]).toEqual([[], []]);
  });

  test("a batch of one row takes eleven requests", async () => {
    const { source, world, expectSame } = await loadedLink(["sqlserver", "trigger"], [ITEM]);
    await source.exec("INSERT INTO item VALUES (1, 1)");
    const requests = countRequests();
    await world.tick();
    await world.deliver();
    expect(requests()).toBeLessThanOrEqual(11);
    await expectSame(ITEMS);
  });

  test("a sync of a branch's edit takes at most forty requests", async () => {
    const schema = [ITEM, "INSERT INTO item VALUES (1, 1)"];
    const link = { twoWay: "hubWins", ids: "keep" };
    const { source, target, world } = await loadedLink(["sqlserver", "trigger"], schema, { link });
    const requests = countRequests();
    const syncEdit = async (v) => {
      await target.exec(`UPDATE item SET v = ${v}`);
      world.now++;
      const before = requests();
      expect(await world.link().syncDirectly(() => false)).toMatchObject({ atRest: true });
      return requests() - before;
    };
    await syncEdit(2);
    expect(await syncEdit(3)).toBeLessThanOrEqual(40);
    expect(await source.rows(ITEMS)).toEqual([[1, 3]]);
  });

  test("a foreseen read takes no request of its own, and each read has its own rows", async () => {
    const { adapter, notes } = await withNotes("sqlserver");
    const rows = ["a", "b", "c"].map((id) => ["shelf", id, `"${id}"`]);
    await adapter.write((transaction) => transaction.upsert(notes, rows));
    const requests = countRequests();
    await adapter.read(async (snapshot) => {
      const find = async (...ids) => {
        const keys = ids.map((id) => ["shelf", id]);
        return (await collect(snapshot.lookup(notes, keys))).map(([, [, id]]) => id).sort();
      };
      await snapshot.foreseeReads(async () => [await find("a"), await find("x"), await find("a", "b")]);
      expect(await find("b")).toEqual(["b"]);
      const before = requests();
      expect([await find("a"), await find("x"), await find("a"), requests()]).toEqual([["a"], [], ["a"], before]);
      expect([await find("b", "c"), await find("a", "b")]).toEqual([
        ["b", "c"],
        ["a", "b"],
      ]);
    });
  });
});
