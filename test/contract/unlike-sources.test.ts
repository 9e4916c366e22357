import { describe, expect, test } from "vitest";
import { createDatabase, ENGINES, needs } from "../support/databases.ts";
import { World } from "../support/world.ts";

const STRICT = [
  "CREATE TABLE client (id int NOT NULL PRIMARY KEY, mail nvarchar(9) NOT NULL UNIQUE, tier int NOT NULL)",
  "CREATE TABLE sale (id int NOT NULL PRIMARY KEY, client int NOT NULL REFERENCES client (id))",
  "INSERT INTO client VALUES (1, 'a', 5)",
  "INSERT INTO sale VALUES (1, 1)",
];
const lax = (id = "int") => [
  `CREATE TABLE client (id ${id} NOT NULL PRIMARY KEY, mail nvarchar(20) NULL)`,
  `CREATE TABLE sale (id int NOT NULL PRIMARY KEY, client ${id} NOT NULL)`,
  "INSERT INTO client VALUES (1, 'b'), (2, 'b'), (3, NULL)",
  "INSERT INTO sale VALUES (1, 9)",
];
const link = (from, tables = ["*"]) => ({ from, to: "warehouse", tables, capture: "trigger", add: { site: "@from" } });

describe.each(ENGINES)("a warehouse on %s", (engine) => {
  async function sites(a, b) {
    const databases = {
      a: await createDatabase(engine, ...a),
      b: await createDatabase(engine, ...b),
      warehouse: await createDatabase(engine),
    };
    const expectAll = async () => {
      expect(await databases.warehouse.rows("SELECT mail, tier FROM client ORDER BY mail")).toEqual([
        [null, null],
        ["a", 5],
        ["b", null],
        ["b", null],
      ]);
      expect(await databases.warehouse.rows("SELECT client FROM sale ORDER BY client")).toEqual([[1], [9]]);
    };
    return { databases, expectAll };
  }

  test.each([
    ["strict", STRICT, lax("bigint")],
    ["lax", lax("bigint"), STRICT],
  ])("takes the rows of unlike sources when the %s one is first", async (_, a, b) => {
    const { databases, expectAll } = await sites(a, b);
    const world = new World(databases, { shops: link(["a", "b"]) });
    await (await world.setup()).sync();
    await expectAll();
    expect((await world.plan()).problems).toEqual([]);
  });

  test("takes a laxer source that joins later", async (context) => {
    if (engine === "sqlserver") await needs(context, "a change of nullability");
    const { databases, expectAll } = await sites(STRICT, lax());
    const world = new World(databases, { shops: link(["a"]) });
    await (await world.setup()).sync();
    world.configure({ shops: link(["a", "b"]) });
    await (await world.setup()).sync();
    await expectAll();
    expect((await world.plan()).steps).toEqual([]);
  });

  test.each([
    ["table", "DROP TABLE sale"],
    ["column", "ALTER TABLE client DROP COLUMN mail"],
  ])("gets the rows of every source again when `setup` gives it back a %s", async (_, drop) => {
    const { databases } = await sites(lax(), lax());
    const world = await new World(databases, { shops: link(["a", "b"]) }).setup();
    await world.sync();
    await databases.warehouse.exec(drop);
    await (await world.setup()).sync();
    expect(await databases.warehouse.rows("SELECT site FROM sale ORDER BY site")).toEqual([["a"], ["b"]]);
    expect(await databases.warehouse.rows("SELECT count(mail) FROM client")).toEqual([[4]]);
  });

  test("gets the rows of every source again when one running link gives it back a table", async () => {
    const { databases } = await sites(lax(), lax());
    const world = await new World(databases, { shops: { ...link(["a", "b"]), schemaChanges: "all" } }).setup();
    await world.sync();
    await databases.warehouse.exec("DROP TABLE sale");
    await databases.a.exec("ALTER TABLE sale ADD note int NULL");
    world.now += 120_000;
    await world.sync([world.link()]);
    await world.sync();
    expect(await databases.warehouse.rows("SELECT site FROM sale ORDER BY site")).toEqual([["a"], ["b"]]);
  });

  test("gets the same plan in any order of `from` and of links", async () => {
    const { databases } = await sites(STRICT, lax());
    const stepsOf = async (links) =>
      (await new World(databases, links).plan()).steps.map(({ database, sql }) => ({ database, sql }));
    expect(await stepsOf({ shops: link(["b", "a"]) })).toEqual(await stepsOf({ shops: link(["a", "b"]) }));
    expect(await stepsOf({ y: link("a"), x: link("b") })).toEqual(await stepsOf({ x: link("b"), y: link("a") }));
  });
});
