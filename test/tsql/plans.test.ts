// The shapes that SQL Server's planner and lock manager need. test/sqlserver/probes.test.ts asks a real server the same.
import mssql from "mssql";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { collect } from "../../lib/model/chunks.ts";
import { trackerOf } from "../../lib/sql/tracker.ts";
import { openSqlServer } from "../../lib/sqlserver/database.ts";
import { triggersFor } from "../../lib/sqlserver/triggers.ts";
import { parseType } from "../../lib/sqlserver/types.ts";
import { recordDriver } from "./recording-driver.ts";

const driver = recordDriver();
const database = openSqlServer("Server=localhost;User Id=nobody;Password=unused");
const query = vi.mocked(mssql.Request.prototype.query);

/** Each parameterised statement, with its parameters' types and values. */
const statements = () =>
  query.mock.calls.map(([sql], i) => {
    const parameters = Object.values(query.mock.contexts[i].parameters);
    return {
      sql,
      types: Object.fromEntries(parameters.map(({ name, type, length }) => [name, `${type.declaration}(${length})`])),
      values: parameters.map(({ value }) => value),
    };
  });
const conditions = () =>
  statements().map(({ sql }) => /WHERE (.*) ORDER BY/s.exec(sql)[1].replace(/t\.|[[\]]|rowferry_/g, ""));

const int = (name) => ({
  name,
  type: parseType({ native: "int", bytes: 4, precision: 10, scale: 0 }),
  nullable: false,
});
function projectionOf(names, more = {}) {
  const key = names.map(int);
  const columns = [...key, int("amount")];
  const table = { name: { schema: "dbo", name: "item" }, columns, key: names, uniques: [], foreignKeys: [], ...more };
  return { table, columns, key };
}
const ITEM = projectionOf(["id"]);
const scan = (projection, range) => database.read((snapshot) => collect(snapshot.scan(projection, range)));

beforeEach(() => {
  driver.answers = [];
  driver.batches.clear();
  query.mockClear();
});

test("a text parameter is (max) only where its value needs that", async () => {
  const where = { sql: "a = @short AND b = @long", parameters: { short: "x".repeat(4000), long: "x".repeat(4001) } };
  await scan({ ...ITEM, where }, { unseenBy: "scan" });
  expect(statements()[0].types).toEqual({
    short: "nvarchar(4000)",
    long: `nvarchar(${mssql.MAX})`,
    rowferry_scan: "nvarchar(4000)",
  });
});

describe("a range of a composite key is asked level by level", () => {
  test("after a key", async () => {
    await scan(projectionOf(["a", "b", "c"]), { after: [1, 2, 3], limit: 5 });
    expect(conditions()).toEqual([
      "a = @after0 AND b = @after1 AND c > @after2",
      "a = @after0 AND b > @after1",
      "a > @after0",
    ]);
  });

  test("within one tenant", async () => {
    await scan(projectionOf(["a", "b"]), { after: [1, 2], through: [1, 9] });
    expect(conditions()).toEqual(["a = @after0 AND b > @after1 AND a = @through0 AND b <= @through1"]);
  });

  test("backwards", async () => {
    await scan(projectionOf(["a", "b"]), { through: [1, 9], descending: true });
    expect(conditions()).toEqual(["a = @through0 AND b <= @through1", "a < @through0"]);
  });

  test("but not for each column of a table without an index", async () => {
    await scan(projectionOf(["a", "b", "c", "d"], { key: [] }), { after: [1, 2, 3, 4] });
    expect(statements()).toHaveLength(2);
  });
});

describe("no statement locks 5,000 rows and pages", () => {
  const keys = Array.from({ length: 4_500 }, (_, i) => [i * 100]);
  const rows = keys.map(([id]) => [id, 0]);
  const slices = () =>
    statements()
      .filter(({ sql }) => /^(INSERT|DELETE)|UPDLOCK/.test(sql))
      .map(({ sql, values }) => (sql.includes("rowferry_row BETWEEN @") ? values.filter(Number.isInteger) : "all"));

  test.each([
    ["upsert", (transaction) => transaction.upsert(ITEM, rows)],
    ["insert", (transaction) => transaction.insert(ITEM, rows)],
    ["delete", (transaction) => transaction.delete(ITEM, keys)],
    ["markSeen", (transaction) => transaction.markSeen(ITEM, "scan", keys)],
    ["a locking lookup", (transaction) => collect(transaction.lookup(ITEM, keys, { lock: true }))],
  ])("%s", async (_, work) => {
    await database.write(work);
    expect(slices().map(String)).toEqual(["0,1999", "2000,3999", "4000,4499"]);
  });

  test("forgetSeen", async () => {
    await database.write((transaction) => transaction.forgetSeen("scan"));
    expect(statements()[0].sql).toMatch(/WHILE.*TOP \(2000\).*DELETE .* digest <= @through/s);
  });

  test("unless it fills an empty table alone", async () => {
    await database.write((transaction) => transaction.insert({ ...ITEM, mayLockTable: true }, rows));
    expect(slices()).toEqual(["all"]);
  });
});

describe.each(["changeTracking", "trigger"])("capture by %s", (method) => {
  async function tick(since, changed) {
    const tracked = { projection: ITEM, method, since };
    const { name } = triggersFor(ITEM, "keys", false, []).triggers[0];
    driver.batches.clear();
    driver.answers = [
      [/CHANGE_TRACKING_CURRENT_VERSION/, [[[since + 1]], [["dbo", "item", 0, "1"]]]],
      [/LIKE 'rowferry%'/, [[[name, "dbo", "item", false, 1, new Date(0)]]]],
      [/^SELECT COUNT_BIG\(\*\), /, [[[changed, changed]]]],
      [/^SELECT tracker, /, [[[trackerOf(ITEM, "keys"), changed, changed, 0, changed]]]],
      [/SELECT pruned/, [[[since]]]],
    ];
    await database.stampLog(since * 1000);
    await database.read(async (snapshot) => {
      expect(await snapshot.trackingStats([tracked])).toMatchObject([{ changed }]);
      await collect(snapshot.changes(tracked));
      await snapshot.rekeyed(tracked);
    });
    await database.pruneLog(since, since * 1000);
    return [...driver.batches];
  }

  test("sends the same text at every tick", async () => {
    expect(await tick(700, 3)).toEqual(await tick(701, 40));
  });

  test("reads the stamps of many keys without a join, which could scan the changes for each", async () => {
    const tracked = { projection: ITEM, method, since: 1 };
    await database.read((snapshot) => snapshot.changeStamps(tracked, [[1], [2]]));
    const asked = [...driver.batches].filter((sql) => sql.includes("stamp"));
    expect(asked).toEqual([expect.stringContaining("OVER (PARTITION BY key0)")]);
    expect(asked[0]).not.toContain("JOIN");
  });

  test("plans a backlog apart", async () => {
    const usual = await tick(700, 3);
    const own = (await tick(700, 50_000)).filter((sql) => !usual.includes(sql));
    expect(own).toEqual([expect.stringMatching(/(, |> )700\b.* AS changed LEFT JOIN/s)]);
  });
});
