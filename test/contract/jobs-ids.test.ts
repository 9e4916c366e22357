import { describe, expect, test } from "vitest";
import { createDatabase, ENGINES, PAIRINGS, SERVER } from "../support/databases.ts";
import { oneLink, World } from "../support/world.ts";

const PERSON =
  "CREATE TABLE person (id AUTO_KEY, guid nvarchar(36) NOT NULL, name nvarchar(20) NOT NULL, boss int NULL REFERENCES person (id))";
const PHONE = `CREATE TABLE phone (person int NOT NULL REFERENCES person (id), kind nvarchar(9) NOT NULL, digits nvarchar(9) NULL,
  PRIMARY KEY (person, kind))`;
const add = (guid, name = guid, boss = null) =>
  `INSERT INTO person (guid, name, boss) VALUES ('${guid}', '${name}', ${boss})`;
const SOURCE = [
  PERSON,
  PHONE,
  add("g1"),
  add("g2", "g2", 1),
  "INSERT INTO phone VALUES (1, 'home', '11'), (2, 'home', '22')",
];
const TARGET = [PERSON, PHONE, add("own"), "INSERT INTO phone VALUES (1, 'home', '00')"];
/** The same on both sides exactly when every reference has been translated. */
const SHARED = [
  `SELECT p.guid, p.name, b.guid FROM person p LEFT JOIN person b ON b.id = p.boss WHERE p.guid NOT LIKE 'own%' ORDER BY p.guid`,
  `SELECT guid, kind, digits FROM phone JOIN person ON id = person WHERE guid NOT LIKE 'own%' ORDER BY guid, kind`,
];
const OWN = "SELECT id, name, digits FROM person JOIN phone ON id = person WHERE guid = 'own'";
const BY_GUID = { ids: "mapped", tables: [{ name: "person", key: ["guid"] }, "phone"] };

describe.each(PAIRINGS)("mapped ids, %s to %s", (...pairing) => {
  test("translates self-references and composite child keys, and leaves the target's own rows alone", async () => {
    const { source, target, world, expectSame } = await oneLink(pairing, SOURCE, {
      link: { ids: "mapped" },
      target: TARGET,
      limits: { pageRows: 1 },
    });
    await (await world.setup()).sync();
    await expectSame(...SHARED);
    await target.exec(add("own2"));
    await source.exec(
      add("g3"),
      "UPDATE person SET boss = 3 WHERE id = 1; INSERT INTO phone VALUES (3, 'work', '33')",
      "DELETE FROM phone WHERE person = 2; DELETE FROM person WHERE id = 2",
    );
    await world.sync();
    await expectSame(...SHARED);
    expect(await world.verify()).toMatchObject({ equal: true });
    await world.link().requestResync([]);
    await world.sync();
    await expectSame(...SHARED);
    expect(await target.rows(OWN)).toEqual([[1, "own", "00"]]);
    expect((await target.rows("SELECT id, guid FROM person ORDER BY id")).join(" ")).toBe("1,own 2,g1 4,own2 5,g3");
  });
});

