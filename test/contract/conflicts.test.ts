import { describe, expect, test } from "vitest";
import { operate } from "../../lib/sync/operations/link.ts";
import { createDatabase, ENGINES } from "../support/databases.ts";
import { DEFAULT_SITES, expectQuiet, loadedBranch, offices, STAFF } from "../support/offices.ts";
import { loadedLink, World } from "../support/world.ts";

const SHOP = [
  "CREATE TABLE client (id AUTO_KEY, name nvarchar(20) NOT NULL UNIQUE, city nvarchar(20) NULL)",
  "CREATE TABLE sale (id AUTO_KEY, client int NOT NULL REFERENCES client (id), item nvarchar(20) NOT NULL)",
  "CREATE TABLE note (id AUTO_KEY, sale int NOT NULL REFERENCES sale (id), words nvarchar(20) NOT NULL)",
  "INSERT INTO client (name) VALUES ('Ann'), ('Bob')",
];
const SALES = `SELECT c.name, s.item, n.words FROM sale s JOIN client c ON c.id = s.client
  LEFT JOIN note n ON n.sale = s.id ORDER BY s.item`;
const sell = (name, item) => `INSERT INTO sale (client, item) SELECT id, '${item}' FROM client WHERE name = '${name}'`;
const note = (item, words) => `INSERT INTO note (sale, words) SELECT id, '${words}' FROM sale WHERE item = '${item}'`;
const ITEM = (check = "") => `CREATE TABLE item (id int NOT NULL PRIMARY KEY, qty int NOT NULL ${check})`;

const open = async (link) => (await link.conflicts()).conflicts;
const named = (rows) => rows.map(({ table, result }) => `${result} ${table.replace("dbo.", "")}`);
const inTable = (conflicts, name) => conflicts.find(({ table }) => table.endsWith(name));
const refusal = (promise) => promise.then(expect.unreachable, (error) => error.problem);

describe.each(DEFAULT_SITES)("%s hub, %s branches", (...sites) => {
  test.each([
    ["hubWins", "branch", "hub"],
    ["branchWins", "hub", "branch"],
  ])("under %s the loser is listed, and restored over the winner alone", async (twoWay, loser, winner) => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: STAFF }, { twoWay });
    await hub.exec("UPDATE person SET phone = 'hub' WHERE id = 2");
    await branch.exec("UPDATE person SET phone = 'branch' WHERE id = 2");
    await world.sync();
    await branch.exec("UPDATE person SET badge = 'later' WHERE id = 2");
    await world.sync();

    const [conflict, ...others] = await open(world.link());
    expect(others).toEqual([]);
    expect(conflict).toMatchObject({
      id: expect.stringMatching(/^[0-9a-f]{12}$/),
      kind: "conflict",
      key: "2",
      site: loser,
      columns: ["phone"],
      base: { phone: "200" },
      winner: { phone: winner, badge: "b" },
      loser: { phone: loser },
      current: { phone: winner, badge: "later" },
    });

    expect(named(await world.link().resolve([conflict.id], "restore"))).toEqual(["restored person"]);
    expect(await world.link().status()).toMatchObject({ conflicts: 0, attention: [] });
    expect(await world.sync()).toMatchObject({ conflicts: 0 });
    await expectBoth("SELECT phone, badge FROM person WHERE id = 2", [[loser, "later"]]);
    const history = (await world.history("person")).map(({ kind, row }) => `${kind} ${row.phone}`);
    expect(history.sort()).toEqual([`removed ${winner}`, `restored ${loser}`]);
    expect(await world.link().resolve([conflict.id], "restore")).toEqual([]);
    await expectQuiet(world);
  });

  test("a deleted parent returns with the children that lost with it, from every branch", async () => {
    const { hub, north, south, world, settle, expectEverywhere } = await offices(sites, SHOP, { ids: "mapped" });
    await hub.exec("DELETE FROM client WHERE name = 'Bob'", sell("Ann", "bag"));
    await north.exec("UPDATE client SET city = 'Rome' WHERE name = 'Bob'", sell("Bob", "hat"), note("hat", "red"));
    await south.exec(sell("Bob", "pen"), note("pen", "blue"));
    await settle();
    const conflicts = await open(world.links[0]);
    expect(inTable(conflicts, "client")).toMatchObject({ winner: null, base: { city: null }, loser: { city: "Rome" } });

    expect(await refusal(world.links[0].resolve([inTable(conflicts, "note").id], "restore"))).toMatchObject({
      code: "cannot-resolve",
      remedy: expect.stringContaining("Restore its parent's conflict first"),
    });
    expect(named(await world.links[0].resolve([inTable(conflicts, "client").id], "restore"))).toEqual(
      ["client", "sale", "sale", "note", "note"].map((table) => `restored ${table}`),
    );
    for (const link of world.links) expect(await link.status()).toMatchObject({ conflicts: 0 });
    await settle();
    await expectEverywhere(SALES, [
      ["Ann", "bag", null],
      ["Bob", "hat", "red"],
      ["Bob", "pen", "blue"],
    ]);
    await expectQuiet(world);
  });

  test("a loser keeps a parent that was numbered in the same batch, and a refusal changes nothing", async () => {
    const schema = [SHOP[0], SHOP[1].replace("NOT NULL)", "NOT NULL UNIQUE)"), ...SHOP.slice(2)];
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: schema }, { ids: "mapped" });
    await hub.exec("INSERT INTO client (name) VALUES ('Cat')", sell("Cat", "hat"));
    await branch.exec("INSERT INTO client (name) VALUES ('Dan')", sell("Dan", "hat"), note("hat", "red"));
    await world.sync();
    const ids = (await open(world.link())).map(({ id }) => id);
    expect(await refusal(world.link().resolve(ids, "restore"))).toMatchObject({ code: "cannot-resolve" });
    expect(await open(world.link())).toHaveLength(2);

    await hub.exec("UPDATE sale SET item = 'cap'");
    await world.link().resolve(ids, "restore");
    await world.sync();
    await expectBoth(SALES, [
      ["Cat", "cap", null],
      ["Dan", "hat", "red"],
    ]);
  });
});

