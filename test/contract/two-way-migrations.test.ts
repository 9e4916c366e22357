import { describe, expect, onTestFinished, test } from "vitest";
import { openSqlServer } from "../../lib/sqlserver/database.ts";
import { SERVER } from "../support/databases.ts";
import { DEFAULT_SITES, loadedBranch } from "../support/offices.ts";

const SCHEMA = [
  "CREATE TABLE client (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL, city nvarchar(20) NULL, phone nvarchar(20) NULL)",
  "INSERT INTO client VALUES (1, 'Ann', 'Oslo', '1'), (2, 'Bob', 'Rome', '2')",
];
const SETTLED = { held: 0, parked: 0, conflicts: 0 };

const rename = (site, from, to) =>
  site.exec(
    site.engine === "sqlite"
      ? `ALTER TABLE client RENAME COLUMN ${from} TO ${to}`
      : `EXEC sp_rename 'client.${from}', '${to}', 'COLUMN'`,
  );

describe.each(DEFAULT_SITES)("hub on %s, branch on %s", (...sites) => {
  test.each(["unsent", "in flight"].flatMap((stage) => ["NOT NULL", "NULL"].map((nulls) => [stage, nulls])))(
    "an insert that is %s when the hub adds a %s column gets its default",
    async (stage, nulls) => {
      const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SCHEMA });
      await branch.exec("INSERT INTO client (id, name) VALUES (3, 'Cat')");
      if (stage === "in flight") await world.tick();
      await hub.exec(
        `ALTER TABLE client ADD tier nvarchar(9) ${nulls} DEFAULT 'std'`,
        "UPDATE client SET tier = 'std'",
      );
      await world.setup();
      await branch.exec("INSERT INTO client (id, name) VALUES (4, 'Dan')");
      expect(await world.sync()).toMatchObject(SETTLED);
      await expectBoth(
        "SELECT id, tier FROM client ORDER BY id",
        [1, 2, 3, 4].map((id) => [id, "std"]),
      );
    },
  );

  test.each(["hubWins", "branchWins"])(
    "a column that both sides add is no edit and no conflict, under %s",
    async (twoWay) => {
      const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SCHEMA }, { twoWay });
      for (const site of [hub, branch])
        await site.exec("ALTER TABLE client ADD credit int NOT NULL DEFAULT 0", "ALTER TABLE client ADD note int NULL");
      await hub.exec("UPDATE client SET credit = 500");
      await branch.exec("UPDATE client SET note = 7, city = 'Bonn' WHERE id = 1");
      expect(await (await world.setup()).sync()).toMatchObject(SETTLED);
      await expectBoth("SELECT credit, note, city FROM client ORDER BY id", [
        [500, 7, "Bonn"],
        [500, null, "Rome"],
      ]);
    },
  );

  test.each(["unsent", "in flight"])("edits that are %s survive a dropped and a renamed column", async (stage) => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SCHEMA });
    await branch.exec("UPDATE client SET name = 'Anna' WHERE id = 1; DELETE FROM client WHERE id = 2");
    if (stage === "in flight") await world.tick();
    await hub.exec("ALTER TABLE client DROP COLUMN phone");
    await rename(hub, "name", "title");
    expect(await (await world.setup()).sync()).toMatchObject(SETTLED);
    await expectBoth("SELECT id, title, city FROM client", [[1, "Anna", "Oslo"]]);
  });

  test("an edit in a column that both sides then rename arrives", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SCHEMA });
    await branch.exec("UPDATE client SET phone = '11' WHERE id = 1");
    await hub.exec("UPDATE client SET phone = '22' WHERE id = 2");
    for (const site of [hub, branch]) await rename(site, "phone", "mobile");
    expect(await (await world.setup()).sync()).toMatchObject(SETTLED);
    await expectBoth("SELECT mobile FROM client ORDER BY id", [["11"], ["22"]]);
  });

  test("a column that leaves the link and returns brings no stale value back", async () => {
    const { hub, world, options, expectBoth } = await loadedBranch(sites, { hub: SCHEMA }, { twoWay: "branchWins" });
    world.configure({ main: { ...options, columns: { city: false } } });
    await (await world.setup()).sync();
    await hub.exec("UPDATE client SET city = 'Bern'");
    await world.sync();
    world.configure({ main: options });
    expect(await (await world.setup()).sync()).toMatchObject(SETTLED);
    await expectBoth("SELECT DISTINCT city FROM client", [["Bern"]]);
  });
});

test.runIf(SERVER)("a rename that another process has followed does not block the one that sends edits", async () => {
  const { hub, branch, world } = await loadedBranch(["sqlserver", "sqlserver"], { hub: SCHEMA });
  const other = openSqlServer(branch.location);
  onTestFinished(() => other.close());
  await other.describe();
  await rename(hub, "city", "town");
  await world.sync();

  await branch.exec("UPDATE client SET town = 'Bonn' WHERE id = 1");
  branch.adapter = other;
  await world.tick();
  await world.deliver();
  expect(world.events.filter(({ type }) => type === "blocked")).toEqual([]);
  expect(await hub.rows("SELECT town FROM client WHERE id = 1")).toEqual([["Bonn"]]);
});
