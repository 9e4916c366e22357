import { describe, expect, test } from "vitest";
import { ENGINES } from "../support/databases.ts";
import { loadedLink, oneLink } from "../support/world.ts";

const FAMILY = [
  "CREATE TABLE parent (id AUTO_KEY, name nvarchar(9) NULL, r nvarchar(1) NULL)",
  "CREATE TABLE child (id int NOT NULL PRIMARY KEY, parent int NULL REFERENCES parent (id), r nvarchar(1) NULL)",
  "INSERT INTO parent (name, r) VALUES ('one', 'N'), ('two', 'S')",
  "INSERT INTO child VALUES (1, 1, 'N')",
];
const NORTH = ["parent", "child"].map((name) => ({ name, where: "r = 'N'" }));
const PARENTS = "SELECT c.id, p.name FROM child c LEFT JOIN parent p ON p.id = c.parent ORDER BY c.id";

describe.each(ENGINES)("filters and changed options on %s", (engine) => {
  const [pairing, way] = [
    [engine, engine],
    [engine, "trigger"],
  ];

  test.each(["keep", "mapped"])("a parent leaves and enters a `where` without its child (%s ids)", async (ids) => {
    const tables = [{ ...NORTH[0], ids }, NORTH[1]];
    const { source, target, world } = await loadedLink(way, FAMILY, { link: { tables } });
    await source.exec("UPDATE parent SET r = 'S'", "INSERT INTO child VALUES (2, 2, 'N')");
    await world.sync();
    expect((await target.rows(PARENTS)).join(" ")).toBe("1, 2,");
    expect(await world.verify()).toMatchObject({ equal: true });
    if (ids === "mapped") await target.exec("INSERT INTO parent (name, r) VALUES ('own', 'N')");
    await source.exec("UPDATE parent SET r = 'N'");
    await world.sync();
    expect((await target.rows(PARENTS)).join(" ")).toBe("1,one 2,two");
  });

  test.each([
    ["is taken out of the link", ["parent"], "DELETE FROM child; DELETE FROM parent WHERE id = 1"],
    ["and its parent get a `where`", NORTH, "UPDATE parent SET r = 'S'"],
  ])("setup drops the foreign key that it made when the child %s", async (_, tables, change) => {
    const { source, target, world, options } = await loadedLink(way, FAMILY);
    world.configure({ main: { ...options, tables } });
    await (await world.setup()).sync();
    expect((await world.plan()).steps).toEqual([]);
    await source.exec(change);
    await world.sync();
    expect(await target.rows(PARENTS)).toEqual([[1, null]]);
  });

  test("setup leaves the target's own foreign key alone", async () => {
    const { target, world, options } = await loadedLink(way, FAMILY, { target: FAMILY.slice(0, 2) });
    world.configure({ main: { ...options, tables: ["parent"] } });
    await world.setup();
    await expect(target.exec("DELETE FROM parent")).rejects.toThrow(/foreign key|reference/i);
  });

  test("a `where` with a subquery is refused", async () => {
    const tables = [NORTH[0], { name: "child", where: "parent IN (SELECT id FROM parent WHERE r = 'N')" }];
    const { world } = await oneLink(pairing, FAMILY, { link: { tables } });
    expect((await world.plan()).problems).toMatchObject([
      { code: "option-unusable", cause: expect.stringContaining("has a subquery") },
    ]);
  });

  test("when `append` becomes `mirror`, rows that were deleted meanwhile go, and are kept", async () => {
    const { source, target, world, options } = await loadedLink(way, FAMILY, { link: { apply: "append" } });
    await source.exec("DELETE FROM parent WHERE id = 2");
    await world.sync();
    expect(await target.rows("SELECT id FROM parent ORDER BY id")).toEqual([[1], [2]]);
    world.configure({ main: { ...options, apply: "mirror" } });
    await (await world.setup()).sync();
    expect(await target.rows("SELECT id FROM parent")).toEqual([[1]]);
    expect(JSON.stringify(await world.history("parent"))).toContain("two");
  });

  test("a view is called a view, on either side", async () => {
    const view = "CREATE VIEW names AS SELECT id, name FROM parent";
    const { world, options } = await oneLink(pairing, [...FAMILY, view], { target: [FAMILY[0], view] });
    for (const [table, side] of [
      ["names", "source"],
      [{ name: "child", as: "names" }, "target"],
    ]) {
      world.configure({ main: { ...options, tables: [table] } });
      expect((await world.plan()).problems[0].cause).toContain(`names in ${side} is a view`);
    }
  });

  test("a row of the target's own falls back to its default when its parent goes during a load", async () => {
    const note =
      "CREATE TABLE note (id int NOT NULL PRIMARY KEY, staff int DEFAULT 3 REFERENCES staff (id) ON DELETE SET DEFAULT)";
    const staff = "CREATE TABLE staff (id int NOT NULL PRIMARY KEY, boss int NULL REFERENCES staff (id))";
    const { source, target, world } = await loadedLink(
      way,
      [staff, "INSERT INTO staff VALUES (1, NULL), (2, NULL), (3, NULL)"],
      {
        target: [staff, note],
        limits: { pageRows: 1 },
      },
    );
    await target.exec("INSERT INTO note VALUES (1, 2)");
    await source.exec("INSERT INTO staff VALUES (9, NULL), (0, 9)", "DELETE FROM staff WHERE id = 2");
    await world.link().requestResync([]);
    await world.sync();
    expect(await target.rows("SELECT id, staff FROM note")).toEqual([[1, 3]]);
  });

  test("a new branch gets the hub's ON DELETE SET DEFAULT", async () => {
    const schema = [
      "CREATE TABLE kind (id int NOT NULL PRIMARY KEY)",
      "CREATE TABLE item (id int NOT NULL PRIMARY KEY, kind int DEFAULT 1 REFERENCES kind (id) ON DELETE SET DEFAULT)",
      "INSERT INTO kind VALUES (1), (2); INSERT INTO item VALUES (1, 2)",
    ];
    const { source, target, world } = await loadedLink(way, schema, { link: { twoWay: "hubWins" } });
    await target.exec("DELETE FROM kind WHERE id = 2");
    await world.sync();
    expect(await source.rows("SELECT i.kind, k.id FROM item i CROSS JOIN kind k")).toEqual([[1, 1]]);
  });
});

