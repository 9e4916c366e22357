import { describe, expect, test } from "vitest";
import { runPlan } from "../../lib/app/setup.ts";
import { createDatabase, ENGINES, PAIRINGS } from "../support/databases.ts";
import { storedIn } from "../support/stored.ts";
import { oneLink, World } from "../support/world.ts";

const VISIT = "CREATE TABLE visit (host nvarchar(20) NOT NULL, day date NULL, page nvarchar(20) NULL)";
const WEEK = `CREATE TABLE weekly (host nvarchar(20) NOT NULL, yr int NOT NULL, wk int NOT NULL, hits int NOT NULL,
  PRIMARY KEY (host, yr, wk))`;
const BY_DAY = { capture: { watermark: ["day"] }, apply: "append" };
const PAGES = "SELECT host, page FROM visit ORDER BY host, page";

describe.each(PAIRINGS)("watermark capture, %s to %s", (...pairing) => {
  test("picks up late rows of the boundary day in a table without a key, equal rows too", async () => {
    const { source, world, expectSame } = await oneLink(
      pairing,
      [
        VISIT,
        `INSERT INTO visit VALUES ('a', NULL, 'undated'), ('a', '2029-01-01', 'x'), ('a', '2029-01-01', 'x'),
          ('a', '2029-01-01', 'x'), ('a', '2029-01-02', 'y'), ('a', '2029-01-02', NULL)`,
      ],
      { link: BY_DAY, limits: { pageRows: 2, partRows: 2 } },
    );
    const { captured } = await (await world.setup()).sync();
    await expectSame(PAGES);
    expect(await world.sync()).toMatchObject({ captured });

    await source.exec("INSERT INTO visit VALUES ('a', '2029-01-02', 'y'), ('a', '2029-01-02', NULL)");
    await world.sync();
    await source.exec("INSERT INTO visit VALUES ('a', '2029-01-02', 'late'), ('a', '2029-01-03', 'z')");
    await world.sync();
    await expectSame(PAGES);
    await world.link().requestResync([]);
    await world.sync();
    await expectSame(PAGES);
    expect(await world.verify()).toMatchObject({ equal: true });
    expect(await source.adapter.describe()).toHaveLength(1);
  });
});