describe.each(ENGINES.map((engine) => [engine, engine, "trigger"]))("%s", (...sites) => {
  const [engine] = sites;

  test("a delete that lost is made, and the row is kept", async () => {
    const { hub, branch, world, expectBoth, kept } = await loadedBranch(sites, { hub: STAFF });
    await hub.exec("UPDATE person SET phone = 'hub' WHERE id = 2");
    await branch.exec("DELETE FROM person WHERE id = 2");
    await world.sync();
    const [conflict] = await open(world.link());
    expect(conflict).toMatchObject({ loser: null, winner: { phone: "hub" }, current: undefined });
    await world.link().resolve([conflict.id], "restore");
    await world.sync();
    await expectBoth("SELECT id FROM person", [[1]]);
    expect(await kept("person")).toEqual(["removed 2", "restored 2"]);
  });

  test("a row that has left the link's where is not changed", async () => {
    const tables = ["team", { name: "person", where: "team = 1" }];
    const { hub, branch, world } = await loadedBranch(sites, { hub: STAFF }, { tables });
    await hub.exec("UPDATE person SET team = 2, phone = 'hub'");
    await branch.exec("UPDATE person SET phone = 'branch' WHERE id = 1", "DELETE FROM person WHERE id = 2");
    await world.sync();
    const conflicts = await open(world.link());
    expect(conflicts).toHaveLength(2);
    for (const { id } of conflicts)
      expect((await refusal(world.link().resolve([id], "restore"))).cause).toContain("outside the link's `where`");
    expect(await hub.rows("SELECT team, phone FROM person ORDER BY id")).toEqual([
      [2, "hub"],
      [2, "hub"],
    ]);
  });

  test("rows that refer to their own table return in order, and never as orphans", async () => {
    const schema = [
      "CREATE TABLE part (id int NOT NULL PRIMARY KEY, parent int NULL REFERENCES part (id), qty int NULL)",
      "INSERT INTO part VALUES (9, NULL, 0)",
    ];
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: schema });
    await hub.exec("DELETE FROM part");
    await branch.exec(
      "UPDATE part SET qty = 1",
      "INSERT INTO part VALUES (5, 9, 0)",
      "INSERT INTO part VALUES (1, 5, 0)",
    );
    await world.sync();
    const conflicts = await open(world.link());
    const withKeys = (...keys) => conflicts.flatMap(({ id, key }) => (keys.includes(key) ? id : []));
    expect(await refusal(world.link().resolve(withKeys("1", "5"), "restore"))).toMatchObject({
      code: "cannot-resolve",
    });
    expect(await hub.rows("SELECT id FROM part")).toEqual([]);
    expect(await world.link().resolve(withKeys("9"), "restore")).toHaveLength(3);
    await world.sync();
    await expectBoth("SELECT id FROM part ORDER BY id", [[1], [5], [9]]);
  });

  test("a held row is listed, and only a correction ends it", async () => {
    const { branch, world } = await loadedBranch(sites, { hub: [ITEM("CHECK (qty < 9)")], branch: [ITEM()] });
    await branch.exec("INSERT INTO item VALUES (1, 1)");
    await world.sync();
    await branch.exec("UPDATE item SET qty = 10");
    await world.sync();
    const [held] = await open(world.link());
    expect(held).toMatchObject({
      kind: "held",
      key: "1",
      site: "branch",
      base: { qty: "1" },
      loser: { qty: "10" },
      actions: [],
    });
    expect(await refusal(world.link().resolve([held.id], "dismiss"))).toMatchObject({ code: "cannot-resolve" });
    await branch.exec("UPDATE item SET qty = 8");
    await world.sync();
    expect(await open(world.link())).toEqual([]);
  });

  test("a parked change can be given up, and the row's next change still arrives", async () => {
    const { source, world, expectSame } = await loadedLink(
      [engine, "trigger"],
      [ITEM(), "INSERT INTO item VALUES (1, 1)"],
      {
        link: { onRefused: "park" },
        target: [ITEM("CHECK (qty < 9)")],
      },
    );
    await source.exec("UPDATE item SET qty = 10");
    await world.sync();
    const [parked] = await open(world.link());
    expect(parked).toMatchObject({ kind: "parked", winner: { qty: "1" }, loser: { qty: "10" }, actions: ["dismiss"] });
    await world.link().resolve([parked.id], "dismiss");
    expect(await world.sync()).toMatchObject({ parked: 0, attention: [{ kind: "differences" }] });
    await source.exec("UPDATE item SET qty = 2");
    expect(await world.sync()).toMatchObject({ parked: 0, attention: [] });
    await expectSame("SELECT * FROM item");
    expect(await world.history("item")).toMatchObject([{ kind: "dismissed", row: { qty: "10" } }]);
  });
});