describe.each(ENGINES)("a self-referencing table on %s", (engine) => {
  const STAFF = "CREATE TABLE staff (id AUTO_KEY, name nvarchar(9) NOT NULL, boss int NULL REFERENCES staff (id))";
  const SOURCE = [
    STAFF,
    `INSERT INTO staff (name) VALUES ${Array.from({ length: 9 }, (_, i) => `('s${i}')`)}`,
    "UPDATE staff SET boss = id + 3 WHERE id < 7",
  ];
  const BOSSES = "SELECT s.name, b.name FROM staff s LEFT JOIN staff b ON b.id = s.boss ORDER BY s.name";
  const batchSizes = (world) => world.events.filter(({ type }) => type === "captured").map(({ rows }) => rows);

  test.each([
    { onRefused: "park" },
    { ids: "mapped" },
    { ids: "mapped", onRefused: "park" },
    { twoWay: "hubWins", ids: "keep" },
    { twoWay: "hubWins", ids: "mapped" },
    { twoWay: "hubWins", ids: "temporary" },
  ])("loads in pages with %o", async (link) => {
    const { target, world, expectSame } = await loadedLink([engine, "trigger"], SOURCE, {
      link,
      limits: { pageRows: 2 },
    });
    expect(Math.max(...batchSizes(world))).toBe(2);
    await expectSame(BOSSES);
    expect(await world.verify()).toMatchObject({ equal: true });
    await expect(target.exec("UPDATE staff SET boss = 99")).rejects.toThrow(/foreign key/i);
  });

  test("a row that the target's application adds during the load takes no id that is spoken for", async () => {
    const plain = engine === "sqlite" ? STAFF.replace("AUTO_KEY", "INTEGER PRIMARY KEY") : STAFF;
    const options = { link: { ids: "mapped" }, limits: { pageRows: 2 }, target: [plain] };
    const { source, target, world } = await oneLink([engine, engine], SOURCE, options);
    await (await world.setup()).tick();
    let asked = 0;
    await world.link().handle(world.storage.queue.shift().message, () => asked++ > 0);
    expect((await target.rows(BOSSES)).length).toBeLessThan(9);
    await target.exec("INSERT INTO staff (name) VALUES ('own')");
    await world.sync();
    expect(await target.rows(BOSSES)).toEqual([["own", null], ...(await source.rows(BOSSES))]);
  });

  test("the rows under a parked one are parked too, whichever page they came in", async () => {
    const strict = STAFF.replace("NOT NULL", "NOT NULL CHECK (name <> 's6')");
    const options = { link: { onRefused: "park" }, limits: { pageRows: 2 }, target: [strict] };
    const { source, target, world, expectSame } = await oneLink([engine, engine], SOURCE, options);
    await (await world.setup()).settle();
    expect((await target.rows("SELECT id FROM staff ORDER BY id")).join()).toBe("2,3,5,6,8,9");
    await source.exec("UPDATE staff SET name = 'fine' WHERE id = 7");
    await world.sync();
    await expectSame(BOSSES);
  });

  test("a parked change is not replaced by the older row that a reload leaves without a parent", async () => {
    const strict = STAFF.replace("NOT NULL", "NOT NULL CHECK (name <> 'bad')");
    const options = { link: { onRefused: "park" }, limits: { pageRows: 1 }, target: [strict] };
    const rows = "INSERT INTO staff (name) VALUES ('old boss'), ('clerk'), ('new boss'), ('other')";
    const { source, target, world } = await loadedLink([engine, "trigger"], [STAFF, rows], options);
    await source.exec("UPDATE staff SET boss = 1 WHERE id = 2");
    await world.sync();
    await source.exec("UPDATE staff SET name = 'bad', boss = 3 WHERE id = 2", "DELETE FROM staff WHERE id = 1");
    // A parent in a later page keeps the foreign key suspended until the reload ends.
    await source.exec("INSERT INTO staff (name) VALUES ('top')", "UPDATE staff SET boss = 5 WHERE id = 3");
    await world.link().requestResync([]);
    await world.settle();
    expect(await target.rows("SELECT id FROM staff ORDER BY id")).toEqual([[3], [4], [5]]);
    expect(await world.history("staff", "2")).toMatchObject([{ kind: "parked", row: { name: "bad", boss: "3" } }]);
  });
});

