import { describe, expect, test, vi } from "vitest";
import { DEFAULT_SITES, expectQuiet, loadedBranch, offices, STAFF } from "../support/offices.ts";

const STOCK = [
  "CREATE TABLE item (id AUTO_KEY, name nvarchar(20) NOT NULL, qty int NOT NULL, CONSTRAINT small CHECK (qty < 100))",
  "CREATE TABLE note (id AUTO_KEY, item int NOT NULL REFERENCES item (id), body nvarchar(20) NOT NULL)",
  "INSERT INTO item (name, qty) VALUES ('bolt', 1)",
];
const BARE_STOCK = [STOCK[0].replace(/, CONSTRAINT.*/, ")"), STOCK[1]];
const ITEMS = "SELECT name, qty FROM item ORDER BY name";
const NOTES = "SELECT i.name, n.body FROM note n JOIN item i ON i.id = n.item ORDER BY n.body";

describe.each(DEFAULT_SITES)("hub on %s, branch on %s", (...sites) => {
  test("a new row that the hub refuses stays at the branch with its children, and goes once corrected", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(
      sites,
      { hub: STOCK, branch: BARE_STOCK },
      { ids: "mapped" },
    );
    await branch.exec(
      "INSERT INTO item (name, qty) VALUES ('nut', 500), ('pin', 5)",
      "INSERT INTO note (item, body) SELECT id, name FROM item WHERE name <> 'bolt'",
    );
    for (let round = 0; round < 2; round++)
      expect(await world.sync()).toMatchObject({ held: 2, conflicts: 0, attention: [{ kind: "held" }] });
    expect(await hub.rows(NOTES)).toEqual([["pin", "pin"]]);
    expect(await branch.rows(NOTES)).toEqual([
      ["nut", "nut"],
      ["pin", "pin"],
    ]);
    expect(await world.history("item")).toMatchObject([{ kind: "held", row: { name: "nut", qty: "500" } }]);
    await expectQuiet(world);
    const { captured } = await world.link().status();
    expect(await world.sync()).toMatchObject({ captured: captured + 1 });

    await branch.exec("UPDATE item SET qty = 50 WHERE name = 'nut'");
    expect(await world.sync()).toMatchObject({ held: 0, conflicts: 0, attention: [] });
    await expectBoth(NOTES, [
      ["nut", "nut"],
      ["pin", "pin"],
    ]);
    expect(await world.history("item")).toEqual([]);
  });

  test("a held edit keeps its value beside the hub's changes, and goes by itself once the hub allows it", async () => {
    const hubSchema = [
      "CREATE TABLE item (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL, qty int NOT NULL)",
      "CREATE UNIQUE INDEX one_each ON item (qty)",
      "INSERT INTO item VALUES (1, 'bolt', 1), (2, 'nut', 2)",
    ];
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: hubSchema, branch: [hubSchema[0]] });
    await branch.exec("UPDATE item SET qty = 2 WHERE id = 1");
    await hub.exec("UPDATE item SET name = 'axle' WHERE id = 1");
    expect(await world.sync()).toMatchObject({ held: 1, conflicts: 0 });
    expect(await branch.rows(ITEMS)).toEqual([
      ["axle", 2],
      ["nut", 2],
    ]);

    await hub.exec(sites[0] === "sqlite" ? "DROP INDEX one_each" : "DROP INDEX one_each ON item");
    world.now += world.limits.housekeepingMs;
    await world.tick();
    await world.deliver();
    await expectBoth(ITEMS, [
      ["axle", 2],
      ["nut", 2],
    ]);
    expect(await world.link().status()).toMatchObject({ held: 0 });
  });

  test("under temporary ids a held child follows its parent's new id", async () => {
    const notes =
      "CREATE TABLE note (id int NOT NULL PRIMARY KEY, item int NOT NULL REFERENCES item (id), body nvarchar(20) NOT NULL";
    const { branch, world, expectBoth } = await loadedBranch(
      sites,
      {
        hub: [STOCK[0], `${notes}, CHECK (body <> 'bad'))`],
        branch: [
          "CREATE TABLE item (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL, qty int NOT NULL)",
          `${notes})`,
        ],
      },
      { tables: [{ name: "item", ids: "temporary" }, "note"] },
    );
    await branch.exec("INSERT INTO item VALUES (-1, 'nut', 1); INSERT INTO note VALUES (7, -1, 'bad')");
    expect(await world.sync()).toMatchObject({ held: 1 });
    await branch.exec("UPDATE note SET body = 'good'");
    expect(await world.sync()).toMatchObject({ held: 0, conflicts: 0 });
    await expectBoth("SELECT note.id, name, body FROM note JOIN item ON item.id = note.item AND item.id > 0", [
      [7, "nut", "good"],
    ]);
  });

  test("what refers to a table outside the link, or is referred to from one, is held", async () => {
    const schema = [
      "CREATE TABLE kind (id int NOT NULL PRIMARY KEY)",
      "CREATE TABLE item (id int NOT NULL PRIMARY KEY, kind int NOT NULL REFERENCES kind (id))",
      "CREATE TABLE audit (id int NOT NULL PRIMARY KEY, item int NOT NULL REFERENCES item (id))",
      "INSERT INTO kind VALUES (1); INSERT INTO item VALUES (1, 1); INSERT INTO audit VALUES (1, 1)",
    ];
    const { hub, branch, world, expectBoth, kept } = await loadedBranch(sites, { hub: schema }, { tables: ["item"] });
    await branch.exec("DELETE FROM item; INSERT INTO item VALUES (2, 9)");
    await world.sync();
    expect(await kept("item")).toEqual(["held 1", "held 2"]);
    expect(await branch.rows("SELECT id FROM item")).toEqual([[2]]);
    await hub.exec("INSERT INTO kind VALUES (9); DELETE FROM audit");
    expect(await world.sync()).toMatchObject({ held: 0, conflicts: 0 });
    await expectBoth("SELECT id, kind FROM item", [[2, 9]]);
  });

  test("a delete that leaves children at the branch is held until they go too", async () => {
    const loose = [BARE_STOCK[0], STOCK[1].replace(" REFERENCES item (id)", "")];
    const hubSchema = [...STOCK, "INSERT INTO note (item, body) SELECT id, 'old' FROM item"];
    const { branch, world, expectBoth } = await loadedBranch(
      sites,
      { hub: hubSchema, branch: loose },
      { ids: "mapped" },
    );
    await branch.exec("DELETE FROM item");
    expect(await world.sync()).toMatchObject({ held: 1, conflicts: 0 });
    await branch.exec("DELETE FROM note");
    expect(await world.sync()).toMatchObject({ held: 0, conflicts: 0 });
    await expectBoth(ITEMS, []);
  });

  test("two edits that pass a check alone and fail it together are a conflict", async () => {
    const table = "CREATE TABLE span (id int NOT NULL PRIMARY KEY, lo int NOT NULL, hi int NOT NULL, CHECK (lo <= hi))";
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, {
      hub: [table, "INSERT INTO span VALUES (1, 0, 10)"],
      branch: [table],
    });
    await hub.exec("UPDATE span SET lo = 8");
    await branch.exec("UPDATE span SET hi = 2");
    expect(await world.sync()).toMatchObject({ held: 0, parked: 0, conflicts: 1 });
    await expectBoth("SELECT lo, hi FROM span", [[8, 10]]);
  });

  test("an edit of a row that has left the branch's filter still arrives", async () => {
    const { hub, north, settle, conflicts } = await offices(sites, STAFF, {
      tables: ["team", { name: "person", where: "team = @to" }],
    });
    await hub.exec("UPDATE person SET team = 2 WHERE id = 1");
    await north.exec("UPDATE person SET phone = '1' WHERE id = 1");
    await settle();
    expect(await north.rows("SELECT id FROM person")).toEqual([[2]]);
    expect(await hub.rows("SELECT team, phone FROM person WHERE id = 1")).toEqual([[2, "1"]]);
    expect(await conflicts("person")).toEqual([]);
  });
});