test("with temporary ids, a new parent that lost gets an id, and its children follow", async () => {
  const { hub, branch, world, expectBoth } = await loadedBranch(DEFAULT_SITES[0], { hub: SHOP }, { ids: "temporary" });
  for (const [name, item] of [
    ["Cat", "hat"],
    ["Dan", "pen"],
  ]) {
    await hub.exec(`INSERT INTO client (name) VALUES ('${name}')`);
    await branch.exec(
      `INSERT INTO client (id, name) VALUES (-1, '${name}'); INSERT INTO sale VALUES (-1, -1, '${item}')`,
    );
    await world.sync();
  }
  await hub.exec("UPDATE client SET name = 'Old ' || name");
  const clients = (await open(world.link())).filter(({ table }) => table === "client");
  await world.link().resolve(
    clients.map(({ id }) => id),
    "restore",
  );
  expect(await world.sync()).toMatchObject({ conflicts: 0 });
  await expectBoth(SALES, [
    ["Cat", "hat", null],
    ["Dan", "pen", null],
  ]);
});

test("a branch's delete that was in doubt is made at the branch, under its own id", async () => {
  const { hub, branch, world, expectBoth } = await loadedBranch(DEFAULT_SITES[0], { hub: SHOP }, { ids: "mapped" });
  await hub.exec("INSERT INTO client (name) VALUES ('Cat')");
  await branch.exec("INSERT INTO client (name) VALUES ('Dan')");
  await world.sync();
  // The log always keeps its last entry.
  await branch.exec("DELETE FROM client", "INSERT INTO client (name) VALUES ('Eve')", "DELETE FROM client");
  await branch.adapter.stampLog(world.now);
  await branch.adapter.pruneLog(Number.MAX_SAFE_INTEGER, world.now + 1);
  await world.sync();
  const conflicts = await open(world.link());
  expect(conflicts.map(({ loser }) => loser)).toEqual([null, null, null, null]);
  const [[cat]] = await hub.rows("SELECT id FROM client WHERE name = 'Cat'");
  await world.link().resolve([conflicts.find(({ key }) => key === String(cat)).id], "restore");
  expect(await world.sync()).toMatchObject({ conflicts: 3 });
  await expectBoth("SELECT name FROM client ORDER BY name", [["Ann"], ["Bob"], ["Dan"]]);
});