describe.each(ENGINES)("capture without tracking on %s", (engine) => {
  const way = [engine, "trigger"];
  const LOGGED = [
    "CREATE TABLE seat (id int NOT NULL PRIMARY KEY, code nvarchar(9) NOT NULL UNIQUE)",
    "CREATE TABLE tape (n int NOT NULL PRIMARY KEY, pk int NOT NULL, val nvarchar(9) NULL)",
    "INSERT INTO seat VALUES (1, 'a'), (2, 'b'), (3, 'c')",
  ];
  const KEYS = "SELECT n AS id, 'seat' AS [table], pk AS [key] FROM tape";
  const VALUES = KEYS.replace(" FROM", ", CASE WHEN val IS NOT NULL THEN 'code' END AS [column], val AS value FROM");
  const SEATS = "SELECT id, code FROM seat ORDER BY id";
  const logged = (log, limits?) => loadedLink(way, LOGGED, { link: { tables: ["seat"], capture: { log } }, limits });

  test.each([KEYS, VALUES])("a log that was empty, and is purged unread, causes a reload", async (log) => {
    const { source, world, expectSame } = await logged(log);
    await source.exec(
      "UPDATE seat SET code = 'x' WHERE id = 1; UPDATE seat SET code = 'y' WHERE id = 2",
      "INSERT INTO tape VALUES (1, 1, 'x'), (2, 2, 'y'); DELETE FROM tape WHERE n = 1",
    );
    await world.sync();
    await world.sync();
    await expectSame(SEATS);
    expect(world.events.filter(({ type }) => type === "reloading")).toHaveLength(1);
  });

  test("a log of values is not cut between two rows that swap a unique value", async () => {
    const { source, target, world } = await logged(VALUES, { pageRows: 1 });
    await source.exec("INSERT INTO tape VALUES (1, 1, 'b'), (2, 2, 'a')");
    await world.sync();
    expect((await target.rows(SEATS)).join(" ")).toBe("1,b 2,a 3,c");
  });

  test("a log of values is not cut between a row's change and its delete", async () => {
    const { source, world, expectSame } = await logged(VALUES, { pageRows: 1 });
    await source.exec(
      "DELETE FROM seat WHERE id = 1",
      "INSERT INTO tape VALUES (1, 1, 'c'), (2, 2, 'b'), (3, 1, NULL)",
    );
    await world.sync();
    await expectSame(SEATS);
  });

  test.each([
    ["datetime2", (time) => new Date(time).toISOString().slice(0, 19)],
    ["date", (time) => new Date(time).toISOString().slice(0, 10)],
  ])("a row dated ahead in a %s hides no later one", async (type, spell) => {
    const HOUR = 3_600_000;
    const schema = [`CREATE TABLE reading (id int NOT NULL PRIMARY KEY, at ${type} NOT NULL)`];
    const { source, world, expectSame } = await loadedLink(way, schema, { link: { capture: { watermark: ["at"] } } });
    for (const [id, hours] of [-100, 0, 24 * 365 * 50, 0, 0, 30, 0, 0, 0, 0, 5, 0].entries()) {
      await source.exec(`INSERT INTO reading VALUES (${id}, '${spell(world.now + hours * HOUR)}')`);
      await world.sync();
      await expectSame("SELECT id FROM reading ORDER BY id");
      world.now += id === 10 ? HOUR : 9 * HOUR;
    }
    const batches = world.events.filter(({ type }) => type === "captured").length;
    world.now += 50 * HOUR;
    await world.sync();
    expect(world.events.filter(({ type }) => type === "captured")).toHaveLength(batches);
  });
});
