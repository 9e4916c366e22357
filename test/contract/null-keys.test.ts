import { describe, expect, test } from "vitest";
import { ENGINES, PAIRINGS } from "../support/databases.ts";
import { oneLink } from "../support/world.ts";

const SHOP = [
  "CREATE TABLE client (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL)",
  "CREATE TABLE sale (id int NOT NULL PRIMARY KEY, client int NOT NULL, total int NULL)",
  "CREATE VIEW report AS SELECT c.id AS client, s.id AS sale, c.name, s.total FROM client c LEFT JOIN sale s ON s.client = c.id",
  "INSERT INTO client VALUES (1, 'Ann'), (2, 'Bob'), (3, 'Cat'), (4, 'Dan')",
  "INSERT INTO sale VALUES (10, 1, 5), (11, 1, 6)",
];
const REPORT = "SELECT client, sale, name, total FROM report ORDER BY client, sale";
const LIMITS = { pageRows: 2, rangeRows: 1, partRows: 2 };
const view = (key?) => ({ capture: "compare", tables: [{ name: "report", key }] });

async function expectEqual(world) {
  expect(await world.verify()).toMatchObject({ equal: true });
}

describe.each(PAIRINGS)("from %s to %s", (...engines) => {
  test("a view whose key is partly NULL syncs, and goes on syncing without that key", async () => {
    const { source, target, world, options, expectSame } = await oneLink(engines, SHOP, {
      link: view(["sale", "client"]),
      limits: LIMITS,
    });
    const syncAfter = async (...changes) => {
      await source.exec(...changes);
      await world.sync();
      await expectSame(REPORT);
    };
    await world.setup();
    await syncAfter();
    await syncAfter(
      "INSERT INTO client VALUES (5, 'Eve')",
      "UPDATE client SET name = 'Bo' WHERE id = 2",
      "DELETE FROM client WHERE id = 3",
      "UPDATE sale SET client = 4",
    );
    await expectEqual(world);

    await target.exec("UPDATE report SET name = 'x' WHERE client = 1", "INSERT INTO report VALUES (9, NULL, 'x', 1)");
    expect(await world.verify({ repair: true })).toMatchObject({ equal: false });
    await syncAfter();
    await target.exec("DELETE FROM report WHERE client = 2", "INSERT INTO report VALUES (9, NULL, 'x', 1)");
    await world.link().requestResync([]);
    await syncAfter();

    world.configure({ main: { ...options, ...view() } });
    await world.setup();
    await syncAfter("INSERT INTO client VALUES (6, 'Fay')", "DELETE FROM sale WHERE id = 10");
    await expectEqual(world);
    expect((await world.plan()).steps).toEqual([]);
  });
});

describe.each(ENGINES)("on %s", (engine) => {
  const engines = [engine, engine];
  const STOCK = [
    "CREATE TABLE stock (bin nvarchar(9) NULL, item int NOT NULL, n int NULL)",
    "INSERT INTO stock VALUES (NULL, 1, 1), ('a', 1, 2), (NULL, 2, 3)",
  ];
  const link = { tables: [{ name: "stock", key: ["bin", "item"] }] };

  test("triggers follow the rows of a key that is partly NULL, and refuse two that share it", async () => {
    const { source, world, expectSame } = await oneLink(engines, STOCK, { link });
    await (await world.setup()).sync();
    await source.exec(
      "UPDATE stock SET n = 9 WHERE bin IS NULL AND item = 1",
      "UPDATE stock SET bin = 'b' WHERE item = 2",
      "UPDATE stock SET bin = NULL, item = 3 WHERE bin = 'a'",
    );
    await world.sync();
    await expectSame("SELECT * FROM stock ORDER BY item");
    await source.exec("INSERT INTO stock VALUES (NULL, 1, 7)");
    expect(await world.settle()).toMatchObject([{ state: "blocked", code: "key-ambiguous" }]);
  });

  test("a target that forbids NULL in the key is refused until it is made anew", async () => {
    const { target, world, expectSame } = await oneLink(engines, STOCK, {
      link,
      target: ["CREATE TABLE stock (bin nvarchar(9) NOT NULL, item int NOT NULL, n int NULL, PRIMARY KEY (bin, item))"],
    });
    expect((await world.plan()).problems).toMatchObject([{ remedy: expect.stringContaining("drop that table") }]);
    await target.exec("DROP TABLE stock");
    await (await world.setup()).sync();
    await expectSame("SELECT * FROM stock ORDER BY n");
  });

  test("a two-way link refuses a key that has NULL", async () => {
    const { world } = await oneLink(engines, STOCK, { link: { ...link, twoWay: "hubWins" } });
    expect((await world.plan()).problems).toMatchObject([{ code: "key-ambiguous" }]);
  });
});

test("SQLite does not number a row that arrives with NULL for its rowid", async () => {
  const { source, target, world } = await oneLink(["sqlite", "sqlite"], ["CREATE TABLE t (k INTEGER, n)"], {
    link: { tables: [{ name: "t", key: ["k"] }] },
    target: ["CREATE TABLE t (k INTEGER PRIMARY KEY, n)"],
  });
  await (await world.setup()).sync();
  await source.exec("INSERT INTO t VALUES (NULL, 1)");
  expect(await world.settle()).toMatchObject([{ state: "blocked", table: "t" }]);
  expect(await target.rows("SELECT * FROM t")).toEqual([]);
});
