import { describe, expect, test } from "vitest";
import { backUp, createDatabase, expireChanges, SERVER } from "../support/databases.ts";
import { DEFAULT_SITES, hubAndBranch, loadedBranch, offices } from "../support/offices.ts";
import { World } from "../support/world.ts";

const SHOP = [
  "CREATE TABLE client (id AUTO_KEY, name nvarchar(20) NOT NULL, city nvarchar(20) NULL)",
  "CREATE TABLE sale (id AUTO_KEY, client int NOT NULL REFERENCES client (id), item nvarchar(20) NOT NULL)",
];
const ROWID_SHOP = SHOP.map((sql) => sql.replace("AUTO_KEY", "INTEGER PRIMARY KEY"));
const CLIENTS = "SELECT name FROM client ORDER BY name";
const SALES = "SELECT c.name, s.item FROM sale s JOIN client c ON c.id = s.client ORDER BY s.item";
const add = (name, item) =>
  `INSERT INTO client (name) VALUES ('${name}'); INSERT INTO sale (client, item) SELECT id, '${item}' FROM client WHERE name = '${name}'`;
const SQLITE = ["sqlite", "sqlite", "trigger"];

test.each(["hub", "branch"])("a mapped id that the %s changes is no change at the other side", async (side) => {
  const shop = [SHOP[0], SHOP[1].replace("(id),", "(id) ON UPDATE CASCADE,")];
  const sites = await loadedBranch(SQLITE, { hub: [...shop, add("Ann", "hat")] }, { ids: "mapped" });
  const other = sites[side === "hub" ? "branch" : "hub"];
  await sites[side].exec("UPDATE client SET id = 200");
  if (side === "hub") await sites.world.sync();
  await other.exec("UPDATE client SET city = 'Oslo'");
  expect(await sites.world.sync()).toMatchObject({ conflicts: 0, held: 0, parked: 0 });
  expect(await other.rows("SELECT id, city FROM client")).toEqual([[1, "Oslo"]]);
  expect(await sites[side].rows("SELECT id, city FROM client")).toEqual([[200, "Oslo"]]);
  await sites.expectBoth(SALES, [["Ann", "hat"]]);
});

describe("SQLite without AUTOINCREMENT", () => {
  test("the hub does not give a deleted row's id to another", async () => {
    const { hub, north, south, world, settle, expectEverywhere } = await offices(
      SQLITE,
      [...ROWID_SHOP, "INSERT INTO client (name) VALUES ('Ann'), ('Bob')"],
      { ids: "mapped" },
    );
    await hub.exec("DELETE FROM client WHERE name = 'Bob'");
    await north.exec("INSERT INTO client (name) VALUES ('Cat')");
    await world.sync([world.links[0]]);
    await south.exec(
      "UPDATE client SET city = 'Rome' WHERE name = 'Bob'; INSERT INTO sale (client, item) VALUES (2, 'hat')",
    );
    await settle();
    await expectEverywhere("SELECT name, city FROM client ORDER BY name", [
      ["Ann", null],
      ["Cat", null],
    ]);
    await expectEverywhere(SALES, []);
    expect(await world.links[1].status()).toMatchObject({ conflicts: 2 });
  });

  test("a branch's new row does not take over the one that it deleted", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(
      SQLITE,
      { hub: [...ROWID_SHOP, "INSERT INTO client (name) VALUES ('Bob')"], branch: ROWID_SHOP },
      { ids: "mapped" },
    );
    await hub.exec("INSERT INTO sale (client, item) VALUES (1, 'hat')");
    await branch.exec("DELETE FROM client; INSERT INTO client (name) VALUES ('Cat')");
    await world.sync();
    await expectBoth(CLIENTS, [["Bob"], ["Cat"]]);
    await expectBoth(SALES, [["Bob", "hat"]]);
  });
});