test("what nothing recorded at a branch is a difference; a repair sends its edits, and fetches its missing rows", async () => {
  const { branch, world, expectBoth } = await loadedBranch(DEFAULT_SITES[0], { hub: STAFF });
  const triggers = await branch.rows("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'");
  await branch.exec(
    ...triggers.map(([name]) => `DROP TRIGGER "${name}"`),
    "UPDATE team SET name = 'Dock' WHERE id = 1; INSERT INTO team VALUES (3, 'New'); DELETE FROM person WHERE id = 2",
    ...triggers.map(([, sql]) => sql),
  );
  expect(await world.verify()).toMatchObject({ equal: false });
  await world.verify({ repair: true });
  await world.sync();
  await expectBoth("SELECT name FROM team ORDER BY id", [["Dock"], ["Office"], ["New"]]);
  await expectBoth("SELECT id FROM person ORDER BY id", [[1], [2]]);
  expect(await world.verify()).toMatchObject({ equal: true });
});

describe.each(DEFAULT_SITES.filter(([hub, branch]) => hub === branch))("on %s", (...sites) => {
  const PEOPLE = [
    "CREATE TABLE person (id int NOT NULL PRIMARY KEY, badge nvarchar(9) NOT NULL UNIQUE, phone nvarchar(9) NULL, boss int NULL REFERENCES person (id))",
    "INSERT INTO person VALUES (1, 'a', NULL, NULL), (2, 'b', NULL, NULL)",
  ];

  test.each([[undefined], [["badge"]]])(
    "with `key` %j, a delete that loses to a new reference takes no other edit with it",
    async (key) => {
      const { hub, branch, world, expectBoth } = await loadedBranch(
        [...sites.slice(0, 2), "trigger"],
        { hub: PEOPLE },
        { key },
      );
      await hub.exec("UPDATE person SET boss = 2 WHERE id = 1");
      await branch.exec("UPDATE person SET phone = '1' WHERE id = 1; DELETE FROM person WHERE id = 2");
      expect(await world.sync()).toMatchObject({ held: 0, parked: 0, conflicts: 1 });
      await expectBoth("SELECT id, phone, boss FROM person ORDER BY id", [
        [1, "1", 2],
        [2, null, null],
      ]);
    },
  );

  test("where `key` is another, one primary key entered at both sides is a conflict", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(
      [...sites.slice(0, 2), "trigger"],
      { hub: PEOPLE },
      { key: ["badge"] },
    );
    await hub.exec("INSERT INTO person (id, badge) VALUES (3, 'hub')");
    await branch.exec("INSERT INTO person (id, badge) VALUES (3, 'branch')");
    expect(await world.sync()).toMatchObject({ held: 0, parked: 0, conflicts: 1 });
    await expectBoth("SELECT badge FROM person WHERE id = 3", [["hub"]]);
  });
});

describe.each(DEFAULT_SITES)("a unique column that is shifted at a branch, %s to %s", (...sites) => {
  test("loses as far as the value that the hub has taken, in a few tries whatever its length", async () => {
    const rows = Array.from({ length: 60 }, (_, i) => `(${i + 1}, ${i < 40 ? i + 1 : i + 100})`);
    const schema = [
      "CREATE TABLE seat (id int NOT NULL PRIMARY KEY, place int NOT NULL UNIQUE)",
      `INSERT INTO seat VALUES ${rows}`,
    ];
    const { hub, branch, world, expectBoth, kept } = await loadedBranch(sites, { hub: schema });
    await hub.exec("INSERT INTO seat VALUES (0, 41)");
    await branch.exec("UPDATE seat SET place = -place; UPDATE seat SET place = 1 - place");
    const transactions = vi.spyOn(hub.adapter, "write");
    await world.sync();
    expect(transactions.mock.calls.length).toBeLessThan(20);
    await expectBoth("SELECT COUNT(*) FROM seat WHERE place = id OR place = id + 100", [[60]]);
    expect((await kept("seat")).filter((entry) => entry.startsWith("conflict"))).toHaveLength(40);
  });
});