describe.each(ENGINES)("mapped ids on %s", (engine) => {
  const pairing = [engine, engine];

  test("with `key`, a row that the target already has keeps its id", async () => {
    const { source, target, world, expectSame } = await oneLink(pairing, SOURCE, {
      link: BY_GUID,
      target: [...TARGET, add("g2", "stale")],
    });
    expect((await world.plan()).problems[0].code).toBe("target-not-empty");
    await (await world.setup({ adopt: true })).sync();
    await expectSame(...SHARED);
    await source.exec("INSERT INTO phone VALUES (2, 'work', '23')");
    await world.sync();
    await source.exec(
      "DELETE FROM phone WHERE person = 2; DELETE FROM person WHERE id = 2",
      add("g2", "again", 1),
      "INSERT INTO phone VALUES (3, 'home', '33')",
    );
    await world.sync();
    await expectSame(...SHARED);
    expect(await target.rows("SELECT id FROM person WHERE guid = 'g2'")).toEqual([[2]]);
    expect(await target.rows(OWN)).toEqual([[1, "own", "00"]]);
  });

  test("a `key` that passes from one row to a new one takes no children with it", async () => {
    const { source, world, expectSame } = await oneLink(pairing, SOURCE, { link: BY_GUID });
    await (await world.setup()).sync();
    await source.exec("UPDATE person SET guid = 'g9' WHERE id = 2", add("g2", "heir"));
    await world.sync();
    await expectSame(...SHARED);
  });

  test("two rows of the source with one `key` are not merged", async () => {
    const { source, target, world } = await oneLink(pairing, SOURCE, { link: BY_GUID });
    await (await world.setup()).sync();
    await source.exec(add("g2", "twin"));
    expect(await world.settle()).toMatchObject([{ state: "blocked", key: "3" }]);
    expect(await target.rows("SELECT name FROM person WHERE guid = 'g2'")).toEqual([["g2"]]);
  });

  test("verify and repair go through the map", async () => {
    const { target, world, expectSame } = await oneLink(pairing, SOURCE, { link: { ids: "mapped" }, target: TARGET });
    await (await world.setup()).sync();
    await target.exec(
      "DELETE FROM phone WHERE person = 3; DELETE FROM person WHERE id = 3",
      "UPDATE person SET boss = 1 WHERE id = 2; INSERT INTO phone VALUES (2, 'stray', NULL)",
    );
    expect((await world.verify({ repair: true })).tables.map(({ count }) => count)).toEqual([2, 2]);
    await world.sync();
    await expectSame(...SHARED);
    expect(await target.rows(OWN)).toEqual([[1, "own", "00"]]);
  });

  test("sources with the same ids share a table and its children, with no `where`", async () => {
    const [a, b] = [await createDatabase(engine, ...SOURCE), await createDatabase(engine, ...SOURCE)];
    const head = await createDatabase(engine);
    await b.exec("UPDATE person SET name = 'b'; UPDATE phone SET digits = 'b'");
    const link = { from: ["a", "b"], to: "head", tables: ["*"], ids: "mapped", capture: "trigger" };
    const world = new World({ a, b, head }, { all: link });
    await (await world.setup()).sync();
    await a.exec("DELETE FROM phone WHERE person = 1");
    await world.link().requestResync([]);
    await world.sync();
    const phones = await head.rows("SELECT name, digits FROM phone JOIN person ON id = person ORDER BY name");
    expect(phones.join(" ")).toBe("b,b b,b g2,22");
  });

  test("`key` with the id omitted lets the target number a table that nothing refers to", async () => {
    const NOTE = "CREATE TABLE note (id AUTO_KEY, guid nvarchar(36) NOT NULL UNIQUE)";
    const { source, target, world } = await oneLink(pairing, [NOTE, "INSERT INTO note (guid) VALUES ('a'), ('b')"], {
      link: { key: ["guid"], columns: { id: false } },
      target: [NOTE, "INSERT INTO note (guid) VALUES ('b')"],
    });
    await (await world.setup({ adopt: true })).sync();
    await source.exec("UPDATE note SET guid = 'c' WHERE guid = 'a'");
    await world.sync();
    expect((await target.rows("SELECT id, guid FROM note ORDER BY id")).join(" ")).toBe("1,b 2,c");
  });
});