describe.each(DEFAULT_SITES.filter(([, branch]) => branch === "sqlite"))("hub on %s, branch on %s", (...sites) => {
  test.each([
    ["mapped", "journal"],
    ["temporary", "journal"],
    ["mapped", "reload"],
  ])("with %s ids, a restored branch that catches up by %s sends no row twice", async (ids, way) => {
    const { branch, world, expectBoth } = await loadedBranch(sites, { hub: SHOP }, { ids });
    await branch.exec(
      ids === "mapped"
        ? add("Ann", "hat")
        : "INSERT INTO client (id, name) VALUES (-1, 'Ann'); INSERT INTO sale VALUES (-1, -1, 'hat')",
    );
    const restore = await backUp(branch);
    await world.sync();
    await branch.exec(`INSERT INTO client (id, name) VALUES (${ids === "mapped" ? "NULL" : -1}, 'Bob')`);
    await world.sync();
    await restore();
    await branch.exec(`INSERT INTO client (id, name) VALUES (${ids === "mapped" ? "NULL" : -2}, 'Cat')`);
    if (way === "reload") await world.link().requestResync([]);
    expect(await world.sync()).toMatchObject({ conflicts: 0 });
    await expectBoth(CLIENTS, [["Ann"], ["Bob"], ["Cat"]]);
    await expectBoth(SALES, [["Ann", "hat"]]);
  });

  test("a restored branch's row that no log ties to the edited row it sent is not doubled unannounced", async (context) => {
    const { branch, world, expectBoth } = await loadedBranch(sites, { hub: SHOP }, { ids: "mapped" });
    await branch.exec("INSERT INTO client (name) VALUES ('Ann'), ('Bob')");
    await expireChanges(context, branch, "trigger");
    const restore = await backUp(branch);
    await branch.exec("UPDATE client SET name = 'Anne' WHERE name = 'Ann'");
    await world.sync();
    await restore();
    expect(await world.sync()).toMatchObject({ conflicts: 1 });
    await expectBoth(CLIENTS, [["Ann"], ["Anne"], ["Bob"]]);
    expect((await world.link().conflicts()).conflicts).toMatchObject([
      {
        table: expect.stringMatching(/^(dbo\.)?client$/),
        loser: { name: "Ann" },
        cause: expect.stringContaining("both were kept"),
      },
    ]);
  });

  test("a temporary id that is used again while its batch is in flight names another row", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SHOP }, { ids: "temporary" });
    await branch.exec("INSERT INTO client (id, name) VALUES (-1, 'Ann')");
    await world.tick();
    await branch.exec("DELETE FROM client; INSERT INTO client (id, name) VALUES (-1, 'Bob')");
    await world.deliver(1);
    await hub.exec("INSERT INTO sale (client, item) SELECT id, 'hat' FROM client");
    await world.sync();
    await expectBoth(SALES, [["Ann", "hat"]]);
    await expectBoth(CLIENTS, [["Ann"], ["Bob"]]);
  });
});

