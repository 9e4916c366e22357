import { describe, expect, test } from "vitest";
import { ENGINES, SERVER } from "../support/databases.ts";
import { expectQuiet, hubAndBranch, loadedBranch } from "../support/offices.ts";
import { oneLink } from "../support/world.ts";

const SCHEMA = [
  "CREATE TABLE sale (id AUTO_KEY, name nvarchar(20) NOT NULL)",
  `CREATE TABLE line (sale int NOT NULL REFERENCES sale (id) ON DELETE CASCADE, id int IDENTITY NOT NULL,
    item nvarchar(20) NOT NULL, qty int NULL, PRIMARY KEY (sale, id))`,
];
const sale = (name) => `INSERT INTO sale (name) VALUES ('${name}')`;
const line = (name, item) => `INSERT INTO line (sale, item) SELECT id, '${item}' FROM sale WHERE name = '${name}'`;
const move = (item, name) =>
  `UPDATE line SET sale = (SELECT id FROM sale WHERE name = '${name}') WHERE item = '${item}'`;
const FILLED = [...SCHEMA, sale("Ann"), line("Ann", "hat"), line("Ann", "cap")];
const LINES = "SELECT s.name, l.item, l.qty FROM line l JOIN sale s ON s.id = l.sale ORDER BY l.item";

describe.skipIf(!SERVER)("a key of a parent's id and an identity", () => {
  test.each([
    ["sqlserver", "changeTracking", SCHEMA],
    ["sqlserver", "trigger", []],
    ["sqlite", "changeTracking", []],
  ])("is mapped while both sites enter lines, with a branch on %s and %s", async (engine, capture, tables) => {
    const { hub, branch, world, expectBoth } = await loadedBranch(
      ["sqlserver", engine, capture],
      { hub: FILLED, branch: tables },
      { ids: "mapped" },
    );
    expect((await world.plan()).steps).toEqual([]);
    await hub.exec(line("Ann", "belt"), sale("Bob"), line("Bob", "tie"));
    await branch.exec(
      line("Ann", "sock"),
      sale("Cat"),
      line("Cat", "vest"),
      "UPDATE line SET qty = 2 WHERE item = 'hat'",
    );
    await world.sync();
    await hub.exec(move("sock", "Cat"), "DELETE FROM line WHERE item = 'cap'");
    await branch.exec(move("belt", "Bob"), "UPDATE line SET qty = 5 WHERE item = 'sock'");
    expect(await world.sync()).toMatchObject({ conflicts: 0, held: 0 });
    await expectBoth(LINES, [
      ["Bob", "belt", null],
      ["Ann", "hat", 2],
      ["Cat", "sock", 5],
      ["Bob", "tie", null],
      ["Cat", "vest", null],
    ]);
    await expectQuiet(world);
  });

  test.each(ENGINES)("is mapped one way, beside the own rows of a target on %s", async (engine) => {
    const { source, target, world } = await oneLink(["sqlserver", engine], FILLED, {
      link: { ids: "mapped", capture: "changeTracking" },
    });
    await (await world.setup()).sync();
    expect((await world.plan()).steps).toEqual([]);
    await target.exec(line("Ann", "own"));
    await source.exec(sale("Bob"), line("Bob", "tie"), move("hat", "Bob"), "DELETE FROM line WHERE item = 'cap'");
    await world.sync();
    expect(await target.rows(LINES)).toEqual([
      ["Bob", "hat", null],
      ["Ann", "own", null],
      ["Bob", "tie", null],
    ]);
  });

  test("is refused where the identity repeats, with an entry that works", async () => {
    const repeat = `SET IDENTITY_INSERT line ON; INSERT INTO line (sale, id, item) VALUES (2, 1, 'tie'); SET IDENTITY_INSERT line OFF`;
    const { hub, world, options, expectBoth } = await hubAndBranch(
      ["sqlserver", "sqlserver", "trigger"],
      { hub: [...FILLED, sale("Bob"), repeat] },
      { ids: "mapped" },
    );
    const { problems } = await world.plan();
    expect(problems).toMatchObject([{ table: "dbo.line", code: "ids-untranslatable" }]);
    world.configure({ main: { ...options, tables: ["*", JSON.parse(problems[0].remedy.match(/{.*}/)[0])] } });
    await (await world.setup()).sync();
    await expectBoth(LINES, await hub.rows(LINES));
  });
});