describe.each(ENGINES)("sites on %s", (engine) => {
  const pairing = [engine, engine];

  test("a watermark misses backdated and undated rows and says so; a repair brings them", async () => {
    const { source, target, world, expectSame } = await oneLink(pairing, [VISIT], { link: BY_DAY });
    await (await world.setup()).sync();
    for (const day of ["NULL", "NULL", "'2029-01-05'"]) {
      await source.exec(`INSERT INTO visit VALUES ('a', ${day}, 'x')`);
      await world.sync();
    }
    await expectSame(PAGES);

    await source.exec("INSERT INTO visit VALUES ('a', '2029-01-01', 'backdated'), ('a', NULL, 'x')");
    expect(JSON.stringify(await world.sync())).toContain("rows dated before");
    expect(await target.rows(PAGES)).toHaveLength(3);
    expect(await world.verify()).toMatchObject({ equal: false });
    await world.verify({ repair: true });
    await world.sync();
    await expectSame(PAGES);
  });

  test("an archive keeps what the source purges, and follows a boundary that moves back", async () => {
    const { source, target, world } = await oneLink(
      pairing,
      [VISIT, "INSERT INTO visit VALUES ('a', '2029-01-01', 'x'), ('a', '2099-01-01', 'typo')"],
      { link: BY_DAY },
    );
    await (await world.setup()).sync();
    await source.exec("DELETE FROM visit WHERE page = 'typo'", "INSERT INTO visit VALUES ('a', '2029-01-02', 'y')");
    await world.sync();
    await source.exec("INSERT INTO visit VALUES ('a', '2029-01-04', 'next')");
    await world.sync();
    await source.exec("DELETE FROM visit");
    await world.link().requestResync([]);
    await world.sync();
    expect(await target.rows("SELECT page FROM visit ORDER BY day")).toEqual([["x"], ["y"], ["next"], ["typo"]]);
  });

  test("three sites exchange their own rows with no echo, no duplicates and no tracking", async () => {
    const hosts = ["10.0.0.1", "10.0.0.2", "10.0.0.3"];
    const sites = [];
    for (const host of hosts) {
      const rows = `INSERT INTO visit VALUES ('${host}', '2029-12-30', 'x'); INSERT INTO weekly VALUES ('${host}', 2029, 52, 1)`;
      sites.push(await createDatabase(engine, VISIT, WEEK, rows));
    }
    const names = ["a", "b", "c"];
    const world = new World(Object.fromEntries(names.map((name, i) => [name, [sites[i], { id: hosts[i] }]])), {
      mesh: {
        from: names,
        to: names,
        where: "host = @from",
        ...BY_DAY,
        tables: ["visit", { name: "weekly", capture: { watermark: ["yr", "wk"] } }],
      },
    });
    expect(world.links).toHaveLength(6);
    expect(JSON.stringify((await world.plan()).steps)).not.toMatch(/trigger|change_tracking/i);
    await (await world.setup()).sync();

    await sites[0].exec(
      "INSERT INTO visit VALUES ('10.0.0.1', '2029-12-30', 'x')",
      "UPDATE weekly SET hits = 2 WHERE host = '10.0.0.1'; INSERT INTO weekly VALUES ('10.0.0.1', 2030, 1, 7)",
    );
    await world.sync();
    await world.sync();
    for (const site of sites) {
      expect((await site.rows(PAGES)).map(([host]) => host)).toEqual([hosts[0], ...hosts]);
      expect((await site.rows("SELECT hits FROM weekly ORDER BY host, yr")).flat()).toEqual([2, 7, 1, 1]);
    }
    const statuses = await world.settle();
    expect(statuses.map(({ captured }) => captured)).toEqual([2, 2, 1, 1, 1, 1]);
  });

  test("all of a batch's tables commit together or not at all", async () => {
    const { source, target, world } = await oneLink(pairing, [VISIT, WEEK], {
      link: { ...BY_DAY, tables: ["visit", { name: "weekly", capture: { watermark: ["yr", "wk"] } }] },
      target: [WEEK.replace("hits int NOT NULL", "hits int NOT NULL CHECK (hits >= 0)")],
    });
    await (await world.setup()).sync();
    await source.exec(
      "INSERT INTO visit VALUES ('a', '2029-01-01', 'x'); INSERT INTO weekly VALUES ('a', 2029, 1, -1)",
    );
    expect(await world.settle()).toMatchObject([{ state: "blocked" }]);
    expect(await target.rows(PAGES)).toEqual([]);
  });

  describe("consolidation", () => {
    const SALE = `CREATE TABLE sale (shop int NOT NULL, id int NOT NULL, state nvarchar(9) NOT NULL, amount int NULL,
      card nvarchar(20) NULL, PRIMARY KEY (shop, id))`;
    const ALL = "SELECT shop, id, total FROM all_sales ORDER BY shop, id";

    async function shops() {
      const shop = (n) =>
        createDatabase(
          engine,
          SALE,
          `INSERT INTO sale VALUES (${n}, 1, 'paid', ${n}0, 'hush'), (${n}, 2, 'open', 0, 'hush')`,
        );
      const [one, two, head] = [await shop(1), await shop(2), await createDatabase(engine)];
      const sale = { name: "sale", as: "all_sales", columns: { amount: "total", card: false } };
      const where = "shop = @from AND state = 'paid'";
      const world = new World(
        { one: [one, { id: 1 }], two: [two, { id: 2 }], head },
        { sales: { from: ["one", "two"], to: "head", tables: [sale], where, capture: "trigger" } },
      );
      await (await world.setup()).sync();
      return { one, two, head, world };
    }

    test("a row enters and leaves the mirror with its filter, and an omitted column is stored nowhere", async () => {
      const { one, two, head, world } = await shops();
      await one.exec("UPDATE sale SET state = CASE id WHEN 1 THEN 'void' ELSE 'paid' END, card = 'hush hush'");
      await two.exec("INSERT INTO sale VALUES (1, 2, 'paid', 99, NULL)", "DELETE FROM sale WHERE shop = 1");
      await world.sync();
      await world.verify();
      expect(await head.rows(ALL)).toEqual([
        [1, 2, 0],
        [2, 1, 20],
      ]);
      expect(storedIn(world)).toContain("paid");
      expect(storedIn(world)).not.toMatch(/hush|void/);
      expect(JSON.stringify(await head.adapter.describe())).not.toContain("card");
      expect((await world.plan()).steps).toEqual([]);
    });

    test("verify, repair and reload stay inside the filter", async () => {
      const { head, world } = await shops();
      const spoil = () => head.exec("UPDATE all_sales SET total = -1; INSERT INTO all_sales VALUES (1, 8, 'paid', 8)");
      const mended = [
        [1, 1, 10],
        [1, 9, -1],
        [2, 1, -1],
      ];
      await head.exec("INSERT INTO all_sales VALUES (1, 9, 'draft', 9)");
      await spoil();
      expect((await world.verify({ repair: true })).tables).toMatchObject([{ count: 2 }]);
      await world.sync();
      expect(await head.rows(ALL)).toEqual(mended);

      await spoil();
      await world.link().requestResync([]);
      await world.sync();
      expect(await head.rows(ALL)).toEqual(mended);
    });

    test("a row outside the filter is not overwritten by one with its key", async () => {
      const { one, head, world } = await shops();
      await head.exec("INSERT INTO all_sales VALUES (1, 2, 'draft', 9)");
      await one.exec("UPDATE sale SET state = 'paid'");
      expect(await world.settle()).toMatchObject([{ state: "blocked", key: '["1","2"]' }, { state: "ok" }]);
      expect(await head.rows("SELECT state FROM all_sales WHERE id = 2")).toEqual([["draft"]]);
    });
  });

  test("a chain of links is set up in one run, and carries changes to its end", async () => {
    const first = await createDatabase(engine, WEEK, "INSERT INTO weekly VALUES ('a', 2029, 1, 1), ('a', 2029, 2, 2)");
    const [middle, last] = [await createDatabase(engine), await createDatabase(engine)];
    const link = { tables: ["*"], capture: "trigger" };
    const world = new World(
      { first, middle, last },
      { onward: { from: "middle", to: "last", ...link }, inward: { from: "first", to: "middle", ...link } },
    );
    await runPlan(await world.plan(), () => world.plan());
    expect((await world.plan()).steps).toEqual([]);
    await world.sync();
    await first.exec("DELETE FROM weekly WHERE wk = 1; UPDATE weekly SET hits = 3");
    await world.sync();
    await world.sync();
    expect(await last.rows("SELECT * FROM weekly")).toEqual([["a", 2029, 2, 3]]);
  });

  test("`append` follows updates and never deletes; `key` matches rows of a table with no primary key", async () => {
    const { source, target, world } = await oneLink(
      pairing,
      ["CREATE TABLE tag (code nvarchar(9) NULL, uses int NULL)", "INSERT INTO tag VALUES ('a', 1), ('b', 1)"],
      { link: { key: ["CODE"], apply: "append" } },
    );
    await (await world.setup()).sync();
    await source.exec("DELETE FROM tag WHERE code = 'a'; UPDATE tag SET uses = 2");
    await world.sync();
    expect((await target.rows("SELECT * FROM tag ORDER BY code")).flat()).toEqual(["a", 1, "b", 2]);
    await source.exec("INSERT INTO tag VALUES ('b', 3)");
    expect(await world.settle()).toMatchObject([{ state: "blocked", key: "b" }]);
  });

  test.each([
    ["1h", 1],
    ["manual", 0],
  ])("`every` %s captures only when that is due, or when asked", async (every, afterAnHour) => {
    const { source, target, world } = await oneLink(pairing, [WEEK], { link: { every } });
    await (await world.setup()).sync();
    await source.exec("INSERT INTO weekly VALUES ('a', 2029, 1, 1)");
    const rowsAfter = async (wait) => {
      world.now += wait;
      await world.tick();
      await world.deliver();
      return (await target.rows("SELECT * FROM weekly")).length;
    };
    expect([await rowsAfter(600_000), await rowsAfter(3_000_000)]).toEqual([0, afterAnHour]);
    await world.link().requestSync();
    expect(await rowsAfter(0)).toBe(1);
  });

  test("`explain` shows each side's SQL, with the filter and the target's names and without an omitted column", async () => {
    const { world } = await oneLink(pairing, [VISIT, WEEK], {
      link: {
        where: "host <> 'test'",
        tables: [
          { name: "visit", ...BY_DAY, columns: { page: false } },
          { name: "weekly", as: "totals" },
        ],
      },
    });
    await expect(world.link().explain()).rejects.toMatchObject({ problem: { code: "not-set-up" } });
    const statements = await (await world.setup()).link().explain();
    const sqlOf = (side) => statements.flatMap(({ database, sql }) => (database === side ? sql : [])).join("\n");
    expect(sqlOf("source")).toMatch(/host <> 'test'/);
    expect(sqlOf("target")).toMatch(/INSERT INTO \S*totals/);
    expect(sqlOf("target")).not.toMatch(/DELETE[^;]*visit/);
    expect(sqlOf("source") + sqlOf("target")).not.toMatch(/[["]page[\]"]/);
  });
});