describe.runIf(SERVER)("procedures", () => {
  const pairing = ["sqlserver", "sqlserver"];
  const ITEM = [
    "CREATE TABLE item (id int NOT NULL PRIMARY KEY, name nvarchar(20) NULL)",
    "INSERT INTO item VALUES (1, 'a'), (2, 'b')",
  ];
  const CALLS = "CREATE TABLE calls (n int IDENTITY PRIMARY KEY, what nvarchar(200))";
  const calls = async (database) => (await database.rows("SELECT what FROM calls ORDER BY n")).flat();

  test("a table's procedure hears of each change once, inside the batch's transaction", async () => {
    const { source, target, world } = await oneLink(pairing, ITEM, {
      link: { apply: { procedure: "SaveItem" }, columns: { name: "title" } },
      target: [
        CALLS,
        `CREATE PROCEDURE SaveItem @operation varchar(6), @id int, @title nvarchar(20) AS BEGIN
          INSERT INTO calls (what) VALUES (CONCAT(@operation, ' ', @id, ' ', @title));
          IF @title = 'bad' THROW 50000, 'No.', 1;
        END`,
      ],
    });
    await (await world.setup()).sync();
    await source.exec("UPDATE item SET name = 'it''s' WHERE id = 1; DELETE FROM item WHERE id = 2");
    await world.sync();
    const heard = ["upsert 1 a", "upsert 2 b", "upsert 1 it's", "delete 2 "];
    expect(await calls(target)).toEqual(heard);

    await source.exec("INSERT INTO item VALUES (3, 'fine'), (4, 'bad')");
    expect(await world.settle()).toMatchObject([{ state: "blocked", key: "4" }]);
    expect(await calls(target)).toEqual(heard);
    await source.exec("DELETE FROM item WHERE id IN (1, 4)");
    await world.link().requestResync([]);
    await world.sync();
    await world.link().requestResync([]);
    await world.sync();
    expect(await calls(target)).toEqual([...heard, "upsert 3 fine", "delete 1 "]);
    expect(JSON.stringify(await world.link().explain())).toMatch(/EXEC.*SaveItem/i);
  });

  test("a child's procedure gets its parent's id as the target has it", async () => {
    const { target, world } = await oneLink(pairing, SOURCE, {
      link: { ids: "mapped", tables: ["person", { name: "phone", apply: { procedure: "dbo.SavePhone" } }] },
      target: [
        ...TARGET,
        CALLS,
        `CREATE PROCEDURE SavePhone @operation varchar(6), @person int, @kind nvarchar(9), @digits nvarchar(9) AS
          INSERT INTO calls (what) SELECT CONCAT(guid, ' ', @digits) FROM person WHERE id = @person`,
      ],
    });
    await (await world.setup()).sync();
    expect(await calls(target)).toEqual(["g1 11", "g2 22"]);
  });

  test.each([
    ["its return value", "@table nvarchar(128) AS BEGIN DECLARE @id int;", "RETURN @id;"],
    ["an OUTPUT parameter", "@table nvarchar(128), @id int OUTPUT AS BEGIN", ""],
  ])("`nextId` takes ids from %s", async (_, head, tail) => {
    const { target, world } = await oneLink(pairing, ITEM, {
      link: { ids: "mapped", nextId: "NextId" },
      target: [
        "CREATE TABLE counter (name nvarchar(128), last int); INSERT INTO counter VALUES ('item', 100)",
        `CREATE PROCEDURE NextId ${head} UPDATE counter SET last = last + 10 WHERE name = @table;
          SELECT @id = last FROM counter; ${tail} END`,
      ],
    });
    await (await world.setup()).sync();
    expect((await target.rows("SELECT * FROM item ORDER BY id")).join(" ")).toBe("110,a 120,b");
  });

  test.each([
    ["one that a row has", "UPDATE counter SET last = last + 1;"],
    ["the same one twice", "UPDATE counter SET last = 200;"],
  ])("`nextId` that gives %s blocks the link and overwrites nothing", async (_, step) => {
    const procedure = (body) =>
      `CREATE PROCEDURE NextId @id int OUTPUT AS BEGIN ${body} SELECT @id = last FROM counter; END`;
    const { target, world } = await oneLink(pairing, ITEM, {
      link: { ids: "mapped", nextId: "NextId" },
      target: ["CREATE TABLE counter (last int); INSERT INTO counter VALUES (100)", procedure(step)],
    });
    await world.setup();
    await target.exec("INSERT INTO item VALUES (102, 'own')");
    const items = async () => (await target.rows("SELECT * FROM item ORDER BY id")).join(" ");
    expect(await world.settle()).toMatchObject([{ state: "blocked", code: "procedure-unusable" }]);
    expect(await items()).toBe("102,own");

    await target.exec("DROP PROCEDURE NextId");
    await target.exec(procedure("UPDATE counter SET last = last + 10;"));
    await world.link().replay("person");
    await world.sync();
    expect(await items()).toBe("102,own 110,a 120,b");
  });

  test("the `receipt` procedure hears of each commit once, and of none before it", async () => {
    const { source, world } = await oneLink(
      ["sqlserver", "sqlite"],
      [
        ...ITEM,
        CALLS,
        `CREATE PROCEDURE Heard @link nvarchar(99), @Target nvarchar(99), @batch int, @rows int, @captured_at datetime2 AS
          INSERT INTO calls (what) VALUES (CONCAT(@link, ' ', @Target, ' ', @batch, ' ', @rows, ' ', YEAR(@captured_at)))`,
      ],
      { link: { tables: ["item"], receipt: "Heard" } },
    );
    await (await world.setup()).sync();
    for (const name of ["x", "y"]) {
      await source.exec(`UPDATE item SET name = '${name}' WHERE id = 1`);
      await world.tick();
    }
    expect(await calls(source)).toEqual(["main target 1 2 2030"]);
    world.storage.queue.push(...world.storage.queue);
    await world.sync();
    await world.sync();
    expect(await calls(source)).toEqual(["main target 1 2 2030", "main target 2 1 2030", "main target 3 1 2030"]);
  });

  test("setup names what is wrong with each procedure", async () => {
    const { world } = await oneLink(pairing, [...ITEM, PERSON, "CREATE PROCEDURE Heard @when int AS RETURN"], {
      link: {
        receipt: "Heard",
        tables: [
          { name: "item", apply: { procedure: "SaveItem" } },
          { name: "person", ids: "mapped", nextId: "Missing" },
        ],
      },
      target: ["CREATE PROCEDURE SaveItem @id int, @name nvarchar(5) AS RETURN"],
    });
    expect((await world.plan()).problems.map(({ cause }) => cause)).toEqual(
      [/@when/, /no parameter @operation/, /name is nvarchar\(5\)/, /no procedure Missing/].map((cause) =>
        expect.stringMatching(cause),
      ),
    );
  });
});
