import { describe, expect, test } from "vitest";
import { SERVER } from "../support/databases.ts";
import { expectQuiet, loadedBranch } from "../support/offices.ts";

const SITES = ["sqlserver", "sqlite", "changeTracking"];
const GUID = "6F9619FF-8B86-D011-B42D-00C04FC964FF";
const schemaOf = (type) => [
  `CREATE TABLE p (k ${type} NOT NULL PRIMARY KEY, v int NULL)`,
  `CREATE TABLE c (k ${type} NOT NULL REFERENCES p (k), n int NOT NULL, PRIMARY KEY (k, n))`,
];

describe.skipIf(!SERVER)("a SQLite branch of a SQL Server hub", () => {
  test("a number or time is rounded as the hub's column would round it, and comes back so", async () => {
    const { hub, branch, world } = await loadedBranch(SITES, {
      hub: ["CREATE TABLE t (id int PRIMARY KEY, amount decimal(9, 2), at datetime)"],
    });
    await branch.exec("INSERT INTO t VALUES (1, 0.1 + 0.2, '2020-01-02 10:00:00.121')");
    expect(await world.sync()).toMatchObject({ held: 0, conflicts: 0 });
    expect(await hub.rows("SELECT amount, at FROM t")).toEqual([[0.3, new Date("2020-01-02T10:00:00.120Z")]]);
    expect(await branch.rows("SELECT amount + 0, at FROM t")).toEqual([
      [0.3, expect.stringMatching(/10:00:00\.120?$/)],
    ]);
    await expectQuiet(world);
  });

  test.each([
    ["datetime2", "2020-01-02T10:00:00"],
    ["datetime", "2020-01-02 10:00:00.121"],
    ["uniqueidentifier", `{${GUID.toLowerCase()}}`],
    ["char(5)", "ab"],
  ])("a %s key spelt %s is one row on both sides, with its child", async (type, key) => {
    const { hub, branch, world } = await loadedBranch(SITES, { hub: schemaOf(type) });
    await branch.exec(`INSERT INTO p VALUES ('${key}', 1); INSERT INTO c VALUES ('${key}', 1)`);
    await world.sync();
    await hub.exec("UPDATE p SET v = 2");
    expect(await world.sync()).toMatchObject({ held: 0, parked: 0, conflicts: 0 });
    for (const site of [hub, branch]) {
      expect(await site.rows("SELECT v, n FROM p LEFT JOIN c ON c.k = p.k")).toEqual([[2, 1]]);
      expect(await site.rows("SELECT COUNT(*) FROM c")).toEqual([[1]]);
    }
    expect(await world.verify()).toMatchObject({ equal: true });
  });

  test.each([
    ["one", "one "],
    ["émile", "Émile"],
  ])("'%s' is not overwritten by a new row '%s', which loses and leaves it its child", async (first, second) => {
    const { branch, world, expectBoth } = await loadedBranch(SITES, {
      hub: [...schemaOf("nvarchar(9)"), `INSERT INTO p VALUES (N'${first}', 1)`],
    });
    await branch.exec(`INSERT INTO p VALUES ('${second}', 2); INSERT INTO c VALUES ('${second}', 1)`);
    expect(await world.sync()).toMatchObject({ held: 0, parked: 0, conflicts: 1 });
    await expectBoth("SELECT k, v FROM p", [[first, 1]]);
    expect(await branch.rows("SELECT COUNT(*) FROM c")).toEqual([[1]]);
    expect(await world.history("p")).toContainEqual(
      expect.objectContaining({ kind: "conflict", row: { k: second, v: "2" } }),
    );
  });

  test("a key that either side respells stays one row", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(SITES, {
      hub: [schemaOf("nvarchar(9)")[0], "INSERT INTO p VALUES (N'émile', 1), (N'zoë', 2)"],
    });
    await hub.exec("UPDATE p SET k = N'Émile' WHERE v = 1");
    await branch.exec("UPDATE p SET k = 'zoË' WHERE v = 2");
    expect(await world.sync()).toMatchObject({ held: 0, parked: 0, conflicts: 0 });
    await expectBoth("SELECT k, v FROM p ORDER BY v", [
      ["Émile", 1],
      ["zoË", 2],
    ]);
  });
});

test.skipIf(!SERVER)("a SQLite hub loses each spelling that its SQL Server branch has given up", async () => {
  const { branch, world, expectBoth } = await loadedBranch(["sqlite", "sqlserver", "trigger"], {
    hub: [schemaOf("TEXT COLLATE NOCASE")[0], "INSERT INTO p VALUES ('É', 1), ('a ', 2), ('c', 3), ('d', 4)"],
  });
  await branch.exec(
    "UPDATE p SET k = N'é' WHERE v = 1; UPDATE p SET k = 'b' WHERE v = 2; INSERT INTO p VALUES ('A', 5)",
    "UPDATE p SET k = 'C' WHERE v = 3; DELETE FROM p WHERE v = 4",
  );
  expect(await world.sync()).toMatchObject({ held: 0, parked: 0, conflicts: 0 });
  await expectBoth("SELECT k, v FROM p ORDER BY v", [
    ["é", 1],
    ["b", 2],
    ["C", 3],
    ["A", 5],
  ]);
});