test("in a slice, children that follow return too, and a row that moved away is not published", async () => {
  const schema = [SHOP[0], SHOP[1], "INSERT INTO client (name, city) VALUES ('Ann', 'Oslo'), ('Bob', 'Oslo')"];
  const tables = [
    { name: "client", where: "city = 'Oslo'" },
    { name: "sale", follows: "client" },
  ];
  const { hub, branch, world, expectBoth } = await loadedBranch(
    DEFAULT_SITES[0],
    { hub: schema },
    { tables, ids: "mapped" },
  );
  await hub.exec("DELETE FROM client WHERE name = 'Bob'", "UPDATE client SET name = 'secret', city = 'Rome'");
  await branch.exec(sell("Bob", "hat"), "UPDATE client SET name = name || 'by'");
  await world.sync();
  const conflicts = await open(world.link());
  expect(conflicts).toContainEqual(expect.objectContaining({ winner: expect.objectContaining({ name: "secret" }) }));

  const link = { ...world.link().link, to: { ...world.link().link.to, agent: "north" } };
  await world.tick([operate(link, world.services)]);
  const published = await open(operate(link, { ...world.services, agent: "north" }));
  expect(published).toHaveLength(3);
  expect(JSON.stringify(published)).not.toContain("secret");

  await world.link().resolve([conflicts.find(({ loser }) => loser.name === "Bobby").id], "restore");
  await world.sync();
  await expectBoth("SELECT name, item FROM sale s JOIN client c ON c.id = s.client", [["Bobby", "hat"]]);
});

test("a database that another process serves is listed and resolved through storage", async () => {
  const hub = await createDatabase("sqlite", ...STAFF);
  const branch = await createDatabase("sqlite");
  const tables = ["team", { name: "person", where: "team = 1" }];
  const options = { from: "hub", to: "branch", tables, twoWay: "hubWins" };
  const world = new World({ hub, branch }, { main: options });
  await (await world.setup()).sync();

  const link = { ...world.link().link, to: { ...world.link().link.to, agent: "north" } };
  const as = (agent, own) =>
    operate(link, {
      ...world.services,
      agent,
      database: (name) => (name === own ? world.services.database(name) : expect.unreachable(`${name} is opened`)),
    });
  const [cloud, agent] = [as(undefined, "hub"), as("north", "branch")];
  const run = async () => {
    for (let round = 0; round < 4; round++) {
      await world.tick([cloud, agent]);
      for (const { agent: to, message } of world.storage.queue.splice(0))
        await (to ? agent : cloud).handle(message, () => false);
    }
  };
  await hub.exec("UPDATE person SET phone = 'hub'", "UPDATE person SET team = 2 WHERE id = 2");
  await branch.exec(
    "UPDATE person SET phone = 'branch'",
    "INSERT INTO person (id, team, badge) VALUES (3, 2, 'secret')",
  );
  await run();

  const inCloud = await cloud.conflicts();
  expect(inCloud.conflicts[0]).toMatchObject({ kind: "held", key: "3" });
  expect(inCloud.notes).toEqual([expect.stringContaining("as the agent north listed them")]);
  expect(JSON.stringify(inCloud)).not.toContain("secret");

  const [held, phone, left] = (await open(agent)).toSorted((a, b) =>
    `${b.kind}${a.key}`.localeCompare(`${a.kind}${b.key}`),
  );
  expect([held.loser.badge, phone.key, left.key]).toEqual(["secret", "1", "2"]);
  for (const { id } of [phone, left]) expect(named(await agent.resolve([id], "restore"))).toEqual(["requested person"]);
  expect((await open(agent)).filter(({ requested }) => requested === "restore")).toHaveLength(2);
  await run();
  expect(await branch.rows("SELECT phone FROM person WHERE id = 1")).toEqual([["branch"]]);
  expect((await open(agent)).slice(1)).toMatchObject([{ id: left.id, failure: { code: "cannot-resolve" } }]);

  await agent.resolve([left.id], "dismiss");
  await run();
  expect(await cloud.status()).toMatchObject({ conflicts: 0, held: 1 });
});