describe.each(DEFAULT_SITES)("hub on %s, branch on %s", (...sites) => {
  test("a renamed branch carries on with its ids and its unsent work", async () => {
    const { hub, branch, world, options, expectBoth } = await loadedBranch(sites, { hub: SHOP }, { ids: "mapped" });
    await hub.exec(add("Ann", "hat"), "INSERT INTO client (name) VALUES ('Gone')");
    await branch.exec(add("Bob", "pen"));
    await world.sync();
    for (const [i, site] of [hub, branch].entries())
      await site.exec(`UPDATE client SET city = 'c${i}' WHERE name = 'Bob'`);
    await world.sync();
    await hub.exec("DELETE FROM client WHERE name = 'Gone'");
    await branch.exec("UPDATE client SET name = 'Anna' WHERE name = 'Ann'", add("Cat", "rug"));

    const renamed = new World({ hub, shop: branch }, { main: { ...options, to: "shop" } });
    Object.assign(renamed, { now: world.now });
    expect((await renamed.plan()).problems).toMatchObject([{ code: "target-not-empty" }]);
    expect(await (await renamed.setup({ adopt: true })).sync()).toMatchObject({ conflicts: 1 });
    expect(await renamed.history("client")).toContainEqual(expect.objectContaining({ kind: "conflict" }));
    await expectBoth(SALES, [
      ["Anna", "hat"],
      ["Bob", "pen"],
      ["Cat", "rug"],
    ]);
    await expectBoth(CLIENTS, [["Anna"], ["Bob"], ["Cat"]]);
  });

  test("a copy of the hub that is adopted doubles no row, and sends the rows that only it has", async () => {
    const copy = [...SHOP, add("Ann", "hat"), add("Bob", "pen"), add("Cat", "rug")];
    const { world, expectBoth } = await hubAndBranch(
      sites,
      {
        hub: [...copy, add("Dan", "sofa")],
        branch: [...copy, add("Eve", "tent"), "UPDATE client SET name = 'Rob' WHERE name = 'Bob'"],
      },
      { ids: "mapped" },
    );
    expect(await (await world.setup({ adopt: true })).sync()).toMatchObject({ conflicts: 1 });
    await expectBoth(SALES, [
      ["Ann", "hat"],
      ["Bob", "pen"],
      ["Cat", "rug"],
      ["Dan", "sofa"],
      ["Eve", "tent"],
    ]);
    await expectBoth(CLIENTS, [["Ann"], ["Bob"], ["Cat"], ["Dan"], ["Eve"]]);
  });

  test("one `key` entered at both sides is one row, and a conflict where they differ", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(
      sites,
      { hub: SHOP },
      { ids: "mapped", tables: [{ name: "client", key: ["name"] }, "sale"] },
    );
    await hub.exec("INSERT INTO client (name, city) VALUES ('Zoe', NULL), ('Ann', 'Oslo')");
    await branch.exec(add("Ann", "hat"), "UPDATE client SET city = 'Rome'");
    expect(await world.sync()).toMatchObject({ conflicts: 1, parked: 0 });
    await expectBoth("SELECT name, city FROM client ORDER BY name", [
      ["Ann", "Oslo"],
      ["Zoe", null],
    ]);
    await expectBoth(SALES, [["Ann", "hat"]]);
  });

  test("a foreign key that only the branch has still leads to the right parent", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(
      sites,
      { hub: [SHOP[0], SHOP[1].replace(" REFERENCES client (id)", "")], branch: SHOP },
      { ids: "mapped" },
    );
    await hub.exec(add("Ann", "hat"));
    await branch.exec(add("Bob", "pen"));
    expect(await world.sync()).toMatchObject({ held: 0 });
    await expectBoth(SALES, [
      ["Ann", "hat"],
      ["Bob", "pen"],
    ]);
  });
});

test.skipIf(!SERVER)("identities in separate ranges stay in them", async () => {
  const table = (seed) => `CREATE TABLE client (id int IDENTITY(${seed}, 1) PRIMARY KEY, name nvarchar(20) NOT NULL)`;
  const [hub, branch] = [
    await createDatabase("sqlserver", table(1)),
    await createDatabase("sqlserver", table(1000000)),
  ];
  const world = await new World(
    { hub, branch },
    { main: { from: "hub", to: "branch", tables: ["*"], twoWay: "hubWins", ids: "keep" } },
  ).setup();
  for (const round of [1, 2]) {
    await hub.exec(`INSERT INTO client VALUES ('hub ${round}')`);
    await branch.exec(`INSERT INTO client VALUES ('branch ${round}')`);
    expect(await world.sync()).toMatchObject({ conflicts: 0 });
  }
  for (const site of [hub, branch])
    expect(await site.rows("SELECT id FROM client ORDER BY id")).toEqual([[1], [2], [1000000], [1000001]]);
});
