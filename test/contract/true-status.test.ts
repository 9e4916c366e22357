import { describe, expect, test } from "vitest";
import { createDatabase, ENGINES } from "../support/databases.ts";
import { DEFAULT_SITES, loadedBranch } from "../support/offices.ts";
import { loadedLink, World } from "../support/world.ts";

const ITEM = (check = "") => `CREATE TABLE item (id int NOT NULL PRIMARY KEY, qty int NULL ${check})`;
const kinds = ({ attention }) => attention.map(({ kind }) => kind);

describe.each(ENGINES)("%s", (engine) => {
  test.each([
    ["table", "CREATE TABLE fresh (id int NOT NULL PRIMARY KEY)"],
    ["column", "ALTER TABLE item ADD fresh int NULL"],
  ])("a new %s needs attention, and the sides are not equal, until setup has run", async (_, migration) => {
    const { source, world } = await loadedLink([engine, "trigger"], [ITEM()], { link: { schemaChanges: "manual" } });
    await source.exec(migration);
    expect((await world.sync()).attention).toMatchObject([{ kind: "setup", cause: expect.stringContaining("fresh") }]);
    await world.verify();
    expect((await world.link().status()).verified).toMatchObject({ found: 0, equal: false });

    await world.setup();
    expect(await world.link().status()).toMatchObject({ attention: [], notes: [] });
    await world.sync();
    await world.verify();
    expect((await world.link().status()).verified).toMatchObject({ equal: true });
  });

  test("a table that cannot join stops needing attention once it is dropped, with no sync asked for", async () => {
    const { source, world } = await loadedLink([engine, "trigger"], [ITEM()], { link: { schemaChanges: "all" } });
    await source.exec("CREATE TABLE keyless (n int NULL)");
    expect(kinds(await world.sync())).toEqual(["setup"]);
    await source.exec("DROP TABLE keyless", "INSERT INTO item VALUES (1, 1)");
    await source.adapter.describe();
    await world.tick();
    await world.deliver();
    expect(kinds(await world.link().status())).toEqual([]);
  });

  test("one sync ends a block whose correction comes through another link", async () => {
    const [first, second] = [await createDatabase(engine, ITEM()), await createDatabase(engine, ITEM())];
    const third = await createDatabase(engine, ITEM("CHECK (qty > 0)"));
    const link = (from, to) => ({ from, to, tables: ["*"], capture: "trigger" });
    const world = new World(
      { first, second, third },
      { late: link("second", "third"), early: link("first", "second") },
    );
    await (await world.setup()).sync();
    await first.exec("INSERT INTO item VALUES (1, -1)");
    expect((await world.settle()).map(({ state }) => state)).toEqual(["blocked", "ok"]);

    await first.exec("UPDATE item SET qty = 1");
    const turnByTurn = world.tick.bind(world);
    // Each capture is applied before the next begins, so the blocked link has given up when the correction arrives.
    world.tick = async (links) => {
      for (const one of links) await turnByTurn([one]).then(() => world.deliver());
    };
    await world.sync();
    expect(await third.rows("SELECT qty FROM item")).toEqual([[1]]);
  });

  test("a block does not end a sync whose capture has yet to run", async () => {
    const { source, target, world } = await loadedLink([engine, "trigger"], [ITEM()]);
    await target.exec("ALTER TABLE item DROP COLUMN qty");
    expect(await world.settle()).toMatchObject([{ state: "blocked", code: "schema-changed" }]);
    await source.exec("ALTER TABLE item DROP COLUMN qty");

    const link = world.link();
    const ticket = await link.requestSync();
    await link.handle({ format: 1, task: "apply", link: link.link.id, lane: "main", batch: 0, id: "m" }, () => false);
    expect(await link.outcome(ticket)).toBe("pending");
    await world.sync();
  });
});

test.each(DEFAULT_SITES)("%s hub, %s branch: the newest of two bigints wins by one", async (...sites) => {
  const schema = [
    "CREATE TABLE item (id int NOT NULL PRIMARY KEY, qty int NULL, ticks bigint NOT NULL)",
    "INSERT INTO item VALUES (1, 0, 1), (2, 0, 1)",
  ];
  const { hub, branch, world, expectBoth } = await loadedBranch(
    sites,
    { hub: schema },
    { twoWay: { newest: "ticks" } },
  );
  await hub.exec("UPDATE item SET qty = 1, ticks = 640000000000000001 + id");
  await branch.exec("UPDATE item SET qty = 2, ticks = 640000000000000004 - id");
  await world.sync();
  await expectBoth("SELECT qty FROM item ORDER BY id", [[2], [1]]);
});

test("of joined batches, the furthest counter counts, though a double cannot tell it from the next", async () => {
  const { source, target, world } = await loadedLink(
    ["sqlite", "trigger"],
    ["CREATE TABLE item (id INTEGER PRIMARY KEY AUTOINCREMENT, qty int NULL)", "INSERT INTO item VALUES (1, 0)"],
  );
  for (const last of ["640000000000000002", "640000000000000001"]) {
    await source.exec(`UPDATE sqlite_sequence SET seq = ${last} WHERE name = 'item'`, "UPDATE item SET qty = qty + 1");
    await world.tick();
  }
  await world.deliver();
  expect(await target.rows("SELECT CAST(seq AS TEXT) FROM sqlite_sequence WHERE name = 'item'")).toEqual([
    ["640000000000000002"],
  ]);
});
